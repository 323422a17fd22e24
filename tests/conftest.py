import gc
import os

from hypothesis import settings

os.environ["SCIPY_ARRAY_API"] = "1"  # or scikit-learn skips one of its estimator checks

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Or every full collection would walk all the test modules and libraries again."""
    gc.freeze()

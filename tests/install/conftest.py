import platform

import pytest

from tests.install.bundles import make_bundle


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    version = ".".join(platform.python_version_tuple()[:2])
    return make_bundle(tmp_path_factory.mktemp("bundle") / "own", platform.machine(), version)

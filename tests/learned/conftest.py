import hashlib
import pickle

import numpy as np
import pytest

from offnorm.checks.expected import relations
from offnorm.checks.expected.model import Model

KEPT = 1000
_models = {}


@pytest.fixture(autouse=True)
def shared_fits(request):
    """Many tests tell the same story up to its fault, so each set of samples is fitted once.

    `test_fits.py` shows that a second fit would give the same. A test that alters the code
    shares nothing: it takes `monkeypatch`.
    """
    with pytest.MonkeyPatch.context() as patch:
        if "monkeypatch" not in request.fixturenames:
            patch.setattr(relations, "Model", _fitted)
        yield


def _fitted(*samples):
    key = hashlib.sha256(pickle.dumps(samples)).digest()
    _models[key] = model = _models.pop(key, None) or _read_only(Model(*samples))
    if len(_models) > KEPT:
        del _models[next(iter(_models))]
    return model


def _read_only(model):
    for value in vars(model).values():
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
    return model

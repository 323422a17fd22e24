import pickle

import numpy as np
import pytest

from offnorm.checks.expected import model, relations
from offnorm.times import MINUTE
from tests.learned.rig import judge, noise, wander


@pytest.mark.parametrize("conditions", [(), ("s0",)])
def test_the_same_samples_give_the_same_model_in_pieces_of_any_size(monkeypatch, conditions):
    fits = []

    def fit_twice(*samples):
        fits.append(model.Model(*samples))
        with monkeypatch.context() as patch:
            patch.setattr(model, "PIECE", 3000)
            again = model.Model(*samples)
        assert pickle.dumps(again) == pickle.dumps(fits[-1])
        return again

    monkeypatch.setattr(relations, "Model", fit_twice)
    rows = noise(2000, 8) + wander(2000, 20, 10)[:, None] * np.arange(1, 9)
    rows[500:700, 3] = np.nan
    judge(rows, MINUTE, 1440, conditions=conditions)
    assert fits[-1].explains.any()

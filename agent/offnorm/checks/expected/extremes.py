"""How far each condition has gone, and how well each signal was expected out there."""

import numpy as np

from offnorm.signals.arrays import Floats

OUTER = 10  # one in so many samples, at either end of a condition
WORSE = 2.0  # times the second worst error among those, which is no longer the fit's


class Extremes:
    """By side, of which the low one comes first. All figures are in the frame."""

    def __init__(self, conditions: Floats, slowest: Floats, errors: Floats) -> None:
        """By sample: the conditions, their slowest lags, and the size of each signal's error."""
        both = np.array([conditions.T, slowest.T])
        sided = np.nan_to_num([-both, both], nan=-np.inf)
        self._reach = np.sort(sided)[..., -2].copy()  # one sample may be a glitch
        outer = sided[:, 0].argsort(kind="stable")[..., -len(errors) // OUTER :]
        self._errors = np.sort(errors[outer], axis=2)[:, :, -2].copy()  # NaN where unknown

    def refute(self, signal: int, error: float, condition: int, side: int, reached: Floats) -> bool:
        """Whether a signal has been far nearer to what was expected, where a condition and its
        slowest lag had gone as far as they have now."""
        end = int(side > 0)
        seen = (side * reached <= self._reach[end, :, condition]).all()
        return bool(seen and abs(error) > WORSE * self._errors[end, condition, signal])

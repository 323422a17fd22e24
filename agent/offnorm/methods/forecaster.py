"""WTM for callers outside the daemon: checked input, in one batch or as values arrive."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from offnorm.methods import wtm
from offnorm.methods.series import as_series
from offnorm.methods.tree import is_count
from offnorm.methods.wtm import Floats


@dataclass(frozen=True)
class WTM:
    """Weighted Time-Window Moving Estimation (Sarkar et al., doi 10.1007/s10489-022-03940-3).

    The `window` values before each element are cut into blocks of `block`. The forecast is the mean
    of the blocks' means, weighted towards the newest, moved by `spread` times their deviations
    in the direction that the last value points.

    >>> WTM(window=4, block=2, spread=0).forecast([1, 1, 4, 4, 9]).tolist()
    [nan, nan, nan, nan, 3.0]
    """

    window: int = wtm.WINDOW
    block: int = wtm.BLOCK
    spread: float = wtm.SPREAD

    def __post_init__(self) -> None:
        if not is_count(self.block, 2):
            raise ValueError(f"block must be a whole number of at least 2, not {self.block!r}")
        if not is_count(self.window, 1) or self.window % self.block:
            raise ValueError(
                f"window must be a positive multiple of block ({self.block}), not {self.window!r}"
            )
        if not (isinstance(self.spread, Real) and 0 <= self.spread < math.inf):
            raise ValueError(f"spread must be a finite number, 0 or more, not {self.spread!r}")

    def forecast(self, x: ArrayLike) -> Floats:
        """The one-step forecast of each element of a series; NaN for the first `window`."""
        return wtm.forecast(as_series(x), int(self.window), int(self.block), self.spread)

    def stream(self) -> "WTMStream":
        """The incremental form, with no values seen yet."""
        return WTMStream(self)


class WTMStream:
    """Gives exactly the forecasts of `WTM.forecast`, and remembers only one window.

    >>> stream = WTM(window=4, block=2, spread=0).stream()
    >>> _ = stream.update([1, 1, 4]), stream.update(4)
    >>> stream.predict()
    3.0
    """

    def __init__(self, model: WTM) -> None:
        self._model = model
        self._recent: Floats = np.empty(0)

    def predict(self) -> float:
        """The forecast of the value that comes next; NaN during warm-up."""
        return float(self._model.forecast(np.append(self._recent, 0.0))[-1])

    def update(self, x: ArrayLike) -> Floats:
        """Take in one value or several, and return what had been forecast for each."""
        values = np.concatenate([self._recent, as_series(np.atleast_1d(x))])
        forecasts = self._model.forecast(values)[len(self._recent) :]
        self._recent = values[-self._model.window :].copy()
        return forecasts

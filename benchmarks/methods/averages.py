"""The averaging forecasters. Each forecasts every element from those before it."""

from collections.abc import Iterable

import numpy as np
from scipy.signal import lfilter

from offnorm import WTM

WINDOWS = [2, 3, 4, 6, 10, 20, 40, 80, 160]


def weighted(values: np.ndarray, window: int) -> np.ndarray:
    return _moving(values, np.arange(window, 0, -1))


def rolling(values: np.ndarray, window: int) -> np.ndarray:
    return _moving(values, np.ones(window))


def exponential(values: np.ndarray, window: int) -> np.ndarray:
    """With the smoothing whose mean age matches a rolling mean of `window` values."""
    alpha = 2 / (window + 1)
    return _shift(values[0] + lfilter([alpha], [1, alpha - 1], values - values[0]))


def expanding(values: np.ndarray) -> np.ndarray:
    return _shift(values.cumsum() / np.arange(1, len(values) + 1))


def last_value(values: np.ndarray) -> np.ndarray:
    return _shift(values)


def wtm_choices() -> list[WTM]:
    return [WTM(window, block) for window in WINDOWS for block in (2, 3, 5) if window % block == 0]


def tuned(values: np.ndarray, train_rows: int, forecasts: Iterable[np.ndarray]) -> np.ndarray:
    """The forecast with the least squared error on the training rows."""
    rows = slice(max(WINDOWS), train_rows)
    return min(forecasts, key=lambda forecast: np.mean((values - forecast)[rows] ** 2))


def _moving(values: np.ndarray, weights_newest_first: np.ndarray) -> np.ndarray:
    weights = weights_newest_first / weights_newest_first.sum()
    means = np.convolve(values[:-1], weights, "valid")
    return np.concatenate([np.full(len(weights), np.nan), means])


def _shift(values: np.ndarray) -> np.ndarray:
    return np.concatenate([[np.nan], values[:-1]])

"""WTM, Weighted Time-Window Moving Estimation, as plain functions on arrays.

Every step is element-wise and in a fixed order, so a forecast depends on its window alone, to the
last bit, however the series is cut into batches.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

WINDOW = 40
BLOCK = 5
SPREAD = 0.001

# Long series are done a piece at a time, so that the working arrays stay in the CPU's cache.
_PIECE_ELEMENTS = 16_384


def forecast(
    values: Floats, window: int = WINDOW, block: int = BLOCK, spread: float = SPREAD
) -> Floats:
    """Forecast each element from the `window` before it along axis 0; NaN until there are enough.

    Nothing is validated. A NaN makes NaN of the forecasts whose window holds it.
    """
    forecasts = np.full(values.shape, np.nan)
    forecasts[window:] = forecast_windows(values[:-1], window, block, spread)
    return forecasts


def forecast_windows(
    values: Floats, window: int = WINDOW, block: int = BLOCK, spread: float = SPREAD
) -> Floats:
    """Row i is the forecast of the row that follows `values[i : i + window]`."""
    forecasts = np.empty((max(0, len(values) - window + 1), *values.shape[1:]))
    step = max(4 * window, _PIECE_ELEMENTS // max(1, values[:1].size))
    for start in range(0, len(forecasts), step):
        piece = values[start : start + step + window - 1]
        forecasts[start : start + step] = _forecast_piece(piece, window, block, spread)
    return forecasts


def _forecast_piece(values: Floats, window: int, block: int, spread: float) -> Floats:
    count = len(values) - window + 1
    # A power of two changes no digit, and keeps sums of the largest floats finite.
    headroom = float(1 << (2 * block).bit_length())
    values = np.divide(values, headroom, dtype=np.float64)
    offsets, deviations = _block_statistics(values, block)
    means = values[block - 1 :] + offsets
    latest = values[window - 1 :]

    # Summing differences from the latest value makes the forecast of a constant exact.
    blocks = window // block
    level, scatter, term = np.zeros_like(latest), np.zeros_like(latest), np.empty_like(latest)
    for index in range(blocks):
        weight = (index + 1) / (blocks * (blocks + 1) / 2)
        rows = slice(index * block, index * block + count)
        level += np.multiply(np.subtract(means[rows], latest, out=term), weight, out=term)
        scatter += np.multiply(deviations[rows], weight, out=term)
    level += scatter * np.where(latest > means[-count:], spread, -spread)
    level += latest
    level *= headroom
    return level


def _block_statistics(values: Floats, block: int) -> tuple[Floats, Floats]:
    """For every run of `block` rows: its mean less its last row, and its sample deviation."""
    last = values[block - 1 :]
    residuals = [values[lag : lag + len(last)] - last for lag in range(block - 1)]
    offsets = np.zeros_like(last)
    for residual in residuals:
        offsets += residual
    offsets /= block
    for residual in residuals:
        residual -= offsets
    residuals.append(offsets)  # the last row's residual, but for its sign
    try:
        with np.errstate(over="raise", under="raise"):
            return offsets, _deviation(residuals)
    except FloatingPointError:
        _, exponents = np.frexp(np.abs(residuals).max(axis=0))
        with np.errstate(under="ignore"):
            scaled = _deviation([np.ldexp(residual, -exponents) for residual in residuals])
            return offsets, np.ldexp(scaled, exponents)


def _deviation(residuals: list[Floats]) -> Floats:
    squares, term = np.zeros_like(residuals[0]), np.empty_like(residuals[0])
    for residual in residuals:
        squares += np.multiply(residual, residual, out=term)
    squares /= len(residuals) - 1
    return np.sqrt(squares, out=squares)

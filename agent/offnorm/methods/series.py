"""Checking that what a caller passes is one series of finite numbers."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def as_series(values: ArrayLike) -> NDArray[np.float64]:
    """A flat sequence or a single column, as a one-dimensional float array."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        series = array.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"The series must hold real numbers: {error}") from error
    if series.ndim == 2 and series.shape[1] == 1:
        series = series[:, 0]
    if series.ndim != 1:
        raise ValueError(f"Expected one series, of shape (n,) or (n, 1), not shape {series.shape}")
    unusable = np.flatnonzero(~np.isfinite(series) | np.ma.getmask(values).ravel())
    if len(unusable):
        first = unusable[0]
        found = "infinity" if np.isinf(series[first]) else "NaN or a missing value"
        raise ValueError(
            f"The series contains {found} at index {first}; drop or fill such values first "
            f"({len(unusable)} in all)"
        )
    return series

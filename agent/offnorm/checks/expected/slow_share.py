"""The part of a load's effect that comes days later, as in a building, a tank or mains water."""

import numpy as np

from offnorm.signals.arrays import Column, Floats, PerSignal

HALF_DAYS = np.array([1, 4, 16])  # the lags, of which the first is none
PRIOR_DAYS = 10  # for which the share counts as 0
MOST = 2.0


class SlowShare(PerSignal):
    """What is left over then rises with a lagged mean of what is expected. Their changes over a
    day are compared, since wear adds little to those. A share counts only as far as it holds with
    what comes at once taken out, or wear that grows with the load would excuse itself."""

    lagged = Column(np.nan, 2, len(HALF_DAYS), dtype=np.float32)  # by the half of the day
    errors = Column(np.nan, 2, dtype=np.float32)
    # Of the changes of each lag: squared, times those of the first, and times the error's
    sums = Column(0.0, 3, len(HALF_DAYS))
    days = Column(0.0, dtype=np.float32)

    def add(self, half_day: int, means: Floats, errors: Floats) -> Floats:
        """Gives how far the fit is then off in a new season, as a share of what it expects."""
        half, expected = half_day % 2, (means - errors)[:, None]
        latest = self.lagged[:, 1 - half]
        moved = latest + np.nan_to_num(expected - latest) / HALF_DAYS
        lagged = np.where(np.isnan(latest), expected, moved)
        change, rise = lagged - self.lagged[:, half], (errors - self.errors[:, half])[:, None]
        more = np.stack([change * by + 0 * rise for by in (change, change[:, :1], rise)], axis=1)
        self.sums += np.nan_to_num(more)
        self.days += ~np.isnan(more[:, 0, 0]) / 2
        self.lagged[:, half], self.errors[:, half] = lagged, errors
        squares, shared, rises = self.sums.transpose(1, 0, 2)
        at_once = shared / (squares[:, :1] + 1e-30)
        later = (rises - at_once * rises[:, :1]) / (np.abs(squares - at_once * shared) + 1e-30)
        shares = np.abs([later, rises / (squares + 1e-30)])[..., 1:].max(axis=2).min(axis=0)
        return np.asarray((shares * self.days / (self.days + PRIOR_DAYS)).clip(0, MOST))

"""The evidence that a fault has gone, which only the loads at which it showed can give."""

import math

from msgspec import Struct

from offnorm.checks.anomaly.scales import Test
from offnorm.checks.anomaly.views import Window

# A share is how much a row shows of the least fault that would be raised.
GONE = 0.45  # of a load's share
FAINT = 0.55  # chance alone can give a load this much
CLEAR = 2.0  # a fault that has shown this much leaves no doubt
FIRM = 0.15  # of evidence in each row: a fault that has merely faded gives less
MEMORY = 10  # rows
ERRATIC = 4  # times the usual move, for a share of 1
FAR = 200  # leeways, which bounds the loads that are kept


class Shown(Struct, array_like=True):
    """The mean share at one load."""

    lately: float = 0
    most: float = 0


class AtLoad(Struct):
    """A fault that shows under load is not repaired because the machine idles."""

    residual: float  # of that least fault, in the signal's units; 0 for an erratic signal
    leeway: float  # between two expected values at a like load
    first: float = 0  # the expected value at which it was confirmed
    loads: dict[int, Shown] = {}  # by leeways from that
    evidence: float = 0
    rows: float = 0  # that have given it, each weighed by its load
    misled: float = 0  # the most such rows that the fault has come back from

    def follow(self, window: Window) -> None:
        residuals = window.view.residuals
        assert residuals
        cell = residuals.rows.item(window.at), window.signal
        if self.residual:
            share = window.mean() * residuals.spread.item(cell) / self.residual
        else:
            usual = window.view.baseline.noise.item(window.signal)
            # The test lags by some rows, which would count against the load that comes next.
            latest = max(abs(window.mean(back) - window.mean(back + 1)) for back in (0, 1))
            move = min(window.table.tests.item(Test.ROUGH, window.at), latest)
            share = move / (ERRATIC * usual or 1e-300)
        if math.isnan(share):
            return
        share, expected = min(max(share, -1), 1.5 * CLEAR), residuals.expected.item(cell)
        if not self.loads:
            self.first, self.loads[0] = expected, Shown(1, 1)
        load = round(min(max((expected - self.first) / (self.leeway or math.inf), -FAR), FAR))
        shown = self.loads.setdefault(load, Shown())
        shown.lately += (share - shown.lately) / MEMORY
        shown.most = max(shown.most, shown.lately)
        most = max(self.loads.get(like, shown).most for like in (load - 1, load, load + 1))
        weight = 1 if max(share, most) >= 1 else (max(most - FAINT, 0) / (1 - FAINT)) ** 2
        self.evidence += weight * (GONE * min(most, CLEAR) - min(share, CLEAR))
        self.evidence, self.rows = max(self.evidence, 0), (self.rows + weight) * (self.evidence > 0)

    def refute(self) -> None:
        """It shows again, so more than the load decides when it does."""
        if self.has_gone(self.misled):
            self.misled = self.rows
        self.evidence = self.rows = 0

    def has_gone(self, rows: float) -> bool:
        return self.rows >= rows and self.evidence >= FIRM * self.rows

    def may_lurk(self) -> bool:
        """A slight fault may still be growing, and hide for hours in the signal's wander. An
        erratic one comes and goes with more than the load."""
        return not self.residual or all(shown.most < CLEAR for shown in self.loads.values())

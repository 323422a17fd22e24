"""The signs by which a standing change turns out to be the weather's.

It goes back week after week, or it sways both ways over days. Wear does neither, and a repair is
a step.
"""

import math

import numpy as np
from msgspec import Struct

from offnorm.signals.arrays import Floats, share_of
from offnorm.times import DAY

WEEKS, SHARE = 6, 0.15  # in a row, and how much of the change they must take back together
KEPT = 56  # days
SPAN = 4  # days
SLOWER = 2.2  # times as far as over one day, which a signal that sways bends over that span
SEASON_BENDS = 30  # such bends, which a season may add up to
OUTER = 0.2  # of the bends, either way


class Ebb(Struct):
    """Of one signal, while its alarm stands."""

    middle: float  # of its usual values
    at_load: bool = False  # it follows what the load leaves over
    days: list[float] = []  # its mean distance from that, in the latest and last in this one
    count: int = 0  # of its values
    ebbed: bool = False
    reach: float = 0  # how far the seasons may take it, once it has swayed
    refuted: bool = False  # its sways are known to bring no such season

    def follow(self, value: float, period: float) -> None:
        daily = math.ceil(DAY / period)
        if self.count % daily == 0:
            if self.count and self.count // daily % 7 == 0:
                days = np.array(self.days)
                self.ebbed, self.reach = _has_ebbed(days), _reach(days) * (not self.refuted)
            self.days = [*self.days[1 - KEPT :], 0]
        self.days[-1] += (value - self.middle) / daily
        self.count += 1


def _has_ebbed(days: Floats) -> bool:
    if len(days) < 7 * (WEEKS + 1):
        return False
    weeks = np.abs(days[-7 * (WEEKS + 1) :].reshape(-1, 7).mean(axis=1))
    falls, whole = -np.diff(weeks), weeks[0] - weeks[-1]
    return bool(falls.min() > 0 and falls.max() < whole / 2 and whole > SHARE * weeks[0])


def _reach(days: Floats) -> float:
    """Bends are blind to a steady rise, and those of its start or its end are few and one way."""
    if (known := len(days) - 2 * SPAN) <= 0:
        return 0
    (down, up), fine = _bends(days, SPAN), sum(_bends(days, 1)) / 2
    sways = min(down, up) > SLOWER * math.exp(known**-0.5) * fine
    reach = SEASON_BENDS * (down + up) / 2
    return reach if sways and abs(days[-1]) < reach / 2 else 0


def _bends(days: Floats, span: int) -> tuple[float, float]:
    """The size of the larger ones, downwards and upwards."""
    bends = days[2 * span :] - 2 * days[span:-span] + days[: -2 * span]
    return float(share_of(-bends, 1 - OUTER)), float(share_of(bends, 1 - OUTER))

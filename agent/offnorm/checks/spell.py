"""An alarm that comes and goes with a rare spell of weather, as when a thermostat first opens."""

import math
from collections.abc import Mapping

from msgspec import Struct

from offnorm.signals.frame import FARTHEST
from offnorm.times import DAY, HOUR, MINUTE

LOOK_MS, LEAST_LOOKS = 10 * MINUTE, 12
AT_LOAD_MS = DAY  # the least, or a fault's repair would often go with the weather by chance
LAG_MS = HOUR
ALIKE = 0.55  # a correlation
REPAIR = 0.5  # of the peak: the weather takes the signal back no faster than it took it out
LULL, HIGH = 0.3, 0.5  # of the excess at its peak


class Tie(Struct, array_like=True):
    """To one input that was at a rare extreme when the alarm began."""

    side: float  # 1 for a high and -1 for a low
    ordinary: float  # how far towards that side it often goes
    lagged: float | None = None  # how far it has lately gone beyond that
    sums: tuple[float, ...] = 0, 0, 0  # of that, its square, and its product with the excess

    def follow(self, value: float, excess: float, waited: float) -> bool:
        """Gives whether the weather is still out of the ordinary."""
        beyond = _tamed(self.side * value - self.ordinary)
        before = beyond if self.lagged is None else self.lagged
        self.lagged = beyond + (before - beyond) * math.exp(-waited / LAG_MS)
        more = self.lagged, self.lagged**2, self.lagged * excess
        self.sums = tuple(map(sum, zip(self.sums, more, strict=True)))
        return max(beyond, self.lagged) >= 0


class Spell(Struct):
    """The excess is how far the signal is from what is usual, towards the side where it is out."""

    usual: float | None  # None for what is expected at each load
    ties: dict[str, Tie]  # by the input's name
    side: int
    looks: int = 0
    lasted: float = 0
    sums: tuple[float, float] = 0, 0  # of the excess and its square
    peak: float = 0
    excess: float = 0
    moves: tuple[float, float] = 0, 0  # its largest fall and rise from one look to the next

    def look(self, offset: float, healthy: Mapping[str, float], period: float) -> None:
        """A tie ends when its input goes wrong too, or the signal is far out on an ordinary day."""
        before, self.excess = self.excess, _tamed(self.side * offset)
        # The first look may still show the row before the onset.
        move, self.looks = (self.excess - before) * (self.looks > 1), self.looks + 1
        self.moves = max(self.moves[0], -move), max(self.moves[1], move)
        self.peak = max(self.peak, self.excess)
        self.sums = self.sums[0] + self.excess, self.sums[1] + self.excess**2
        waited = max(period, LOOK_MS)
        self.lasted += waited
        self.ties = {
            name: tie
            for name, tie in self.ties.items()
            if name in healthy
            and (tie.follow(healthy[name], self.excess, waited) or self.excess <= HIGH * self.peak)
        }

    def has_passed(self) -> bool:
        brief = self.looks < LEAST_LOOKS or (self.usual is None and self.lasted < AT_LOAD_MS)
        repaired = self.moves[0] - self.moves[1] > REPAIR * self.peak
        if brief or repaired or self.excess > LULL * self.peak:
            return False
        count, (total, squares) = self.looks, self.sums
        scatter = count * squares - total**2
        return any(
            count * products - total * own > ALIKE * abs(scatter * (count * more - own**2)) ** 0.5
            for own, more, products in (tie.sums for tie in self.ties.values())
        )


def _tamed(value: float) -> float:
    return min(max(value, -FARTHEST), FARTHEST)

"""When a value that is beyond its limit has worsened or eased so far that its alarm must say so."""

from msgspec import Struct

from offnorm.times import MINUTE, SECOND

MOST_UPDATES = 12  # for a new worst value, and as many for other moves
SPACING_MS = 20 * SECOND
EASED_MS = MINUTE  # doubles with each move, so that a swinging value soon goes untold
FAR_SHARE = 0.1  # of the limit; the excess must double as well
NOTABLE_SHARE = 0.1  # of the excess, for saying where a rise has ended


class Worsening(Struct):
    """Excesses are how far beyond the limit it is. Times are by the gateway's clock."""

    told: float
    told_at: int
    worst: float
    updates: int = 0
    rising: bool = False  # when last told, so where it levels off is still to be said
    due: int | None = None
    shown: float = 0  # the present value in its latest words, where `told` is the worst
    moves: int = 0
    move_due: int | None = None

    def follow(self, excess: float, scale: float, heard: int, next_reading_ms: int) -> None:
        record, self.worst = excess > self.worst, max(excess, self.worst)
        if excess <= 0 or self.updates >= MOST_UPDATES:
            self.due = None
        elif self._is_far(scale):
            self.due = max(heard, self.told_at + SPACING_MS)
        elif self.rising and record and self.worst > self.told * (1 + NOTABLE_SHARE):
            self.due = heard + max(SPACING_MS, next_reading_ms)
        low, high = sorted((excess, self.shown))
        if low < self.told and _are_far(low, high, scale) and self.moves < MOST_UPDATES:
            due = heard + (SPACING_MS if excess > self.shown else EASED_MS * 2**self.moves)
            self.move_due = min(self.move_due or due, due)
        else:
            self.move_due = None

    def tell(self, excess: float, scale: float, time: int) -> None:
        if self.due is not None and self.due <= time:
            self.rising, self.updates = self._is_far(scale), self.updates + 1
        else:
            self.moves += 1
        self.told, self.told_at, self.shown = self.worst, time, excess
        self.due = self.move_due = None

    def shift(self, step: int) -> None:
        self.told_at += step
        if self.due is not None:
            self.due += step
        if self.move_due is not None:
            self.move_due += step

    def _is_far(self, scale: float) -> bool:
        return _are_far(self.told, self.worst, scale)


def _are_far(low: float, high: float, scale: float) -> bool:
    return high > low and high - low >= max(low, FAR_SHARE * scale)

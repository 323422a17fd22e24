"""When a value that is beyond its limit has grown so much worse that its alarm must say so."""

from msgspec import Struct

from offnorm.times import SECOND

MOST_UPDATES = 12
SPACING_MS = 20 * SECOND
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

    def follow(self, excess: float, scale: float, heard: int, next_reading_ms: int) -> None:
        record, self.worst = excess > self.worst, max(excess, self.worst)
        if excess <= 0 or self.updates >= MOST_UPDATES:
            self.due = None
        elif self._is_far(scale):
            self.due = max(heard, self.told_at + SPACING_MS)
        elif self.rising and record and self.worst > self.told * (1 + NOTABLE_SHARE):
            self.due = heard + max(SPACING_MS, next_reading_ms)

    def tell(self, scale: float, time: int) -> None:
        self.rising = self._is_far(scale)
        self.told, self.told_at, self.due = self.worst, time, None
        self.updates += 1

    def shift(self, step: int) -> None:
        self.told_at += step
        if self.due is not None:
            self.due += step

    def _is_far(self, scale: float) -> bool:
        return self.worst - self.told >= max(self.told, FAR_SHARE * scale)

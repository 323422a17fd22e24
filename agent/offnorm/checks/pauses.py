"""The long pauses that belong to a sensor's rhythm, though its last few gaps do not show them."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.times import DAY, HOUR

ALLOWED = 2.2  # pauses: one lost heartbeat is no silence
REMEMBERED_MS = 8 * DAY
HEARTBEAT_TOLERANCE = 0.02
ALIKE_SHARE, ALIKE_START_MS = 0.25, 2 * HOUR
SILENCES_KEPT = 8


class Pauses(Struct):
    """A sensor that reports on change is busy by day, and by night sends a heartbeat or nothing.

    A heartbeat shows as two equal gaps in a row. A night shows as a silence like an earlier one
    at that time of day, and counts only where the sensor has no regular period.
    """

    longest: int = 0
    seen: int = 0  # when one of about that length last ended
    last_gap: tuple[int, int] = (0, 0)  # its start and end
    silences: list[tuple[int, int]] = []  # start and length

    def wait(self, start: int) -> int:
        return round(ALLOWED * self.longest) if start - self.seen <= REMEMBERED_MS else 0

    def observe(
        self,
        starts: NDArray[np.int64],
        ends: NDArray[np.int64],
        waits: NDArray[np.float64],
        is_irregular: Callable[[int], bool],
    ) -> None:
        """Learn from one signal's long gaps, and lengthen the `waits` that they are held to."""
        gaps = ends - starts
        gap_before = np.append(self.last_gap[1] - self.last_gap[0], gaps[:-1])
        follows = np.append(self.last_gap[1], ends[:-1]) == starts
        beats = follows & (abs(gaps - gap_before) <= HEARTBEAT_TOLERANCE * gaps)
        self.last_gap = int(starts[-1]), int(ends[-1])
        silent = gaps > waits
        # Of a run of beats, only the first and the last tell anything new.
        amid_beats = np.append(False, beats[:-1]) & np.append(beats[1:], False)
        for at in np.flatnonzero(silent | (beats & ~amid_beats)).tolist():
            start, gap = int(starts[at]), int(gaps[at])
            waits[at] = max(waits[at], self.wait(start))
            if beats[at] or (self._recurs(start, gap) and is_irregular(at)):
                self._learn(start, gap)
            else:
                self.silences = [*self.silences, (start, gap)][-SILENCES_KEPT:]

    def shift(self, step: int) -> None:
        self.seen += step

    def _recurs(self, start: int, gap: int) -> bool:
        return any(
            start - earlier > DAY / 2
            and (start - earlier + ALIKE_START_MS) % DAY <= 2 * ALIKE_START_MS
            and abs(gap - length) <= ALIKE_SHARE * gap
            for earlier, length in self.silences
        )

    def _learn(self, start: int, gap: int) -> None:
        if not self.wait(start):
            self.longest = 0
        if gap >= (1 - ALIKE_SHARE) * self.longest:
            self.longest, self.seen = max(gap, self.longest), start + gap

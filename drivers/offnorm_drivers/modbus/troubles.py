"""What has lately been wrong with a unit's replies, in words for status."""

import math
from collections import Counter, defaultdict, deque
from enum import Enum

LATELY_S = 300.0
_CAUSE_S = 120.0  # a unit that was late and has since died is not called late for ever
_HABIT = 3  # fewer than these are only counted, so that one slip does not degrade the gateway


class Trouble(Enum):
    """The values are the names of their counts."""

    LATE = "late_replies"
    DOUBLED = "doubled_replies"
    UNASKED = "unasked_replies"


EXPLANATIONS = {
    Trouble.LATE: "replies come later than the timeout; lengthen timeout",
    Trouble.DOUBLED: "replies come twice; check for a repeater that doubles them",
    Trouble.UNASKED: "replies come unasked; look for a second master, or two devices with one id",
}


class Troubles:
    def __init__(self) -> None:
        self.counts: Counter[Trouble] = Counter()
        self._latest: Trouble | None = None  # since the last reply that was trusted
        self._times: defaultdict[Trouble, deque[float]] = defaultdict(lambda: deque(maxlen=_HABIT))

    def note(self, trouble: Trouble, now: float) -> None:
        self.counts[trouble] += 1
        self._latest = trouble
        self._times[trouble].append(now)

    def note_success(self) -> None:
        self._latest = None

    def cause(self, now: float) -> str | None:
        """Of the failure of a read, if this is likely to be it."""
        if self._latest and self.age(self._latest, now) < _CAUSE_S:
            return EXPLANATIONS[self._latest]
        return None

    def age(self, trouble: Trouble, now: float) -> float:
        return now - self._times[trouble][-1] if trouble in self._times else math.inf

    def habits(self, now: float) -> list[str]:
        return [
            EXPLANATIONS[trouble]
            for trouble, times in self._times.items()
            if len(times) == _HABIT and now - times[0] < LATELY_S
        ]

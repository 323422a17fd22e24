"""Where the uplink stands in the outbox: what to send next, and what to strike off."""

from collections import deque
from collections.abc import Container
from math import inf

from offnorm.store.outbox import BEFORE_ALL, Outbox, Queued

READ_AHEAD = 16  # events held in memory for each machine
# Striking rows off is a synced transaction, so a long drain does it in batches.
BATCH_ROWS = 200
BATCH_S = 1.0


class Backlog:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._ahead: dict[str, deque[Queued]] = {}  # only machines that may have events to send
        self._taken: dict[str, int] = {}  # the last row handed out
        self._delivered: list[Queued] = []
        self._delivered_since = inf

    def refresh(self) -> None:
        """Looks for machines with new events."""
        for machine in self._outbox.machines():
            self._ahead.setdefault(machine, deque())

    def machines(self) -> list[str]:
        """Those that may have something to send, the one served longest ago first."""
        return list(self._ahead)

    def take(self, machine: str, held: Container[str]) -> Queued | None:
        """Its next event, unless that is of an alarm that is `held`."""
        after = self._taken.get(machine, BEFORE_ALL)
        ahead = self._ahead.pop(machine) or deque(self._outbox.waiting(machine, after, READ_AHEAD))
        if not ahead:
            return None
        self._ahead[machine] = ahead
        if ahead[0].alarm in held:
            return None
        self._taken[machine] = ahead[0].row
        self._outbox.sending(ahead[0])
        return ahead.popleft()

    def put_back(self, event: Queued) -> None:
        """Has this event sent again, and all of its machine that followed it."""
        self._taken[event.machine] = min(self._taken[event.machine], event.row - 1)
        self._ahead[event.machine] = deque()

    def delivered(self, event: Queued, now: float) -> None:
        self._delivered.append(event)
        self._delivered_since = min(self._delivered_since, now)

    def settle(self, now: float, at_once: bool) -> None:
        """Removes delivered events from the outbox, when that is due."""
        due = len(self._delivered) >= BATCH_ROWS or now - self._delivered_since >= BATCH_S
        if self._delivered and (at_once or due):
            self._outbox.delivered(self._delivered)
            self._delivered = []
            self._delivered_since = inf

"""Each machine's retained state: what the broker should hold, and what it is seen to hold."""

import threading
from collections.abc import Callable, Iterator
from math import inf

from msgspec.structs import asdict

from offnorm.alarms.events import MachineState
from offnorm.status import Vitals
from offnorm.uplink.payloads import PublishedState
from offnorm.uplink.vitals import unknown, unwatched

REFRESH_S = 3600.0  # for a broker that drops retained messages without telling
MOST_FOUND = 2000


class States:
    """`update`, `remove` and `take_found` are for any thread, and the rest for the connection's."""

    def __init__(self, instance: str) -> None:
        self._instance = instance
        self._published: dict[str, PublishedState] = {}  # and, for all that is known, still there
        self._refresh_at = -inf
        self._contested = False
        self._lock = threading.Lock()  # guards the fields below
        self._wanted: dict[str, MachineState] = {}
        self._changed: set[str] = set()
        self._removed: set[str] = set()
        self._found: dict[str, PublishedState] = {}

    def update(self, state: MachineState) -> None:
        with self._lock:
            self._changed.add(state.machine)
            self._wanted[state.machine] = state
            self._removed.discard(state.machine)

    def remove(self, machine: str) -> None:
        with self._lock:
            self._removed.add(machine)

    def take_found(self) -> list[PublishedState]:
        """What the broker held from before, once it is sure not to be a running twin's."""
        with self._lock:
            if self._contested or not self._published:
                return []
            found, self._found = self._found, {}
        return list(found.values())

    def found(self, state: PublishedState) -> None:
        with self._lock:
            if len(self._found) < MOST_FOUND:
                self._found[state.machine] = state

    def disown_found(self) -> None:
        with self._lock:
            self._found.clear()

    def overwritten(self, machine: str) -> bool:
        """True if it is to be published again. Between twins, alarms prevail over none."""
        published = self._published.get(machine)
        if not published or (self._contested and not published.alarms):
            return False
        del self._published[machine]
        return True

    def forget_published(self) -> None:
        self._refresh_at = -inf

    def due(
        self, vitals: Vitals, beating: bool, contested: bool, now: float
    ) -> Iterator[PublishedState]:
        """Signal counts are brought up to date with each heartbeat, which limits their rate."""
        everything = contested != self._contested or (beating and now >= self._refresh_at)
        if everything:
            self._published.clear()
            self._refresh_at = now + REFRESH_S
        with self._lock:
            self._contested = contested
            machines = self._wanted.keys() if beating or everything else self._changed
            states = [self._wanted[machine] for machine in sorted(machines)]
            self._changed.clear()
        if contested and states:  # what the other gateway would say of these machines is unknown
            vitals = unknown(vitals)
        for state in states:
            counts = unwatched(vitals, state.machine, bool(state.out_of_service))
            whole = PublishedState(**asdict(state), instance=self._instance, unwatched=counts)
            if whole != self._published.get(state.machine):
                self._published[state.machine] = whole
                yield whole

    def take_removed(self, events_gone: Callable[[str], bool]) -> list[str]:
        with self._lock:
            gone = [machine for machine in self._removed if events_gone(machine)]
            for machine in gone:
                self._removed.remove(machine)
                self._changed.discard(machine)
                self._wanted.pop(machine, None)
                self._published.pop(machine, None)
        return gone

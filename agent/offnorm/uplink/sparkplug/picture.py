"""The current value of every metric, and the changes that have not been published yet."""

import threading
from collections import deque
from typing import NamedTuple

from offnorm.alarms.events import MachineState
from offnorm.config.settings import GATEWAY_MACHINE
from offnorm.status import Vitals
from offnorm.uplink.sparkplug.metrics import device_metrics, is_lost, node_metrics
from offnorm.uplink.vitals import LatestVitals
from offnorm_drivers.driver import Clock
from offnorm_drivers.sparkplug.codec import Metrics

NODE = GATEWAY_MACHINE  # the key of the edge node's own metrics
KEPT_CHANGES = 1000


class View(NamedTuple):
    metrics: Metrics
    dead: bool = False


class Change(NamedTuple):
    machine: str
    time: int
    view: View  # as it was afterwards
    changed: Metrics


class Picture:
    """Safe to use from any thread."""

    def __init__(self, vitals: LatestVitals, clock: Clock) -> None:
        self._vitals = vitals
        self._clock = clock
        self._lock = threading.Lock()
        self._states: dict[str, MachineState] = {}
        self._views: dict[str, View] = {}
        self._changes: deque[Change] = deque(maxlen=KEPT_CHANGES)
        self._drawn: Vitals | None = None  # None until the first birth or change
        self._dropped = 0

    def set_state(self, state: MachineState) -> None:
        with self._lock:
            known = state.machine in self._states
            if known and self._drawn is None:
                self._draw_all()  # the starting point of the history to come
            self._states[state.machine] = state
            if self._drawn is not None:
                vitals = self._vitals.get()
                self._draw(state.machine, vitals)
                self._draw(NODE, vitals)

    def remove_machine(self, name: str) -> None:
        with self._lock:
            self._states.pop(name, None)
            if view := self._views.pop(name, None):
                self._note(Change(name, self._clock(), View(view.metrics, dead=True), {}))
                self._draw(NODE, self._vitals.get())

    def health_changed(self) -> bool:
        return self._vitals.get() != self._drawn

    def refresh_health(self) -> None:
        with self._lock:
            self._draw_all()

    def take_changes(self) -> list[Change] | None:
        """None where some were dropped, so that only new births can put a host right."""
        with self._lock:
            return None if self._dropped else self._drain()

    def take_all(self) -> tuple[dict[str, View], list[Change], int]:
        """The views for births, the changes that led to them, and how many more were dropped."""
        with self._lock:
            self._draw_all()
            dropped, self._dropped = self._dropped, 0
            return dict(self._views), self._drain(), dropped

    def _drain(self) -> list[Change]:
        changes = list(self._changes)
        self._changes.clear()
        return changes

    def _draw_all(self) -> None:
        self._drawn = vitals = self._vitals.get()
        for machine in dict.fromkeys([*self._states, NODE]):
            self._draw(machine, vitals)

    def _draw(self, machine: str, vitals: Vitals) -> None:
        if machine == NODE:
            view = View(node_metrics(self._states, vitals))
        else:
            state, signals = self._states[machine], vitals.signals.get(machine, {})
            view = View(device_metrics(state, signals), is_lost(state, signals))
        before = self._views.get(machine)
        if view == before:
            return
        self._views[machine] = view
        old = (before or view).metrics
        changed = {name: value for name, value in view.metrics.items() if value != old[name]}
        self._note(Change(machine, self._clock(), view, changed))

    def _note(self, change: Change) -> None:
        self._dropped += len(self._changes) == KEPT_CHANGES
        self._changes.append(change)

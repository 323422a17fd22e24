"""A thread for each serial port or TCP endpoint, polling its devices on the monotonic clock."""

import contextlib
import heapq
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

import numpy as np

from offnorm_drivers.block import Block
from offnorm_drivers.driver import Clock, Deliver, Keeper, Recall, SignalNotes, SourceHealth
from offnorm_drivers.modbus.decode import Decoded
from offnorm_drivers.modbus.endpoints import endpoint_identity
from offnorm_drivers.modbus.failures import StoppedError
from offnorm_drivers.modbus.line import Line, line_to
from offnorm_drivers.modbus.poller import LONG_REST_S, SHORT_REST_S, Backoff, Poller
from offnorm_drivers.modbus.settings import Endpoint, ModbusDevice
from offnorm_drivers.modbus.troubles import Trouble
from offnorm_drivers.modbus.vigil import Vigil

HUNG_AFTER_S = 60.0
_LONGEST_WAIT_S = 5.0
_JOIN_S = 2.0  # a thread still in connect() after this sends nothing, and ends by itself
_EXCUSE_EVERY_S = 1.0  # between blocks of bad readings while a device is left to rest
_OVERRUN_SHARE = 0.2
_COUNTS = (
    "polls",
    "failed_polls",
    "requests",
    "timeouts",
    "exceptions",
    "bad_replies",
    *(trouble.value for trouble in Trouble),
)
_NO_COUNTS = dict.fromkeys(_COUNTS, 0)


@dataclass(slots=True)
class _Task:
    poller: Poller
    # The next poll, in whole periods of the monotonic clock. Threads on one grid wake together,
    # which costs less CPU than waking in turn.
    slot: int | None = None
    delivered_at: float = 0.0
    skipped: int = 0
    overrun: float = 0.0  # the recent share of polls that followed a skipped one

    def health(self) -> SourceHealth:
        device = self.poller.device
        warnings = self.poller.warnings
        if self.overrun > _OVERRUN_SHARE and self.poller.problem is None:
            where = device.source.endpoint.name
            warnings += (f"polls are being skipped, as {where} cannot keep up; lengthen poll",)
        return SourceHealth(
            machine=device.machine,
            source=device.name,
            problem=self.poller.problem,
            warnings=warnings,
            counts={**_NO_COUNTS, **self.poller.counts, "skipped_polls": self.skipped},
        )


class _Worker:
    def __init__(self, devices: list[ModbusDevice], deliver: Deliver, clock: Clock) -> None:
        self._deliver = deliver
        self._clock = clock
        self._delivering = threading.Lock()
        self._lines: dict[Endpoint, Line] = {}
        self.vigil = Vigil()
        units = {device.source.unit_id for device in devices}
        longest = LONG_REST_S if len(units) > 1 else SHORT_REST_S
        by_unit = {unit: Backoff(longest) for unit in units}
        by_line = {device.source.endpoint: Backoff(SHORT_REST_S) for device in devices}
        self.tasks = [
            _Task(Poller(d, by_line[d.source.endpoint], by_unit[d.source.unit_id])) for d in devices
        ]
        name = f"modbus {devices[0].source.endpoint.name}"
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    def stop(self) -> None:
        with self._delivering:
            self.vigil.stop.set()

    def _run(self) -> None:
        queue = [(0.0, False, position) for position in range(len(self.tasks))]
        try:
            with contextlib.suppress(StoppedError):
                while True:
                    self.vigil.check()
                    due, _, position = queue[0]
                    if (wait := due - monotonic()) > 0:
                        self.vigil.stop.wait(min(wait, _LONGEST_WAIT_S))
                        continue
                    task = self.tasks[position]
                    due = self._turn(task)
                    # Of those due together, one that is likely to time out goes last.
                    heapq.heapreplace(queue, (due, task.poller.problem is not None, position))
        finally:
            for line in self._lines.values():
                with line.lock:
                    line.close()

    def _turn(self, task: _Task) -> float:
        """Polls the device unless it is resting, and returns when its next turn is due."""
        poller = task.poller
        period = poller.device.source.poll_ms / 1000
        missed = 0 if task.slot is None else max(0, int(monotonic() / period) - task.slot)
        task.skipped += missed
        if not poller.resting:
            task.overrun += 0.05 * (bool(missed) - task.overrun)
            line = self._line(poller.device.source.endpoint)
            with line.lock:
                decoded = poller.poll(line, self.vigil)
            self._hand_over(task, decoded)
        elif monotonic() - task.delivered_at >= _EXCUSE_EVERY_S - period / 2:
            self._hand_over(task, poller.excuse())
        now = monotonic()
        task.slot = 1 + (round(now / period) if task.slot is None else task.slot + missed)
        return max(task.slot * period, now + 0.001)  # two polls never share a timestamp

    def _line(self, endpoint: Endpoint) -> Line:
        """Looked up afresh, as a symlink leads elsewhere once its adapter has been replugged."""
        known = self._lines.get(endpoint)
        if known is not None and known.is_open and endpoint.transport != "rtu":
            return known
        self.vigil.excuse()
        line = self._lines[endpoint] = line_to(endpoint)
        if known is not None and known is not line:
            with known.lock:
                known.close()
        return line

    def _hand_over(self, task: _Task, decoded: Decoded) -> None:
        task.delivered_at = monotonic()
        signals = task.poller.signals
        times = np.full(len(signals), self._clock(), np.int64)
        block = Block(task.poller.device.machine, times, signals, *decoded)
        with self._delivering:
            self.vigil.check()
            self._deliver(block)


class ModbusDriver:
    """Delivers one block for each poll of a device. It only ever reads."""

    def __init__(self, devices: Sequence[ModbusDevice], deliver: Deliver, clock: Clock) -> None:
        buses: dict[str, list[ModbusDevice]] = {}
        for device in devices:
            if device.points:
                buses.setdefault(endpoint_identity(device.source.endpoint), []).append(device)
        self._workers = [_Worker(bus, deliver, clock) for bus in buses.values()]

    def start(self) -> None:
        for worker in self._workers:
            worker.thread.start()

    def stop(self) -> None:
        for worker in self._workers:
            worker.stop()
        deadline = monotonic() + _JOIN_S
        for worker in self._workers:
            if worker.thread.is_alive():
                worker.thread.join(max(0.0, deadline - monotonic()))

    def alive(self) -> bool:
        return all(
            worker.thread.is_alive() and monotonic() - worker.vigil.seen < HUNG_AFTER_S
            for worker in self._workers
        )

    def health(self) -> list[SourceHealth]:
        return [task.health() for worker in self._workers for task in worker.tasks]

    def notes(self) -> list[SignalNotes]:
        return []  # each poll gives every signal a reading, good or bad


def make_driver(
    devices: Sequence[ModbusDevice],
    deliver: Deliver,
    clock: Clock,
    client_prefix: str,
    recall: Recall,
    keeper: Keeper,
) -> ModbusDriver:
    return ModbusDriver(devices, deliver, clock)

"""The real line and poller against a simulated bus, on a clock that moves only while they wait."""

import heapq
import itertools
from functools import partial

import numpy as np

from offnorm_drivers.modbus import line, poller, wire
from offnorm_drivers.modbus.failures import LineDownError
from offnorm_drivers.modbus.settings import Endpoint, ModbusDevice, ModbusPoint, ModbusSource
from offnorm_drivers.modbus.vigil import Vigil
from offnorm_drivers.simulator.faults import rtu_frame, tcp_frame
from offnorm_drivers.simulator.unit import Unit

TURNAROUND_S = 0.01
ENDPOINTS = {
    "rtu": Endpoint(transport="rtu", device="/dev/virtual", baudrate=115200),
    "rtu-tcp": Endpoint(transport="rtu-tcp", host="virtual"),
    "tcp": Endpoint(transport="tcp", host="virtual"),
    "tcp-unnumbered": Endpoint(transport="tcp", host="virtual", check_transaction_id=False),
}


def prompt(reply):
    return [(TURNAROUND_S, reply)]


class Bus:
    """One unit that answers in order. `spoil` turns a reply into pieces, each after its pause.

    `values(address)` is called at each read of a signal. As behind a converter, a reply goes to
    the newest connection.
    """

    def __init__(self, monkeypatch, transport, values, points=None, **settings):
        self.now = self._free_at = 1000.0
        self.spoil = prompt
        self.unit = Unit(self._on_read)
        self.answers = lambda table, address, count: True
        self.forgets_after = np.inf
        self.closes_after = np.inf  # seconds from a reply
        self.points = points or [ModbusPoint(address=address) for address in (0, 100, 200)]
        self.served = {point.address: [] for point in self.points}
        self.asked, self.connections, self.polls, self.wrong = [], 0, [], []
        self._values, self._coming, self._order = values, [], itertools.count()
        self._endpoint = ENDPOINTS[transport]
        self._source = ModbusSource(endpoint=self._endpoint, **settings)
        for module in (line, poller, wire):
            monkeypatch.setattr(module, "monotonic", lambda: self.now)
        monkeypatch.setattr(wire, "Connection", self._connect)
        monkeypatch.setattr(line, "claim_converter", lambda _: None)
        self.restart()

    def restart(self):
        """As a new process, which knows nothing of what is on its way."""
        points = dict(enumerate(self.points))
        device = ModbusDevice(machine="m", name="plc", source=self._source, points=points)
        self.line = line.Line("virtual")
        self.poller = poller.Poller(device, *(poller.Backoff(poller.SHORT_REST_S) for _ in "ab"))

    def run(self, seconds):
        """Returns how many polls were good throughout."""
        end, good, period = self.now + seconds, 0, self._source.poll_ms / 1000
        while self.now < end:
            if not self.poller.resting:
                values = self.poller.poll(self.line, Vigil()).values
                self.polls.append((self.now, values))
                good += not np.isnan(values).any()
                for point, value in zip(self.points, values.tolist(), strict=True):
                    if not np.isnan(value) and value not in self.served[point.address]:
                        self.wrong.append((self.now, point.address, value))
            self.now = (self.now // period + 1) * period + 1e-6
        return good

    def inject(self, data, after=0.0):
        heapq.heappush(self._coming, (self.now + after, next(self._order), data))

    def send(self, frame):
        if self._closes_at < np.inf:
            return
        if self.now - self._used > self.forgets_after:
            return
        self._used = self.now
        framer, request = rtu_frame, frame[1:-2]
        if self._endpoint.transport == "tcp":
            transaction = int.from_bytes(frame[:2]) * self._endpoint.check_transaction_id
            framer, request = partial(tcp_frame, transaction), frame[7:]
        self.asked.append((request[0], int.from_bytes(request[1:3]), int.from_bytes(request[3:])))
        if self.answers(*self.asked[-1]) and (reply := self.unit.answer(request)):
            self._free_at = max(self._free_at, self.now)
            for pause, piece in self.spoil(framer(1, reply)):
                self._free_at += pause
                self.inject(piece, self._free_at - self.now)

    def listen(self, seconds):
        self.now += 1e-6
        if self._closes_at <= self.now + max(0, seconds):
            self.now = max(self.now, self._closes_at)
            raise LineDownError("closed")
        if not self._coming or self._coming[0][0] > self.now + max(0, seconds):
            self.now += max(0, seconds)
            return b""
        self.now, data = max(self.now, self._coming[0][0]), b""
        while self._coming and self._coming[0][0] <= self.now:
            data += heapq.heappop(self._coming)[2]
        self._closes_at = self.now + self.closes_after
        return data

    def close(self):
        pass

    def _connect(self, *_):
        self.connections += 1
        self._used, self._closes_at = self.now, np.inf
        return self

    def _on_read(self, unit, table, address, _count):
        for point in self.points:
            if (point.table, point.address) == (table, address):
                self.served[address].append(value := self._values(address))
                unit.set(point, value)

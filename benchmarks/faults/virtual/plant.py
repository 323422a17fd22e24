"""A pump on a simulated bus and two MQTT sensors, read by the real line and the real intake."""

from types import SimpleNamespace

import numpy as np

from benchmarks.faults.machines import ADDRESSES, Door, Pump
from offnorm_drivers.block import Block
from offnorm_drivers.broker.connection import Message
from offnorm_drivers.modbus.settings import ModbusPoint
from offnorm_drivers.mqtt.intake import Intake
from tests.modbus.virtual import Bus, prompt

PERIOD_S = 1
SENSORS = 'url = "mqtt://sensors"'


class Plant:
    def __init__(self, patches, seed, transport, clock):
        """`clock` is monotonic, in seconds."""
        self._clock = clock
        self._pump = Pump("pump", 'url = "modbus-tcp://plc"', 1, seed, clock, PERIOD_S)
        self._radio = Pump("radio", SENSORS, 2, seed, clock, PERIOD_S)
        self.door = Door("door", SENSORS)
        self.machines = {machine.name: machine for machine in (self._pump, self._radio, self.door)}
        self.spoilers = []  # each turns the next reply into pieces
        self.passing = []  # messages that nobody keeps for an absent subscriber
        self._kept = []
        points = [ModbusPoint(address=address, type="float32") for address in ADDRESSES.values()]
        self._bus = Bus(patches, transport, self._pump.read_at, points, poll_ms=1000 * PERIOD_S)
        self._bus.spoil = lambda reply: (self.spoilers.pop(0) if self.spoilers else prompt)(reply)
        self._readers = {}

    def runtime_of(self, protocol):
        def make_driver(feeds, deliver, clock, _client_prefix, recall):
            if protocol == "modbus":
                self._bus.restart()
                self._bus.polls.clear()
            intake = Intake(feeds, recall) if protocol == "mqtt" else None
            return SimpleNamespace(
                start=lambda: self._readers.update({protocol: (deliver, clock, intake)}),
                stop=lambda: self._readers.pop(protocol),
                alive=lambda: True,
                health=list,
                notes=list,
            )

        return SimpleNamespace(make_driver=make_driver)

    def forget_readers(self):
        self._readers.clear()

    def tick(self):
        self.passing.append(Message("sensors/radio", self._radio.message().encode()))
        if change := self.door.message():
            self._kept.append(Message("sensors/door", change.encode(), qos=1))
        if "modbus" in self._readers:
            self._poll(*self._readers["modbus"])
        if "mqtt" in self._readers:
            self._listen(*self._readers["mqtt"])
        self.passing = []

    def _poll(self, deliver, clock, _):
        bus, now = self._bus, self._clock()
        bus.now = max(bus.now, now - PERIOD_S)
        bus.run(now - bus.now)
        while bus.polls and bus.polls[0][0] <= now:
            at, values = bus.polls.pop(0)
            time = clock() - round(1000 * (now - at))
            deliver(Block.from_rows("pump", np.array([time]), values[None, :]))

    def _listen(self, deliver, clock, intake):
        for message in self.passing + self._kept:
            intake.take(message, clock(), self._clock())
        self._kept = []
        for block in intake.drain(clock()):
            deliver(block)

"""A pump on a simulated bus and MQTT sensors, read by the real line and the real driver."""

from types import SimpleNamespace

import numpy as np

from benchmarks.faults.machines import ADDRESSES, Gauge, Guard, Pump, sensors_on
from benchmarks.faults.virtual.sensors import SensorBroker
from offnorm_drivers.block import Block
from offnorm_drivers.broker.connection import Message
from offnorm_drivers.modbus.settings import ModbusPoint
from offnorm_drivers.mqtt import driver, listener
from tests.modbus.virtual import Bus, prompt

PERIOD_S = 1
SENSORS = 'url = "mqtt://sensors"'


class Plant:
    def __init__(self, patches, seed, transport, clock):
        """`clock` is monotonic, in seconds."""
        self._clock = clock
        self._pump = Pump("pump", 'url = "modbus-tcp://plc"', 1, seed, clock, PERIOD_S)
        self._radio = Pump("radio", SENSORS, 2, seed, clock, PERIOD_S)
        self._meter, doors = sensors_on(SENSORS)
        self.doors = *doors, Guard("guard", SENSORS)
        self.gauge = Gauge("gauge", SENSORS)
        machines = self._pump, self._radio, self._meter, self.gauge, *self.doors
        self.machines = {machine.name: machine for machine in machines}
        self.doors_wait = True  # while the broker knows of no subscriber to keep anything for
        self.broker = SensorBroker()
        patches.setattr(listener, "Connection", self.broker.connection)
        self.spoilers = []  # each turns the next reply into pieces
        points = [ModbusPoint(address=address, type="float32") for address in ADDRESSES.values()]
        self._bus = Bus(patches, transport, self._pump.read_at, points, poll_ms=1000 * PERIOD_S)
        self._bus.spoil = lambda reply: (self.spoilers.pop(0) if self.spoilers else prompt)(reply)
        self._reader = None

    def runtime_of(self, protocol):
        def make_driver(_feeds, deliver, clock, *_):
            self._bus.restart()
            self._bus.polls.clear()
            return SimpleNamespace(
                start=lambda: setattr(self, "_reader", (deliver, clock)),
                stop=lambda: setattr(self, "_reader", None),
                alive=lambda: True,
                health=list,
                notes=list,
            )

        return driver if protocol == "mqtt" else SimpleNamespace(make_driver=make_driver)

    def forget_readers(self):
        self._reader, self.broker.connections = None, []

    def tick(self):
        self.broker.publish(Message("sensors/radio", self._radio.message().encode()))
        doors = () if self.doors_wait or self.broker.is_full else self.doors
        for sensor in (self._meter, self.gauge, *doors):
            if message := sensor.message():
                self.broker.publish(message)
        if self._reader:
            self._poll(*self._reader)
        self.broker.tick()

    def _poll(self, deliver, clock):
        bus, now = self._bus, self._clock()
        bus.now = max(bus.now, now - PERIOD_S)
        bus.run(now - bus.now)
        while bus.polls and bus.polls[0][0] <= now:
            at, values = bus.polls.pop(0)
            time = clock() - round(1000 * (now - at))
            deliver(Block.from_rows("pump", np.array([time]), values[None, :]))

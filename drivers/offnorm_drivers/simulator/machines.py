"""Seeded machines whose readings advance by one step at each poll."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from offnorm_drivers.modbus.settings import ModbusPoint, Table
from offnorm_drivers.simulator.unit import Unit


class Sensor(NamedTuple):
    name: str
    units: str
    level: float
    noise: float  # standard deviation
    swing: float = 0.0  # amplitude of the duty cycle
    power: float = 0.0  # of the speed, to which its level is in proportion


PUMP = (
    Sensor("speed", "rpm", 1480.0, 2.0, power=1),
    Sensor("current", "A", 21.5, 0.15, 0.2, power=2),
    Sensor("pressure", "bar", 4.2, 0.03, 0.04, power=2),
    Sensor("vibration", "mm/s", 2.4, 0.08, power=2),
    Sensor("temperature", "degC", 58.0, 0.2),
)
FAN = (
    Sensor("speed", "rpm", 960.0, 1.5),
    Sensor("current", "A", 8.3, 0.06, 0.08),
    Sensor("vibration", "mm/s", 1.6, 0.05),
)
_CYCLE_POLLS, _SPEED_POLLS = 40, 20


class SimulatedMachine:
    """Serves its sensors as float32 at holding registers 0, 2, 4 and so on, through `unit`."""

    def __init__(self, sensors: Sequence[Sensor], seed: int) -> None:
        self.sensors = tuple(sensors)
        self.points = {
            sensor.name: ModbusPoint(address=2 * position, type="float32")
            for position, sensor in enumerate(sensors)
        }
        self.polls = 0
        self.speeds: Sequence[float] = (1.0,)  # shares of full speed, each held in turn
        self.unit = Unit(self._on_read)
        self._random = random.Random(seed)
        self._shifts = dict.fromkeys(self.points, 0.0)

    def inject(self, sensor: str, shift: float) -> None:
        """From the next poll, the sensor reads higher by `shift`, in its own units."""
        if sensor not in self._shifts:
            raise KeyError(sensor)
        self._shifts[sensor] = shift

    def repair(self) -> None:
        self._shifts = dict.fromkeys(self.points, 0.0)

    def _on_read(self, unit: Unit, _table: Table, address: int, _count: int) -> None:
        if address != 0:
            return  # a later request of the same poll
        cycle = math.sin(2 * math.pi * self.polls / _CYCLE_POLLS)
        speed = self.speeds[self.polls // _SPEED_POLLS % len(self.speeds)]
        self.polls += 1
        for sensor in self.sensors:
            level = sensor.level * speed**sensor.power
            healthy = self._random.gauss(level + sensor.swing * cycle, sensor.noise)
            unit.set(self.points[sensor.name], healthy + self._shifts[sensor.name])

import time

import numpy as np

from offnorm_drivers.modbus.driver import ModbusDriver
from offnorm_drivers.modbus.settings import Endpoint, ModbusDevice, ModbusPoint, ModbusSource
from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.support.serial import SerialPair
from tests.support.stalls import Stalls
from tests.support.waiting import wait_until

TRANSPORTS = ["tcp", "rtu", "rtu-tcp"]
RTU_TRANSPORTS = ["rtu", "rtu-tcp"]
TIMEOUT = 0.3
PATIENT_MS = 10_000  # a timeout for tests in which none should pass, however slow the computer
# Three requests of one shape, whose RTU replies can be told apart only by when they come.
ADDRESSES = (0, 100, 200)


def served(unit_id, address):
    return 1000 * unit_id + address


def numbered_unit(unit_id=1):
    """Each register holds a value that no other register of any unit holds."""
    unit = Unit()
    unit.set_words(0, [served(unit_id, address) for address in range(1000)])
    return unit


class Rig:
    """A simulated bus, and drivers whose every delivered value is checked against it."""

    def __init__(self, cleanup, folder, transport, units):
        self._cleanup = cleanup
        self.units = units or {1: numbered_unit()}
        self.blocks = []
        self.stalls = cleanup.enter_context(Stalls())
        self._devices = {}
        if transport == "rtu":
            self.pair = cleanup.enter_context(SerialPair(folder))
            self.server = cleanup.enter_context(Server(self.units, "rtu", device=self.pair.far))
            self.endpoint = Endpoint(transport="rtu", device=str(self.pair.near), baudrate=115200)
        else:
            self.server = cleanup.enter_context(Server(self.units, transport))
            self.endpoint = self.server.endpoint

    def device(self, machine="m", addresses=ADDRESSES, points=None, **settings):
        defaults = {"endpoint": self.endpoint, "poll_ms": 20, "timeout_ms": round(TIMEOUT * 1000)}
        points = points or [ModbusPoint(address=address) for address in addresses]
        self._devices[machine] = ModbusDevice(
            machine=machine,
            name="plc",
            source=ModbusSource(**defaults | settings),
            points=dict(enumerate(points)),
        )
        return self._devices[machine]

    def start(self, *devices, deliver=None):
        driver = ModbusDriver(
            devices or [self.device()],
            deliver or self.blocks.append,
            lambda: time.time_ns() // 1_000_000,
        )
        self._cleanup.callback(driver.stop)
        driver.start()
        return driver

    def of(self, machine="m", since=0):
        return [block for block in self.blocks[since:] if block.machine == machine]

    def wait_good(self, machine="m", count=1):
        """Waits for that many further polls with every reading good, and returns the last."""
        since = len(self.blocks)

        def enough():
            good = [block for block in self.of(machine, since) if not block.problems]
            return good[count - 1 :]

        return wait_until(enough, f"good polls of {machine}")[0]

    def wait_bad(self, machine="m", saying=""):
        since = len(self.blocks)

        def found():
            return [b for b in self.of(machine, since) if saying in "".join(b.problems.values())]

        return wait_until(lambda: [b for b in found() if b.problems], f"{saying!r} of {machine}")[0]

    def wrong_values(self):
        wrong = []
        for block in list(self.blocks):
            device = self._devices[block.machine]
            assert set(block.problems) == set(block.signals[np.isnan(block.values)])
            for signal, value in zip(block.signals, block.values, strict=True):
                address = device.points[signal].address
                if not np.isnan(value) and value != served(device.source.unit_id, address):
                    wrong.append((block.machine, address, value))
        return wrong

"""The work: machines of 100 float32 signals, each at its own endpoint in another process."""

import multiprocessing
import threading
import time
from contextlib import ExitStack, contextmanager

import numpy as np

from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit

SIGNALS = 100
LEVELS = np.random.default_rng(0).uniform(10, 1000, SIGNALS)
NOISE = LEVELS / 100
LONGEST_RUN_S = 3600


def healthy(random, rows, load=0.0):
    """`load` is a share of each level, for all rows or for each."""
    levels = LEVELS * (1 + np.reshape(load, (-1, 1)))
    return random.normal(levels, NOISE, (rows, SIGNALS)).astype(np.float32)


def common_load(seconds):
    return 0.2 * np.sin(seconds / 600) + 0.1 * np.sin(seconds / 2500)


def machine_name(unit_id):
    return f"machine-{unit_id}"


def machine_files(ports, learn="1d", conditions=0):
    """The last signals are the `conditions`, as the first is the one that becomes faulty."""
    named = [f"signal_{n}" for n in range(SIGNALS - conditions, SIGNALS)]
    signals = "".join(
        f'[signals.signal_{n}]\naddress = {2 * n}\ntype = "float32"\n' for n in range(SIGNALS)
    )
    return {
        machine_name(unit): f'[sources.plc]\nurl = "modbus-tcp://127.0.0.1:{port}"\npoll = "1s"\n'
        f'[detection]\nlearn = "{learn}"\nconditions = {named}\n{signals}'
        for unit, port in enumerate(ports, 1)
    }


class Plant:
    """Each machine is unit 1 of its endpoint. The first has them all, as modpoll takes only one."""

    def __init__(self, machines, load=common_load):
        self.machines, self.load = machines, load
        self.ports = multiprocessing.RawArray("i", machines)
        self._registers = multiprocessing.RawValue("q")
        self.faulty = multiprocessing.RawArray("b", machines + 1)  # by unit id

    @property
    def readings_served(self):
        return self._registers.value // 2

    @contextmanager
    def running(self):
        ready, done = multiprocessing.Event(), multiprocessing.Event()
        process = multiprocessing.Process(target=self._serve, args=(ready, done))
        process.start()
        try:
            assert ready.wait(30)
            yield self
        finally:
            done.set()
            process.join()

    def _serve(self, ready, done):
        random, counting = np.random.default_rng(1), threading.Lock()

        def unit_for(unit_id):
            def on_read(unit, _table, address, count):
                with counting:
                    self._registers.value += count
                if address == 0:
                    values = healthy(random, 1, self.load(time.time()))[0]
                    values[0] += 30 * NOISE[0] * self.faulty[unit_id]
                    unit.set_bytes(0, values.astype(">f4").tobytes())

            return Unit(on_read)

        units = {unit_id: unit_for(unit_id) for unit_id in range(1, self.machines + 1)}
        with ExitStack() as servers:
            for at, unit in enumerate(units.values()):
                self.ports[at] = servers.enter_context(Server(units | {1: unit})).port
            ready.set()
            done.wait(LONGEST_RUN_S)

"""The work: machines of 100 float32 signals, served by a process of their own."""

import multiprocessing
import time
from contextlib import contextmanager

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


def machine_files(count, port):
    signals = "".join(
        f'[signals.signal_{n}]\naddress = {2 * n}\ntype = "float32"\n' for n in range(SIGNALS)
    )
    source = f'[sources.plc]\nurl = "modbus-tcp://127.0.0.1:{port}"\npoll = "1s"\n'
    return {machine_name(u): f"{source}unit_id = {u}\n{signals}" for u in range(1, count + 1)}


class Plant:
    def __init__(self, machines, port, load=np.zeros_like):
        self.machines, self.port, self.load = machines, port, load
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
        random = np.random.default_rng(1)

        def unit_for(unit_id):
            def on_read(unit, _table, address, count):
                self._registers.value += count
                if address == 0:
                    values = healthy(random, 1, self.load(time.time()))[0]
                    values[0] += 30 * NOISE[0] * self.faulty[unit_id]
                    unit.set_bytes(0, values.astype(">f4").tobytes())

            return Unit(on_read)

        with Server({u: unit_for(u) for u in range(1, self.machines + 1)}, "tcp", port=self.port):
            ready.set()
            done.wait(LONGEST_RUN_S)

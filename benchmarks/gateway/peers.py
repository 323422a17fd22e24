"""The floor, which only reads and decodes, and modpoll, which forwards every reading."""

import subprocess
import sys
import time
from contextlib import contextmanager

from benchmarks.gateway import meter
from benchmarks.gateway.plant import LONGEST_RUN_S, SIGNALS, Plant, machine_name
from tests.support.link import Link
from tests.support.waiting import wait_until

MODPOLL = "modpoll==1.6.0"
REQUESTS = ((0, 100), (100, 2 * SIGNALS - 100))
BARE_LOOP = f"""
import struct, sys, time
from pymodbus.client import ModbusTcpClient

clients = [ModbusTcpClient("127.0.0.1", port=int(port)) for port in sys.argv[1:]]
for _ in range({LONGEST_RUN_S}):
    for unit, client in enumerate(clients, 1):
        for address, count in {REQUESTS}:
            reply = client.read_holding_registers(address, count=count, device_id=unit)
            struct.unpack(f">{{count // 2}}f", struct.pack(f">{{count}}H", *reply.registers))
    time.sleep(1 - (time.monotonic() + 0.6) % 1)  # not while the daemon polls
"""


@contextmanager
def _polling(command, plant):
    before = plant.readings_served
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **quiet) as process:
        try:
            wait_until(lambda: plant.readings_served > before, "polling to begin", 60)
            time.sleep(3.5)
            yield process.pid
        finally:
            process.kill()


@contextmanager
def bare_loop(machines):
    """On a plant of its own, so that it can be timed in the same seconds as the daemon."""
    with (
        Plant(machines).running() as plant,
        _polling([sys.executable, "-c", BARE_LOOP, *plant.ports], plant) as pid,
    ):
        yield meter.Poller(pid, plant)


def install_modpoll(folder):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "-q", MODPOLL], check=True, capture_output=True)
    return folder / "bin/modpoll"


def modpoll(program, plant, broker, folder, seconds):
    lines = []
    for unit in range(1, plant.machines + 1):
        lines.append(f"device,{machine_name(unit)},{unit}")
        for start, count in REQUESTS:
            lines.append(f"poll,holding_register,{start},{count},BE_BE")
            lines += [f"ref,signal_{a // 2},{a},float32,r" for a in range(start, start + count, 2)]
    (folder / "modpoll.csv").write_text("\n".join(lines))
    with Link(broker.port) as link:
        command = [program, "--config", folder / "modpoll.csv", "--daemon", "--loglevel", "ERROR"]
        command += ["--tcp", "127.0.0.1", "--tcp-port", plant.ports[0]]
        command += ["--rate", 1, "--interval", 0]
        command += ["--mqtt-host", "127.0.0.1", "--mqtt-port", link.port, "--mqtt-version", "5.0"]
        with _polling(command, plant) as pid:
            return meter.watch(seconds, meter.Poller(pid, plant, link))[0]

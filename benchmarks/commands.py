"""The commands that read the stores, beside a running daemon: python -m benchmarks.commands"""

import os
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import filling
from benchmarks.gateway import aged
from benchmarks.gateway.plant import SIGNALS, Plant, machine_files
from offnorm.config.load import load_gateway
from offnorm.store.state import StateStore
from offnorm.times import DAY, HOUR, MINUTE, SECOND
from tests.support.daemon import Daemon
from tests.web.history import event, onset, record, values


def add_alarms(daemon, count):
    """A minute long each, and before the day that is learned again."""
    now, events, alarms = round(time.time() * SECOND), [], []
    for n in range(count):
        raised, name = now - 29 * DAY + n * 27 * DAY // count, f"signal_{n % SIGNALS}"
        fields = {"alarm": f"a{n}", "machine": "machine-1", "signals": values(name)}
        fields["evidence"] = {"onsets": [onset(name, raised, raised)]}
        events += [event(raised, **fields), event(raised + MINUTE, "cleared", **fields)]
        alarms.append(record(events[-2:]))
    with closing(StateStore(daemon.data_dir)) as state:
        state.commit(events=events, alarms=alarms, queue=False)


def cpu_seconds(daemon):
    """Of the commands so far, and of the daemon with the children that it has waited for."""
    ticks = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(os.times()[2:4]) + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def measure(folder, machines, alarms, buffered_ms):
    commands = [
        ["status"],
        ["status", "--all"],
        ["check"],
        ["alarms"],
        ["alarms", "--active"],
        ["alarms", "--summary"],
        ["backup", f"{folder}/backup"],
        ["relearn", "machine-1", "--last", "1d"],
    ]
    with Plant(machines).running() as plant:
        daemon = Daemon(folder, machine_files(plant.ports))
        filling.fill(daemon.config, buffered_ms // SECOND * SIGNALS)
        aged.learn(load_gateway(daemon.config), round(time.time() * SECOND), last_chunk=2**40)
        add_alarms(daemon, alarms)
        with daemon:
            for command in commands:
                began = cpu_seconds(daemon)
                daemon.run(*command)
                spent = cpu_seconds(daemon) - began
                case = f"{machines * SIGNALS} signals, {alarms} alarms"
                print(f"{case}, {' '.join(command)}: {spent:.2f} s of CPU", flush=True)


if __name__ == "__main__":
    for case in [(1, 10, HOUR), (10, 20_000, DAY)]:
        with TemporaryDirectory() as scratch:
            measure(scratch, *case)

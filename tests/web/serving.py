"""`offnorm web`, and a data folder for it to show."""

import re
import subprocess
from contextlib import closing, contextmanager

from offnorm.config.settings import Storage
from offnorm.store.buffer_writer import BufferWriter
from offnorm.store.state import StateStore
from tests.support.daemon import OFFNORM, patched
from tests.web.history import record


@contextmanager
def web(config, port=0, now=None):
    """With `now`, its clock stands at that time."""
    program = patched(f"import time\ntime.time_ns = lambda: {now} * 10**6") if now else [OFFNORM]
    command = [*program, "web", "--config", config, "--port", str(port)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
            assert process.stderr.read() == ""


def store(data_dir, machine, blocks, bands=(), storage=Storage(), alarms=()):  # noqa: B008
    data_dir.mkdir(exist_ok=True)
    writer = BufferWriter(data_dir, storage)
    writer.configure([machine], storage)
    for time in alarms:
        writer.retention.keep_around(machine.name, time)
    for block in blocks:
        writer.add(block)
        writer.commit(0)
    for band in bands:
        writer.add_ranges(machine.name, band)
        writer.commit(0)
    writer.commit(0)
    writer.close()


def store_alarms(data_dir, alarms):
    """Each is a list of its events."""
    with closing(StateStore(data_dir)) as state:
        state.commit(events=[e for own in alarms for e in own], alarms=list(map(record, alarms)))


def modbus_machine(url, signals):
    """TOML for float32 signals at 0, 2, 4..., given as names with any further settings."""
    lines = ["[sources.plc]", f'url = "{url}"', 'poll = "100ms"']
    for position, (name, more) in enumerate(signals.items()):
        lines += [f"[signals.'{name}']", f"address = {2 * position}", 'type = "float32"', more]
    return "\n".join(lines) + "\n"

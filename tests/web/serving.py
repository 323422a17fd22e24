"""`offnorm web`, and a data folder for it to show."""

import re
import subprocess
from contextlib import contextmanager

from offnorm.config.settings import Storage
from offnorm.store.buffer_writer import BufferWriter
from tests.support.daemon import OFFNORM


@contextmanager
def web(config, port=0):
    command = [OFFNORM, "web", "--config", config, "--port", str(port)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
            assert process.stderr.read() == ""


def store(data_dir, machine, blocks, bands=()):
    data_dir.mkdir(exist_ok=True)
    writer = BufferWriter(data_dir, Storage())
    writer.configure([machine], Storage())
    for block in blocks:
        writer.add(block)
        writer.commit(0)
    for band in bands:
        writer.add_band(machine.name, band)
        writer.commit(0)
    writer.close()


def modbus_machine(url, signals):
    """TOML for float32 signals at 0, 2, 4..., given as names with any further settings."""
    lines = ["[sources.plc]", f'url = "{url}"', 'poll = "100ms"']
    for position, (name, more) in enumerate(signals.items()):
        lines += [f"[signals.'{name}']", f"address = {2 * position}", 'type = "float32"', more]
    return "\n".join(lines) + "\n"

import sqlite3
import sys
import time
from pathlib import Path

import click

from offnorm.cli.common import config_option, duration
from offnorm.config.load import load_data_dir
from offnorm.control import ask_to_flush
from offnorm.errors import InputError, OffnormError
from offnorm.export import write_csv
from offnorm.store.buffer import EARLIEST, BufferReader
from offnorm.times import SECOND


@click.command()
@click.argument("machine")
@config_option
@click.option(
    "--last", "span_ms", callback=duration, metavar="DURATION", help='Only this much, such as "2h".'
)
def command(machine: str, config_dir: Path, span_ms: int | None) -> None:
    """Write a MACHINE's buffered readings as CSV to standard output."""
    _, data_dir = load_data_dir(config_dir)
    since = EARLIEST if span_ms is None else max(EARLIEST, round(time.time() * SECOND) - span_ms)
    ask_to_flush(data_dir)
    try:
        with BufferReader(data_dir) as buffer:
            if machine not in buffer.machines():
                known = ", ".join(buffer.machines()) or "none"
                raise InputError(f'There is no machine "{machine}"; the buffer holds {known}.')
            names = [column.name for column in buffer.columns(machine)]
            write_csv(names, buffer.blocks(machine, since), sys.stdout)
    except sqlite3.Error as error:
        raise OffnormError(f"{data_dir / 'readings.db'}: {error}") from None
    if buffer.damaged_chunks:
        raise OffnormError(f"{buffer.damaged_chunks} damaged chunk(s) of readings were left out.")

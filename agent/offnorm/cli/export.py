import sqlite3
import sys
from pathlib import Path

import click

from offnorm.alarms.events import Alarm
from offnorm.cli.common import config_option, duration, now_ms
from offnorm.config.load import load_data_dir
from offnorm.control import ask_to_flush
from offnorm.errors import InputError, OffnormError
from offnorm.export import write_csv
from offnorm.store.buffer import EARLIEST, LATEST, BufferReader
from offnorm.store.history import AlarmHistory
from offnorm.store.retention import AROUND_MS
from offnorm.times import parse_time


def _moment(_ctx: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    try:
        return None if text is None else parse_time(text)
    except (ValueError, OverflowError):
        raise click.BadParameter(
            'write a time such as "2026-03-01 08:00", or add Z for UTC'
        ) from None


@click.command()
@click.argument("machine", required=False)
@config_option
@click.option(
    "--last", "span_ms", callback=duration, metavar="DURATION", help='Only this much, such as "2h".'
)
@click.option("--from", "since", callback=_moment, metavar="TIME", help="Local, or with a zone.")
@click.option("--to", "until", callback=_moment, metavar="TIME", help="Likewise.")
@click.option("--alarm", metavar="ALARM", help="From before this alarm began to after it cleared.")
def command(
    machine: str | None,
    config_dir: Path,
    span_ms: int | None,
    since: int | None,
    until: int | None,
    alarm: str | None,
) -> None:
    """Write a MACHINE's buffered readings as CSV to standard output."""
    if (span_ms is not None) + (alarm is not None) + ((since, until) != (None, None)) > 1:
        raise click.UsageError("give only one of --last, --alarm and --from with --to")
    _, data_dir = load_data_dir(config_dir)
    if span_ms is not None:
        since = max(EARLIEST, now_ms() - span_ms)
    if alarm is not None:
        machine, since, until = _around(alarm, machine, data_dir)
    if machine is None:
        raise click.UsageError("name a MACHINE, or give --alarm")
    since, until = EARLIEST if since is None else since, LATEST if until is None else until
    if since > until:
        raise click.UsageError("--from is after --to")
    ask_to_flush(data_dir)
    try:
        with BufferReader(data_dir) as buffer:
            if machine not in buffer.machines():
                known = ", ".join(buffer.machines()) or "none"
                raise InputError(f'There is no machine "{machine}"; the buffer holds {known}.')
            names = [column.name for column in buffer.columns(machine)]
            if not write_csv(names, buffer.blocks(machine, since, until), sys.stdout):
                click.echo("The buffer holds no readings of that time.", err=True)
    except sqlite3.Error as error:
        raise OffnormError(f"{data_dir / 'readings.db'}: {error}") from None
    if buffer.damaged_chunks:
        raise OffnormError(f"{buffer.damaged_chunks} damaged chunk(s) of readings were left out.")


def _around(name: str, machine: str | None, data_dir: Path) -> tuple[str, int, int | None]:
    with AlarmHistory(data_dir) as history:
        alarm = history.record(Alarm, name)
    if not alarm:
        raise InputError(f'No alarm "{name}" is on record; `offnorm alarms` lists them.')
    if machine not in (None, alarm.machine):
        raise InputError(f"{name} is an alarm of {alarm.machine}; leave out the machine.")
    until = parse_time(alarm.cleared) + AROUND_MS if alarm.cleared else None
    return alarm.machine, parse_time(alarm.since) - AROUND_MS, until

from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from offnorm.alarms.orders import Lesson
from offnorm.cli.common import duration, printable
from offnorm.cli.ordering import order_options, send
from offnorm.cli.reading import Progress, reading_options, take_read_options
from offnorm.config.load import load_gateway
from offnorm.control import is_running, working_folder
from offnorm.errors import InputError, OffnormError
from offnorm.history.options import ReadOptions


@click.command()
@click.argument("machine")
@click.argument("signals", nargs=-1)
@click.option(
    "--from",
    "file",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Learn at once from an export of it running well.",
)
@click.option(
    "--last", "last_ms", callback=duration, metavar="DURATION", help="Or from the buffer, as 7d."
)
@click.option("--like", metavar="MACHINE", help="Or take the baselines of a twin.")
@order_options
@reading_options
def command(file: Path | None, **options: Any) -> None:
    """Learn a MACHINE, or some of its SIGNALS, afresh.

    With --from, --last or --like it is watched at once, and what was in alarm is left out.
    Without them it is not judged until its learning period has passed.
    """
    reading = take_read_options(options)
    if sum(source is not None for source in (file, options["last_ms"], options["like"])) > 1:
        raise click.UsageError("give only one of --from, --last and --like")
    if file is None and reading != ReadOptions():
        raise click.UsageError("the options for reading a file need --from")
    if file and (options["url"] or options["gateway"]):
        raise InputError("No order over MQTT may name a file; run --from on the gateway itself.")
    send("relearn", lesson=file and _learn(file, reading, options), **options)


def _learn(file: Path, reading: ReadOptions, options: dict[str, Any]) -> Lesson:
    from offnorm.engine.commands import check_signals  # these are slow to import
    from offnorm.history.history import read_history
    from offnorm.history.matching import states_of
    from offnorm.history.notes import describe, doubts
    from offnorm.teaching.from_file import learn_from_file

    gateway, name = load_gateway(options["config_dir"]), options["machine"]
    machines = {machine.name: machine for machine in gateway.machines}
    if name not in machines:
        raise InputError(f'There is no machine "{name}"; this gateway has {", ".join(machines)}.')
    machine, signals = machines[name], options["signals"]
    check_signals(machine, signals)
    if not is_running(gateway.data_dir):
        raise OffnormError(f"No daemon is running on {gateway.data_dir}; start it, then try again.")
    progress, data_dir = Progress(), working_folder(gateway.data_dir)
    with read_history(file, replace(reading, states=states_of(machine)), progress) as history:
        progress.clear()
        click.echo("\n".join(describe(history) + doubts(history)), err=True)
        return learn_from_file(history, printable(file.name), data_dir, machine, signals)

"""Options and output that commands share."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import msgspec

from offnorm.cli import CONFIG_DIR
from offnorm.times import parse_duration
from offnorm_drivers.shown import Complaint, Grid, Output
from offnorm_drivers.shown import printable as printable

config_option = click.option(
    "--config",
    "config_dir",
    type=click.Path(path_type=Path, readable=False),
    default=CONFIG_DIR,
    show_default=True,
    metavar="DIR",
    help="The folder that holds gateway.toml.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def duration(_ctx: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    """A click callback that turns "2h" into milliseconds."""
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value).decode())


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from tabulate import tabulate  # slow to import

    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    click.echo(tabulate(cells, headers, tablefmt="plain", disable_numparse=True))


def print_output(output: Iterable[Output]) -> None:
    for part in output:
        if isinstance(part, Grid):
            print_table(*part)
        elif isinstance(part, Complaint):
            click.echo(printable(part.text), err=True)
        else:
            click.echo(printable(part))

"""The options that say how a plant's export is read, and the progress of reading it."""

import sys
import time
from collections.abc import Callable
from typing import Any, get_args

import click

from offnorm.history.options import DateOrder, ReadOptions, TimeUnit


def _separator(_ctx: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    if text is None:
        return None
    from offnorm.history.layout import SEPARATORS  # slow to import

    text = {name: mark for mark, name in SEPARATORS.items()}.get(text.replace("\\t", "tab"), text)
    if len(text) != 1 or text in '" \r\n':
        raise click.BadParameter("write comma, semicolon, tab, bar or one punctuation mark")
    return text


def _decimal(_ctx: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    return text and {"point": ".", "comma": ","}[text]


def _encoding(_ctx: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    try:
        "a".encode(text or "utf-8")
    except (LookupError, UnicodeError):
        raise click.BadParameter("write one such as utf-8, cp1250 or shift_jis") from None
    return text


_OPTIONS = (
    click.option("--date-order", type=click.Choice(get_args(DateOrder)), help="As in 01/02/2024."),
    click.option("--timezone", metavar="ZONE", help="Of times that name none. [default: local]"),
    click.option(
        "--decimal", type=click.Choice(["point", "comma"]), callback=_decimal, help="The mark."
    ),
    click.option(
        "--time-column",
        "time_columns",
        multiple=True,
        metavar="COLUMN",
        help="By name or number; twice for a date and a time.",
    ),
    click.option(
        "--time-unit", type=click.Choice(get_args(TimeUnit)), help="Where times are numbers."
    ),
    click.option("--tag-column", metavar="COLUMN", help="Names the signal of each row; or none."),
    click.option(
        "--good-quality",
        "good_qualities",
        multiple=True,
        metavar="CODE",
        help="Marks good readings.",
    ),
    click.option(
        "--ignore", "ignored", multiple=True, metavar="NAME", help="A column or tag to omit."
    ),
    click.option("--sheet", metavar="NAME", help="Of a workbook. [default: the longest]"),
    click.option(
        "--header-line", type=click.IntRange(1), metavar="N", help="Holds the column names."
    ),
    click.option(
        "--separator", callback=_separator, metavar="MARK", help="Such as semicolon or tab."
    ),
    click.option("--encoding", callback=_encoding, metavar="NAME", help="Such as cp1250."),
)


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def take_read_options(options: dict[str, Any]) -> ReadOptions:
    """Takes them out of a command's."""
    names = options.keys() & ReadOptions.__struct_fields__
    reading = ReadOptions(**{name: options.pop(name) for name in names})
    if len(reading.time_columns) > 2:
        raise click.UsageError("Give --time-column once, or twice for a date and a time.")
    return reading


class Progress:
    """Silent for a quick job; then one changing line on a terminal, or a line now and then."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._due = time.monotonic() + (1 if self._live else 5)
        self._shown = False

    def __call__(self, stage: str, share: float) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due = now + (0.2 if self._live else 5)
            self.clear()
            click.echo(f"{stage}: {share:.0%}", err=True, nl=not self._live)
            self._shown = self._live

    def clear(self) -> None:
        if self._shown:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._shown = False

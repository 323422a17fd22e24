"""The tables that a gateway's summary and the fleet's share."""

from collections.abc import Sequence

import click

from offnorm.alarms.figures import Line
from offnorm.alarms.summary import Rate
from offnorm.cli.common import print_table
from offnorm.times import rough_duration

MOST_LINES = 20


def print_lines(
    title: str, lines: Sequence[Line], keys: Sequence[str], most: int = MOST_LINES
) -> None:
    if not lines:
        return
    more = f" (the first {most} of {len(lines)}; --json has all)" if len(lines) > most else ""
    click.echo(f"\n{title}{more}")
    print_table(
        [*map(str.upper, keys), "ALARMS", "STANDING", "FOUND FALSE", "CHATTERING", "STALE"],
        [
            [
                *(_name(line, key) for key in keys),
                line.alarms,
                rough_duration(line.standing_ms),
                false_share(line),
                line.chattering,
                line.stale,
            ]
            for line in lines[:most]
        ],
    )


def print_rates(rates: Sequence[Rate]) -> None:
    click.echo("\nAgainst ISA-18.2's guidance for one operator")
    print_table(
        ["MEASURE", "FOUND", "AT MOST", ""],
        [(r.measure, f"{r.value:g}", f"{r.guidance:g}", "" if r.met else "over") for r in rates],
    )


def false_share(line: Line) -> str:
    judged = line.real + line.false
    return f"{line.false / judged:.0%} of {judged} judged" if judged else "none judged"


def _name(line: Line, key: str) -> str | None:
    name: str | None = getattr(line, key)
    return "(others)" if name is None and line.kind is None and key != "kind" else name

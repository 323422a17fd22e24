"""Counts of alarms over a span of time, in a form that can be sent upstream and added up."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from offnorm.alarms.findings import Kind
from offnorm.config.settings import Severity

Count = Annotated[int, Meta(ge=0, lt=2**53)]

LINES_SENT = 20  # of signals, and of machines for the rest


class Line(Struct, frozen=True, kw_only=True):
    """The alarms with one first out and kind. Where several are added up, those are null."""

    machine: str | None = None
    signal: str | None = None
    kind: Kind | None = None
    alarms: Count = 0
    standing_ms: Count = 0
    real: Count = 0
    false: Count = 0
    chattering: Count = 0  # signals
    stale: Count = 0  # alarms that have stood for a day or more, and still do


class Figures(Struct, frozen=True, kw_only=True):
    """A gateway's alarms over the `span_ms` before `time`, not counting tests."""

    time: str
    span_ms: Count
    lines: tuple[Line, ...]  # the most alarms first
    severities: dict[Severity, Count]  # these three leave out what a shelf held back
    peak: Count  # the most raised within 10 minutes
    floods: Count  # periods of 10 minutes with more than 10

    def shortened(self) -> "Figures":
        """The totals stay exact."""
        machines = by_machine(self.lines[LINES_SENT:])
        rest = [added(machines[LINES_SENT:])] if machines[LINES_SENT:] else []
        return replace(self, lines=(*self.lines[:LINES_SENT], *machines[:LINES_SENT], *rest))


def added(lines: Iterable[Line], machine: str | None = None) -> Line:
    counts = "alarms", "standing_ms", "real", "false", "chattering", "stale"
    lines = list(lines)
    return replace(
        Line(machine=machine), **{key: sum(getattr(line, key) for line in lines) for key in counts}
    )


def by_machine(lines: Iterable[Line]) -> list[Line]:
    groups = defaultdict(list)
    for line in lines:
        groups[line.machine].append(line)
    return sorted((added(own, machine) for machine, own in groups.items()), key=most_first)


def most_first(line: Line) -> tuple[int, int]:
    return -line.alarms, -line.standing_ms

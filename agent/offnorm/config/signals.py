"""The [signals.NAME] tables of a machine."""

from collections.abc import Mapping
from itertools import pairwise
from typing import get_args

from msgspec import Struct

from offnorm.config.codes import read_codes, severity
from offnorm.config.formulas import formula
from offnorm.config.gateway import TO_THE_TOP
from offnorm.config.settings import LEVELS, Limits, Sensitivity, Signal, meaning_of
from offnorm.config.sources import POINT_KEYS, POINT_REMEDIES, read_point, read_words
from offnorm.times import DAY, format_duration
from offnorm_drivers.contract import SourceEntry
from offnorm_drivers.feed import Point, Source
from offnorm_drivers.keys import values
from offnorm_drivers.keys.problems import suggest
from offnorm_drivers.keys.table import Table

MAX_SIGNAL_NAME = 200

_SENSITIVITIES: tuple[Sensitivity, ...] = get_args(Sensitivity)
_REMEDIES = POINT_REMEDIES | {
    "max": 'did you mean "high"?',
    "min": 'did you mean "low"?',
    "template": TO_THE_TOP,
}

sensitivity = values.choice("a sensitivity", _SENSITIVITIES)
_delay = values.duration(0, 7 * DAY)
_stale_after = values.duration(1, 30 * DAY)


class MachineContext(Struct, frozen=True, kw_only=True):
    """What a signal needs to know of its machine."""

    name: str
    sources: Mapping[str, SourceEntry]
    sensitivity: Sensitivity
    has_running: bool
    live: bool


def read_signal(name: str, table: Table, machine: MachineContext) -> Signal | None:
    """None for a signal that is switched off."""
    is_table = table.sound
    if not table.get("enabled", values.flag, True):
        return None
    source_name, settings, point = "", None, None
    if "formula" in table:
        unwanted = ("source", "stale_after", *POINT_KEYS)
        table.refuse(unwanted, "is for a signal that is read, and this one is a formula; drop one")
    else:
        source_name = _read_source_name(table, machine) if is_table else ""
        source = machine.sources.get(source_name)
        settings = source.settings if source else None
        point = read_point(table, source, machine.name, machine.live)
    counter = table.get("counter", values.flag, False)
    wraps_at = table.get("wraps_at", _positive)
    if wraps_at and counter:
        table.report("wraps_at", "is for an angle; for a counter, write counter_wrap")
    form: list[object] = [counter, wraps_at] if wraps_at else [counter]
    delay_ms = table.get("delay", _delay)
    codes = read_codes(table, point, delay_ms)
    if codes and counter:
        table.report("counter", "cannot go with codes or bits; drop one")
    signal = Signal(
        name=name,
        source=source_name,
        point=point,
        formula=table.get("formula", formula),
        units=table.get("units", values.prose, ""),
        meaning=_meaning([*form], settings, point),
        former_meaning=_meaning([*form, *settings.location], settings, point) if settings else None,
        limits=_read_limits(table, machine, delay_ms),
        codes=codes,
        words=read_words(table),
        detect=table.get("detect", values.flag, codes is None),  # a code is not a quantity
        sensitivity=table.get("sensitivity", sensitivity, machine.sensitivity),
        counter=counter,
        counter_wrap=_read_wrap(table, point, counter),
        wraps_at=wraps_at,
        period_ms=settings.period_ms if settings else None,
        stale_after_ms=table.get("stale_after", _stale_after),
        severity=table.get("severity", severity),
        action=table.get("action", values.prose) or None,
        description=table.get("description", values.prose) or None,
    )
    if signal.stale_after_ms and signal.period_ms and signal.stale_after_ms <= signal.period_ms:
        table.report(
            "stale_after",
            f'"{format_duration(signal.stale_after_ms)}" would pass between two polls; '
            f'write more than "{format_duration(signal.period_ms)}"',
        )
    _check_name(name, table)
    table.finish(_REMEDIES)
    return signal


def _check_name(name: str, table: Table) -> None:
    if not 0 < len(name) <= MAX_SIGNAL_NAME or name != name.strip() or not name.isprintable():
        rule = f"1 to {MAX_SIGNAL_NAME} visible characters, with no space at an end"
        table.report("", f"cannot be a signal's name; write {rule}")
    elif name.lower() == "timestamp":
        table.report("", "is the name of the time column in exports; rename the signal")


def _read_source_name(table: Table, machine: MachineContext) -> str:
    name = table.get("source", values.line)
    if "source" not in table:
        if len(machine.sources) == 1:
            return next(iter(machine.sources))
        if machine.sources and machine.live:
            remedy = suggest("", machine.sources)
            table.report("source", f"is missing, and the machine has several; {remedy}")
    elif name and machine.sources and name not in machine.sources:
        remedy = suggest(name, machine.sources)
        table.report("source", f"{values.show(name)} is not a source of this machine; {remedy}")
    return name or ""


def _read_limits(table: Table, machine: MachineContext, delay_ms: int | None) -> Limits | None:
    levels = {
        key: level
        for key in LEVELS
        if not table.switched_off(key) and (level := table.get(key, values.number)) is not None
    }
    deadband = table.get("deadband", _not_negative)
    only_running = table.get("only_running", values.flag, False)
    if not any(key in table for key in LEVELS):
        coded = any(key in table for key in ("codes", "bits", "ok"))
        unused = ("deadband", "only_running") if coded else ("delay", "deadband", "only_running")
        table.refuse(unused, "is for a limit; add high or low")
    if not levels:
        return None
    for (upper, high), (lower, low) in pairwise(levels.items()):
        if low >= high:
            message = f"{lower} ({low:.15g}) is not below {upper} ({high:.15g})"
            table.report(lower, f"{message}; swap or correct them", against=[upper])
        elif deadband and deadband >= high - low and "low" in lower and "high" in upper:
            message = (
                f"a deadband of {deadband:.15g} spans all that is between {lower} and {upper}, so "
                f"an alarm could not clear; write less than {high - low:.15g}"
            )
            table.report("deadband", message, against=[upper, lower])
    if only_running and not machine.has_running:
        table.report("only_running", "nothing tells when the machine runs; add detection.running")
    return Limits(**levels, delay_ms=delay_ms, deadband=deadband, only_running=only_running)


def _read_wrap(table: Table, point: Point | None, counter: bool) -> float | None:
    wrap = table.get("counter_wrap", _not_negative)
    if wrap is not None and "counter" not in table:
        table.report("counter_wrap", "is for a counter; add counter = true")
    if not counter or wrap == 0:
        return None
    if wrap is None and point and (reach := point.reach) and reach.kind != "bit":
        return (reach.most - reach.least + 1) * abs(point.scale)
    return wrap


def _not_negative(value: object) -> float:
    if (number := values.number(value)) < 0:
        raise ValueError(f"{values.show(value)} is negative; write 0 or more")
    return number


def _positive(value: object) -> float:
    if (number := values.number(value)) <= 0:
        raise ValueError(f"{values.show(value)} is no turn; write one above 0, such as 360")
    return number


def _meaning(parts: list[object], source: Source | None, point: Point | None) -> str:
    """Stored beside each baseline: a change to this recipe makes every gateway learn again."""
    if source:
        parts += source.meaning
    if point:
        parts += [*point.meaning, point.scale, point.offset]
    return meaning_of(parts)

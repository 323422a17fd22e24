"""`offnorm replay`: run a plant's history through the engine."""

import shlex
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, get_args

import click
import msgspec
from msgspec.structs import replace

from offnorm.alarms.events import Event
from offnorm.alarms.priority import is_graver
from offnorm.cli.common import duration, json_option, print_json, print_table, printable
from offnorm.cli.reading import Progress, reading_options, take_read_options
from offnorm.config.settings import Machine, Sensitivity
from offnorm.errors import InputError
from offnorm.history.history import History, read_history
from offnorm.history.matching import (
    Match,
    explained,
    machine_from_file,
    match_machine,
    states_of,
    tuned,
)
from offnorm.history.notes import describe, doubts
from offnorm.history.problems import counted, listed
from offnorm.history.survey import Series
from offnorm.replay import Replay
from offnorm.times import format_time, rough_duration

_MOST_EVENTS_SHOWN = 200
_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command()
@click.argument("file", type=_FILE)
@click.option("--machine", "machine_file", type=_FILE, metavar="TOML", help="A machine's settings.")
@click.option("--learn", callback=duration, metavar="TIME", help="The learning period, such as 2d.")
@click.option("--sensitivity", type=click.Choice(get_args(Sensitivity)), help="For every signal.")
@click.option(
    "--condition", "conditions", multiple=True, metavar="NAME", help="Explains the other signals."
)
@click.option("--cycle", metavar="NAME", help="A cycle begins each time this signal rises.")
@click.option("--events", "events_file", type=_FILE, help="Write each event as a line of JSON.")
@click.option("--report", "report_file", type=_FILE, help="Write charts as one HTML file.")
@json_option
@reading_options
def command(
    file: Path,
    machine_file: Path | None,
    learn: int | None,
    sensitivity: Sensitivity | None,
    conditions: tuple[str, ...],
    cycle: str | None,
    events_file: Path | None,
    report_file: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Show the alarms that a CSV or workbook of past readings would have raised.

    Each numeric column is a signal of one machine. The file's form is worked out; where that would
    take a guess, replay stops and names the option that settles it.
    """
    options = take_read_options(reading)
    _check_outputs([file, machine_file], {"--events": events_file, "--report": report_file})
    configured = _load(machine_file) if machine_file else None
    states = states_of(configured) if configured else dict.fromkeys(conditions)
    options = replace(options, states=states)
    progress = Progress()
    with ExitStack() as stack:
        stack.callback(progress.clear)
        history = stack.enter_context(read_history(file, options, progress))
        match = _match(file, history, configured)
        machine = explained(
            tuned(match.machine, learn, sensitivity), history.survey, conditions, cycle
        )
        match = match._replace(machine=machine)
        understood, left_out = describe(history), doubts(history)
        if match.unused:
            left_out.append(f"Not signals of {match.machine.name}: {listed(match.unused)}.")
        notes = understood + left_out
        progress.clear()
        if not as_json:
            click.echo("\n".join(notes) + "\n")
        report = None
        if report_file:
            from offnorm.web.report import Account, Report

            report = Report(match.machine, history.survey.first, history.survey.last)
        out = stack.enter_context(events_file.open("wb")) if events_file else None
        replay = Replay(history, match, report)
        raised, active = _record(replay.events(progress), out, None if as_json else progress)
        warnings, likely = replay.caveats(), replay.suggestion()
        if report and report_file:
            account = Account(_name(file.name), history.rows, understood, left_out, warnings)
            report.write(report_file, account)
    if as_json:
        summary = _summary(history, match, replay.series, raised, notes, warnings)
        print_json(summary | {"likely_conditions": likely})
    else:
        if raised:
            click.echo()
        _print_ranges(match.machine, replay.series)
        _print_verdict(history, match.machine, raised, active, bool(warnings))
    for warning in warnings:
        click.echo(warning, err=as_json)
    if likely and not as_json:
        flags = shlex.join(part for name in likely for part in ("--condition", name))
        click.echo(
            f"Other signals follow {listed(likely)}. A fault in a condition is not seen, so name "
            f"only what operators or the weather set: {printable(flags)}"
        )
        if worded := history.survey.without_numbers:
            click.echo(
                f"Words were not tried: if {listed(worded)} holds a recipe or a mode, "
                "try that as a condition first."
            )


def _check_outputs(inputs: list[Path | None], outputs: dict[str, Path | None]) -> None:
    taken = [path for path in inputs if path]
    for option, path in outputs.items():
        if path is None:
            continue
        for other in taken:
            linked = path.exists() and other.exists() and path.samefile(other)
            if linked or path.resolve() == other.resolve():
                raise InputError(f"{option} would overwrite {other}; name another file")
        if path.suffix.lower() in (".csv", ".tsv", ".toml") and path.exists():
            raise InputError(f"{option} would overwrite {path}; name another file")
        if not path.parent.is_dir():
            raise InputError(f"{option}: there is no folder {path.parent}")
        taken.append(path)


def _load(path: Path) -> Machine:
    from offnorm.config.load import load_machine

    return load_machine(path)


def _name(file_name: str) -> str:
    return file_name.encode(errors="replace").decode()


def _match(file: Path, history: History, configured: Machine | None) -> Match:
    if configured is None:
        name = _name(file.stem).lstrip("_") or "machine"
        return machine_from_file(name, history.survey.series, history.states.coded)
    try:
        return match_machine(configured, history.survey)
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


def _record(
    events: Iterable[Event], out: BinaryIO | None, terminal: Progress | None
) -> tuple[Counter[str], int]:
    """Write and show events as they come. Gives the alarms by kind, and how many never cleared."""
    raised, shown = Counter[str](), 0
    active: dict[str, _Told] = {}
    for event in events:
        if out:
            out.write(msgspec.json.encode(event) + b"\n")
        if event.event == "raised":
            raised[event.kind] += 1
            active[event.alarm] = _Told(event)
        elif event.event == "cleared":
            del active[event.alarm]
        news = active[event.alarm].news(event) if event.event == "updated" else ""
        if event.event not in ("raised", "cleared") and not news:
            continue
        if terminal and (shown := shown + 1) <= _MOST_EVENTS_SHOWN + 1:
            terminal.clear()
            line = f"{event.time}  {event.event:7}  {event.kind:7}  {news}{event.message}"
            too_many = shown > _MOST_EVENTS_SHOWN
            click.echo("... --events writes them all." if too_many else printable(line))
    return raised, len(active)


class _Told:
    """What has been shown of a standing alarm."""

    def __init__(self, raised: Event) -> None:
        self._signals, self._severity = {one.name for one in raised.signals}, raised.severity

    def news(self, update: Event) -> str:
        """Nothing for one that only has fresh figures, or signals that come and go."""
        news = ""
        if is_graver(update.severity, self._severity):
            self._severity, news = update.severity, f"Now {update.severity}. "
        if joined := [one.name for one in update.signals if one.name not in self._signals]:
            self._signals.update(joined)
            news += f"Joined by {listed(joined)}. "
        return news


def _print_ranges(machine: Machine, series: list[Series]) -> None:
    print_table(
        ["signal", "units", "readings", "bad", "min", "max"],
        (
            [signal.name, signal.units, one.count, one.bad, *_range(one)]
            for signal, one in zip(machine.signals, series, strict=True)
        ),
    )
    click.echo()


def _range(series: Series) -> list[str]:
    return [f"{value:.10g}" if series.count else "" for value in (series.min, series.max)]


def _print_verdict(
    history: History, machine: Machine, raised: Counter[str], active: int, in_doubt: bool
) -> None:
    span, learn = history.survey.last - history.survey.first, machine.detection.learn_ms
    scope = f"in {rough_duration(span)}"
    if span > learn:
        scope += f", of which the first {rough_duration(learn)} went to learning"
    if raised:
        kinds = ", ".join(f"{count} {kind}" for kind, count in raised.most_common())
        still = f" {active} still active at the end." if active else ""
        click.echo(f"{counted(raised.total(), 'alarm')} ({kinds}) {scope}.{still}")
    else:
        click.echo(f"No alarms {scope}{', but:' if in_doubt else '.'}")


def _summary(
    history: History,
    match: Match,
    series: list[Series],
    raised: Counter[str],
    notes: list[str],
    warnings: list[str],
) -> dict[str, object]:
    signals: dict[str, dict[str, float | None]] = {
        signal.name: {"count": one.count, "min": one.min, "max": one.max}
        for signal, one in zip(match.machine.signals, series, strict=True)
    }
    return {
        "rows": history.rows,
        "first": format_time(history.survey.first),
        "last": format_time(history.survey.last),
        "period_ms": history.period or None,
        "signals": signals,
        "missing": match.missing,
        "alarms": raised,
        "notes": notes,
        "warnings": warnings,
    }

"""Runs a history through the engine in virtual time."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from offnorm.alarms.events import Event
from offnorm.alarms.rhythm import PATIENCE_MS, PERIODS
from offnorm.config.settings import Gateway
from offnorm.engine import Engine
from offnorm.replay.history import History
from offnorm.replay.matching import Match
from offnorm.replay.problems import listed
from offnorm.replay.scan import Progress
from offnorm.times import format_duration, rough_duration

if TYPE_CHECKING:
    from offnorm.web.report import Report


def judge(
    history: History, match: Match, report: "Report | None", progress: Progress
) -> Iterator[Event]:
    engine = Engine(
        Gateway(name="replay", machines=(match.machine,)),
        now=history.first,
        run_id="replay",
        observer=report.observe if report else None,
        patience_ms=max(PATIENCE_MS, PERIODS * history.period),
    )

    def take_events() -> list[Event]:
        events = engine.take_events()
        if report:
            report.add_events(events)
        return events

    positions = {series.slot: at for at, series in enumerate(match.series)}
    for block, until in history.blocks(match.machine.name, positions):
        if report:
            report.add_readings(block)
        engine.ingest(block)
        engine.advance(until, punctual=True)
        yield from take_events()
        progress("Judging", (until - history.first) / max(history.last - history.first, 1))
    engine.finish()
    yield from take_events()


def caveats(history: History, match: Match) -> list[str]:
    """Reasons why no alarm may not mean a healthy machine."""
    found = []
    span, learn = history.last - history.first, match.machine.detection.learn_ms
    if span <= learn:
        found.append(
            f"Nothing was judged for anomalies: the file covers {rough_duration(span)} and "
            f"learning takes {format_duration(learn)}. Pass a shorter --learn, or more history."
        )
    if match.missing:
        found.append(f"Not judged, as the file has no numbers for them: {listed(match.missing)}.")
    return found

"""`offnorm probe` for the configured signals of machines."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec import Struct

from offnorm.config.settings import Gateway, Machine
from offnorm.control import ask_status
from offnorm.errors import OffnormError
from offnorm.status import SignalStatus
from offnorm_drivers.feed import Feed, Point, Source
from offnorm_drivers.options import Options
from offnorm_drivers.registry import DRIVERS, probe_of
from offnorm_drivers.shown import FeedRead, Grid, Output, PointRead, Shown


class SignalReport(Struct, frozen=True, kw_only=True):
    name: str
    place: str
    value: int | float | None
    units: str
    words: list[int]
    problem: str | None
    hints: list[str]


class SourceReport(Struct, frozen=True, kw_only=True):
    machine: str
    source: str
    url: str
    problem: str | None
    signals: list[SignalReport]
    from_daemon: bool = False  # its latest readings stand in, as it holds the bus
    hints: list[str] = []
    heard: object = None


def probe_machines(
    gateway: Gateway, machines: Sequence[Machine], options: Options
) -> Shown[object]:
    def probe(driver: str) -> Iterator[tuple[Feed[Source, Point], FeedRead]]:
        feeds = [feed for machine in machines for feed in machine.feeds(driver)]
        reads = probe_of(driver).probe_feeds(feeds, options, partial(_ask_daemon, gateway))
        return zip(feeds, reads, strict=True)

    with ThreadPoolExecutor(len(DRIVERS)) as pool:
        found = [pair for pairs in pool.map(probe, DRIVERS) for pair in pairs]
    reports = []
    output: list[Output] = []
    for feed, read in sorted(found, key=lambda pair: pair[0].machine):
        reports.append(report := _report(_machine_of(gateway, feed), feed, read))
        output += ["", *_output(report)]
        if read.heard and read.heard.output:
            output += ["", *read.heard.output]
    all_read = all(signal.value is not None for report in reports for signal in report.signals)
    return Shown({"sources": reports}, output[1:], all_read)


def _machine_of(gateway: Gateway, feed: Feed[Source, Point]) -> Machine:
    return next(machine for machine in gateway.machines if machine.name == feed.machine)


def _report(machine: Machine, feed: Feed[Source, Point], read: FeedRead) -> SourceReport:
    signals = [
        SignalReport(
            name=machine.signals[at].name,
            place=feed.points[at].place,
            value=found.value,
            units=machine.signals[at].units,
            words=found.words,
            problem=found.problem,
            hints=found.hints,
        )
        for at, found in read.points.items()
    ]
    return SourceReport(
        machine=feed.machine,
        source=feed.name,
        url=feed.source.url,
        problem=read.problem,
        signals=signals,
        from_daemon=read.from_daemon,
        hints=read.hints,
        heard=read.heard.data if read.heard else None,
    )


def _output(source: SourceReport) -> Iterator[Output]:
    yield f"{source.machine}, source {source.source}: {source.url}"
    if source.from_daemon:
        yield (
            "The daemon holds this bus, so these are its latest readings. "
            "For raw words, run `systemctl stop offnorm` first."
        )
    if source.problem is not None:
        yield source.problem
    rows = [
        [
            signal.name,
            signal.place,
            " ".join(f"{word:04X}" for word in signal.words),
            "-" if signal.value is None else f"{signal.value} {signal.units}",
            None if signal.problem == source.problem else signal.problem,
        ]
        for signal in source.signals
    ]
    yield Grid(["signal", "at", "raw", "value", ""], rows)
    hints = [f"{signal.name}: {hint}" for signal in source.signals for hint in signal.hints]
    yield from (f"hint: {hint}" for hint in hints + source.hints)


def _ask_daemon(gateway: Gateway, feed: Feed[Source, Point]) -> FeedRead:
    try:
        status = ask_status(gateway.data_dir)
    except OffnormError as error:
        raise OffnormError(f"The daemon's readings cannot be shown instead: {error}") from None
    if status is None:
        raise OffnormError("Stop that program, then probe again.")
    if status.config_hash != gateway.config_hash:
        raise OffnormError(
            "The daemon runs on an older config, so its readings would mislead. "
            "Run `systemctl reload offnorm` or `systemctl stop offnorm`, then probe again."
        )
    [seen] = [found for found in status.machines if found.name == feed.machine]
    latest = {signal.name: signal for signal in seen.signals}
    signals = _machine_of(gateway, feed).signals
    return FeedRead(
        problem=next((s.problem for s in seen.sources if s.source == feed.name), None),
        points={at: _latest_read(latest[signals[at].name]) for at in feed.points},
        from_daemon=True,
    )


def _latest_read(latest: SignalStatus) -> PointRead:
    if latest.value is None or latest.state in ("stale", "bad"):
        return PointRead(value=None, problem=latest.reason or "the daemon has no reading yet")
    return PointRead(value=latest.value)

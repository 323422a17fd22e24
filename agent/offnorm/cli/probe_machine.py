"""`offnorm probe` for the configured signals of machines."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import click
from msgspec import Struct

from offnorm.cli.common import print_table, printable
from offnorm.cli.probe_broker import probe_broker, show_survey
from offnorm.config.settings import Gateway, Machine, Signal
from offnorm.control import ask_status
from offnorm.errors import OffnormError
from offnorm.status import SignalStatus
from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.modbus.endpoints import endpoint_url
from offnorm_drivers.modbus.failures import BusTakenError
from offnorm_drivers.modbus.hints import hints_from_value
from offnorm_drivers.modbus.settings import ModbusDevice, ModbusPoint
from offnorm_drivers.modbus.survey import PointRead, Surveyor, shown_value
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint
from offnorm_drivers.mqtt.survey import Probed, Survey, probe_feed

_LISTENERS = 16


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
    heard: Survey | None = None


class Report(Struct, frozen=True):
    sources: list[SourceReport]

    @property
    def all_read(self) -> bool:
        return all(s.value is not None for source in self.sources for s in source.signals)


def probe_machines(
    gateway: Gateway, machines: Sequence[Machine], topics: Sequence[str], seconds: float
) -> Report:
    chosen = {machine.name: machine for machine in machines}
    with ThreadPoolExecutor(_LISTENERS) as pool, Surveyor() as surveyor:
        listening: list[tuple[MqttFeed, Future[Probed], Future[Survey]]] = []
        for feed in gateway.mqtt_feeds():
            if feed.machine in chosen:
                wanted = topics or sorted({point.topic for point in feed.points.values()})
                heard = pool.submit(probe_broker, feed.source.broker, wanted, seconds)
                listening.append((feed, pool.submit(probe_feed, feed, seconds), heard))
        reports = [
            _read_device(gateway, chosen[device.machine], device, surveyor)
            for device in gateway.modbus_devices()
            if device.machine in chosen
        ]
        reports += [
            _feed_report(chosen[feed.machine], feed, probed.result(), heard.result())
            for feed, probed, heard in listening
        ]
    return Report(sorted(reports, key=lambda report: report.machine))


def show_machines(report: Report) -> None:
    for position, source in enumerate(report.sources):
        click.echo("\n" if position else "", nl=False)
        click.echo(printable(f"{source.machine}, source {source.source}: {source.url}"))
        if source.from_daemon:
            click.echo(
                "The daemon holds this bus, so these are its latest readings. "
                "For raw words, run `systemctl stop offnorm` first."
            )
        if source.problem is not None:
            click.echo(printable(source.problem))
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
        print_table(["signal", "at", "raw", "value", ""], rows)
        hints = [f"{signal.name}: {hint}" for signal in source.signals for hint in signal.hints]
        for hint in hints + source.hints:
            click.echo(printable(f"hint: {hint}"))
        if source.heard is not None and source.heard.problem is None:
            click.echo()
            show_survey(source.heard)


def _read_device(
    gateway: Gateway, machine: Machine, device: ModbusDevice, surveyor: Surveyor
) -> SourceReport:
    try:
        read = surveyor.read_device(device.source, device.points)
    except BusTakenError as error:
        return _from_daemon(gateway, machine, device, error)
    return _device_report(machine, device, read.problem, read.points, hints=read.hints)


def _from_daemon(
    gateway: Gateway, machine: Machine, device: ModbusDevice, taken: BusTakenError
) -> SourceReport:
    try:
        status = ask_status(gateway.data_dir)
    except OffnormError as error:
        remedy = f"The daemon's readings cannot be shown instead: {error}"
    else:
        if status is None:
            remedy = "Stop that program, then probe again."
        elif status.config_hash != gateway.config_hash:
            remedy = (
                "The daemon runs on an older config, so its readings would mislead. "
                "Run `systemctl reload offnorm` or `systemctl stop offnorm`, then probe again."
            )
        else:
            [seen] = [found for found in status.machines if found.name == machine.name]
            latest = {signal.name: signal for signal in seen.signals}
            reads = {
                position: _latest_read(point, latest[machine.signals[position].name])
                for position, point in device.points.items()
            }
            problem = next((s.problem for s in seen.sources if s.source == device.name), None)
            return _device_report(machine, device, problem, reads, hints=[], from_daemon=True)
    problem = f"{taken}, and a serial bus can have only one master. {remedy}"
    reads = dict.fromkeys(device.points, PointRead(value=None, problem=problem))
    return _device_report(machine, device, problem, reads, hints=[])


def _latest_read(point: ModbusPoint, latest: SignalStatus) -> PointRead:
    if latest.value is None or latest.state in ("stale", "bad"):
        return PointRead(value=None, problem=latest.reason or "the daemon has no reading yet")
    hints = hints_from_value(point, latest.value)
    rounded = abs(latest.value) >= 2**53  # a status holds a float, whose last digits would mislead
    return PointRead(
        value=latest.value if rounded else shown_value(point, latest.value), hints=hints
    )


def _device_report(
    machine: Machine,
    device: ModbusDevice,
    problem: str | None,
    reads: dict[int, PointRead],
    *,
    hints: list[str],
    from_daemon: bool = False,
) -> SourceReport:
    return SourceReport(
        machine=machine.name,
        source=device.name,
        url=f"{endpoint_url(device.source.endpoint)} unit {device.source.unit_id}",
        problem=problem,
        signals=[_signal_report(machine.signals[at], read) for at, read in reads.items()],
        from_daemon=from_daemon,
        hints=hints,
    )


def _feed_report(machine: Machine, feed: MqttFeed, probed: Probed, heard: Survey) -> SourceReport:
    signals = [
        _signal_report(
            machine.signals[at],
            PointRead(
                value=probed.values.get(at),
                problem=probed.problems.get(at),
                hints=[probed.notes[at]] if at in probed.notes else [],
            ),
        )
        for at in feed.points
    ]
    return SourceReport(
        machine=machine.name,
        source=feed.name,
        url=broker_url(feed.source.broker),
        problem=probed.problem,
        signals=signals,
        heard=heard,
    )


def _signal_report(signal: Signal, read: PointRead) -> SignalReport:
    return SignalReport(
        name=signal.name,
        place=_place(signal.point),
        value=read.value,
        units=signal.units,
        words=read.words,
        problem=read.problem,
        hints=read.hints,
    )


def _place(point: ModbusPoint | MqttPoint | None) -> str:
    if isinstance(point, ModbusPoint):
        shape = point.type if point.bit is None else f"bit {point.bit}"
        order = f" {point.order}" if point.end - point.address > 1 or point.order != "abcd" else ""
        return f"{point.table} {point.address} {shape}{order}"
    return " ".join(filter(None, [point.topic, point.field])) if point else ""

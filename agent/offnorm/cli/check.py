from importlib import import_module
from pathlib import Path

import click

from offnorm.cli.common import config_option, json_option, print_json, print_table, printable
from offnorm.config.cautions import cautions
from offnorm.config.load import load_gateway
from offnorm.config.read_plan import (
    PlannedSignal,
    PolledSource,
    SubscribedSource,
    polled_sources,
    subscribed_sources,
)
from offnorm.config.settings import Gateway
from offnorm.errors import InputError
from offnorm.times import format_duration
from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.modbus.bus_load import bus_loads
from offnorm_drivers.modbus.settings import ModbusPoint

_VALUE_HEADERS = ("scaling", "units", "limits")


@click.command()
@config_option
@json_option
@click.option("--quiet", is_flag=True, help="Print only problems and warnings.")
def command(config_dir: Path, as_json: bool, quiet: bool) -> None:
    """Check the config and print the read plan. Touches no device."""
    try:
        gateway = load_gateway(config_dir)
        _require_extras(gateway)
    except InputError as error:
        if as_json:
            print_json({"ok": False, "problems": str(error).splitlines()})
        raise
    warnings = cautions(gateway, config_dir)
    if as_json:
        print_json(_report(gateway, warnings))
        return
    if not quiet:
        _print_plan(gateway)
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)


def _require_extras(gateway: Gateway) -> None:
    if gateway.uplink and gateway.uplink.sparkplug:
        try:
            import_module("google.protobuf")
        except ImportError:
            raise InputError(
                "gateway.toml: uplink.sparkplug: needs the protobuf library; "
                "install offnorm with its sparkplug extra"
            ) from None


def _report(gateway: Gateway, warnings: list[str]) -> dict[str, object]:
    return {
        "ok": True,
        "problems": [],
        "warnings": warnings,
        "gateway": gateway.name,
        "config_hash": gateway.config_hash,
        "data_dir": str(gateway.data_dir),
        "uplink": broker_url(gateway.uplink.broker) if gateway.uplink else None,
        "machines": [machine.name for machine in gateway.machines],
        "modbus": polled_sources(gateway),
        "mqtt": subscribed_sources(gateway),
        "serial_buses": bus_loads(gateway.modbus_devices()),
    }


def _print_plan(gateway: Gateway) -> None:
    for polled in polled_sources(gateway):
        _print_polled(polled)
    for subscribed in subscribed_sources(gateway):
        _print_subscribed(subscribed)
    for bus in bus_loads(gateway.modbus_devices()):
        click.echo(
            f"{bus.port} at {bus.baudrate} baud: about {bus.load:.0%} busy, "
            f"{bus.requests_per_second:.3g} request(s) a second"
        )
    if gateway.uplink:
        topic = f"offnorm/{gateway.name}/<machine>/event"
        click.echo(f"Alarms go to {broker_url(gateway.uplink.broker)}, on {topic}")
    signals = sum(len(machine.signals) for machine in gateway.machines)
    click.echo(
        f"The config of {gateway.name} is valid: {signals} signal(s) of "
        f"{len(gateway.machines)} machine(s), hash {gateway.config_hash}"
    )


def _print_polled(source: PolledSource) -> None:
    where = f"{source.url} at {source.serial}" if source.serial else source.url
    click.echo(
        printable(
            f"{source.machine}, source {source.source}: {where}, unit {source.unit_id}, "
            f"{len(source.requests)} request(s) every {format_duration(source.poll_ms)}"
        )
    )
    rows = []
    for request in source.requests:
        last = f"-{request.address + request.count - 1}" if request.count > 1 else ""
        label = f"{request.table} {request.address}{last}"
        for signal in request.signals:
            if isinstance(point := signal.point, ModbusPoint):
                place = (point.address, signal.reference, _decoding(point))
                rows.append((label, signal.name, *place, *_value_cells(signal)))
                label = ""
    print_table(("request", "signal", "wire address", "reference", "type", *_VALUE_HEADERS), rows)
    click.echo()


def _print_subscribed(source: SubscribedSource) -> None:
    click.echo(printable(f"{source.machine}, source {source.source}: {source.url}"))
    rows = [
        (signal.name, signal.point.topic, signal.point.field, *_value_cells(signal))
        for signal in source.signals
        if not isinstance(signal.point, ModbusPoint)
    ]
    print_table(("signal", "topic", "field", *_VALUE_HEADERS), rows)
    click.echo()


def _decoding(point: ModbusPoint) -> str:
    if point.bit is not None:
        return f"bit {point.bit}"
    if point.end - point.address == 1 and point.order in ("abcd", "cdab"):
        return point.type  # one word has no word order
    return f"{point.type} {point.order}"


def _value_cells(signal: PlannedSignal) -> tuple[str, str, str]:
    scale, offset = signal.point.scale, signal.point.offset
    scaling = [f"x{scale:.12g}"] * (scale != 1) + [f"{offset:+.12g}"] * (offset != 0)
    limits = [
        f"{side} {limit:.12g}"
        for side, limit in (("low", signal.low), ("high", signal.high))
        if limit is not None
    ]
    return " ".join(scaling), signal.units, ", ".join(limits)

"""What a config would read over Modbus, worked out without touching a device."""

import os
from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct, structs

from offnorm_drivers.contract import SignalsByMachine
from offnorm_drivers.durations import format_duration
from offnorm_drivers.modbus.addresses import format_reference
from offnorm_drivers.modbus.bus_load import bus_loads
from offnorm_drivers.modbus.endpoints import endpoint_identity
from offnorm_drivers.modbus.plan import plan_requests
from offnorm_drivers.modbus.settings import BIT_TABLES, WIDTHS, ModbusDevice, ModbusPoint, Table
from offnorm_drivers.shown import VALUE_HEADERS, Grid, Output, PlannedSignal, Shown

_HEADERS = ("request", "signal", "wire address", "reference", "type", *VALUE_HEADERS)


class PlannedRequest(Struct, frozen=True, kw_only=True):
    table: Table
    address: int  # zero-based, as on the wire
    count: int
    signals: list[PlannedSignal]


class PolledSource(Struct, frozen=True, kw_only=True):
    machine: str
    source: str
    url: str
    serial: str | None  # such as "9600 8N1"
    unit_id: int
    poll_ms: int
    requests: list[PlannedRequest]


def read_plan(
    devices: Sequence[ModbusDevice], signals: SignalsByMachine
) -> Shown[dict[str, object]]:
    sources = []
    output: list[Output] = []
    for device in devices:
        polled, rows = _polled(device, signals[device.machine])
        where = f"{polled.url} at {polled.serial}" if polled.serial else polled.url
        title = (
            f"{polled.machine}, source {polled.source}: {where}, unit {polled.unit_id}, "
            f"{len(polled.requests)} request(s) every {format_duration(polled.poll_ms)}"
        )
        sources.append(polled)
        output += [title, rows, ""]
    buses = bus_loads(devices)
    output += [
        f"{bus.port} at {bus.baudrate} baud: about {bus.load:.0%} busy, "
        f"{bus.requests_per_second:.3g} request(s) a second"
        for bus in buses
    ]
    return Shown({"modbus": sources, "serial_buses": buses}, output)


def cautions(devices: Sequence[ModbusDevice], signals: SignalsByMachine) -> Iterator[str]:
    for bus in bus_loads(devices):
        if bus.warning:
            yield bus.warning
        if not os.access(bus.port, os.F_OK):
            yield f"{bus.port}: there is no such port now; plug it in, or see /dev/serial/by-id/"
    for device in devices:
        yield from _references_as_addresses(device, signals[device.machine])


def values_read(device: ModbusDevice) -> Hashable:
    places = frozenset((p.table, p.address, p.bit) for p in device.points.values())
    return endpoint_identity(device.source.endpoint), device.source.unit_id, places


def _polled(device: ModbusDevice, signals: Sequence[PlannedSignal]) -> tuple[PolledSource, Grid]:
    requests, rows = [], []
    for request in plan_requests(device.source, device.points):
        members: list[PlannedSignal] = []
        for position in request.signals:
            point = device.points[position]
            reference = format_reference(point.table, point.address)
            signal = structs.replace(signals[position], reference=reference)
            place = (point.address, reference, _decoding(point))
            rows.append(("" if members else request, signal.name, *place, *signal.value_cells()))
            members.append(signal)
        requests.append(
            PlannedRequest(
                table=request.table, address=request.address, count=request.count, signals=members
            )
        )
    port = device.source.endpoint
    serial = f"{port.baudrate} {port.bytesize}{port.parity[0].upper()}{port.stopbits}"
    polled = PolledSource(
        machine=device.machine,
        source=device.name,
        url=port.url,
        serial=serial if port.transport == "rtu" else None,
        unit_id=device.source.unit_id,
        poll_ms=device.source.poll_ms,
        requests=requests,
    )
    return polled, Grid(_HEADERS, rows)


def _decoding(point: ModbusPoint) -> str:
    if point.bit is not None:
        return f"bit {point.bit}"
    has_order = WIDTHS[point.type] > 1 or point.order in ("badc", "dcba")
    order = f" {point.order}" * has_order  # one word has no word order
    return f"{point.type}{order}{point.exponent_note}"


def _references_as_addresses(
    device: ModbusDevice, signals: Sequence[PlannedSignal]
) -> Iterator[str]:
    """Some devices do use such addresses, so the first of a source is enough."""
    for position, point in device.points.items():
        if point.table not in BIT_TABLES and 30_000 < point.address < 50_000:
            yield (
                f"machines/{device.machine}.toml: signals.{signals[position].name}: "
                f"{point.address} is sent on the wire as it is; "
                "if the manual counts from 30001 or 40001, use the key reference"
            )
            return

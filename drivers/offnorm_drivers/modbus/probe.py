"""`offnorm probe` over Modbus: its options, and a device's configured signals."""

from collections.abc import Sequence
from typing import get_args

import click
from msgspec import structs

from offnorm_drivers.contract import AskDaemon
from offnorm_drivers.durations import MINUTE
from offnorm_drivers.errors import InputError, OffnormError
from offnorm_drivers.keys import values
from offnorm_drivers.modbus.failures import BusTakenError
from offnorm_drivers.modbus.hints import hints_from_value
from offnorm_drivers.modbus.probe_range import address_range, probe_range
from offnorm_drivers.modbus.settings import (
    BIT_TABLES,
    Endpoint,
    ModbusDevice,
    ModbusPoint,
    ModbusSource,
    Parity,
    Table,
    ValueType,
)
from offnorm_drivers.modbus.survey import NUMBER_TYPES, Surveyor, shown_value
from offnorm_drivers.options import Options
from offnorm_drivers.shown import FeedRead, PointRead, Shown

OPTIONS = [
    click.Option(["--address"], metavar="N[-M]", help="Registers to show, counted from 0."),
    click.Option(["--register"], metavar="N[-M]", help="The same, counted from 1."),
    click.Option(["--reference"], metavar="N[-M]", help="The same, as a manual's 40001."),
    click.Option(["--count"], type=int, help="How many, if no last one is given.  [default: 10]"),
    click.Option(["--table"], type=click.Choice(get_args(Table), False), help="[default: holding]"),
    click.Option(
        ["--type", "types"],
        type=click.Choice(NUMBER_TYPES, False),
        multiple=True,
        help="Show only this.",
    ),
    click.Option(["--register-bytes"], type=click.Choice([2, 4]), help="[default: 2]"),
    click.Option(["--source"], help="Which of a machine's sources holds the registers."),
    click.Option(
        ["--unit-id", "--unit"], type=click.IntRange(0, 255), default=1, show_default=True
    ),
    click.Option(
        ["--reply-unit-id"], type=click.IntRange(0, 255), help="If it answers as another."
    ),
    click.Option(["--no-check-transaction-id"], is_flag=True, help="If it gets that id wrong."),
    click.Option(["--timeout"], default="1s", show_default=True),
    click.Option(
        ["--baudrate"], type=click.IntRange(50, 4_000_000), default=9600, show_default=True
    ),
    click.Option(
        ["--parity"], type=click.Choice(get_args(Parity), False), default="none", show_default=True
    ),
    click.Option(["--stopbits"], type=click.IntRange(1, 2), default=1, show_default=True),
]
FEED_OPTIONS = ()

_SPELLINGS = ("address", "register", "reference")
_RANGE = (*_SPELLINGS, "count", "table", "types", "register_bytes")
_TCP = ("reply_unit_id", "no_check_transaction_id")
_SERIAL = ("baudrate", "parity", "stopbits")


def probe_url(address: Endpoint, options: Options) -> Shown[object]:
    serial = _SERIAL if address.transport == "rtu" else ()
    tcp = _TCP if address.transport == "tcp" else ()
    options.allow_only(
        f"a modbus-{address.transport} URL", *_RANGE, *serial, *tcp, "unit_id", "timeout"
    )
    unit_id = options["unit_id"]
    if address.transport != "tcp" and unit_id == 0:
        raise InputError("--unit-id: no unit on a serial bus answers to 0; write 1 to 255")
    source = ModbusSource(
        endpoint=structs.replace(
            address,
            check_transaction_id=not options["no_check_transaction_id"],
            **{name: options[name] for name in serial},
        ),
        reply_unit_id=options["reply_unit_id"],
        unit_id=unit_id,
        timeout_ms=options.parse("timeout", values.duration(10, MINUTE)),
    )
    return _probe_range(source, None, options)


def probe_raw(
    machine: str, devices: Sequence[ModbusDevice], options: Options
) -> Shown[object] | None:
    if all(options[spelling] is None for spelling in _SPELLINGS):
        return None
    options.allow_only("a machine's registers", *_RANGE, "source")
    sources = {device.name: device for device in devices}
    if not sources:
        raise InputError(f"{machine} has no Modbus source; give a URL instead")
    if (name := options["source"]) is None and len(sources) == 1:
        [name] = sources
    if name not in sources:
        raise InputError(f"--source: name a Modbus source of {machine}: {', '.join(sources)}")
    size = min(point.register_bytes for point in sources[name].points.values())
    return _probe_range(sources[name].source, name, options, size)


def probe_feeds(
    devices: Sequence[ModbusDevice], options: Options, ask_daemon: AskDaemon
) -> list[FeedRead]:
    reads = []
    with Surveyor() as surveyor:
        for device in devices:
            try:
                reads.append(surveyor.read_device(device.source, device.points))
            except BusTakenError as error:
                reads.append(_from_daemon(device, error, ask_daemon))
    return reads


def _probe_range(
    source: ModbusSource, name: str | None, options: Options, usual_size: int = 2
) -> Shown[object]:
    table, addresses = address_range(*(options[name] for name in (*_SPELLINGS, "count", "table")))
    size = 2 if table in BIT_TABLES else options["register_bytes"] or usual_size
    kind: ValueType = "uint16" if size == 2 else "uint32"
    first = ModbusPoint(address=addresses.start, table=table, type=kind, register_bytes=size)
    return probe_range(source, name, first, len(addresses), options["types"])


def _from_daemon(device: ModbusDevice, taken: BusTakenError, ask_daemon: AskDaemon) -> FeedRead:
    try:
        latest = ask_daemon(device)
    except OffnormError as remedy:
        problem = f"{taken}, and a serial bus can have only one master. {remedy}"
        unread = PointRead(value=None, problem=problem)
        return FeedRead(problem=problem, points=dict.fromkeys(device.points, unread))
    reads = {at: _with_hints(device.points[at], read) for at, read in latest.points.items()}
    return structs.replace(latest, points=reads)


def _with_hints(point: ModbusPoint, read: PointRead) -> PointRead:
    if read.value is None:
        return read
    rounded = abs(read.value) >= 2**53  # a status holds a float, whose last digits would mislead
    return PointRead(
        value=read.value if rounded else shown_value(point, read.value),
        hints=hints_from_value(point, read.value),
    )

"""The config keys of a Modbus source."""

from collections.abc import Sequence
from typing import get_args

from msgspec import structs

from offnorm_drivers.contract import SourceEntry
from offnorm_drivers.durations import DAY, MINUTE
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.table import Table
from offnorm_drivers.modbus.addresses import parse_url as parse_url
from offnorm_drivers.modbus.endpoints import endpoint_identity
from offnorm_drivers.modbus.point_keys import POINT_KEYS as POINT_KEYS
from offnorm_drivers.modbus.point_keys import POINT_REMEDIES as POINT_REMEDIES
from offnorm_drivers.modbus.point_keys import byte_order, register_size
from offnorm_drivers.modbus.point_keys import read_point as read_point
from offnorm_drivers.modbus.point_keys import require_place as require_place
from offnorm_drivers.modbus.settings import MAX_REGISTERS, Endpoint, ModbusSource, Parity

NAME = "Modbus"
URL_FORMS = ("modbus-tcp://host:502", "modbus-rtu:///dev/ttyUSB0", "modbus-rtu-tcp://host:port")
EXAMPLE_MACHINE = "pump-1"
MAIN_POINT_KEYS = "address and type"
SOURCE_REMEDIES = {
    "slave": 'did you mean "unit_id"?',
    "slave_id": 'did you mean "unit_id"?',
    "baud": 'did you mean "baudrate"?',
    "interval": 'did you mean "poll"?',
    "port": "write the port in the URL",
    "host": "write the host in the URL",
}

_PARITIES: tuple[Parity, ...] = get_args(Parity)
_TCP_KEYS = ("reply_unit_id", "check_transaction_id")
_SERIAL_KEYS = ("baudrate", "parity", "bytesize", "stopbits")
_pause = values.duration(0, MINUTE)
_parity_word = values.choice("a parity", _PARITIES)


def read_source(table: Table, address: Endpoint | None, folder: Folder) -> ModbusSource | None:
    endpoint = address or Endpoint(transport="rtu")
    if endpoint.transport == "rtu":
        endpoint = _with_serial_settings(table, endpoint)
    else:
        table.refuse(
            _SERIAL_KEYS, "is only for modbus-rtu:// ports; set it in the converter itself"
        )
    # On a serial bus, unit 0 is the broadcast that nobody answers.
    on_bus = address is not None and address.transport != "tcp"
    reply_unit_id = None
    if on_bus:
        table.refuse(_TCP_KEYS, "is only for modbus-tcp://; drop it")
    else:
        reply_unit_id = table.get("reply_unit_id", values.integer(0, 255))
        is_checked = table.get("check_transaction_id", values.flag, True)
        endpoint = structs.replace(endpoint, check_transaction_id=is_checked)
    base = ModbusSource(endpoint=endpoint)
    source = ModbusSource(
        endpoint=endpoint,
        unit_id=table.get("unit_id", values.integer(int(on_bus), 255), base.unit_id),
        reply_unit_id=reply_unit_id,
        poll_ms=table.get("poll", values.duration(10, DAY), base.poll_ms),
        timeout_ms=table.get("timeout", values.duration(10, MINUTE), base.timeout_ms),
        quiet_ms=table.get("quiet", _pause),
        max_registers=table.get("max_registers", values.integer(1, MAX_REGISTERS), MAX_REGISTERS),
        max_gap=table.get("max_gap", values.integer(0, MAX_REGISTERS), base.max_gap),
        connect_pause_ms=table.get("connect_pause", _pause, base.connect_pause_ms),
        request_pause_ms=table.get("request_pause", _pause, base.request_pause_ms),
    )
    # Its signals look these up.
    table.get("order", byte_order)
    table.get("register_bytes", register_size)
    return source if address else None


def check_together(sources: Sequence[SourceEntry]) -> None:
    """One connection serves all who name a port, so they must agree on its settings."""
    _check_replying_units(sources)
    firsts: dict[str, tuple[Endpoint, str]] = {}
    for table, settings in sources:
        endpoint = settings.endpoint
        first, file = firsts.setdefault(endpoint_identity(endpoint), (endpoint, table.file("url")))
        if first.transport != endpoint.transport:
            table.report(
                "url",
                f"{file} reaches the same port as {first.url}; write the same protocol in both",
            )
        for key in ("baudrate", "parity", "stopbits", "check_transaction_id"):
            if (own := getattr(endpoint, key)) != (other := getattr(first, key)):
                table.report(
                    key,
                    f"{endpoint.name} has {key} {values.show(own)} here, but "
                    f"{values.show(other)} in {file}, which names the same port as "
                    f"{first.name}; write the same in both",
                )


def _check_replying_units(sources: Sequence[SourceEntry]) -> None:
    """A device that answers alike to two ids would give one machine the other's values."""
    firsts: dict[tuple[str, int], tuple[int, str]] = {}
    for table, settings in sources:
        place = endpoint_identity(settings.endpoint), settings.replying_unit
        unit_id, file = firsts.setdefault(place, (settings.unit_id, table.file("unit_id")))
        if unit_id != settings.unit_id:
            table.report(
                "reply_unit_id",
                f"replies as unit {settings.replying_unit} would be taken both for unit "
                f"{settings.unit_id} and for unit {unit_id} in {file}, so nothing shows that they "
                "are two devices; write the same unit_id in both, or drop reply_unit_id",
                against=["unit_id"],
            )


def _with_serial_settings(table: Table, endpoint: Endpoint) -> Endpoint:
    return structs.replace(
        endpoint,
        baudrate=table.get("baudrate", values.integer(50, 4_000_000), endpoint.baudrate),
        parity=table.get("parity", _parity, endpoint.parity),
        bytesize=table.get("bytesize", _bytesize, endpoint.bytesize),
        stopbits=table.get("stopbits", values.integer(1, 2), endpoint.stopbits),
    )


def _parity(value: object) -> Parity:
    """Manuals write it as a letter, as in 8E1."""
    by_letter = {parity[0]: parity for parity in _PARITIES}
    return by_letter.get(values.text(value).lower()) or _parity_word(value)


def _bytesize(value: object) -> int:
    if value != 8:
        raise ValueError(f"{values.show(value)} is not possible in Modbus RTU; write 8")
    return 8

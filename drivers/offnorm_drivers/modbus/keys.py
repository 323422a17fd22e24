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
from offnorm_drivers.modbus.point_keys import byte_order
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
    # On a serial bus, unit 0 is the broadcast that nobody answers and those above 247 are reserved.
    on_bus = address is not None and address.transport != "tcp"
    base = ModbusSource(endpoint=endpoint)
    source = ModbusSource(
        endpoint=endpoint,
        unit_id=table.get(
            "unit_id", values.integer(*(1, 247) if on_bus else (0, 255)), base.unit_id
        ),
        poll_ms=table.get("poll", values.duration(10, DAY), base.poll_ms),
        timeout_ms=table.get("timeout", values.duration(10, MINUTE), base.timeout_ms),
        quiet_ms=table.get("quiet", _pause),
        max_registers=table.get("max_registers", values.integer(1, MAX_REGISTERS), MAX_REGISTERS),
        max_gap=table.get("max_gap", values.integer(0, MAX_REGISTERS), base.max_gap),
        connect_pause_ms=table.get("connect_pause", _pause, base.connect_pause_ms),
        request_pause_ms=table.get("request_pause", _pause, base.request_pause_ms),
    )
    table.get("order", byte_order)  # its signals look it up
    return source if address else None


def check_together(sources: Sequence[SourceEntry]) -> None:
    """One connection serves all who name a port, so they must agree on its settings."""
    firsts: dict[str, tuple[Endpoint, str]] = {}
    for table, settings in sources:
        endpoint = settings.endpoint
        first, file = firsts.setdefault(endpoint_identity(endpoint), (endpoint, table.file("url")))
        if first.transport != endpoint.transport:
            table.report(
                "url",
                f"{file} reaches the same port as {first.url}; write the same protocol in both",
            )
        for key in ("baudrate", "parity", "stopbits"):
            if (own := getattr(endpoint, key)) != (other := getattr(first, key)):
                table.report(
                    key,
                    f"{endpoint.name} has {key} {values.show(own)} here, but "
                    f"{values.show(other)} in {file}, which names the same port as "
                    f"{first.name}; write the same in both",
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

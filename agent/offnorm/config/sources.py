"""The [sources.NAME] tables of a machine."""

from typing import get_args

from msgspec import Struct, structs

from offnorm.config.addresses import parse_source_url
from offnorm.times import DAY, MINUTE, SECOND
from offnorm_drivers.broker.keys import BROKER_REMEDIES, read_broker
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.table import Table
from offnorm_drivers.modbus.settings import (
    MAX_REGISTERS,
    ByteOrder,
    Endpoint,
    ModbusSource,
    Parity,
)
from offnorm_drivers.mqtt.settings import MqttSource

_ORDERS: tuple[ByteOrder, ...] = get_args(ByteOrder)
_PARITIES: tuple[Parity, ...] = get_args(Parity)
_SERIAL_KEYS = ("baudrate", "parity", "bytesize", "stopbits")
_MODBUS_REMEDIES = {
    "slave": 'did you mean "unit_id"?',
    "slave_id": 'did you mean "unit_id"?',
    "baud": 'did you mean "baudrate"?',
    "interval": 'did you mean "poll"?',
    "port": "write the port in the URL",
    "host": "write the host in the URL",
}

byte_order = values.choice("a byte order", _ORDERS)
_pause = values.duration(0, MINUTE)
_parity_word = values.choice("a parity", _PARITIES)


class Source(Struct, frozen=True, kw_only=True):
    table: Table
    settings: ModbusSource | MqttSource | None  # None if the URL is wrong, or absent in a replay
    order: ByteOrder = "abcd"  # the default of its signals


def read_source(table: Table, folder: Folder) -> Source:
    if folder.live and table.sound:
        address = table.require("url", parse_source_url, '"modbus-tcp://192.0.2.10:502"')
    else:
        address = table.get("url", parse_source_url)
    # Without a usable URL the protocol is unknown, and the keys of both are checked.
    modbus = mqtt = order = None
    if not isinstance(address, Broker):
        modbus = _read_modbus(table, address)
        order = table.get("order", byte_order)
    if not isinstance(address, Endpoint):
        mqtt = _read_mqtt(table, address, folder)
    table.finish(_MODBUS_REMEDIES if modbus else BROKER_REMEDIES)
    return Source(table=table, settings=modbus or mqtt, order=order or "abcd")


def _read_modbus(table: Table, address: Endpoint | None) -> ModbusSource | None:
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
    return source if address else None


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


def _read_mqtt(table: Table, address: Broker | None, folder: Folder) -> MqttSource | None:
    max_age_ms = table.get("max_age", values.duration(SECOND, 30 * DAY))
    if (broker := read_broker(table, address, folder)) is None:
        return None
    if max_age_ms is None:
        return MqttSource(broker=broker)
    return MqttSource(broker=broker, max_age_ms=max_age_ms)

"""The config keys of a signal that say where on Modbus its value is, and how to decode it."""

from typing import get_args

from offnorm_drivers.contract import SourceEntry
from offnorm_drivers.feed import Point
from offnorm_drivers.keys import values
from offnorm_drivers.keys.table import Table
from offnorm_drivers.modbus import settings as modbus
from offnorm_drivers.modbus.addresses import reference_address, register_address, wire_address
from offnorm_drivers.modbus.settings import (
    BIT_TABLES,
    WIDTHS,
    ByteOrder,
    ModbusPoint,
    ModbusSource,
    ValueType,
)

SPELLINGS = ("address", "register", "reference")
POINT_KEYS = (*SPELLINGS, "table", "type", "order", "bit")
POINT_REMEDIES = {
    "byte_order": 'did you mean "order"?',
    "word_order": 'did you mean "order"?',
    "data_type": 'did you mean "type"?',
    "poll": "it belongs to the source; for another rate, add a second source",
}
_SPELLING_HELP = "address (from 0), register (from 1) or reference (a manual's 40001)"

_TABLES: tuple[modbus.Table, ...] = get_args(modbus.Table)
_TYPES: tuple[ValueType, ...] = get_args(ValueType)
_ORDERS: tuple[ByteOrder, ...] = get_args(ByteOrder)
byte_order = values.choice("a byte order", _ORDERS)
_table = values.choice("a table", _TABLES)
_type = values.choice("a type", _TYPES)
_bit = values.integer(0, 63)


def require_place(table: Table, source: ModbusSource) -> None:
    if not table.topmost(SPELLINGS):
        table.report("address", f"is missing; add {_SPELLING_HELP}")


def read_point(
    table: Table, source: SourceEntry | None, machine: str, scaling: Point
) -> ModbusPoint | None:
    spellings = table.topmost(SPELLINGS)
    area, address = _read_address(table, spellings)
    kind: ValueType = table.get("type", _type, "bit" if area in BIT_TABLES else "uint16")
    usual_order = source.table.get("order", byte_order) if source else None
    order = table.get("order", byte_order, usual_order or "abcd")
    bit = table.get("bit", _bit)
    if address is None:
        return None
    point = ModbusPoint(
        address=address,
        table=area,
        type=kind,
        order=order,
        bit=bit,
        scale=scaling.scale,
        offset=scaling.offset,
        sentinels=scaling.sentinels,
    )
    if table.sound:  # or else defaults that stand in for wrong values would be judged
        _check_shape(table, point, spellings[0])
        _check_sentinels(table, point)
        if source and source.settings:
            _check_fit(source.table, source.settings, point)
    return point


def _read_address(table: Table, spellings: list[str]) -> tuple[modbus.Table, int | None]:
    area = table.get("table", _table)
    if len(spellings) > 1:
        table.report(spellings[1], f"is given beside {spellings[0]}; keep one of {_SPELLING_HELP}")
    address = None
    if spellings == ["address"]:
        address = table.get("address", wire_address)
    elif spellings == ["register"]:
        address = table.get("register", register_address)
    elif spellings == ["reference"] and (found := table.get("reference", reference_address)):
        if area not in (None, found[0]):
            message = f'the reference is in the {found[0]} table, not "{area}"; drop one of the two'
            table.report("table", message, against=spellings)
        area, address = found
    if area is None and "reference" not in spellings:
        # A machine that moves a template's reference keeps the table that it stood for.
        area, _ = table.get("reference", reference_address) or (None, None)
    return area or "holding", address


def _check_shape(table: Table, point: ModbusPoint, spelling: str) -> None:
    bits = 16 * WIDTHS[point.type]
    if point.table in BIT_TABLES:
        if point.type != "bit":
            message = f'the {point.table} table holds single bits, not "{point.type}"; drop type'
            table.report("type", message, against=["table", spelling])
        table.refuse(["bit"], f"is for registers; in the {point.table} table, drop it")
    elif point.bit is None:
        if point.type == "bit":
            table.report("type", '"bit" does not say which; add bit = 0 (the lowest) to 15')
    elif point.type.startswith("float"):
        table.report(
            "bit", f"a {point.type} has no single bits; drop bit or type", against=["type"]
        )
    elif point.bit >= bits:
        message = f"bit {point.bit} is outside a value of {bits} bits; write 0 to {bits - 1}"
        table.report("bit", message, against=["type"])
    if point.end > modbus.ADDRESSES:
        table.report(
            spelling,
            f"a {point.type} at wire address {point.address} runs past 65535, the last; "
            "correct the address or the type",
            against=["type"],
        )


def _check_sentinels(table: Table, point: ModbusPoint) -> None:
    if point.type.startswith("float"):
        return
    span = 2 if point.type == "bit" or point.bit is not None else 2 ** (16 * WIDTHS[point.type])
    for sentinel in point.sentinels:
        if sentinel != int(sentinel) or not -span // 2 <= sentinel < span:
            table.report(
                "sentinels",
                f"this {point.type} can never be {values.show(sentinel)}; "
                "write the raw value, before scale and offset",
                against=["type"],
            )


def _check_fit(source_table: Table, source: ModbusSource, point: ModbusPoint) -> None:
    if (width := point.end - point.address) > source.max_registers:
        source_table.report(
            "max_registers",
            f"{source.max_registers} is too few for a {point.type}; write at least {width}",
        )

"""The config keys of a signal that say where on Modbus its value is, and how to decode it."""

from typing import get_args

from offnorm_drivers.contract import SourceEntry
from offnorm_drivers.feed import Point
from offnorm_drivers.keys import values
from offnorm_drivers.keys.table import Table
from offnorm_drivers.modbus import settings as modbus
from offnorm_drivers.modbus.addresses import reference_address, register_address, wire_address
from offnorm_drivers.modbus.plan import request_limit
from offnorm_drivers.modbus.settings import (
    BIT_TABLES,
    WIDTHS,
    ByteOrder,
    ModbusPoint,
    ModbusSource,
    ValueType,
)

SPELLINGS = ("address", "register", "reference")
EXPONENT_SPELLINGS = tuple(f"exponent_{spelling}" for spelling in SPELLINGS)
POINT_KEYS = (*SPELLINGS, *EXPONENT_SPELLINGS, "table", "type", "order", "bit", "register_bytes")
POINT_REMEDIES = {
    "byte_order": 'did you mean "order"?',
    "word_order": 'did you mean "order"?',
    "data_type": 'did you mean "type"?',
    "poll": "it belongs to the source; for another rate, add a second source",
} | dict.fromkeys(
    ("scale_register", "scale_address", "scale_reference", "scale_factor", "sf", "exponent"),
    "for a power of ten that the device gives, write exponent_address (from 0) or "
    "exponent_register (from 1); for a fixed factor, scale",
)
_SPELLING_HELP = "address (from 0), register (from 1) or reference (a manual's 40001)"

_TABLES: tuple[modbus.Table, ...] = get_args(modbus.Table)
_TYPES: tuple[ValueType, ...] = get_args(ValueType)
_ORDERS: tuple[ByteOrder, ...] = get_args(ByteOrder)
byte_order = values.choice("a byte order", _ORDERS)
_table = values.choice("a table", _TABLES)
_type = values.choice("a type", _TYPES)
_bit = values.integer(0, 63)
# What SunSpec, whose values have exponents, sends for one that a device does not implement.
_NOT_IMPLEMENTED = {f"int{n}": -(2 ** (n - 1)) for n in (16, 32, 64)} | {
    f"uint{n}": 2**n - 1 for n in (16, 32, 64)
}


def register_size(value: object) -> int:
    if isinstance(value, bool) or value not in (2, 4):
        raise ValueError(f"{values.show(value)} is not the size of a register; write 2 or 4")
    return 2 if value == 2 else 4


def require_place(table: Table, source: ModbusSource) -> None:
    if not table.topmost(SPELLINGS):
        table.report("address", f"is missing; add {_SPELLING_HELP}")


def read_point(
    table: Table, source: SourceEntry | None, machine: str, scaling: Point
) -> ModbusPoint | None:
    spellings = table.topmost(SPELLINGS)
    area, address = _read_address(table, spellings)
    order = table.get("order", byte_order) or (source and source.table.get("order", byte_order))
    size = table.get("register_bytes", register_size)
    if size is None and source and area not in BIT_TABLES:
        size = source.table.get("register_bytes", register_size)
    usual_kind: ValueType = "bit" if area in BIT_TABLES else "uint32" if size == 4 else "uint16"
    kind = table.get("type", _type, usual_kind)
    bit = table.get("bit", _bit)
    exponent_spellings = table.topmost(EXPONENT_SPELLINGS)
    exponent = _read_exponent(table, exponent_spellings, area)
    sentinels = scaling.sentinels
    if exponent is not None and bit is None and kind in _NOT_IMPLEMENTED:
        sentinels += (_NOT_IMPLEMENTED[kind],)
    if address is None:
        return None
    point = ModbusPoint(
        address=address,
        table=area,
        type=kind,
        order=order or "abcd",
        register_bytes=size or 2,
        exponent_address=exponent,
        bit=bit,
        scale=scaling.scale,
        offset=scaling.offset,
        sentinels=sentinels,
    )
    if table.sound:  # or else defaults that stand in for wrong values would be judged
        _check_shape(table, point, spellings[0])
        _check_sentinels(table, point)
        if exponent is not None:
            _check_exponent(table, point, exponent_spellings[0], spellings[0])
        if source and source.settings and table.sound:
            _check_fit(table, source, point, exponent_spellings)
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


def _read_exponent(table: Table, spellings: list[str], area: modbus.Table) -> int | None:
    if len(spellings) > 1:
        table.report(spellings[1], f"is given beside {spellings[0]}; keep one of them")
    if spellings == ["exponent_address"]:
        return table.get("exponent_address", wire_address)
    if spellings == ["exponent_register"]:
        return table.get("exponent_register", register_address)
    if len(spellings) != 1 or not (found := table.get("exponent_reference", reference_address)):
        return None
    if found[0] != area:
        message = (
            f"is in the {found[0]} table, but must be read with the value, in the {area} table"
        )
        table.report("exponent_reference", message)
    return found[1]


def _check_shape(table: Table, point: ModbusPoint, spelling: str) -> None:
    bits = 16 * WIDTHS[point.type]
    if point.table in BIT_TABLES:
        if point.type != "bit":
            message = f'the {point.table} table holds single bits, not "{point.type}"; drop type'
            table.report("type", message, against=["table", spelling])
        table.refuse(
            ["bit", "register_bytes"], f"is for registers; in the {point.table} table, drop it"
        )
    elif 2 * WIDTHS[point.type] % point.register_bytes:
        message = (
            f"{point.type} does not fill registers of four bytes; "
            "write a type of 32 or 64 bits, or register_bytes = 2"
        )
        table.report("type", message, against=["register_bytes"])
    elif point.bit is None:
        if point.type == "bit":
            table.report("type", '"bit" does not say which; add bit = 0 (the lowest) to 15')
    elif point.type.startswith(("float", "bcd")):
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
    is_bcd = point.type.startswith("bcd")
    least, stop = (0, 10 ** (4 * WIDTHS[point.type])) if is_bcd else (-span // 2, span)
    for sentinel in point.sentinels:
        if sentinel != int(sentinel) or not least <= sentinel < stop:
            table.report(
                "sentinels",
                f"this {point.type} can never be {values.show(sentinel)}; "
                f"write the {'decimal' if is_bcd else 'raw'} value, before scale and offset",
                against=["type"],
            )


def _check_exponent(table: Table, point: ModbusPoint, key: str, spelling: str) -> None:
    if point.type == "bit" or point.bit is not None:
        table.report(key, f"a bit has no exponent; drop {key}", against=["bit", "table"])
    elif point.exponent_address in range(point.address, point.end):
        message = (
            f"the exponent, at wire address {point.exponent_address}, is part of the value itself; "
            "correct one of the addresses. Keys that end in address count from 0, the others from 1"
        )
        table.report(key, message, against=[spelling, "type"])


def _check_fit(
    table: Table, source: SourceEntry, point: ModbusPoint, exponent_keys: list[str]
) -> None:
    width, limit = (
        len(point.span),
        request_limit(source.settings, point.table, point.register_bytes),
    )
    if width * point.register_bytes > 2 * modbus.MAX_REGISTERS:
        message = (
            f"the value and its exponent span {width} registers, too many for one request, and "
            "read apart they could disagree; correct the address, or write a fixed scale"
        )
        table.report(exponent_keys[0], message, against=SPELLINGS)
    elif width > limit:
        what = f"a {point.type}{' with its exponent' * bool(exponent_keys)}"
        source.table.report(
            "max_registers", f"{limit} is too few for {what}; write at least {width}"
        )

"""A first config for the addresses that `probe` has read, to be pasted into a machine's file."""

import json
from collections.abc import Iterator, Sequence

from offnorm_drivers.durations import format_duration
from offnorm_drivers.modbus.hints import looks_negative, plausible
from offnorm_drivers.modbus.settings import (
    BIT_TABLES,
    WIDTHS,
    ByteOrder,
    Endpoint,
    ModbusPoint,
    ModbusSource,
    ValueType,
)
from offnorm_drivers.modbus.survey import ORDERS, AddressRead, RangeRead

_HEADING = (
    "# A draft for the machine's file. Name each signal, and compare it with the device's display."
)
_LIKELY_ORDERS: tuple[ByteOrder, ...] = ("abcd", "cdab", "badc", "dcba")


def draft_config(
    source: ModbusSource,
    source_name: str | None,
    first: ModbusPoint,
    read: RangeRead,
    types: Sequence[ValueType],
) -> list[str]:
    lines = [_HEADING]
    if source_name is None:
        lines += ["[sources.plc]", *_assignments(_source_keys(source))]
    for address, value, keys in _signals(first, read, types):
        place = {"source": source_name or "plc", "address": address}
        place |= {"table": read.table} if read.table != "holding" else {}
        keys |= {"register_bytes": 4} if first.register_bytes == 4 else {}
        header = f"[signals.{read.table}_{address}]  # reads {value}"
        lines += ["", header, *_assignments(place | keys)]
    return lines


def _assignments(keys: dict[str, object]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items()]


def _source_keys(source: ModbusSource) -> dict[str, object]:
    endpoint, usual = source.endpoint, Endpoint(transport=source.endpoint.transport)
    keys: dict[str, object] = {"url": endpoint.url, "unit_id": source.unit_id}
    for key in ("baudrate", "parity", "stopbits", "check_transaction_id"):
        if getattr(endpoint, key) != getattr(usual, key):
            keys[key] = getattr(endpoint, key)
    if source.reply_unit_id is not None:
        keys["reply_unit_id"] = source.reply_unit_id
    if source.timeout_ms != ModbusSource(endpoint=endpoint).timeout_ms:
        keys["timeout"] = format_duration(source.timeout_ms)
    return keys


def _signals(
    first: ModbusPoint, read: RangeRead, types: Sequence[ValueType]
) -> Iterator[tuple[int, float, dict[str, object]]]:
    if read.table in BIT_TABLES:
        yield from ((bit.address, bit.raw, {}) for bit in read.addresses if bit.raw is not None)
        return
    # With their bytes swapped, many pairs of small integers would pass for floats.
    is_float = _fitting_order(_starts(first, read, "float32"), "float32") in _LIKELY_ORDERS[:2]
    kind: ValueType = types[0] if types else "float32" if is_float else first.type
    starts = _starts(first, read, kind)
    order = _fitting_order(starts, kind) or "abcd"
    for start in starts:
        own = kind
        if not types and not is_float and looks_negative(start.raw or 0, WIDTHS[kind]):
            own = "int16" if kind == "uint16" else "int32"
        # The order is always written, as the source in the config may have another as its own.
        yield start.address, start.decodings[own][order], {"type": own, "order": order}


def _starts(first: ModbusPoint, read: RangeRead, kind: ValueType) -> list[AddressRead]:
    step = max(1, 2 * WIDTHS[kind] // first.register_bytes)
    return [found for found in read.addresses[::step] if kind in found.decodings]


def _fitting_order(starts: list[AddressRead], kind: ValueType) -> ByteOrder | None:
    """One order serves a whole device. For integers, swapped words would be far too large."""
    if WIDTHS[kind] == 1:
        return None
    found = {order: [start.decodings[kind][order] for start in starts] for order in ORDERS}
    if kind.startswith("float"):
        orders = (o for o in _LIKELY_ORDERS if any(found[o]) and all(map(plausible, found[o])))
        return next(orders, None)
    largest = {order: max(map(abs, found[order]), default=0) for order in ORDERS}
    return "cdab" if "int" in kind and 256 * largest["cdab"] < largest["abcd"] else None

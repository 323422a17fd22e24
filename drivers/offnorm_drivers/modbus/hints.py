"""Spots a likely wrong byte order, type or address from the words that a device sent."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from offnorm_drivers.modbus.decode import byte_places
from offnorm_drivers.modbus.settings import ADDRESSES, BIT_TABLES, WIDTHS, ByteOrder, ModbusPoint

# The bytes of the registers that a point covers, or None if the device does not give them.
Fetch = Callable[[ModbusPoint], bytes | None]

_RIVALS: dict[ByteOrder, tuple[ByteOrder, ...]] = {  # swapped words, the usual mistake, first
    "abcd": ("cdab", "badc", "dcba"),
    "cdab": ("abcd", "dcba", "badc"),
    "badc": ("dcba", "abcd", "cdab"),
    "dcba": ("badc", "cdab", "abcd"),
}


def raw_value(point: ModbusPoint, data: bytes) -> int | float:
    """Before scale and offset. A float32 is the shortest decimal that means it."""
    ordered = bytes(data[place] for place in byte_places(point.order, WIDTHS[point.type]))
    if point.type.startswith("bcd"):
        return int(ordered.hex()) if ordered.hex().isdigit() else math.nan
    value = np.frombuffer(ordered, np.dtype(point.type).newbyteorder(">"))[0]
    return float(str(value)) if _is_float(point) else int(value)


def plausible(value: float) -> bool:
    """Whether a plant could measure it. Misplaced bytes mostly give huge or tiny exponents."""
    return value == 0 or 1e-6 <= abs(value) <= 1e10


def looks_negative(unsigned: float, words: int) -> bool:
    """The top sixteenth of the range, which spares the 50000 and 60000 of a mains frequency."""
    return unsigned >= 15 << 16 * words - 4


def hints_for(point: ModbusPoint, fetch: Fetch, others: Sequence[ModbusPoint] = ()) -> list[str]:
    """Nothing for a value that looks right. `others` are the device's configured points."""
    if point.table in BIT_TABLES or point.type == "bit" or point.bit is not None:
        return []
    if point.type.startswith("bcd") or point.exponent:  # the plain value would mislead
        return []
    if (data := fetch(point)) is None:
        return list(_refusal_hints(point, fetch))
    value = raw_value(point, data)
    if not _is_float(point):
        return list(_integer_hints(point, data))
    if value == 0:
        return list(_zero_hints(point, fetch, others))
    if plausible(value) or value in point.sentinels or _means_no_reading(point, data):
        return []
    remedies = [
        f"{change} gives {found}"
        for change, rival in _alternatives(point).items()
        if (found := _telling_value(rival, fetch)) is not None
    ]
    return ["; ".join([f"{value:.2g} is implausible", *remedies])]


def hints_from_value(point: ModbusPoint, value: float) -> list[str]:
    """For a reading whose words are not at hand. Those of an unscaled float follow from it."""
    if point.type in ("uint16", "uint32") and point.bit is None and not point.exponent:
        return list(_sign_hints(point, round((value - point.offset) / point.scale)))
    if not _is_float(point) or point.is_scaled:
        return []
    ordered = np.array(value, np.dtype(point.type).newbyteorder(">")).tobytes()
    data = bytes(ordered[place] for place in byte_places(point.order, WIDTHS[point.type]))
    return hints_for(point, lambda other: data if other.address == point.address else None)


def common_hint(points: Sequence[ModbusPoint], fetch: Fetch) -> str | None:
    """One change that mends every float. A wrong one can look right alone, but rarely all do."""
    floats = [(p, data) for p in points if _is_float(p) and (data := fetch(p)) and any(data)]
    wrong = [point for point, data in floats if not plausible(raw_value(point, data))]
    if len(floats) < 2 or 2 * len(wrong) < len(floats):
        return None
    votes = Counter(
        change if change.startswith("order") else _shift_name(rival.address - point.address)
        for point, _ in floats
        for change, rival in _alternatives(point).items()
        if (data := fetch(rival)) and plausible(raw_value(rival, data))
    )
    changes = [change for change, count in votes.items() if count == len(floats)]
    if not changes:
        return None
    hint = f"all {len(floats)} floats are plausible with {', or with '.join(changes)}"
    # Swapped words read one address off borrow a neighbour's low word, and look nearly right.
    caution = "; a wrong choice may spoil only the last digits, so check the manual"
    return hint + caution if len(changes) > 1 else hint


def _is_float(point: ModbusPoint) -> bool:
    return point.type.startswith("float")


def _shift_name(shift: int) -> str:
    return f"every address one {'lower' if shift < 0 else 'higher'}"


def _neighbours(point: ModbusPoint) -> dict[str, ModbusPoint]:
    shifted = [replace(point, address=point.address + shift) for shift in (-1, 1)]
    return {f"address = {p.address}": p for p in shifted if p.address >= 0 and p.end <= ADDRESSES}


def _alternatives(point: ModbusPoint) -> dict[str, ModbusPoint]:
    orders = {f'order = "{order}"': replace(point, order=order) for order in _RIVALS[point.order]}
    return orders | _neighbours(point)


def _telling_value(point: ModbusPoint, fetch: Fetch) -> int | float | None:
    """Zero proves nothing: it is what unused registers hold."""
    data = fetch(point)
    value = 0 if data is None else raw_value(point, data)
    return _scaled(point, value) if value and plausible(value) else None


def _scaled(point: ModbusPoint, value: float) -> float:
    if (point.scale, point.offset) == (1, 0):
        return value
    return float(f"{point.scaled(value):.10g}")


def _means_no_reading(point: ModbusPoint, data: bytes) -> bool:
    """A NaN or infinity as devices write it. One made by misplaced bytes has a random tail."""
    tail = {data[place] for place in byte_places(point.order, WIDTHS[point.type])[2:]}
    return not np.isfinite(raw_value(point, data)) and tail in ({0x00}, {0xFF})


def _zero_hints(point: ModbusPoint, fetch: Fetch, others: Sequence[ModbusPoint]) -> Iterator[str]:
    """A round number's low word is zero, and so is the unused register beside it."""
    claimed = {
        address
        for other in others
        if other != point and other.table == point.table
        for address in range(other.address, other.end)
    }
    for change, neighbour in _neighbours(point).items():
        free = claimed.isdisjoint(range(neighbour.address, neighbour.end))
        if free and (found := _telling_value(neighbour, fetch)) is not None:
            yield f"if 0 is wrong, it may be off by one: {change} gives {found}"


def _refusal_hints(point: ModbusPoint, fetch: Fetch) -> Iterator[str]:
    if 30001 <= point.address <= 49999 and point.address != 40000:
        yield f"{point.address} looks like a manual's reference; try reference = {point.address}"
    for change, neighbour in _neighbours(point).items():
        if (data := fetch(neighbour)) is not None:
            value = raw_value(neighbour, data)
            if not _is_float(point) or plausible(value):
                yield f"it may be off by one: {change} gives {_scaled(point, value)}"


def _sign_hints(point: ModbusPoint, value: int) -> Iterator[str]:
    if point.type.startswith("uint") and looks_negative(value, WIDTHS[point.type]):
        signed = _scaled(point, value - 2 ** (16 * WIDTHS[point.type]))
        yield f'it may be negative: type = "{point.type[1:]}" gives {signed}'


def _integer_hints(point: ModbusPoint, data: bytes) -> Iterator[str]:
    value = raw_value(point, data)
    if value not in point.sentinels:
        yield from _sign_hints(point, int(value))
    if WIDTHS[point.type] == 1 or value in point.sentinels:
        return
    swapped = replace(point, order=_RIVALS[point.order][0])
    as_float = replace(point, type="float32" if WIDTHS[point.type] == 2 else "float64")
    if value and plausible(found := raw_value(as_float, data)):
        yield f'{value} may be a float: type = "{as_float.type}" gives {_scaled(point, found)}'
    elif 256 * abs(found := raw_value(swapped, data)) < abs(value):
        yield f'its words may be swapped: order = "{swapped.order}" gives {_scaled(point, found)}'

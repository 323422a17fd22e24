"""A simulated Modbus unit: four tables, and the quirks of real devices."""

import struct
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence

from offnorm_drivers.modbus.settings import (
    ADDRESSES,
    BIT_TABLES,
    FUNCTIONS,
    MAX_BITS,
    MAX_REGISTERS,
    ModbusPoint,
    Table,
)

OnRead = Callable[["Unit", Table, int, int], None]  # the unit, table, address and count

_TABLES = {function: table for table, function in FUNCTIONS.items()}
_FORMATS = {
    "bit": "H",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float32": "f",
    "float64": "d",
}


class Unit:
    """Every address reads as 0 until it is set. Any thread may change anything."""

    def __init__(self, on_read: OnRead | None = None) -> None:
        self.on_read = on_read  # called before each read is answered, to set fresh values
        self.off = False
        self.refused: dict[int, int] = {}  # a read that touches the address gets this exception
        self.ignored: set[int] = set()  # a read that touches one gets no reply
        self.max_registers = MAX_REGISTERS
        self.register_bytes = 2  # set it before any value
        self._lock = threading.Lock()
        self._tables: defaultdict[Table, bytearray] = defaultdict(bytearray)

    def set_bytes(self, address: int, data: bytes, table: Table = "holding") -> None:
        """Registers as on the wire; the quickest way to set many values."""
        start = self.register_bytes * address
        end = start + len(data)
        with self._lock:
            memory = self._tables[table]
            memory.extend(bytes(max(0, end - len(memory))))
            memory[start:end] = data

    def set_words(self, address: int, words: Sequence[int], table: Table = "holding") -> None:
        self.set_bytes(address, struct.pack(f">{len(words)}H", *words), table)

    def set(self, point: ModbusPoint, value: float) -> None:
        """Stores what a reader with that point decodes as `value`."""
        if (point.scale, point.offset) != (1, 0):
            value = (value - point.offset) / point.scale
        if point.table in BIT_TABLES:
            self.set_words(point.address, [bool(value)], point.table)
            return
        layout = struct.Struct(">" + _FORMATS[point.type])
        if point.bit is not None:
            stored = self._get(point.table, point.address, point.end - point.address)
            others = int.from_bytes(_reorder(stored, point.order)) & ~(1 << point.bit)
            data = (others | bool(value) << point.bit).to_bytes(layout.size)
        else:
            data = layout.pack(value if point.type.startswith("float") else round(value))
        self.set_bytes(point.address, _reorder(data, point.order), point.table)

    def answer(self, request: bytes) -> bytes | None:
        """The reply's PDU to a request's PDU, or None for silence."""
        function = request[0]
        if self.off:
            return None
        if function not in _TABLES or len(request) != 5:
            return exception(function, 1)
        table = _TABLES[function]
        address, count = struct.unpack(">HH", request[1:])
        if not 1 <= count <= (MAX_BITS if table in BIT_TABLES else self.max_registers):
            return exception(function, 3)
        touched = range(address, address + count)
        if touched.stop > ADDRESSES:
            return exception(function, 2)
        if any(place in touched for place in tuple(self.ignored)):
            return None
        for place, code in tuple(self.refused.items()):
            if place in touched:
                return exception(function, code)
        if self.on_read is not None:
            self.on_read(self, table, address, count)
        data = self._get(table, address, count)
        if table in BIT_TABLES:
            bits = sum(bool(state) << place for place, state in enumerate(data[1::2]))
            data = bits.to_bytes((count + 7) // 8, "little")
        return bytes([function, len(data)]) + data

    def _get(self, table: Table, address: int, count: int) -> bytes:
        size = self.register_bytes
        with self._lock:
            data = bytes(self._tables[table][size * address : size * (address + count)])
        return data.ljust(size * count, b"\0")


def exception(function: int, code: int) -> bytes:
    return bytes([function | 0x80, code])


def _reorder(data: bytes, order: str) -> bytes:
    """Between big-endian and the device's order; each swap undoes itself."""
    words = [data[start : start + 2] for start in range(0, len(data), 2)]
    if order in ("cdab", "dcba"):
        words.reverse()
    return b"".join(word[::-1] if order in ("badc", "dcba") else word for word in words)

"""What to read over Modbus, and how."""

from typing import Literal

from msgspec import Struct

Table = Literal["holding", "input", "coil", "discrete"]
ValueType = Literal[
    "bit", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"
]
ByteOrder = Literal["abcd", "badc", "cdab", "dcba"]
Transport = Literal["tcp", "rtu", "rtu-tcp"]
Parity = Literal["none", "even", "odd"]

MAX_REGISTERS = 125
MAX_BITS = 2000
ADDRESSES = 65536  # in each table
BIT_TABLES: tuple[Table, ...] = ("coil", "discrete")
FUNCTIONS: dict[Table, int] = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
WIDTHS: dict[ValueType, int] = {  # in registers
    "bit": 1,
    "int16": 1,
    "uint16": 1,
    "int32": 2,
    "uint32": 2,
    "int64": 4,
    "uint64": 4,
    "float32": 2,
    "float64": 4,
}


class Endpoint(Struct, frozen=True, kw_only=True):
    transport: Transport
    host: str = ""
    port: int = 502
    device: str = ""  # the serial port, as written in config
    baudrate: int = 9600
    parity: Parity = "none"
    bytesize: int = 8
    stopbits: int = 1


class ModbusSource(Struct, frozen=True, kw_only=True):
    endpoint: Endpoint
    unit_id: int = 1
    poll_ms: int = 1000
    timeout_ms: int = 1000
    quiet_ms: int | None = None  # silence kept on an RTU bus after a timeout; None is timeout_ms
    max_registers: int = MAX_REGISTERS
    max_gap: int = 8  # unwanted addresses that one request may bridge
    connect_pause_ms: int = 0
    request_pause_ms: int = 0

    @property
    def quiet_s(self) -> float:
        return (self.timeout_ms if self.quiet_ms is None else self.quiet_ms) / 1000


class ModbusPoint(Struct, frozen=True, kw_only=True):
    address: int  # zero-based, as on the wire
    table: Table = "holding"
    type: ValueType = "uint16"
    order: ByteOrder = "abcd"
    bit: int | None = None  # of a register, 0 being the least significant
    scale: float = 1.0
    offset: float = 0.0
    sentinels: tuple[int | float, ...] = ()  # raw values that mean "no reading"

    @property
    def end(self) -> int:
        """The first address after the value."""
        return self.address + (1 if self.table in BIT_TABLES else WIDTHS[self.type])


class ModbusDevice(Struct, frozen=True, kw_only=True):
    """One source of one machine, with its points keyed by the signal's position."""

    machine: str
    name: str
    source: ModbusSource
    points: dict[int, ModbusPoint]

"""What to read over Modbus, and how."""

from typing import ClassVar, Literal

from msgspec import Struct

from offnorm_drivers.feed import Feed, Point, Reach, Source

Table = Literal["holding", "input", "coil", "discrete"]
ValueType = Literal[
    "bit",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "float32",
    "float64",
    "bcd16",
    "bcd32",
    "bcd48",
    "bcd64",
]
ByteOrder = Literal["abcd", "badc", "cdab", "dcba"]
Transport = Literal["tcp", "rtu", "rtu-tcp"]
Parity = Literal["none", "even", "odd"]

MAX_REGISTERS = 125
MAX_BITS = 2000
ADDRESSES = 65536  # in each table
BIT_TABLES: tuple[Table, ...] = ("coil", "discrete")
FUNCTIONS: dict[Table, int] = {"coil": 1, "discrete": 2, "holding": 3, "input": 4}
WIDTHS: dict[ValueType, int] = {  # in words of two bytes
    "bit": 1,
    "int16": 1,
    "uint16": 1,
    "int32": 2,
    "uint32": 2,
    "int64": 4,
    "uint64": 4,
    "float32": 2,
    "float64": 4,
    "bcd16": 1,
    "bcd32": 2,
    "bcd48": 3,
    "bcd64": 4,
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
    check_transaction_id: bool = True

    @property
    def is_numbered(self) -> bool:
        """Whether a reply says which request it answers."""
        return self.transport == "tcp" and self.check_transaction_id

    @property
    def name(self) -> str:
        """As the user wrote it, for messages."""
        if self.transport == "rtu":
            return self.device
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}"

    @property
    def url(self) -> str:
        return f"modbus-{self.transport}://{self.name}"


class ModbusSource(Source, frozen=True, kw_only=True):
    driver: ClassVar[str] = "modbus"

    endpoint: Endpoint
    unit_id: int = 1
    reply_unit_id: int | None = None  # for a device that answers under another id than it is asked
    poll_ms: int = 1000
    timeout_ms: int = 1000
    quiet_ms: int | None = None  # silence kept on an RTU bus after a timeout; None is timeout_ms
    max_registers: int = MAX_REGISTERS
    max_gap: int = 8  # unwanted addresses that one request may bridge
    connect_pause_ms: int = 0
    request_pause_ms: int = 0

    @property
    def replying_unit(self) -> int:
        return self.unit_id if self.reply_unit_id is None else self.reply_unit_id

    @property
    def quiet_s(self) -> float:
        return (self.timeout_ms if self.quiet_ms is None else self.quiet_ms) / 1000

    @property
    def url(self) -> str:
        return f"{self.endpoint.url} unit {self.unit_id}"

    @property
    def link(self) -> str:
        return self.endpoint.url

    @property
    def location(self) -> list[object]:
        return [self.endpoint.device, self.endpoint.host, self.endpoint.port]

    @property
    def meaning(self) -> list[object]:
        return [self.unit_id]

    @property
    def period_ms(self) -> int:
        return self.poll_ms

    @property
    def stall_ms(self) -> float:
        tries = (
            2 if self.endpoint.is_numbered else 3
        )  # the last may wait for the line to be in step
        return (
            self.timeout_ms
            + tries * (self.timeout_ms + self.quiet_s * 1000)
            + self.connect_pause_ms
        )


class ModbusPoint(Point, frozen=True, kw_only=True):
    address: int  # zero-based, as on the wire
    table: Table = "holding"
    type: ValueType = "uint16"
    order: ByteOrder = "abcd"
    bit: int | None = None  # of a register, 0 being the least significant
    register_bytes: int = 2  # 4 where one address holds 32 bits
    exponent_address: int | None = None  # of a power of ten, in the same table

    @property
    def end(self) -> int:
        """The first address after the value."""
        is_bit = self.table in BIT_TABLES
        return self.address + (1 if is_bit else 2 * WIDTHS[self.type] // self.register_bytes)

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset, self.exponent_address) != (1, 0, None)

    @property
    def exponent(self) -> "ModbusPoint | None":
        if self.exponent_address is None:
            return None
        return ModbusPoint(
            address=self.exponent_address,
            table=self.table,
            type="int16" if self.register_bytes == 2 else "int32",
            order=self.order,
            register_bytes=self.register_bytes,
        )

    @property
    def span(self) -> range:
        """The addresses that one request must cover: a device may change a value's exponent."""
        exponent = self.address if self.exponent_address is None else self.exponent_address
        return range(min(self.address, exponent), max(self.end, exponent + 1))

    @property
    def exponent_note(self) -> str:
        return "" if self.exponent_address is None else f" x10^[{self.exponent_address}]"

    @property
    def place(self) -> str:
        shape = self.type if self.bit is None else f"bit {self.bit}"
        order = f" {self.order}" if WIDTHS[self.type] > 1 or self.order != "abcd" else ""
        return f"{self.table} {self.address} {shape}{order}{self.exponent_note}"

    @property
    def meaning(self) -> list[object]:
        parts: list[object] = [self.table, self.address, self.type, self.order, self.bit]
        if self.register_bytes != 2 or self.exponent_address is not None:
            parts += [self.register_bytes, self.exponent_address]
        return parts

    @property
    def reach(self) -> Reach | None:
        if self.type == "bit" or self.bit is not None:
            return Reach("bit", 0, 1)
        if self.type.startswith("float") or self.exponent_address is not None:
            return None
        if self.type.startswith("bcd"):
            return Reach(self.type, 0, 10 ** (4 * WIDTHS[self.type]) - 1)
        span = 2 ** (16 * WIDTHS[self.type])
        least = -span // 2 if self.type.startswith("int") else 0
        return Reach(self.type, least, least + span - 1)


ModbusDevice = Feed[ModbusSource, ModbusPoint]

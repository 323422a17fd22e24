"""What to read over Modbus, and how."""

from typing import ClassVar, Literal

from msgspec import Struct

from offnorm_drivers.feed import Feed, Point, Reach, Source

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

    @property
    def end(self) -> int:
        """The first address after the value."""
        return self.address + (1 if self.table in BIT_TABLES else WIDTHS[self.type])

    @property
    def place(self) -> str:
        shape = self.type if self.bit is None else f"bit {self.bit}"
        order = f" {self.order}" if self.end - self.address > 1 or self.order != "abcd" else ""
        return f"{self.table} {self.address} {shape}{order}"

    @property
    def meaning(self) -> list[object]:
        return [self.table, self.address, self.type, self.order, self.bit]

    @property
    def reach(self) -> Reach | None:
        if self.type == "bit" or self.bit is not None:
            return Reach("bit", 0, 1)
        if self.type.startswith("float"):
            return None
        span = 2 ** (16 * WIDTHS[self.type])
        least = -span // 2 if self.type.startswith("int") else 0
        return Reach(self.type, least, least + span - 1)


ModbusDevice = Feed[ModbusSource, ModbusPoint]

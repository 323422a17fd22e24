"""Reads a device once, for commissioning, with the same care as the driver."""

from collections.abc import Sequence
from typing import Self, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from offnorm_drivers.modbus.connection import claim_converter
from offnorm_drivers.modbus.endpoints import resolved_identity
from offnorm_drivers.modbus.failures import (
    BusTakenError,
    ExceptionReplyError,
    LineDownError,
    ReadError,
)
from offnorm_drivers.modbus.hints import common_hint, hints_for, raw_value
from offnorm_drivers.modbus.line import Line
from offnorm_drivers.modbus.plan import Request
from offnorm_drivers.modbus.poller import SHORT_REST_S, Backoff, Poller
from offnorm_drivers.modbus.settings import (
    BIT_TABLES,
    WIDTHS,
    ByteOrder,
    ModbusDevice,
    ModbusPoint,
    ModbusSource,
    Table,
    ValueType,
)
from offnorm_drivers.modbus.vigil import Vigil
from offnorm_drivers.shown import FeedRead, PointRead

ORDERS: tuple[ByteOrder, ...] = get_args(ByteOrder)
NUMBER_TYPES: tuple[ValueType, ...] = tuple(kind for kind in WIDTHS if kind != "bit")
BINARY_TYPES = tuple(kind for kind in NUMBER_TYPES if not kind.startswith("bcd"))
MAX_ADDRESSES = 1000
_EXTRA_REQUESTS = 40  # for neighbouring addresses, in one device's hints


class AddressRead(Struct, frozen=True, kw_only=True):
    address: int
    raw: int | None  # the word or the bit
    problem: str | None
    decodings: dict[ValueType, dict[ByteOrder, int | float]]  # of a value that starts here


class RangeRead(Struct, frozen=True, kw_only=True):
    table: Table
    problem: str | None
    addresses: list[AddressRead]
    hints: list[str]
    toml: str = ""  # a first config for these addresses


class Surveyor:
    """Its reads raise BusTakenError, having sent nothing, if another program holds the bus."""

    def __init__(self) -> None:
        self._lines: dict[str, Line] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for line in self._lines.values():
            line.close()

    def read_device(self, source: ModbusSource, points: dict[int, ModbusPoint]) -> FeedRead:
        visit = self._visit(source, points)
        answered = visit.problem is None
        listed = list(points.values())
        reads = {}
        for signal, point in points.items():
            data = visit.known(point) or b""
            judged = data or signal in visit.refused
            if data and point.exponent:
                data += visit.known(point.exponent) or b""
            reads[signal] = PointRead(
                value=visit.values.get(signal),
                words=[int.from_bytes(data[at : at + 2]) for at in range(0, len(data), 2)],
                problem=visit.problems.get(signal),
                hints=hints_for(point, visit.fetch, listed) if judged else [],
            )
        hint = common_hint(listed, visit.fetch) if answered else None
        return FeedRead(problem=visit.problem, points=reads, hints=[hint] if hint else [])

    def read_range(
        self, source: ModbusSource, first: ModbusPoint, count: int, types: Sequence[ValueType]
    ) -> RangeRead:
        """`first` is the whole of the first register, or the first bit."""
        # An even size, as some devices refuse half of a 32-bit value.
        source = replace(source, max_registers=max(1, source.max_registers // 2 * 2))
        addresses = range(first.address, first.address + count)
        visit = self._visit(source, {a: replace(first, address=a) for a in addresses})
        reads = [
            AddressRead(
                address=address,
                raw=int(visit.values[address]) if address in visit.values else None,
                problem=visit.problems.get(address),
                decodings=_decodings(visit, replace(first, address=address), types),
            )
            for address in addresses
        ]
        # Nothing says that these are floats, so only a hint that has a remedy is worth giving.
        starts = addresses[:: 4 // first.register_bytes]
        floats = [replace(first, address=a, type="float32") for a in starts]
        floats = [point for point in floats if visit.known(point)]
        hints = [
            f"{point.address} as float32 abcd: {hint}"
            for point in floats
            for hint in hints_for(point, visit.known)
            if ";" in hint
        ]
        if hint := common_hint(floats, visit.known):
            hints.append(hint)
        return RangeRead(table=first.table, problem=visit.problem, addresses=reads, hints=hints)

    def _visit(self, source: ModbusSource, points: dict[int, ModbusPoint]) -> "_DeviceVisit":
        if source.endpoint.transport == "tcp":
            # It may be the daemon's converter, named with the wrong protocol.
            converter = replace(source.endpoint, transport="rtu-tcp")
            claim_converter(resolved_identity(converter)).close()
        identity = resolved_identity(source.endpoint)
        visit = _DeviceVisit(self._lines.setdefault(identity, Line(identity)), source)
        visit.poll(points)
        return visit


class _DeviceVisit:
    def __init__(self, line: Line, source: ModbusSource) -> None:
        self.problem: str | None = None
        self.values: dict[int, int | float] = {}
        self.problems: dict[int, str] = {}
        self.refused: set[int] = set()
        self._line, self._source, self._vigil = line, source, Vigil()
        self._words: dict[tuple[Table, int], bytes] = {}
        self._tried: set[Request] = set()
        self._patient = True

    def poll(self, points: dict[int, ModbusPoint]) -> None:
        try:
            self._line.open(self._source, self._vigil)
        except BusTakenError:
            raise
        except LineDownError as error:
            self.problem = str(error)
            self.problems = dict.fromkeys(points, self.problem)
            return
        device = ModbusDevice(machine="", name="", source=self._source, points=points)
        poller = Poller(device, Backoff(SHORT_REST_S), Backoff(SHORT_REST_S))
        values, residues, self.problems = poller.poll(self._line, self._vigil)
        self.problem = poller.problem
        self.refused = poller.refused_signals
        for row, signal in enumerate(poller.signals.tolist()):
            if signal not in self.problems:
                residue = 0 if residues is None else int(residues[row])
                self.values[signal] = shown_value(points[signal], float(values[row]), residue)
        for request, reply in poller.replies.items():
            if isinstance(reply, bytes):
                self._keep(request, reply)
            else:
                self._tried.add(replace(request, signals=()))

    def known(self, point: ModbusPoint) -> bytes | None:
        places = [(point.table, address) for address in range(point.address, point.end)]
        if not all(place in self._words for place in places):
            return None
        return b"".join(self._words[place] for place in places)

    def fetch(self, point: ModbusPoint) -> bytes | None:
        request = Request(
            point.table, point.address, point.end - point.address, (), point.register_bytes
        )
        if self.known(point) is None and self._patient and request not in self._tried:
            self._tried.add(request)
            self._patient = len(self._tried) < _EXTRA_REQUESTS
            try:
                self._keep(request, self._line.read(self._source, request, self._vigil))
            except ReadError as error:
                self._patient &= isinstance(error, ExceptionReplyError)
        return self.known(point)

    def _keep(self, request: Request, data: bytes) -> None:
        if request.table not in BIT_TABLES:
            size = request.register_bytes
            for n in range(request.count):
                self._words[request.table, request.address + n] = data[size * n : size * (n + 1)]


def shown_value(point: ModbusPoint, value: float, residue: int = 0) -> int | float:
    """A reading without the digits that only its float64 form has."""
    if point.is_scaled:
        return float(f"{value:.8g}") if point.type == "float32" else value
    if point.type == "float32":
        return float(str(np.float32(value)))
    return value if point.type == "float64" else int(value) + residue


def _decodings(
    visit: _DeviceVisit, register: ModbusPoint, types: Sequence[ValueType]
) -> dict[ValueType, dict[ByteOrder, int | float]]:
    decodings = {}
    for kind in types:
        point = replace(register, type=kind)
        if 2 * WIDTHS[kind] % point.register_bytes == 0 and (data := visit.known(point)):
            orders = ORDERS if WIDTHS[kind] > 1 else ORDERS[:2]
            decodings[kind] = {o: raw_value(replace(point, order=o), data) for o in orders}
    return decodings

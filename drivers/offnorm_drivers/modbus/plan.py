"""Merges neighbouring signals into few requests."""

from collections.abc import Iterable, Mapping
from itertools import groupby, pairwise

from msgspec import Struct

from offnorm_drivers.modbus.settings import (
    BIT_TABLES,
    MAX_BITS,
    MAX_REGISTERS,
    ModbusPoint,
    ModbusSource,
    Table,
)


class Request(Struct, frozen=True, cache_hash=True):
    table: Table
    address: int  # zero-based, as on the wire
    count: int
    signals: tuple[int, ...] = ()  # the keys of the points that it covers, by address
    register_bytes: int = 2

    @property
    def reply_bytes(self) -> int:
        return (
            (self.count + 7) // 8 if self.table in BIT_TABLES else self.register_bytes * self.count
        )

    def __str__(self) -> str:
        last = f"-{self.address + self.count - 1}" if self.count > 1 else ""
        return f"{self.table} {self.address}{last}"


def request_limit(source: ModbusSource, table: Table, register_bytes: int) -> int:
    """How many addresses one request may ask for."""
    if table in BIT_TABLES:
        return min(MAX_BITS, 16 * source.max_registers)
    return min(source.max_registers, 2 * MAX_REGISTERS // register_bytes)


def plan_requests(source: ModbusSource, points: Mapping[int, ModbusPoint]) -> list[Request]:
    """Requests within the source's size and gap bounds. Each point's span stays whole."""
    kinds = {signal: (point.table, point.register_bytes) for signal, point in points.items()}
    spans = {signal: point.span for signal, point in points.items()}
    ordered = sorted(points, key=lambda s: (kinds[s], spans[s].start, spans[s].stop))
    requests = []
    for kind, signals in groupby(ordered, key=kinds.__getitem__):
        limit = request_limit(source, *kind)
        run: list[int] = []
        start = end = 0
        for signal in signals:
            span = spans[signal]
            if run and (span.start - end > source.max_gap or span.stop - start > limit):
                requests.append(_covering(run, points))
                run = []
            if not run:
                start = end = span.start
            run.append(signal)
            end = max(end, span.stop)
        requests.append(_covering(run, points))
    return requests


def split_request(request: Request, points: Mapping[int, ModbusPoint]) -> list[Request]:
    """Two parts of a refused request, or none if all its signals share the same addresses.

    The cut is at the widest gap, which is the likeliest cause, or else in the middle.
    """
    members = [points[signal].span for signal in request.signals]
    cuts = [
        (max(0, after.start - before.stop), -abs(2 * cut - len(members)), cut)
        for cut, (before, after) in enumerate(pairwise(members), start=1)
        if before != after
    ]
    if not cuts:
        return []
    cut = max(cuts)[-1]
    return [_covering(request.signals[:cut], points), _covering(request.signals[cut:], points)]


def _covering(signals: Iterable[int], points: Mapping[int, ModbusPoint]) -> Request:
    members = tuple(signals)
    first = points[members[0]]
    end = max(points[signal].span.stop for signal in members)
    start = first.span.start
    return Request(first.table, start, end - start, members, first.register_bytes)

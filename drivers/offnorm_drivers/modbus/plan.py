"""Merges neighbouring signals into few requests."""

from collections.abc import Iterable, Mapping
from itertools import groupby, pairwise

from msgspec import Struct

from offnorm_drivers.modbus.settings import BIT_TABLES, MAX_BITS, ModbusPoint, ModbusSource, Table


class Request(Struct, frozen=True):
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


def request_limit(source: ModbusSource, table: Table) -> int:
    """How many addresses one request may ask for."""
    return min(MAX_BITS, 16 * source.max_registers) if table in BIT_TABLES else source.max_registers


def plan_requests(source: ModbusSource, points: Mapping[int, ModbusPoint]) -> list[Request]:
    """Requests within the source's size and gap bounds. No value is split between two."""
    ordered = sorted(points, key=lambda s: (points[s].table, points[s].address, points[s].end))
    requests = []
    for table, signals in groupby(ordered, key=lambda signal: points[signal].table):
        limit = request_limit(source, table)
        run: list[int] = []
        start = end = 0
        for signal in signals:
            point = points[signal]
            if run and (point.address - end > source.max_gap or point.end - start > limit):
                requests.append(_covering(run, points))
                run = []
            if not run:
                start = end = point.address
            run.append(signal)
            end = max(end, point.end)
        requests.append(_covering(run, points))
    return requests


def split_request(request: Request, points: Mapping[int, ModbusPoint]) -> list[Request]:
    """Two parts of a refused request, or none if all its signals share the same addresses.

    The cut is at the widest gap, which is the likeliest cause, or else in the middle.
    """
    members = [points[signal] for signal in request.signals]
    cuts = [
        (max(0, after.address - before.end), -abs(2 * cut - len(members)), cut)
        for cut, (before, after) in enumerate(pairwise(members), start=1)
        if (before.address, before.end) != (after.address, after.end)
    ]
    if not cuts:
        return []
    cut = max(cuts)[-1]
    return [_covering(request.signals[:cut], points), _covering(request.signals[cut:], points)]


def _covering(signals: Iterable[int], points: Mapping[int, ModbusPoint]) -> Request:
    members = tuple(signals)
    first = points[members[0]]
    end = max(points[signal].end for signal in members)
    return Request(first.table, first.address, end - first.address, members)

"""Turns the bytes of a whole poll into readings, with array operations compiled once."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from offnorm_drivers.modbus.plan import Request
from offnorm_drivers.modbus.settings import BIT_TABLES, WIDTHS, ByteOrder, ModbusPoint

MAX_EXPONENT = 10  # either way, as in SunSpec
_MAX_DECIMALS = 12
_POWERS = np.array([float(10**n) for n in range(MAX_EXPONENT + 1)])


class Decoded(NamedTuple):
    values: NDArray[np.float64]  # in the order of `Decoder.signals`, NaN where bad
    residues: NDArray[np.int16] | None
    problems: dict[int, str]


class _Group(NamedTuple):
    """The points of one type."""

    rows: NDArray[np.intp]
    places: NDArray[np.intp]  # of each value's bytes in the poll, least significant first
    dtype: np.dtype[Any]
    is_bcd: bool
    shifts: NDArray[np.uint8] | None  # for single bits
    sentinel_members: NDArray[np.intp]
    sentinels: NDArray[Any]
    exact: NDArray[np.bool_] | None  # the 64-bit integers that are not scaled


class Decoder:
    def __init__(self, points: Mapping[int, ModbusPoint], requests: Sequence[Request]) -> None:
        self.requests = list(requests)
        self.signals = np.array(sorted(points), np.intp)
        self.signals.flags.writeable = False  # every block shares it
        row_of = {signal: row for row, signal in enumerate(sorted(points))}
        self._rows = [np.array([row_of[s] for s in r.signals], np.intp) for r in requests]

        # Exponents are decoded like values, into rows after those of the signals.
        members: dict[str, list[tuple[int, ModbusPoint, list[int], int]]] = {}
        raised: list[int] = []
        base = 0
        for request in requests:
            for signal in request.signals:
                parts = [(row_of[signal], points[signal])]
                if exponent := points[signal].exponent:
                    parts.append((len(points) + len(raised), exponent))
                    raised.append(row_of[signal])
                for row, point in parts:
                    kind, places, shift = _locate(point, point.address - request.address)
                    shifted = [base + place for place in places]
                    members.setdefault(kind, []).append((row, point, shifted, shift))
            base += request.reply_bytes
        self._groups = [_compile(kind, group) for kind, group in members.items()]

        self._raised = np.array(raised, np.intp)
        others = [row_of[s] for s, p in points.items() if p.is_scaled and not p.exponent]
        self._scaled = np.array(raised + others, np.intp)
        ratios = [_ratio(points[signal]) for signal in self.signals[self._scaled].tolist()]
        self._ratios = np.array(ratios, np.float64).T

    def decode(self, replies: Mapping[Request, bytes | str]) -> Decoded:
        """`replies` holds each request's data, or the reason why there is none."""
        outcomes = [replies[request] for request in self.requests]
        data = np.frombuffer(
            b"".join(
                bytes(request.reply_bytes) if isinstance(outcome, str) else outcome
                for request, outcome in zip(self.requests, outcomes, strict=True)
            ),
            np.uint8,
        )
        values = np.empty(len(self.signals) + len(self._raised))
        residues = None
        reasons: dict[int, str] = {}  # by row
        with np.errstate(invalid="ignore", over="ignore"):
            for group in self._groups:
                raw: NDArray[Any] = data.take(group.places)
                raw = _from_bcd(raw, group.rows, reasons) if group.is_bcd else raw.view(group.dtype)
                if group.shifts is not None:
                    raw = (raw >> group.shifts) & 1
                values[group.rows] = raw
                if group.exact is not None:
                    residues = np.zeros(len(values), np.int16) if residues is None else residues
                    residues[group.rows] = _rounded_off(raw) * group.exact
                if len(group.sentinels):
                    for member in group.sentinel_members[
                        raw[group.sentinel_members] == group.sentinels
                    ]:
                        reasons[group.rows[member]] = (
                            f"the device sent the sentinel {raw[member]!s}"
                        )
            if len(self._scaled):
                factor, addend, divisor = self._scaling(values[len(self.signals) :], reasons)
                values[self._scaled] = (values[self._scaled] * factor + addend) / divisor
        values = values[: len(self.signals)]
        residues = None if residues is None else residues[: len(values)]
        finite = np.isfinite(values)
        if not finite.all():
            for row in np.flatnonzero(~finite).tolist():
                reasons.setdefault(row, f"the value is {values[row]}, not a finite number")
        for rows, outcome in zip(self._rows, outcomes, strict=True):
            if isinstance(outcome, str):
                reasons.update(dict.fromkeys(rows.tolist(), outcome))
        problems = {}
        if reasons:
            bad = np.fromiter(reasons, np.intp)
            values[bad] = np.nan
            if residues is not None:
                residues[bad] = 0
            problems = dict(zip(self.signals[bad].tolist(), reasons.values(), strict=True))
        return Decoded(
            values, residues if residues is not None and residues.any() else None, problems
        )

    def _scaling(
        self, exponents: NDArray[np.float64], reasons: dict[int, str]
    ) -> NDArray[np.float64]:
        """The ratios with each exponent worked in, so that there is still only one rounding."""
        if not len(exponents):
            return self._ratios
        for at in np.flatnonzero(abs(exponents) > MAX_EXPONENT).tolist():
            reason = f"its exponent is {exponents[at]:.0f}, not -{MAX_EXPONENT} to {MAX_EXPONENT}"
            reasons.setdefault(int(self._raised[at]), reason)
        powers = exponents.clip(-MAX_EXPONENT, MAX_EXPONENT).astype(np.intp)
        ratios = self._ratios.copy()
        ratios[0, : len(powers)] *= _POWERS[powers.clip(min=0)]
        ratios[1:, : len(powers)] *= _POWERS[(-powers).clip(min=0)]
        return ratios


def byte_places(order: ByteOrder, width: int) -> list[int]:
    """Where a value's bytes lie on the wire, most significant first."""
    words = range(width) if order in ("abcd", "badc") else reversed(range(width))
    within = (0, 1) if order in ("abcd", "cdab") else (1, 0)
    return [2 * word + byte for word in words for byte in within]


def _locate(point: ModbusPoint, distance: int) -> tuple[str, list[int], int]:
    """The point's kind, the places of its bytes in a reply, and the shift of a single bit."""
    if point.table in BIT_TABLES:
        return "bit", [distance // 8], distance % 8
    start = point.register_bytes * distance
    places = [start + place for place in byte_places(point.order, WIDTHS[point.type])][::-1]
    if point.bit is not None or point.type == "bit":
        byte, shift = divmod(point.bit or 0, 8)
        return "bit", [places[byte]], shift
    return point.type, places, 0


def _compile(kind: str, members: list[tuple[int, ModbusPoint, list[int], int]]) -> _Group:
    rows, points, places, shifts = zip(*members, strict=True)
    is_bcd = kind.startswith("bcd")
    dtype = np.dtype("uint8" if kind == "bit" else "uint64" if is_bcd else kind).newbyteorder("<")
    sentinels = [
        (member, raw)
        for member, point in enumerate(points)
        for sentinel in point.sentinels
        if (raw := _as_raw(sentinel, dtype)) is not None
    ]
    wide = kind in ("int64", "uint64", "bcd64")
    return _Group(
        np.array(rows, np.intp),
        np.array(places, np.intp).ravel(),
        dtype,
        is_bcd,
        np.array(shifts, np.uint8) if kind == "bit" else None,
        np.array([member for member, _ in sentinels], np.intp),
        np.array([raw for _, raw in sentinels], dtype),
        np.array([not point.is_scaled for point in points]) if wide else None,
    )


def _from_bcd(
    data: NDArray[np.uint8], rows: NDArray[np.intp], reasons: dict[int, str]
) -> NDArray[np.uint64]:
    """Each value's bytes come least significant first, with two decimal digits in each."""
    data = data.reshape(len(rows), -1)
    tens, ones = data >> 4, data & 0xF
    for at in np.flatnonzero((np.maximum(tens, ones) > 9).any(axis=1)).tolist():
        reasons[int(rows[at])] = f"0x{data[at, ::-1].tobytes().hex().upper()} is not BCD"
    return np.asarray((10 * tens + ones) @ 100 ** np.arange(data.shape[1], dtype=np.uint64))


def _as_raw(sentinel: float, dtype: np.dtype[Any]) -> float | None:
    """Manuals write 0x8000 for an int16 and -1 for a uint16, so either sign's spelling counts."""
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return float(dtype.type(sentinel))
    span = 1 << 8 * dtype.itemsize
    if not -span // 2 <= sentinel < span or sentinel != int(sentinel):
        return None
    lowest = -span // 2 if dtype.kind == "i" else 0
    return (int(sentinel) - lowest) % span + lowest


def _ratio(point: ModbusPoint) -> tuple[float, float, float]:
    """Scale and offset as whole numbers over a power of ten: 231 * 0.1 is not 23.1; 231 / 10 is."""
    scale, offset = Decimal(repr(point.scale)), Decimal(repr(point.offset))
    decimals = max(0, *(-int(n.normalize().as_tuple().exponent) for n in (scale, offset)))
    if decimals > _MAX_DECIMALS or point.type == "float64":
        return point.scale, point.offset, 1.0
    return float(scale.scaleb(decimals)), float(offset.scaleb(decimals)), float(10**decimals)


def _rounded_off(raw: NDArray[Any]) -> NDArray[np.float64]:
    """Each 64-bit integer less its float64. The halves are exact, so nothing overflows."""
    high = (raw >> 32).astype(np.float64) * 2.0**32
    low = (raw & 0xFFFFFFFF).astype(np.float64)
    lost: NDArray[np.float64] = low - (raw.astype(np.float64) - high)
    return lost

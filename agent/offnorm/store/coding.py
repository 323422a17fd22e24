"""Readings and tables as bytes that give back every bit, each under one of zlib's checksums.

Readings become counts on their signals' scales. A fresh chunk holds those as they are, which takes
the least time. A packed one holds the change from each to its signal's next, in the least room.
"""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from offnorm.signals.charts import Counts, Positions, Times, grouped
from offnorm.store.scales import Scales, fit
from offnorm_drivers.block import Block, join_sparse

_SMALL = 16  # a plane with few bytes below this is noise, which nothing shrinks


class _Frame(msgspec.Struct, array_like=True):
    """A run is readings of one time, of signals that follow one another: as a rule, a poll."""

    scales: bytes
    pauses: list[int]  # since the run before
    run_signals: list[int]  # the first of each
    run_lengths: list[int]
    residues: bytes
    misfit_places: bytes = b""  # a bit for each reading, if any is not on its scale
    misfits: bytes = b""  # those values as they are
    count_type: str = "<i8"
    counts: bytes = b""  # in a packed chunk, only each signal's first
    marks: bytes = b""


_FRAME = msgspec.msgpack.Decoder(_Frame)
_PACKED = msgspec.msgpack.Decoder(list[bytes])


def find_scales(block: Block, configured: Scales) -> bytes:
    sizes = np.bincount(block.signals, minlength=configured.table.shape[1])
    scales = fit(block.values[grouped(block.signals)], sizes, configured)
    return _deflate(scales.table.astype("<f8").tobytes())


def encode_fresh(block: Block, scales: bytes) -> bytes:
    frame = _frame(block, scales)
    counts, fits = _scales(scales).counts(block.signals, block.values)
    _put(frame, _set_misfits_aside(frame, block.values, counts, fits))
    plain = msgspec.msgpack.encode(frame)
    return zlib.crc32(plain).to_bytes(4) + plain


def decode_fresh(machine: str, bodies: Sequence[bytes]) -> tuple[Block, list[int]]:
    """Chunks with the same scales, end to end, and how many readings each gave."""
    if any(zlib.crc32(body[4:]).to_bytes(4) != body[:4] for body in bodies):
        raise zlib.error("incorrect data check")
    frames = [_FRAME.decode(body[4:]) for body in bodies]
    sizes = [sum(frame.run_lengths) for frame in frames]
    times, signals = _places(frames)
    values, on_scale = _misfits(frames, sizes)
    counts = np.concatenate([np.frombuffer(f.counts, f.count_type) for f in frames], dtype=np.int64)
    values[on_scale] = _scales(frames[0].scales).values(signals[on_scale], counts)
    residues = _column([frame.residues for frame in frames], sizes, "<i2")
    marks = _column([frame.marks for frame in frames], sizes, "u1")
    return Block(machine, times, signals, values, residues, marks=marks), sizes


def encode_packed(block: Block, scales: bytes) -> bytes:
    frame, order = _frame(block, scales), grouped(block.signals)
    values, signals = block.values[order], block.signals[order]
    counts, fits = _scales(scales).counts(signals, values)
    counts = _set_misfits_aside(frame, values, counts, fits)
    changes, firsts = _changes(counts), _firsts(signals[fits])
    changes[firsts] = 0
    _put(frame, counts[firsts])
    return msgspec.msgpack.encode([_deflate(msgspec.msgpack.encode(frame)), *_planes(changes)])


def decode_packed(machine: str, body: bytes) -> Block:
    head, *planes = map(zlib.decompress, _PACKED.decode(body))
    frame = _FRAME.decode(head)
    times, signals = _places([frame])
    order = grouped(signals)
    by_signal, on_scale = _misfits([frame], [len(order)])
    counted = signals[order[on_scale]]
    folded = np.zeros((len(counted), 8), np.uint8)
    for place, plane in enumerate(planes):
        folded[:, place] = np.frombuffer(plane, np.uint8)
    changes = folded.view("<i8").ravel()
    counts, firsts = (changes >> 1 ^ -(changes & 1)).cumsum(), _firsts(counted)
    openings = np.frombuffer(frame.counts, frame.count_type) - counts[firsts]
    counts += openings.repeat(np.diff(firsts, append=len(counts)))
    by_signal[on_scale] = _scales(frame.scales).values(counted, counts)
    values = np.empty(len(order))
    values[order] = by_signal
    residues = _column([frame.residues], [len(order)], "<i2")
    marks = _column([frame.marks], [len(order)], "u1")
    return Block(machine, times, signals, values, residues, marks=marks)


def encode_table(table: NDArray[Any]) -> bytes:
    """All first bytes, then all second bytes: neighbouring rows differ only in a few."""
    return _deflate(table.view(np.uint8).reshape(-1, table.itemsize).T.tobytes())


def decode_table(body: bytes, kind: np.dtype[Any]) -> NDArray[Any]:
    return from_planes(zlib.decompress(body), kind)


def from_planes(planes: bytes, kind: np.dtype[Any]) -> NDArray[Any]:
    rows = np.frombuffer(planes, np.uint8).reshape(kind.itemsize, -1).T
    return np.frombuffer(rows.tobytes(), kind)


@lru_cache(maxsize=128)
def _scales(stored: bytes) -> Scales:
    return Scales(np.frombuffer(zlib.decompress(stored), "<f8").reshape(3, -1))


def _frame(block: Block, scales: bytes) -> _Frame:
    times, signals = block.times, block.signals
    parted = np.empty(len(times) + 1, np.bool_)
    parted[0] = parted[-1] = True
    parted[1:-1] = (times[1:] != times[:-1]) | (signals[1:] != signals[:-1] + 1)
    (edges,) = parted.nonzero()
    starts = edges[:-1]
    return _Frame(
        scales,
        _changes(times[starts]).tolist(),
        signals[starts].tolist(),
        (edges[1:] - starts).tolist(),
        b"" if block.residues is None else block.residues.astype("<i2").tobytes(),
        marks=b"" if block.marks is None else block.marks.tobytes(),
    )


def _places(frames: Sequence[_Frame]) -> tuple[Times, Positions]:
    """The time and signal of each reading."""
    times = np.array([time for frame in frames for time in accumulate(frame.pauses)], np.int64)
    leading = np.array([signal for frame in frames for signal in frame.run_signals], np.intp)
    lengths = np.array([length for frame in frames for length in frame.run_lengths], np.intp)
    signals = (leading - lengths.cumsum() + lengths).repeat(lengths)
    signals += np.arange(len(signals))
    return times.repeat(lengths), signals


def _put(frame: _Frame, counts: Counts) -> None:
    narrowest = np.min_scalar_type(-1 - int(np.abs(counts).max(initial=0))).newbyteorder("<")
    frame.count_type, frame.counts = narrowest.str, counts.astype(narrowest).tobytes()


def _set_misfits_aside(
    frame: _Frame, values: NDArray[np.float64], counts: Counts, fits: NDArray[np.bool_]
) -> Counts:
    if fits.all():
        return counts
    frame.misfit_places = np.packbits(~fits).tobytes()
    frame.misfits = values[~fits].astype("<f8").tobytes()
    return counts[fits]


def _misfits(
    frames: Sequence[_Frame], sizes: Sequence[int]
) -> tuple[NDArray[np.float64], slice | NDArray[np.bool_]]:
    """Values with only the misfits filled in, and where the others go."""
    values = np.empty(sum(sizes))
    if not (misfits := b"".join(frame.misfits for frame in frames)):
        return values, slice(None)
    places = [
        np.unpackbits(np.frombuffer(frame.misfit_places or b"\0", np.uint8), count=size)
        for frame, size in zip(frames, sizes, strict=True)
    ]
    is_misfit = np.concatenate(places).view(np.bool_)
    values[is_misfit] = np.frombuffer(misfits, "<f8")
    return values, ~is_misfit


def _column(parts: list[bytes], sizes: Sequence[int], kind: str) -> NDArray[Any] | None:
    return join_sparse([np.frombuffer(part, kind) if part else None for part in parts], sizes)


def _planes(changes: Counts) -> list[bytes]:
    """With the sign in the lowest bit, a small change either way has only a first byte."""
    folded = (changes << 1 ^ changes >> 63).astype("<i8", copy=False)
    width = (int(folded.max(initial=0)).bit_length() + 7) // 8
    return [
        _deflate(plane.tobytes(), zlib.Z_RLE)  # longer repeats are not worth the search
        if np.count_nonzero(plane < _SMALL) * 8 > len(plane)
        else zlib.compress(plane.tobytes(), level=0)
        for plane in folded.view(np.uint8).reshape(-1, 8).T[:width].copy()
    ]


def _deflate(data: bytes, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    stream = zlib.compressobj(1, wbits=13, memLevel=6, strategy=strategy)  # these start quickly
    return stream.compress(data) + stream.flush()


def _changes(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    changes = numbers.copy()
    changes[1:] -= numbers[:-1]
    return changes


def _firsts(signals: Positions) -> Positions:
    """Where each signal begins, among readings that come signal by signal."""
    return np.flatnonzero(np.append(len(signals) > 0, signals[1:] != signals[:-1]))

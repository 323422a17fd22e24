"""A page's cells as places in its bytes, so that no object is made for each.

Cells are many, but of few kinds. The reader finds those that are alike, works out what the first
of each kind means, and applies that to all.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Chars = NDArray[np.uint8]  # a row for each cell
Chosen = slice | Ints | NDArray[np.bool_]

_WIDEST = 128  # bytes of a cell that are compared
FILLER = b"\xff"  # is never part of UTF-8
_WORD = 8
_MIXER = 0x9E3779B97F4A7C15


@dataclass(frozen=True, slots=True)
class Cells:
    data: bytes  # UTF-8, and then room for the widest cell
    starts: Ints
    ends: Ints

    @classmethod
    def within(cls, data: bytes, starts: Ints, ends: Ints) -> "Cells":
        return cls(data + FILLER * _WIDEST, starts, ends)

    @classmethod
    def of(cls, texts: Iterable[str]) -> "Cells":
        encoded = list(map(str.encode, texts))
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        ends = lengths.cumsum()
        return cls.within(b"".join(encoded), ends - lengths, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, chosen: Chosen) -> "Cells":
        return Cells(self.data, self.starts[chosen], self.ends[chosen])

    def texts(self) -> list[str]:
        places = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [self.data[start:end].decode() for start, end in places]

    def chars(self, most: int = _WIDEST) -> tuple[Chars, Ints]:
        """Each cell's bytes, filled up to one width, and which cells were cut to the `most`."""
        lengths = self.ends - self.starts
        width = min(-(-int(lengths.max(initial=1)) // _WORD) * _WORD, most)
        chars = _windows(self.data, width)[self.starts].view(np.uint8)
        fillers = _windows(bytes(width) + FILLER * width, width)[::-1].copy()
        chars |= fillers.take(lengths, mode="clip").view(np.uint8)
        return chars.reshape(-1, width), np.flatnonzero(lengths > width)


def _windows(data: bytes, width: int) -> NDArray[np.void]:
    return np.ndarray(len(data) - width + 1, f"V{width}", data, strides=(1,))


@dataclass(frozen=True, slots=True)
class Grid:
    """Rows of cells. Beyond its last, a row has empty ones."""

    cells: Cells  # row by row, and then an empty one
    lines: Ints  # on which each row starts
    firsts: Ints  # the place of each row's first cell
    widths: Ints

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Chosen) -> "Grid":
        return Grid(self.cells, self.lines[rows], self.firsts[rows], self.widths[rows])

    def columns(self, *columns: int) -> Cells:
        """One after the other."""
        wanted = np.array(columns)[:, None]
        places = self.firsts + wanted
        if max(columns) >= self.widths.min(initial=0):
            places[wanted >= self.widths] = -1
        return self.cells[places.ravel()]

    def are_blank(self) -> NDArray[np.bool_]:
        sizes = np.append(0, (self.cells.ends - self.cells.starts).cumsum())
        return np.asarray(sizes[self.firsts] == sizes[self.firsts + self.widths])

    def rows(self, least_width: int = 0) -> Iterator[tuple[int, list[str]]]:
        """With the line of each."""
        for line, first, width in np.column_stack([self.lines, self.firsts, self.widths]).tolist():
            yield line, self.cells[first : first + width].texts() + [""] * (least_width - width)


def text_of(chars: Chars) -> str:
    return chars.tobytes().rstrip(FILLER).decode(errors="replace")


def shapes_of(chars: Chars) -> Chars:
    """With 1 for every digit, but for a zero that leads its number."""
    flat = chars.ravel()
    digits = flat - ord("0")
    masked = digits < 10
    masked[1:] &= masked[:-1] | (digits[1:] != 0)
    masked[:: chars.shape[1]] = (chars[:, 0] - ord("1")) < 9
    return np.asarray(flat - (digits - 1) * masked).reshape(chars.shape)


def whole_numbers(chars: Chars) -> NDArray[np.float64]:
    """What each row's digits spell, whatever stands between them. Exact for up to 15."""
    digits = np.ascontiguousarray(chars.T) - ord("0")
    is_digit = (digits < 10).view(np.uint8)
    numbers = np.zeros(len(chars))
    for factor, digit in zip(1 + 9 * is_digit, digits * is_digit, strict=True):
        numbers *= factor
        numbers += digit
    return numbers


def distinct(parts: Sequence[tuple[Chars, Ints]], *numbers: Ints) -> tuple[Ints, Ints]:
    """The first row of each kind, in their order, and each row's kind. No cut cell has its like.

    As `np.unique`, which sorts and so takes ten times as long.
    """
    keys = [word for chars, _ in parts for word in chars.view(np.uint64).T]
    keys += [one.astype(np.uint64) for one in numbers]
    rows = everyone = np.arange(len(keys[0]))
    leaders = everyone.copy()
    for attempt in count():
        bits, hashes = len(rows).bit_length(), np.full(len(rows), attempt, np.uint64)
        for key in keys:
            hashes ^= key
            hashes *= _MIXER
            hashes ^= hashes >> 29
        slots = (hashes * _MIXER >> 64 - bits).view(np.int64)
        table = np.empty(1 << bits, np.int64)
        table[slots[::-1]] = everyone[: len(rows)][::-1]  # the last to be written is the first
        found = table[slots]
        leaders[rows] = rows[found]
        unlike = np.flatnonzero(np.logical_or.reduce([key[found] != key for key in keys]))
        if not len(unlike):
            break
        rows, keys = rows[unlike], [key[unlike] for key in keys]
    for _, cut in parts:
        leaders[cut] = cut
    firsts = np.flatnonzero(np.bincount(leaders))
    everyone[firsts] = np.arange(len(firsts))
    return firsts, everyone[leaders]

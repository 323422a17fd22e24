"""Readings as CSV: a row per time, a column per signal, and every value exact."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TextIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from offnorm_drivers.block import Block

# A spreadsheet may split on any of these separators, whatever is quoted, and trim what follows.
FORMULA_START = re.compile(r"""(^|[;,|\t])(?=[ "]*[-=+@\t\r])""")
LARGEST_PLAIN_INTEGER = 2**64
_MOST_CELLS = 100_000  # at a time, since rows of signals that report apart are nearly empty


def write_csv(names: Sequence[str], blocks: Iterable[Block], output: TextIO) -> int:
    """Blocks must be in order of time. Returns the number of readings."""
    # A spreadsheet would run such a name as a formula; the apostrophe keeps it text.
    header = ["timestamp", *(FORMULA_START.sub(r"\1'", name) for name in names)]
    csv.writer(output, lineterminator="\n").writerow(header)
    count = 0
    for block in blocks:
        for table in _tables(block, len(header)):
            # JSON has the digits of `repr`, and is written ten times as fast.
            lines = msgspec.json.encode(table.tolist())[2:-2].replace(b"],[", b"\n")
            output.write(lines.replace(b'"', b"").decode() + "\n")
        count += len(block)
    return count


def _tables(block: Block, width: int) -> Iterator[NDArray[np.object_]]:
    rows = _rows(block, width)
    times = np.empty(rows.max() + 1, "datetime64[ms]")
    times[rows] = block.times
    cells = _cells(block)
    for start, end in pairwise([*range(0, len(times), _MOST_CELLS // width + 1), len(times)]):
        table = np.full((end - start, width), "", object)
        table[:, 0] = np.datetime_as_string(times[start:end], timezone="UTC")
        own = (rows >= start) & (rows < end)
        table[rows[own] - start, block.signals[own] + 1] = cells[own]
        yield table


def _rows(block: Block, width: int) -> NDArray[np.intp]:
    """The row of each reading. A signal read twice in one millisecond needs a second row."""
    is_new = np.append(True, block.times[1:] != block.times[:-1])
    moments = is_new.cumsum() - 1
    places = moments * width + block.signals
    order = places.argsort(kind="stable")
    repeats = np.empty(len(block), np.intp)
    repeats[order] = np.arange(len(block)) - places[order].searchsorted(places[order])
    heights = np.maximum.reduceat(repeats, np.flatnonzero(is_new)) + 1
    repeats += (heights.cumsum() - heights)[moments]
    return repeats


def _cells(block: Block) -> NDArray[np.object_]:
    values, sizes = block.values, np.abs(block.values)
    cells = values.astype(object)
    whole = (values == np.rint(values)) & (sizes < 2**53)
    cells[whole] = values[whole].astype(np.int64)
    cells[np.isnan(values)] = ""
    for at in np.flatnonzero((sizes >= 2**53) | ((sizes < 1e-4) & ~whole)).tolist():
        if 1 < sizes[at] <= LARGEST_PLAIN_INTEGER:
            cells[at] = str(
                int(cells[at]) + (0 if block.residues is None else int(block.residues[at]))
            )
        else:
            cells[at] = repr(cells[at])  # JSON writes exponents another way
    return cells

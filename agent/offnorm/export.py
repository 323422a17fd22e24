"""Readings as CSV: a row per time, a column per signal, and every value exact."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

import numpy as np

from offnorm.times import format_time
from offnorm_drivers.block import Block

# A spreadsheet may split on any of these separators, whatever is quoted, and trim what follows.
FORMULA_START = re.compile(r"""(^|[;,|\t])(?=[ "]*[-=+@\t\r])""")
LARGEST_PLAIN_INTEGER = 2**64


def write_csv(names: Sequence[str], blocks: Iterable[Block], output: TextIO) -> None:
    """Blocks must be in order of time."""
    writer = csv.writer(output, lineterminator="\n")
    # A spreadsheet would run such a name as a formula; the apostrophe keeps it text.
    writer.writerow(["timestamp", *(FORMULA_START.sub(r"\1'", name) for name in names)])
    for block in blocks:
        writer.writerows(_rows(block, len(names)))


def _rows(block: Block, width: int) -> Iterator[list[str]]:
    residues = np.zeros(len(block), np.int16) if block.residues is None else block.residues
    starts = np.flatnonzero(np.diff(block.times, prepend=block.times[0] - 1)).tolist()
    signals, cells = (
        block.signals.tolist(),
        list(map(_cell, block.values.tolist(), residues.tolist())),
    )
    for start, end in zip(starts, [*starts[1:], len(block)], strict=True):
        stamp = format_time(block.times[start])
        rows: list[list[str]] = []
        seen: dict[int, int] = {}  # a signal read twice in one millisecond needs a second row
        for signal, cell in zip(signals[start:end], cells[start:end], strict=True):
            row = seen[signal] = seen.get(signal, -1) + 1
            if row == len(rows):
                rows.append([stamp, *[""] * width])
            rows[row][signal + 1] = cell
        yield from rows


def _cell(value: float, residue: int) -> str:
    if value.is_integer() and abs(value) <= LARGEST_PLAIN_INTEGER:
        return str(int(value) + residue)
    return repr(value) if value == value else ""

"""The form in which readings travel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

# A reading's marks. They are stored with it, so that it is judged alike when it is read back.
ESTIMATED = 1  # its time, which is then too rough for a rate
BACKFILL = 2  # older than what has been judged, so only to be stored
UNDATED = 4  # its time may be far off, so it is only for limits and codes, and is never stored


class Delay(NamedTuple):
    """When the readings in a broker's queue were taken, as near as can be told."""

    since: int
    length_ms: int
    is_dated: bool = True


@dataclass(frozen=True, slots=True)
class Block:
    """Readings of one machine as parallel arrays, each signal's in the order they were taken.

    One flat form serves a Modbus poll, a burst of MQTT messages and a page of history, and its
    size follows the number of readings however unevenly the signals report.
    """

    machine: str
    times: NDArray[np.int64]  # milliseconds since the epoch
    signals: NDArray[np.intp]  # positions in the machine's list of signals
    values: NDArray[np.float64]  # finite, or NaN for a bad reading
    # What float64 rounds off a 64-bit integer: the exact value is int(value) + residue.
    residues: NDArray[np.int16] | None = None
    problems: Mapping[int, str] = field(default_factory=dict)  # why a signal's reading is bad
    marks: NDArray[np.uint8] | None = None

    def __len__(self) -> int:
        return len(self.values)

    @property
    def backfill(self) -> bool:
        """A driver delivers it in blocks of its own."""
        return self.marks is not None and bool(self.has(BACKFILL).any())

    def has(self, mark: int) -> NDArray[np.bool_]:
        return np.zeros(len(self), np.bool_) if self.marks is None else self.marks & mark > 0

    def marked(self, mark: int, rows: slice | NDArray[np.bool_] = np.s_[:]) -> Self:
        marks = np.zeros(len(self), np.uint8) if self.marks is None else self.marks.copy()
        marks[rows] |= mark
        return replace(self, marks=marks)

    @classmethod
    def from_rows(cls, machine: str, times: NDArray[np.int64], rows: NDArray[np.float64]) -> Self:
        """A block from a table with a row per time and a column per signal."""
        count, width = rows.shape
        return cls(machine, np.repeat(times, width), np.tile(np.arange(width), count), rows.ravel())

    @classmethod
    def join(cls, blocks: Sequence[Self]) -> Self:
        """One machine's blocks, end to end."""
        if len(blocks) == 1:
            return blocks[0]
        sizes = [len(block) for block in blocks]
        return cls(
            blocks[0].machine,
            np.concatenate([block.times for block in blocks]),
            np.concatenate([block.signals for block in blocks]),
            np.concatenate([block.values for block in blocks]),
            join_sparse([block.residues for block in blocks], sizes),
            {signal: why for block in blocks for signal, why in block.problems.items()},
            join_sparse([block.marks for block in blocks], sizes),
        )

    def take(self, chosen: slice | NDArray[np.intp] | NDArray[np.bool_]) -> Self:
        residues = None if self.residues is None else self.residues[chosen]
        marks = None if self.marks is None else self.marks[chosen]
        times, signals, values = self.times[chosen], self.signals[chosen], self.values[chosen]
        return type(self)(self.machine, times, signals, values, residues, self.problems, marks)

    def spread(self, delay: Delay) -> Self:
        """Moves readings with estimated times back over the outage that held them up.

        All at one moment, they would look like a glitch to a limit and a leap to a counter. They
        keep their order, or a formula would see values side by side that never were.
        """
        rows, times = self.has(ESTIMATED), self.times.copy()
        steps, step, in_step = [], 1, set[int]()
        for signal in self.signals[rows].tolist():
            if signal in in_step:
                step, in_step = step + 1, set()
            in_step.add(signal)
            steps.append(step)
        times[rows] = delay.since + delay.length_ms * (2 * np.array(steps, int) - 1) // (2 * step)
        for signal in set(self.signals[rows].tolist()).intersection(self.signals[~rows].tolist()):
            own = self.signals == signal  # its live readings came later
            times[own] = np.minimum.accumulate(times[own][::-1])[::-1]
        spread = replace(self, times=times)
        return spread if delay.is_dated else spread.marked(UNDATED, rows)

    def latest(self) -> Self:
        """Each signal's last reading."""
        from_end = np.unique(self.signals[::-1], return_index=True)[1]
        return self.take(len(self) - 1 - from_end)


def join_sparse(parts: Sequence[NDArray[Any] | None], sizes: Sequence[int]) -> NDArray[Any] | None:
    """A column that most blocks lack, and that is 0 there."""
    if not (kinds := [part.dtype for part in parts if part is not None]):
        return None
    pairs = zip(parts, sizes, strict=True)
    return np.concatenate([np.zeros(n, kinds[0]) if part is None else part for part, n in pairs])

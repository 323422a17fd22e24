"""State with a row per signal, and readings grouped by signal, so that all are handled at once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Array = NDArray[Any]


class Column:
    """Declares an array of a `PerSignal`, and what it holds before anything is known."""

    def __init__(self, blank: object, *shape: int, dtype: DTypeLike | None = None) -> None:
        self.blank, self.shape, self.dtype = blank, shape, dtype

    def __get__(self, instance: object, owner: type) -> Array:
        raise AttributeError("a column exists once its PerSignal has been made")


class PerSignal:
    """It is saved column by column under their names, so a new column loses no baseline."""

    def __init__(self, count: int, floats: DTypeLike = np.float64) -> None:
        for name, column in self.columns().items():
            dtype = column.dtype or (floats if isinstance(column.blank, float) else None)
            setattr(self, name, np.full((count, *column.shape), column.blank, dtype))

    @classmethod
    def columns(cls) -> dict[str, Column]:
        return {name: found for name, found in vars(cls).items() if isinstance(found, Column)}

    def forget(self, signals: Ints | int) -> None:
        for name, column in self.columns().items():
            getattr(self, name)[signals] = column.blank


@dataclass(frozen=True, slots=True)
class Runs:
    """Divides flat arrays into a run for each of some signals."""

    signals: Ints
    counts: Ints
    starts: Ints
    ends: Ints

    @classmethod
    def of(cls, signals: Ints, counts: Ints) -> Self:
        if not counts.all():
            signals, counts = signals[counts > 0], counts[counts > 0]
        ends = counts.cumsum()
        return cls(signals, counts, ends - counts, ends)

    def spread(self, per_run: Array) -> Array:
        return per_run.repeat(self.counts, axis=-1)

    def ranks(self) -> Ints:
        """Each element's place in its run."""
        return np.arange(self.ends[-1]) - self.spread(self.starts)

    def owners(self, elements: Ints) -> Ints:
        return self.signals[self.ends.searchsorted(elements, "right")]

    def part(self, signal: int) -> slice:
        at = int(self.signals.searchsorted(signal))
        if at == len(self.signals) or self.signals[at] != signal:
            return slice(0, 0)
        return slice(int(self.starts[at]), int(self.ends[at]))

    def sums(self, flat: Array) -> Array:
        return np.add.reduceat(flat, self.starts, axis=-1)

    def previous(self, flat: Array, carried: Array) -> Array:
        """The element before each. `carried` holds every signal's last, from block to block."""
        previous = np.empty_like(flat)
        previous[1:] = flat[:-1]
        previous[self.starts] = carried[self.signals]
        carried[self.signals] = flat[self.ends - 1]
        return previous

    def totals(self, steps: Ints, carried: Ints) -> Ints:
        """Running totals within each signal, carried from block to block."""
        totals = steps.cumsum()
        totals += self.spread(carried[self.signals] - (totals - steps)[self.starts])
        carried[self.signals] = totals[self.ends - 1]
        return totals

    def since(self, events: Flags, carried: Ints) -> Ints:
        """The elements since the signal's latest event, which counts as the first."""
        ranks, before = self.ranks(), carried[self.signals]
        # Each run is lifted above those before it, so that one running maximum serves them all.
        lift = self.spread((self.counts + before).cumsum() - self.counts)
        began = np.maximum.accumulate(np.where(events, ranks, -self.spread(before)) + lift)
        counted: Ints = ranks + lift - began + 1
        carried[self.signals] = counted[self.ends - 1]
        return counted

    def behind(self, flat: Floats, kept: Floats) -> tuple[Floats, Ints]:
        """Each run behind its signal's row of `kept`, which moves on; and where `flat` went."""
        depth = kept.shape[1]
        firsts = self.starts + depth * np.arange(len(self.starts))
        history = firsts[:, None] + np.arange(depth)
        places = np.arange(len(flat)) + self.spread(firsts - self.starts + depth)
        joined = np.empty(len(flat) + history.size)
        joined[history], joined[places] = kept[self.signals], flat.astype(kept.dtype, copy=False)
        kept[self.signals] = joined[history + self.counts[:, None]]
        return joined, places


@dataclass(frozen=True, slots=True)
class Series:
    """Values grouped by signal, each signal's in order of time."""

    runs: Runs
    values: Floats
    times: Ints
    places: Ints  # in the machine's readings: of the one at which the value became known

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def grouped(cls, signals: Ints, values: Floats, times: Ints, places: Ints) -> Self:
        counts = np.bincount(signals)
        # Narrow integers sort in linear time.
        order = signals.astype(np.min_scalar_type(len(counts))).argsort(kind="stable")
        runs = Runs.of(np.arange(len(counts)), counts)
        return cls(runs, values[order], times[order], places[order])

    @classmethod
    def of_table(cls, table: Floats, times: Ints, places: Ints) -> Self:
        """From a row per time and a column per signal, leaving out NaN."""
        known = ~np.isnan(table.T)
        rows = known.nonzero()[1]
        runs = Runs.of(np.arange(len(known)), known.sum(axis=1))
        return cls(runs, table.T[known], times[rows], places[rows])

    def where(self, kept: Flags) -> Self:
        if kept.all():
            return self
        runs = Runs.of(self.runs.signals, self.runs.sums(kept.astype(np.int64)))
        return type(self)(runs, self.values[kept], self.times[kept], self.places[kept])


def among(names: Iterable[str], chosen: Iterable[str]) -> Flags:
    """As `np.isin`, which for many names would load numpy's masked arrays."""
    wanted = set(chosen)
    return np.array([name in wanted for name in names], np.bool_)


def share_of(rows: Array, share: float) -> Array:
    """The quantile along the last axis, leaving out NaN. numpy's would load its masked arrays."""
    ordered = np.sort(rows, axis=-1).reshape(-1, rows.shape[-1])
    if not np.count_nonzero(np.isnan(ordered[:, -1])):  # as is usual, and far quicker
        place = share * (ordered.shape[1] - 1)
        below, above = ordered[:, int(place)], ordered[:, math.ceil(place)]
        return np.asarray(below + (above - below) * np.float64(place % 1)).reshape(rows.shape[:-1])
    at, each = share * np.maximum((ordered == ordered).sum(axis=1) - 1, 0), np.arange(len(ordered))
    below, above = ordered[each, at.astype(int)], ordered[each, np.ceil(at).astype(int)]
    found: Array = (below + (above - below) * (at % 1)).reshape(rows.shape[:-1])
    return found

"""From a block to the readings worth judging: good, taken while running, counters as rates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.config.settings import Machine
from offnorm.detect.state import Flags, Floats, Ints, Records
from offnorm.times import HOUR, MINUTE, SECOND
from offnorm_drivers.block import Block

LARGEST = 1e30  # differences must fit single precision
CLOCK_STEP = 45 * MINUTE
# After what may have been a step of the clock, the time of day means nothing until a whole day
# of the new time is in the profile.
DISTRUST = 36 * HOUR


class Timeline(Struct):
    """A machine's time. `clock` follows the readings' times but never goes back."""

    time: int | None = None
    clock: int = 0
    interval: int = 0  # the latest that was not zero
    trusted_from: int = 0


@dataclass(frozen=True, slots=True)
class Readings:
    times: Ints
    clocks: Ints
    signals: NDArray[np.intp]
    values: Floats
    intervals: Ints  # since the signal's previous reading
    resumed: Flags  # the first after a stop
    trusted: Flags  # its time of day can be compared with earlier days

    def take(self, chosen: slice | Flags) -> "Readings":
        return Readings(*(getattr(self, name)[chosen] for name in self.__slots__))


class Intake:
    def __init__(self, machine: Machine) -> None:
        signals = machine.signals
        self._detected = np.array([signal.detect for signal in signals], dtype=np.bool_)
        self._counters = np.array([signal.counter for signal in signals], dtype=np.bool_)
        self._wraps = np.array([signal.counter_wrap or np.nan for signal in signals])

    def admit(
        self, block: Block, running: Flags, records: Records, timeline: Timeline
    ) -> Readings | None:
        good = np.isfinite(block.values)
        if not good.any():
            return None
        times, signals, stopped = block.times[good], block.signals[good], ~running[good]
        values = block.values[good].clip(-LARGEST, LARGEST)
        if ((times[1:] == times[:-1]) & (signals[1:] < signals[:-1])).any():
            order = np.lexsort((signals, times))
            times, signals, values = times[order], signals[order], values[order]
            stopped = stopped[order]
        clocks, trusted = _advance(timeline, times)

        series = _Series(signals, records)
        seen = series.previous(np.ones(len(times), np.bool_), "seen")
        intervals = np.where(seen, times - series.previous(times, "last_time"), 0)
        resumed = series.previous(stopped, "was_stopped")
        if self._counters.any():
            rates = self._rates(series, signals, values, intervals)
            values = np.where(self._counters[signals], rates, values)
        readings = Readings(times, clocks, signals, values, intervals, resumed, trusted)
        wanted = self._detected[signals] & ~stopped & ~np.isnan(values)
        if wanted.all():
            return readings
        return readings.take(wanted) if wanted.any() else None

    def _rates(self, series: "_Series", signals: Ints, values: Floats, intervals: Ints) -> Floats:
        rises = values - series.previous(values, "last_raw")
        # A fall is a wrap if that gives a rise like the one before it. Otherwise it is a reset,
        # and how far the counter got before it is unknown.
        wrapped = rises + self._wraps[signals]
        rises = np.where(rises < 0, wrapped, rises)
        is_reset = (rises == wrapped) & ~(rises <= 2 * series.previous(rises, "last_rise"))
        unknown = is_reset | (rises < 0) | (intervals <= 0)
        return np.where(unknown, np.nan, rises * SECOND / np.maximum(intervals, 1))


class _Series:
    """Steps back one reading within each signal, across blocks."""

    def __init__(self, signals: Ints, records: Records) -> None:
        self._records = records
        self._order = by_signal(signals)
        ordered = signals[self._order]
        self._first = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
        self._last = self._order[np.append(self._first[1:], len(signals)) - 1]
        self._present = ordered[self._first]

    def previous(self, column: NDArray[Any], field: str) -> NDArray[Any]:
        previous = np.empty_like(column)
        previous[self._order[1:]] = column[self._order[:-1]]
        previous[self._order[self._first]] = self._records[field][self._present]
        self._records[field][self._present] = column[self._last]
        return previous


def by_signal(signals: Ints) -> NDArray[np.intp]:
    """The order that groups readings by signal. Narrow integers sort in linear time."""
    return signals.astype(np.min_scalar_type(signals.max())).argsort(kind="stable")


def _advance(timeline: Timeline, times: Ints) -> tuple[Ints, Flags]:
    steps = np.diff(times, prepend=times[0] if timeline.time is None else timeline.time)
    clocks = timeline.clock + np.maximum(steps, 0).cumsum()
    moves = np.flatnonzero(steps)
    sizes = np.append(timeline.interval, np.abs(steps[moves]))
    unusual = (sizes[1:] > 4 * sizes[:-1]) & (sizes[:-1] > 0) | (steps[moves] < 0)
    jumps = moves[unusual & (sizes[1:] > CLOCK_STEP)]
    trusted_from = np.full(len(times), timeline.trusted_from)
    trusted_from[jumps] = clocks[jumps] + DISTRUST
    np.maximum.accumulate(trusted_from, out=trusted_from)
    timeline.time, timeline.clock = int(times[-1]), int(clocks[-1])
    timeline.interval, timeline.trusted_from = int(sizes[-1]), int(trusted_from[-1])
    return clocks, clocks >= trusted_from

"""The learned checks of one machine: anomaly, drift and stuck.

Baselines change only at cuts, which fall where the readings themselves put them: when a signal
has filled a segment, and at each new half-day. Between cuts every reading is judged against the
same figures, so many can be judged at once and findings do not depend on how they arrive.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from offnorm.alarms.findings import Finding, Kind
from offnorm.config.settings import Machine, Signal
from offnorm.detect import daily, drift, explain, snapshot
from offnorm.detect.baseline import Baselines, noise
from offnorm.detect.confirm import BURST_READINGS, Conditions, Confirmation
from offnorm.detect.incidents import Moment, finding_of
from offnorm.detect.intake import Intake, Readings, Timeline, by_signal
from offnorm.detect.state import Flags, Floats, Ints, Records, blank_records
from offnorm.detect.trace import Judged
from offnorm.detect.tuning import Tuning, View
from offnorm.detect.views import Table, look
from offnorm_drivers.block import Block

Observer = Callable[[Judged], None]


class Detector:
    def __init__(self, machine: Machine, tuning: Tuning | None = None) -> None:
        self._machine, self._tuning = machine, tuning or Tuning()
        self._positions = {signal.name: index for index, signal in enumerate(machine.signals)}
        self._intake = Intake(machine)
        self._baselines = Baselines(machine, self._tuning)
        self._records = blank_records(len(machine.signals))
        self._timeline = Timeline()
        self._half_day: int | None = None
        self._conditions = Conditions()

    def judge(
        self, block: Block, observer: Observer | None = None, running: Flags | None = None
    ) -> list[Finding]:
        """Judge readings that are sorted by time. A bad reading is the same as none."""
        running = np.ones(len(block), np.bool_) if running is None else running
        readings = self._intake.admit(block, running, self._records, self._timeline)
        if readings is None:
            return []
        records, findings = self._records, []
        judged: list[tuple[NDArray[Any], ...]] = []
        total, order = len(readings.times), by_signal(readings.signals)
        left = np.bincount(readings.signals, minlength=len(records))
        heads = left.cumsum() - left  # where each signal's next reading is in `order`
        half_days = readings.times // daily.HALF_DAY
        start = 0
        while start < total:
            if half_days[start] != self._half_day:
                findings += self._close_half_day(readings, start)
            stop = int(half_days.searchsorted(half_days[start], "right"))
            room = records["segment_length"] - records["segment_readings"]
            filling = np.flatnonzero(room <= left)
            full = int(order[heads[filling] + room[filling] - 1].min(initial=total))
            if cut := full < stop:
                # The rest of that poll, but no flood of readings that share one time.
                poll_end = int(readings.times.searchsorted(readings.times[full], "right"))
                stop = min(poll_end, full + len(records))

            counts = np.bincount(readings.signals[start:stop], minlength=len(records))
            signals = np.flatnonzero(counts)
            rows = np.minimum(np.arange(counts.max())[:, None], counts[signals] - 1)
            with self._open(signals) as opened:
                places, learn_ms = order[heads[signals] + rows], self._machine.detection.learn_ms
                table = look(readings, signals, places, counts[signals], opened, learn_ms)
                findings += self._confirm(table, opened, judged if observer else None)
            if cut:
                self._close_segments()
            heads, left, start = heads + counts, left - counts, stop
        if observer:
            places, *columns = (np.concatenate(parts) for parts in zip(*judged, strict=True))
            in_order = places.argsort()
            given = readings.times, readings.signals, readings.values
            observer(Judged(self._machine.name, *given, *(c[in_order] for c in columns)))
        return findings

    def states(self) -> list[Literal["learning", "watching"]]:
        return ["watching" if ready else "learning" for ready in self._records["watching"]]

    def standing(self, now: int) -> dict[tuple[Kind, str], Finding]:
        incidents = self._conditions.incidents.standing
        return {(each.kind, each.key): finding_of(each, "raised", now) for each in incidents}

    def relearn(self, signals: Sequence[str], at: int) -> list[Finding]:
        """Forget these signals, or all if none is named. Returns the incidents that this clears."""
        names = set(signals or self._positions)
        self._records[self._marked(names)] = blank_records(1)
        return self._forget(names, at)

    def expectation(self) -> tuple[Floats, Floats, Ints]:
        """The range in which each signal is expected now, and its candidates so far."""
        records, timeline = self._records, self._timeline
        around = daily.envelopes(records, np.full((1, len(records)), timeline.time or 0))[2:]
        if timeline.clock < timeline.trusted_from:
            around[:] = np.nan
        low, high = _expected_range(records, around, records["watching"])
        return low[0], high[0], records["candidates"].copy()

    def snapshot(self) -> bytes:
        signals = [_identity(signal) for signal in self._machine.signals]
        header = snapshot.Header(signals, self._timeline, self._half_day, self._conditions)
        return snapshot.encode(header, self._records)

    def restore(self, data: bytes) -> None:
        """Signals that are new, or whose numbers now mean something else, learn afresh."""
        header, saved = snapshot.decode(data)
        places = {identity: place for place, identity in enumerate(header.signals)}
        self._records[:] = blank_records(1)
        lost = {name for name, _, _ in header.signals}
        for position, signal in enumerate(self._machine.signals):
            if signal.detect and (place := places.get(_identity(signal))) is not None:
                self._records[position] = saved[place]
                lost.remove(signal.name)
        self._timeline, self._half_day = header.timeline, header.half_day
        self._conditions = header.conditions
        self._forget(lost, 0)

    def _forget(self, names: set[str], at: int) -> list[Finding]:
        conditions = self._conditions
        for name in names:
            for known in (conditions.episodes, conditions.freezes, conditions.suspects):
                known.pop(name, None)
        return conditions.incidents.drop(names, at)

    def _marked(self, names: set[str]) -> Flags:
        marked = np.zeros(len(self._records), np.bool_)
        marked[[self._positions[name] for name in names]] = True
        return marked

    @contextmanager
    def _open(self, signals: Ints) -> Iterator[Records]:
        """Some signals' records, to be changed in place."""
        first, last = int(signals[0]), int(signals[-1])
        if last - first + 1 == len(signals):
            yield self._records[first : last + 1]
            return
        # numpy copies plain bytes far faster than records.
        raw = self._records.view(np.uint8).reshape(len(self._records), -1)
        copy = raw[signals]
        yield copy.view(self._records.dtype)[:, 0]
        raw[signals] = copy

    def _confirm(
        self, table: Table, records: Records, judged: list[tuple[NDArray[Any], ...]] | None
    ) -> list[Finding]:
        conditions = self._conditions
        confirmation = Confirmation(self._machine, self._tuning, conditions, table, records)
        confirmation.run(self._marked({*conditions.episodes, *conditions.freezes})[table.signals])
        records["candidates"] += confirmation.candidates.sum(axis=0)
        values = table.views[View.READING]
        daily.collect(records, table.times, values, table.filled, confirmation.normal)
        if judged is not None:
            low, high = _expected_range(records, table.around, table.watched)
            expected = np.where(table.watched, table.forecasts, np.nan)
            columns = table.places, expected, low, high, confirmation.candidates
            judged.append(tuple(column[table.filled] for column in columns))
        return confirmation.findings

    def _close_segments(self) -> None:
        records, episodes = self._records, self._conditions.episodes
        # Signals that have missed a few polls keep in step with the rest.
        due = 4 * records["segment_readings"] >= 3 * records["segment_length"]
        for name, episode in list(episodes.items()):
            position = self._positions[name]
            if episode.ended is not None and due[position]:
                self._baselines.end_episode(
                    records[position : position + 1],
                    burst=episode.readings_out < BURST_READINGS,
                    weekly=episode.may_be_weekly,
                )
                del episodes[name]
        signals = np.flatnonzero(due)
        with self._open(signals) as opened:
            self._baselines.close_segment(opened, signals, self._marked(set(episodes))[signals])

    def _close_half_day(self, readings: Readings, start: int) -> list[Finding]:
        time, clock = int(readings.times[start]), int(readings.clocks[start])
        ended, self._half_day = self._half_day, time // daily.HALF_DAY
        if ended is None:
            return []
        records, incidents, findings = self._records, self._conditions.incidents, []
        found = drift.update(records, ended, daily.close_half_day(records, ended))
        tolerances = found.tolerance * self._baselines.strictness
        for position in np.flatnonzero(records["watching"] & ~np.isnan(found.shift + tolerances)):
            signal = self._machine.signals[position]
            reference, shift = float(found.reference[position]), float(found.shift[position])
            tolerance = float(tolerances[position])
            if incidents.holds("drift", signal.name):
                if abs(shift) < tolerance / 2:
                    findings += incidents.release("drift", signal.name, reference + shift, time)
            elif abs(shift) > tolerance:
                member = explain.drift(signal, records[position], time, reference, shift, tolerance)
                findings += incidents.add("drift", member, Moment(time, clock, 0), sudden=False)
        return findings + incidents.announce(time, clock)


def _identity(signal: Signal) -> tuple[str, str, bool]:
    return signal.name, signal.meaning, signal.counter


def _expected_range(records: Records, around: Floats, judged: Flags) -> tuple[Floats, Floats]:
    """The limits of the level, or wider where noise would carry healthy readings past them."""
    margins = np.maximum(records["usual_margin"], 1.5 * noise(records)[:, None])
    limits = records["usual"] + np.where(np.isinf(margins), np.nan, margins)[:, None]
    high = np.fmin(limits[:, 0, View.LEVEL], around[1] + limits[:, 0, View.DAILY_LEVEL])
    low = np.fmax(-limits[:, 1, View.LEVEL], around[0] - limits[:, 1, View.DAILY_LEVEL])
    return np.where(judged, low, np.nan), np.where(judged, high, np.nan)

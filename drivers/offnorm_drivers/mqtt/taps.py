"""Each signal's and each source's side of the intake: what was taken, and what was refused."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from offnorm_drivers.block import BACKFILL, ESTIMATED, Block
from offnorm_drivers.driver import Latest
from offnorm_drivers.mqtt.refusals import FAULTS, Refusal, RefusedError
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint
from offnorm_drivers.mqtt.stamps import Timeline
from offnorm_drivers.mqtt.values import Reading

FEW = 3  # readings or states of a signal in a full queue, as from a sensor that reports on change


@dataclass(slots=True)
class Gathered:
    """Readings on their way into a block."""

    times: list[int] = field(default_factory=list)
    signals: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    residues: dict[int, int] = field(default_factory=dict)  # by row
    problems: dict[int, str] = field(default_factory=dict)
    estimated: list[int] = field(default_factory=list)  # rows
    copied: int = 0  # rows

    def add(self, signal: int, time: int, reading: Reading) -> None:
        value, residue, problem = reading
        if residue:
            self.residues[len(self.times)] = residue
        if problem:
            self.problems[signal] = problem
        self.times.append(time)
        self.signals.append(signal)
        self.values.append(value)

    def as_block(self, machine: str, now: int, start: int = 0) -> Block:
        residues = None
        if self.residues:
            rows = range(start, len(self.times))
            residues = np.array([self.residues.get(row, 0) for row in rows], np.int16)
        block = Block(
            machine,
            np.minimum(np.array(self.times[start:], np.int64), now),  # the clock may be set back
            np.array(self.signals[start:], np.intp),
            np.array(self.values[start:], np.float64),
            residues,
            self.problems,
        )
        estimated = [row - start for row in self.estimated if row >= start]
        return block.marked(ESTIMATED, estimated) if estimated else block

    def copy_new(self, machine: str, now: int) -> Block:
        start, self.copied = self.copied, len(self.times)
        return self.as_block(machine, now, start)


class FeedState:
    def __init__(self, feed: MqttFeed, stored: Latest) -> None:
        self.feed = feed
        # Every key is there from the start, so that another thread can copy it.
        self.counts = dict.fromkeys(["messages", "readings", "bad_readings", "historical"], 0)
        self.counts.update({refusal.value: 0 for refusal in Refusal})
        self.taps = [Tap(self, at, point, stored.get(at)) for at, point in feed.points.items()]
        self.gathered, self.backfill = Gathered(), Gathered()
        self.zone = None
        if feed.source.timezone:
            from offnorm_drivers.zones import find_zone  # its library takes 1 MiB

            self.zone = find_zone(feed.source.timezone)

    def drain(self, now: int, queued_since: int | None) -> list[Block]:
        blocks = []
        if self.gathered.times:
            block = self.gathered.as_block(self.feed.machine, now)
            if queued_since is not None:
                untimed = [at for at, point in self.feed.points.items() if not point.is_timed]
                block = block.spread(queued_since, untimed)
            blocks.append(block)
            self.gathered = Gathered()
        if self.backfill.times:
            blocks.append(self.backfill.as_block(self.feed.machine, now).marked(BACKFILL))
            self.backfill = Gathered()
        return blocks

    def drop_busy_signals(self) -> list["Tap"]:
        old, self.gathered = self.gathered, Gathered(problems=self.gathered.problems)
        values = defaultdict(list)
        for signal, value in zip(old.signals, old.values, strict=True):
            values[signal].append(value)
        untimed = (tap for tap in self.taps if not tap.point.is_timed)
        busy = {tap.signal: tap for tap in untimed if not _may_fall_silent(values[tap.signal])}
        for row, signal in enumerate(old.signals):
            if signal not in busy:
                reading = Reading(old.values[row], old.residues.get(row, 0))
                self.gathered.add(signal, old.times[row], reading)
        for tap in busy.values():
            tap.reading = None
        return list(busy.values())


class Tap:
    """One signal."""

    def __init__(
        self, state: FeedState, signal: int, point: MqttPoint, stored: tuple[int, float] | None
    ) -> None:
        self.state, self.signal, self.point = state, signal, point
        self.reading: Reading | None = None  # the latest
        self.read_at = -math.inf  # on the monotonic clock
        self.refusal: tuple[Refusal, str] | None = None  # of the latest message, and why
        self.cause: str | None = None  # of a lack of readings that is surely a fault
        self.held = False  # the sender vouches that the latest reading still holds
        self.timeline = Timeline(state.feed.source.max_age_ms, stored)
        self._time = -1

    def take(self, reading: Reading, time: int, moment: float) -> None:
        state = self.state
        state.gathered.add(self.signal, time, reading)
        state.counts["readings"] += 1
        if reading.problem:
            state.counts["bad_readings"] += 1
        self.reading, self.read_at = reading, moment
        self.refusal = self.cause = None

    def take_retained(self, reading: Reading, now: int, moment: float) -> None:
        """It was published at some time while we were away."""
        gathered = self.state.gathered
        gathered.estimated.append(len(gathered.times))
        self.take(reading, now, moment)

    def take_stamped(self, reading: Reading, stamp: int, now: int, moment: float) -> None:
        """A signal's times never go back, nor pass the gateway's clock."""
        self._time = min(max(stamp, self._time), now)
        self.take(reading, self._time, moment)

    def refuse(self, error: RefusedError, counted: bool = False) -> None:
        if not counted:
            self.state.counts[error.refusal] += 1
        self.refusal = error.refusal, error.why
        if error.refusal in FAULTS:
            self.cause, self.held = error.why, False


def _may_fall_silent(values: list[float]) -> bool:
    """A contact that reports on change has few states, and never gives one twice in a row."""
    only_changes = all(before != after for before, after in pairwise(values))
    return len(values) <= FEW or (only_changes and len(set(values)) <= FEW)

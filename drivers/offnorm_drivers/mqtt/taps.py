"""Each signal's and each source's side of the intake: what was taken, and what was refused."""

import math
from dataclasses import dataclass, field

import numpy as np

from offnorm_drivers.block import BACKFILL, ESTIMATED, Block, Delay
from offnorm_drivers.driver import Latest
from offnorm_drivers.mqtt.refusals import FAULTS, Refusal, RefusedError
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint
from offnorm_drivers.mqtt.stamps import Timeline
from offnorm_drivers.mqtt.values import Reading


@dataclass(slots=True)
class Gathered:
    """Readings on their way into a block."""

    times: list[int] = field(default_factory=list)
    signals: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    residues: dict[int, int] = field(default_factory=dict)  # by row
    problems: dict[int, str] = field(default_factory=dict)
    marks: bytearray = field(default_factory=bytearray)
    copied: int = 0  # rows

    def add(self, signal: int, time: int, reading: Reading, mark: int = 0) -> None:
        value, residue, problem = reading
        if residue:
            self.residues[len(self.times)] = residue
        if problem:
            self.problems[signal] = problem
        self.times.append(time)
        self.signals.append(signal)
        self.values.append(value)
        self.marks.append(mark)

    def as_block(self, machine: str, now: int, start: int = 0) -> Block:
        residues = None
        if self.residues:
            rows = range(start, len(self.times))
            residues = np.array([self.residues.get(row, 0) for row in rows], np.int16)
        marks = self.marks[start:]
        return Block(
            machine,
            np.minimum(np.array(self.times[start:], np.int64), now),  # the clock may be set back
            np.array(self.signals[start:], np.intp),
            np.array(self.values[start:], np.float64),
            residues,
            self.problems,
            np.array(marks, np.uint8) if any(marks) else None,
        )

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

    def drain(self, now: int, delay: Delay | None) -> list[Block]:
        blocks = []
        if self.gathered.times:
            block = self.gathered.as_block(self.feed.machine, now)
            blocks.append(block.spread(delay) if delay else block)
            self.gathered = Gathered()
        if self.backfill.times:
            blocks.append(self.backfill.as_block(self.feed.machine, now).marked(BACKFILL))
            self.backfill = Gathered()
        return blocks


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

    def take(self, reading: Reading, time: int, moment: float, is_held_up: bool = False) -> None:
        """One that `is_held_up` was published at some time while we were away."""
        state = self.state
        state.gathered.add(self.signal, time, reading, ESTIMATED * is_held_up)
        state.counts["readings"] += 1
        if reading.problem:
            state.counts["bad_readings"] += 1
        self.reading, self.read_at = reading, moment
        self.refusal = self.cause = None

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

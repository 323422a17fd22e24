"""Turns messages into blocks of fresh readings, and counts what it refuses. No network here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from offnorm_drivers.block import Block
from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES, Message
from offnorm_drivers.mqtt.payload import (
    MAX_DEPTH,
    MISSING,
    Refusal,
    RefusedError,
    as_reading,
    as_time,
    decode_bare,
    decode_json,
    look_up,
)
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint

MAX_RATE = 10_000  # messages a second on one topic; each KiB of a larger message counts as one
BURST_S = 3.0  # worth of messages may come at once, as they do after a stall
MAX_AHEAD_MS = 30_000  # a sensor's clock may lead ours by this much

EXPLANATIONS = {
    Refusal.RETAINED: "only a retained message has come, which may be of any age",
    Refusal.TOO_LARGE: f"the payload is over {MAX_PAYLOAD_BYTES // 1024} KiB",
    Refusal.TOO_DEEP: f"the JSON is nested more than {MAX_DEPTH} deep",
    Refusal.OVER_RATE: f"over {MAX_RATE:,} messages or KiB a second arrive; the rest are dropped",
    Refusal.MALFORMED: "the payload is empty or not JSON",
    Refusal.MISSING_FIELD: "the payload has no such field; `offnorm probe` lists those it has",
    Refusal.BAD_TIME: "time_field is missing, or is neither RFC 3339 nor an epoch time",
    Refusal.LATE: "the timestamps are older than max_age; check both clocks and the time zone",
    Refusal.FUTURE: "the timestamps are in the future; check both clocks and the time zone",
    Refusal.DUPLICATE: "the sensor repeats one reading with one timestamp",
    Refusal.OUT_OF_ORDER: "the timestamps are older than one already taken",
}


@dataclass(slots=True)
class _Pending:
    times: list[int] = field(default_factory=list)
    signals: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    residues: dict[int, int] = field(default_factory=dict)  # by row
    problems: dict[int, str] = field(default_factory=dict)


@dataclass(slots=True)
class Tap:
    """One signal's place on a topic."""

    signal: int
    point: MqttPoint
    refusal: Refusal | None = None  # of the latest message
    read_at: float = -math.inf  # on the monotonic clock
    stamp: int = -1  # the sensor's own time of the latest reading
    reading: object = None


class FeedState:
    def __init__(self, feed: MqttFeed) -> None:
        self.feed = feed
        # Every key is there from the start, so that another thread can copy it.
        self.counts = dict.fromkeys(["messages", "readings", "bad_readings"], 0)
        self.counts.update({refusal.value: 0 for refusal in Refusal})
        self.taps: dict[str, list[Tap]] = {}
        for signal, point in feed.points.items():
            self.taps.setdefault(point.topic, []).append(Tap(signal, point))


@dataclass(slots=True)
class Topic:
    feeds: list[FeedState] = field(default_factory=list)
    wants_json: bool = False
    heard: bool = False
    flooded_at: float = -math.inf
    paid_until: float = -math.inf

    def admits(self, size: int, moment: float) -> bool:
        start = max(self.paid_until, moment)
        if start - moment > BURST_S:
            self.flooded_at = moment
            return False
        self.paid_until = start + max(1, size / 1024) / MAX_RATE
        return True


class Intake:
    def __init__(self, feeds: Sequence[MqttFeed]) -> None:
        self.feeds = [FeedState(feed) for feed in feeds]
        self.topics: dict[str, Topic] = {}
        for state in self.feeds:
            for name, taps in state.taps.items():
                topic = self.topics.setdefault(name, Topic())
                topic.feeds.append(state)
                topic.wants_json |= any(tap.point.field is not None for tap in taps)
        self._pending: dict[str, _Pending] = {}

    def take(self, message: Message, now: int, moment: float) -> None:
        """`now` is the wall clock in milliseconds, and `moment` the monotonic one in seconds."""
        if (topic := self.topics.get(message.topic)) is None:
            return
        topic.heard = True
        document = refusal = None
        if message.retain:
            refusal = Refusal.RETAINED
        elif len(message.payload) > MAX_PAYLOAD_BYTES:
            refusal = Refusal.TOO_LARGE
        elif not topic.admits(len(message.payload), moment):
            refusal = Refusal.OVER_RATE
        elif topic.wants_json:
            try:
                document = decode_json(message.payload)
            except RefusedError as error:
                refusal = error.refusal
        for state in topic.feeds:
            state.counts["messages"] += 1
            taps = state.taps[message.topic]
            if refusal is not None:
                state.counts[refusal] += 1
                for tap in taps:
                    tap.refusal = refusal
                continue
            for tap in taps:
                try:
                    self._read(state, tap, message.payload, document, now)
                except RefusedError as error:
                    state.counts[error.refusal] += 1
                    tap.refusal = error.refusal
                else:
                    tap.refusal, tap.read_at = None, moment

    def _read(self, state: FeedState, tap: Tap, payload: bytes, document: object, now: int) -> None:
        point = tap.point
        raw = decode_bare(payload) if point.field is None else look_up(document, point.field)
        if raw is MISSING:
            raise RefusedError(Refusal.MISSING_FIELD)
        value, residue, problem = as_reading(raw, point)
        if point.time_field is not None:
            stamp = as_time(look_up(document, point.time_field))
            max_age_ms = state.feed.source.max_age_ms
            now = _fresh_time(tap, stamp, problem or (value, residue), now, max_age_ms)
        if (pending := self._pending.get(state.feed.machine)) is None:
            pending = self._pending[state.feed.machine] = _Pending()
        if residue:
            pending.residues[len(pending.times)] = residue
        if problem:
            pending.problems[tap.signal] = problem
            state.counts["bad_readings"] += 1
        pending.times.append(now)
        pending.signals.append(tap.signal)
        pending.values.append(value)
        state.counts["readings"] += 1

    def drain(self, now: int) -> list[Block]:
        """What was taken since the last call, as one block per machine."""
        gathered, self._pending = self._pending, {}
        return [_as_block(machine, pending, now) for machine, pending in gathered.items()]


def _fresh_time(tap: Tap, stamp: int | None, reading: object, now: int, max_age_ms: int) -> int:
    if stamp is None:
        raise RefusedError(Refusal.BAD_TIME)
    if stamp < now - max_age_ms:
        raise RefusedError(Refusal.LATE)
    if stamp > now + MAX_AHEAD_MS:
        raise RefusedError(Refusal.FUTURE)
    # The latest stamp is too far ahead only if our clock has been set back since.
    if stamp < tap.stamp <= now + MAX_AHEAD_MS:
        raise RefusedError(Refusal.OUT_OF_ORDER)
    # A fast sensor that stamps whole seconds gives several readings one time.
    if stamp == tap.stamp and reading == tap.reading:
        raise RefusedError(Refusal.DUPLICATE)
    tap.stamp, tap.reading = stamp, reading
    return min(stamp, now)


def _as_block(machine: str, pending: _Pending, now: int) -> Block:
    residues = None
    if pending.residues:
        residues = np.zeros(len(pending.times), np.int16)
        residues[list(pending.residues)] = list(pending.residues.values())
    return Block(
        machine,
        np.minimum(np.array(pending.times, np.int64), now),  # the clock may have been set back
        np.array(pending.signals, np.intp),
        np.array(pending.values, np.float64),
        residues,
        pending.problems,
    )

"""A Sparkplug B edge node and its devices, followed as a host does."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.broker.session import Session
from offnorm_drivers.durations import DAY
from offnorm_drivers.mqtt.refusals import Refusal, RefusedError
from offnorm_drivers.mqtt.stamps import MAX_AHEAD_MS, check_fresh
from offnorm_drivers.mqtt.stream import Stream
from offnorm_drivers.mqtt.taps import Tap
from offnorm_drivers.mqtt.values import Reading, as_reading, bad
from offnorm_drivers.sparkplug import codec
from offnorm_drivers.sparkplug.topics import node_topic, parse_topic

# Every host gets the births that one asks for, so a node that needs many is asked ever less often.
FIRST_REBIRTH_WAIT_S, LONGEST_REBIRTH_WAIT_S = 10.0, 600.0
OLDEST_HISTORY_MS = DAY
_GOOD_QUALITY = 192
_SEQ_SPAN = 256


def decode_payload(payload: bytes) -> Any:
    try:
        return codec.decode(payload, MAX_PAYLOAD_BYTES)
    except ValueError:
        why = f"the payload is not Sparkplug B, or unpacks to over {MAX_PAYLOAD_BYTES // 1024} KiB"
        raise RefusedError(Refusal.MALFORMED, why) from None


class _Owner:
    """The node itself, or one of its devices, with what its latest birth declared."""

    def __init__(self) -> None:
        self.taps: dict[str, list[Tap]] = defaultdict(list)  # by metric
        self.is_born = False  # and none of its messages has been missed since
        self._aliases: dict[tuple[str, int], str] = {}
        self._datatypes: dict[str, int] = {}
        self._history_through: dict[Tap, int] = {}

    def forget(self, why: str) -> None:
        """A birth that was missed may have given the aliases to other metrics."""
        self.is_born = False
        self._aliases.clear()
        for tap in self._all_taps():
            tap.refuse(RefusedError(Refusal.NO_BIRTH, why), counted=True)

    def take_death(self, why: str, now: int, moment: float) -> None:
        for tap in self._all_taps():
            tap.take(bad(why), now, moment)
        self.forget(why)

    def take_birth(self, payload: Any, now: int, moment: float) -> None:
        self.forget("the birth declares no such metric; `offnorm probe` lists those it has")
        self.is_born = True
        self._datatypes.clear()
        self.take_metrics(payload, now, moment, is_birth=True)

    def take_metrics(self, payload: Any, now: int, moment: float, is_birth: bool = False) -> bool:
        """Whether they could all be understood."""
        understood, wanted = True, []
        for name, metric in codec.named_metrics(payload.metrics, self._aliases, is_birth):
            if name is None:
                understood = False
            elif name in self.taps:
                wanted.append((metric.timestamp or payload.timestamp or now, name, metric))
        for stamp, name, metric in sorted(wanted, key=lambda entry: entry[0]):
            if metric.datatype:
                self._datatypes[name] = metric.datatype
            for tap in self.taps[name]:
                try:
                    reading = _reading(tap, metric, self._datatypes.get(name, 0))
                    if metric.is_historical:
                        self._backfill(tap, reading, stamp, now)
                    else:
                        # A birth gives the present value, with the time of its last change.
                        self._take(tap, reading, now if is_birth else stamp, now, moment)
                except RefusedError as error:
                    tap.refuse(error)
        return understood

    def _take(self, tap: Tap, reading: Reading, stamp: int, now: int, moment: float) -> None:
        check_fresh(stamp, now, tap.state.feed.source.max_age_ms)
        tap.take_stamped(reading, stamp, now, moment)
        tap.held = self.is_born and not reading.problem

    def _backfill(self, tap: Tap, reading: Reading, stamp: int, now: int) -> None:
        state, outcome = tap.state, "historical"
        if stamp < now - max(OLDEST_HISTORY_MS, state.feed.source.max_age_ms):
            outcome = Refusal.LATE
        elif stamp > now + MAX_AHEAD_MS:
            outcome = Refusal.FUTURE
        elif stamp <= self._history_through.get(tap, -1):
            outcome = Refusal.DUPLICATE
        else:
            self._history_through[tap] = stamp
            state.backfill.add(tap.signal, stamp, reading)
        state.counts[outcome] += 1

    def _all_taps(self) -> Iterator[Tap]:
        return (tap for taps in self.taps.values() for tap in taps)


def _reading(tap: Tap, metric: Any, datatype: int) -> Reading:
    if metric.HasField("properties") and codec.quality_of(metric) not in (None, _GOOD_QUALITY):
        return bad(f"the node gave quality {codec.quality_of(metric)}, which is not good")
    try:
        return as_reading(codec.value_of(metric, datatype), tap.point)
    except LookupError:
        return bad("only a birth tells whether this integer has a sign, and none has come")


class Node(Stream):
    qos = 0  # as births and data are sent. Deaths without the births between them would mislead

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name
        self._owners: dict[str | None, _Owner] = defaultdict(_Owner)  # by device
        self._may_ask = False
        self._needs_birth = True
        self._asked_at, self._wait_s = -math.inf, 0.0
        self._life: int | None = None  # the bdSeq of its birth
        self._seq: int | None = None
        self._mark: int | None = None

    def add(self, tap: Tap) -> None:
        super().add(tap)
        assert tap.point.metric
        self._owners[tap.point.metric.device].taps[tap.point.metric.name].append(tap)
        self._may_ask |= tap.state.feed.source.request_rebirth
        tap.refuse(RefusedError(Refusal.NO_BIRTH, self._no_birth()), counted=True)

    def note_disconnected(self) -> None:
        self._lose_track(self._no_birth())
        self._life = self._seq = self._mark = None
        self._asked_at = -math.inf

    def ask(self, session: Session, topic: str, now: int, moment: float) -> None:
        waited_s = moment - self._asked_at
        if self._needs_birth and self._may_ask and waited_s >= self._wait_s:
            is_first = waited_s > 2 * LONGEST_REBIRTH_WAIT_S
            doubled = min(2 * self._wait_s, LONGEST_REBIRTH_WAIT_S)
            self._asked_at, self._wait_s = moment, FIRST_REBIRTH_WAIT_S if is_first else doubled
            session.publish(Message(node_topic(self._name, "NCMD"), codec.rebirth_request(now)))

    def take(self, message: Message, now: int, moment: float, queued_since: int | None) -> None:
        if (topic := parse_topic(message.topic)) is None or topic.kind == "CMD":
            return
        if message.retain:  # against the standard, and of any age
            self._count(Refusal.RETAINED)
            return
        kind, device = topic.kind, topic.device
        try:
            self._admit(len(message.payload), moment)
            payload = decode_payload(message.payload)
        except RefusedError as error:
            self._miss(kind, device, error)
            return
        mark = hash((message.topic, message.payload))
        if mark == self._mark and kind == "DATA" and payload.HasField("seq"):
            self._count(Refusal.DUPLICATE)
        elif device is None and kind == "DEATH":
            self._take_node_death(payload, now, moment)
        else:
            self._mark = mark
            if device is None and kind == "BIRTH":
                self._begin_life(payload)
            self._follow_seq(payload)
            if owner := self._owners.get(device):
                self._take_for(owner, kind, payload, now, moment)

    def _take_for(self, owner: _Owner, kind: str, payload: Any, now: int, moment: float) -> None:
        if kind == "BIRTH":
            owner.take_birth(payload, now, moment)
        elif kind == "DEATH":
            owner.take_death(f"the node {self._name} has lost the device", now, moment)
        else:
            if not owner.take_metrics(payload, now, moment):
                self._count(Refusal.NO_BIRTH)
                self._needs_birth = True
            self._needs_birth |= not owner.is_born

    def _begin_life(self, birth: Any) -> None:
        self._lose_track(f"the node {self._name} has announced no such device since its birth")
        self._needs_birth, self._life, self._seq = False, _life_of(birth), None

    def _take_node_death(self, payload: Any, now: int, moment: float) -> None:
        life = _life_of(payload)
        # The will of an earlier connection can come after the next one's birth.
        if life is None or self._life in (None, life):
            for owner in self._owners.values():
                owner.take_death(f"the node {self._name} is offline", now, moment)
            self._needs_birth, self._seq = False, None  # it comes back with one

    def _follow_seq(self, payload: Any) -> None:
        if payload.HasField("seq"):
            if self._seq is not None and payload.seq != (self._seq + 1) % _SEQ_SPAN:
                self._lose_track(self._no_birth("some of its messages were lost"))
            self._seq = payload.seq

    def _miss(self, kind: str, device: str | None, error: RefusedError) -> None:
        """A message that cannot be read costs only those whom it was about."""
        self._count(error.refusal)
        if self._seq is not None:
            self._seq += 1
        why = self._no_birth(f"a message was refused ({error.why})")
        if device is None and kind != "DATA":
            self._lose_track(why)
            self._life = None
        elif owner := self._owners.get(device):
            owner.forget(why)
            self._needs_birth = True

    def _lose_track(self, why: str) -> None:
        self._needs_birth = True
        for owner in self._owners.values():
            owner.forget(why)

    def _no_birth(self, since: str = "offnorm connected") -> str:
        remedy = "set request_rebirth = true, or have the node send one"
        if self._may_ask:
            remedy = "check that it is online, and that the broker's ACL lets offnorm send it NCMD"
        return f"no birth has come from the node {self._name} since {since}; {remedy}"


def _life_of(payload: Any) -> int | None:
    return next((m.long_value or m.int_value for m in payload.metrics if m.name == "bdSeq"), None)

"""What to publish next on a connection, and what its acknowledgement or loss means."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import inf

from offnorm.store.outbox import Queued
from offnorm.uplink import topics
from offnorm.uplink.backlog import Backlog
from offnorm.uplink.shorten import event_forms, first_that_fits
from offnorm_drivers.broker.connection import Message, Session

log = logging.getLogger(__name__)

Forms = Callable[[], Iterable[bytes]]  # a payload, then shorter forms of it

WINDOW_BYTES = 16 * 1024  # in flight, so that news never waits long behind a backlog
FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 60.0
GUESS_LASTS_S = 3600.0
QUEUED_ANSWERS = 500
USUAL_BYTES = 2048  # taken to be within any limit that a broker does not announce
# Failures in a row on one topic before its message is halved. A poor link also causes some, so
# far more are needed where the broker has taken a message of that size before.
FAILURES_IF_LARGE, FAILURES_IF_USUAL = 2, 8
SMALLEST_GUESS = 1024  # holds a state's worst alarm, which a poor link must never cost
EVENTS_TO_TRUST = 10  # once a connection has carried these, earlier breaks are forgotten
_TOO_LARGE = "packet too large"
_SIZE_REFUSALS = (_TOO_LARGE, "implementation specific error")


@dataclass(frozen=True)
class _Letter:
    topic: str
    forms: Forms
    retain: bool = False
    event: Queued | None = None


@dataclass
class _Flight:
    letter: _Letter
    size: int
    overtook: bool = False  # an earlier event of its machine has to be sent again


@dataclass(frozen=True)
class _Refusal:
    reason: str
    count: int
    retry_at: float


class Sender:
    """Retained messages go first, then answers to orders, then each machine's events in turn."""

    def __init__(self, gateway: str, backlog: Backlog) -> None:
        self._gateway = gateway
        self._backlog = backlog
        self._retained: dict[str, _Letter] = {}  # only the latest for each topic
        self._answers: deque[_Letter] = deque()
        self._flights: dict[int, _Flight] = {}
        self._refusals: dict[str, _Refusal] = {}
        self._wary: set[str] = set()  # topics refused lately, which get one message at a time
        self._guessed_room: dict[str, tuple[int, float]] = {}  # topic to bytes and their expiry
        self._broken_connections = 0  # in a row, each with messages in flight
        self._heard = False  # whether this connection has carried any PUBACK
        self._safe_bytes = SMALLEST_GUESS  # or the largest payload that the broker has taken
        self._events_carried = 0  # by this connection
        self.counts: Counter[str] = Counter()

    @property
    def _singly(self) -> bool:
        """Some brokers hang up on a message that they will not take. This finds out which."""
        return self._broken_connections >= 2

    def retain(self, topic: str, forms: Forms) -> None:
        self._retained[topic] = _Letter(topic, forms, retain=True)

    def answer(self, forms: Forms) -> None:
        if len(self._answers) >= QUEUED_ANSWERS:
            self._answers.popleft()
            self.counts["answers_dropped"] += 1
        self._answers.append(_Letter(topics.result(self._gateway), forms))

    def send(self, session: Session, now: float) -> None:
        while session.room and self._has_room() and (letter := self._next(now)):
            self._publish(session, letter, now)
        if not self._flights or self._events_carried >= EVENTS_TO_TRUST:
            self._broken_connections = 0
        if not self._flights:
            self._wary.intersection_update(self._refusals)

    def acknowledged(self, ticket: int, refusal: str | None, now: float) -> None:
        flight = self._flights.pop(ticket, None)
        self._heard = True
        if flight is None or flight.overtook:
            return
        letter = flight.letter
        if refusal:
            self.counts["messages_refused"] += 1
            self._refuse(letter.topic, refusal, now)
            if refusal in _SIZE_REFUSALS:
                self._suspect_size(flight, now)
            self._put_back(letter)
            return
        self._safe_bytes = max(self._safe_bytes, flight.size)
        if self._refusals.pop(letter.topic, None):
            log.info("the broker takes %s again", letter.topic)
        if letter.event:
            self._backlog.delivered(letter.event, now)
            self._events_carried += 1
            self.counts["events_delivered"] += 1

    def disconnected(self, now: float) -> None:
        flights, self._flights = list(self._flights.values()), {}
        if self._heard and len(flights) == 1:
            topic = flights[0].letter.topic
            if self._singly or topic in self._refusals:
                self._refuse(topic, "the connection breaks on it", now)
                self._suspect_size(flights[0], now)
        self._broken_connections += bool(flights)
        self._heard, self._events_carried = False, 0
        for flight in reversed(flights):
            self._put_back(flight.letter)

    def busy(self) -> bool:
        return bool(self._flights)

    def events_gone(self, machine: str) -> bool:
        in_flight = self._in_flight(topics.event(self._gateway, machine))
        return not in_flight and machine not in self._backlog.machines()

    def problems(self) -> list[str]:
        return [
            f"the broker refuses {topic}: {refusal.reason}"
            for topic, refusal in self._refusals.items()
        ]

    def _has_room(self) -> bool:
        in_flight = sum(flight.size for flight in self._flights.values())
        return not self._flights or (in_flight < WINDOW_BYTES and not self._singly)

    def _in_flight(self, topic: str) -> bool:
        return any(flight.letter.topic == topic for flight in self._flights.values())

    def _next(self, now: float) -> _Letter | None:
        def open_now(topic: str) -> bool:
            # Nothing follows a message that may be refused, or it would arrive out of turn.
            return topic not in self._refusals and not any(
                flight.letter.topic == topic
                and (topic in self._wary or flight.size > self._safe_bytes)
                for flight in self._flights.values()
            )

        def due_again(topic: str) -> bool:
            return topic in self._refusals and now >= self._refusals[topic].retry_at

        # A refused topic is tried last and alone, in case the broker hangs up on it.
        letter = self._take(open_now)
        return letter if letter or self._flights else self._take(due_again)

    def _take(self, wanted: Callable[[str], bool]) -> _Letter | None:
        for topic in self._retained:
            if wanted(topic) and not self._in_flight(topic):
                return self._retained.pop(topic)
        if self._answers and wanted(self._answers[0].topic):
            return self._answers.popleft()
        # A clear that overtook its refused raise would leave the alarm standing for a consumer.
        held = {event.alarm for flight in self._flights.values() if (event := flight.letter.event)}
        for machine in self._backlog.machines():
            topic = topics.event(self._gateway, machine)
            if wanted(topic) and (event := self._backlog.take(machine, held)):
                return _Letter(topic, partial(event_forms, event.payload), event=event)
        return None

    def _publish(self, session: Session, letter: _Letter, now: float) -> None:
        topic, limit = letter.topic, session.max_packet_bytes
        allowed = session.payload_room(topic)
        guess, expiry = self._guessed_room.get(topic, (allowed, inf))
        forms = iter(letter.forms())
        whole = next(forms)
        room = min(allowed, guess) if now < expiry else allowed
        payload = first_that_fits(chain([whole], forms), room)
        if len(payload) > allowed:
            self._refuse(topic, f"it takes no packet over {limit} bytes; raise that limit", now)
            self._put_back(letter)
            return
        ticket = session.publish(Message(topic, payload, 1, letter.retain))
        self._flights[ticket] = _Flight(letter, len(payload))
        self.counts.update(messages_sent=1, bytes_sent=len(topic.encode()) + len(payload))
        if len(payload) < len(whole):
            self.counts["messages_shortened"] += 1

    def _put_back(self, letter: _Letter) -> None:
        if letter.event:
            self._backlog.put_back(letter.event)
            for flight in self._flights.values():
                flight.overtook |= flight.letter.topic == letter.topic
        elif letter.retain:
            self._retained.setdefault(letter.topic, letter)
        else:
            self._answers.appendleft(letter)

    def _refuse(self, topic: str, reason: str, now: float) -> None:
        earlier = self._refusals.get(topic)
        if not earlier:
            log.warning("the broker refuses %s: %s", topic, reason)
        count = earlier.count + 1 if earlier else 1
        delay = min(FIRST_RETRY_S * 2 ** min(count - 1, 16), LONGEST_RETRY_S)
        self._refusals[topic] = _Refusal(reason, count, now + delay)
        self._wary.add(topic)

    def _suspect_size(self, flight: _Flight, now: float) -> None:
        """A broker need not announce its size limit, so repeated failure starts a search for it."""
        topic, half = flight.letter.topic, flight.size // 2
        refusal = self._refusals[topic]
        large = flight.size > max(self._safe_bytes, USUAL_BYTES)
        if refusal.reason == _TOO_LARGE:
            self._guessed_room[topic] = (flight.size * 3 // 4, now + GUESS_LASTS_S)
            self._safe_bytes = min(self._safe_bytes, half)
        elif refusal.count >= (FAILURES_IF_LARGE if large else FAILURES_IF_USUAL):
            self._guessed_room[topic] = (max(half, SMALLEST_GUESS), now + GUESS_LASTS_S)

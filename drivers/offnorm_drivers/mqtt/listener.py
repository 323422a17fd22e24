"""One broker's connection for sensor input, and what status says of its sources."""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator

from offnorm_drivers.block import Block, Delay
from offnorm_drivers.broker.connection import Connection, Handler, Message, Session
from offnorm_drivers.driver import LISTENED, Clock, Notes, Recall, SignalNotes, SourceHealth
from offnorm_drivers.durations import SECOND
from offnorm_drivers.mqtt.intake import Intake, filter_of
from offnorm_drivers.mqtt.outage import LASTING_S, Outage, Tickets
from offnorm_drivers.mqtt.refusals import Refusal, RefusedError
from offnorm_drivers.mqtt.settings import MqttFeed
from offnorm_drivers.mqtt.taps import FeedState

log = logging.getLogger(__name__)

GATHER_S = 0.1
MAX_RETRY_S = 5.0  # the sensors' broker is near, and keeps no QoS 0 message meanwhile
RESUBSCRIBE_S = 30.0
PATIENCE_S = 60.0  # with no reading, before health says why
MOST_GATHERED = 250_000  # readings; a longer queue is passed on in parts
_MAX_WARNINGS = 5
_MAX_UNWANTED = 10_000
_LISTENING_EVERY_S = 5.0
_NOTE_LAGS_S = 90.0  # at most, after a power cut
_OUTDATED = (
    "the last value may be outdated, since the broker may have dropped a later one in an outage; "
    "have the sensor retain its messages"
)

PassOn = Callable[[list[Block], Notes, bool, Delay | None], None]  # as for `Keeper.keeping`


class Listener(Handler):
    def __init__(
        self,
        client_id: str,
        feeds: list[MqttFeed],
        pass_on: PassOn,
        clock: Clock,
        recall: Recall,
        notes: Notes,
    ) -> None:
        broker = feeds[0].source.broker
        max_age_ms = min(feed.source.max_age_ms for feed in feeds)
        self.session_expiry_s = self._lasting_s = max(LASTING_S, max_age_ms // SECOND)
        self.connection = Connection(
            broker, client_id, self, tick_s=GATHER_S, max_retry_s=MAX_RETRY_S
        )
        self._intake = Intake(feeds, recall, notes)
        self._tickets = Tickets({key: note for key, note in notes.items() if isinstance(key, int)})
        listened, known_as, pace = notes.pop(LISTENED, (None, self.connection.client_id, (0, 0)))
        began = self._away_since(listened, known_as, clock())
        self._outage = Outage(max_age_ms / SECOND, broker.keepalive_s, began, pace)
        of_topics = (key for key in notes if isinstance(key, str))
        outdated = (key for key in of_topics if key.partition("#")[0] not in self._intake.streams)
        pass_on([], dict.fromkeys(outdated), True, None)
        self._broker_expires = broker.version == "5"
        self._pass_on = pass_on
        self._clock = clock
        self._granted: set[str] = set()
        self._denied: dict[str, str] = {}
        self._unwanted: set[str] = set()
        self._connected_at = self._subscribed_at = self._flushed_at = time.monotonic()
        self._noted_at = -math.inf

    def connected(self, session: Session) -> None:
        moment = time.monotonic()
        is_stale = self._outage.is_too_long(moment, self._lasting_s, self._broker_expires)
        if (session.resumed and is_stale) or not self.session_expiry_s:
            self._start_afresh(session, moment)
            return
        self._connected_at = self._subscribed_at = moment
        self._outage.connect(moment, session.resumed, session.round_trip_s)
        if not session.resumed:
            self._tickets.forget()
            self._intake.note_loss()
        self._subscribe(session, self._intake.streams)  # also when resumed, for what is retained

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        self._outage.note_subscribed()
        if refusal is not None:
            denial = f'the broker denied the subscription to "{topic}" ({refusal})'
            if topic not in self._denied:
                log.warning("%s: %s", self.connection.url, denial)
            self._denied[topic] = denial
            return
        self._granted.add(topic)
        self._intake.note_subscribed(topic)
        if self._denied.pop(topic, None):
            log.info('%s: subscribed to "%s"', self.connection.url, topic)

    def message(self, session: Session, message: Message) -> None:
        now, moment = self._clock(), time.monotonic()
        if session.leaving:
            return
        queued_since = self._outage.hear(message, now, moment)
        if not self._tickets.admit(message):
            return
        is_wanted = self._intake.take(message, now, moment, queued_since)
        if not (is_wanted or message.topic in self._unwanted):
            self._drop_subscription(session, message.topic)

    def acknowledging(self) -> None:
        now = self._clock()
        delay = self._outage.delay(now, time.monotonic())
        self._pass_on(self._intake.copy_new(now), self._take_notes(), False, delay)
        self._outage.note_acknowledged(time.monotonic())

    def tick(self, session: Session) -> None:
        moment, outage = time.monotonic(), self._outage
        if outage.catching_up and not outage.has_caught_up(moment):
            if self._intake.count_undrained() >= MOST_GATHERED:
                self._flush(more_queued=True)
        elif moment - self._flushed_at >= GATHER_S:
            if outage.may_have_overflowed:  # and so have had no room for what is retained
                self._subscribe(session, sorted(self._granted))
            self._flushed_at = moment
            self._flush()
            now = self._clock()
            for name in self._granted:
                self._intake.streams[name].ask(session, name, now, moment)
        if moment - self._subscribed_at >= RESUBSCRIBE_S:
            self._subscribed_at = moment
            self._subscribe(session, self._denied)

    def disconnected(self) -> None:
        self._outage.was_cut_short = self._outage.catching_up
        self._flush()
        if self._granted:
            self._outage.begin(time.monotonic())
        for name in self._granted:
            self._intake.streams[name].note_disconnected()
        self._granted.clear()
        self._unwanted.clear()

    def health(self) -> Iterator[SourceHealth]:
        connection, denied = self.connection, self._denied.copy()
        about_connection = connection.warnings()
        for state in self._intake.feeds:
            problem = connection.problem
            topics = dict.fromkeys(tap.point.topic for tap in state.taps)
            notes = [denied[topic] for topic in topics if topic in denied]
            if problem is None and notes and len(notes) == len(topics):
                problem, notes = notes[0], notes[1:]
            if problem is None:
                notes += dict.fromkeys(self._explain_gaps(state, denied))
            if len(notes) > _MAX_WARNINGS:
                notes[_MAX_WARNINGS:] = [f"and {len(notes) - _MAX_WARNINGS} more like these"]
            yield SourceHealth(
                machine=state.feed.machine,
                source=state.feed.name,
                problem=problem,
                warnings=(*about_connection, *notes),
                counts={**state.counts, "connects": connection.connects},
            )

    def notes(self) -> Iterator[SignalNotes]:
        for state in self._intake.feeds:
            causes = {tap.signal: cause for tap in state.taps if (cause := tap.cause)}
            held = [tap.signal for tap in state.taps if tap.held]
            yield SignalNotes(state.feed.machine, state.feed.name, causes, held)

    def _away_since(self, listened: float | None, known_as: str, now: int) -> float | None:
        if known_as != self.connection.client_id:
            return -math.inf  # what a session of this id holds has been read under the other
        if (stored := self._intake.last_stored) and stored <= now:
            moment = time.monotonic() - (now - stored) / SECOND
            if listened is None or 0 < moment - listened < _NOTE_LAGS_S:  # or the clock has stepped
                return moment
        return listened

    def _start_afresh(self, session: Session, moment: float) -> None:
        """Only a clean session ends an old one, and on MQTT 3.1.1 it cannot itself last."""
        self.session_expiry_s = 0 if self.session_expiry_s else self._lasting_s
        self._outage.began = moment
        session.leave()

    def _subscribe(self, session: Session, topics: Iterable[str]) -> None:
        for topic in topics:
            session.subscribe(topic, self._intake.streams[topic].qos)

    def _drop_subscription(self, session: Session, topic: str) -> None:
        """One that the session has kept from an earlier config."""
        if len(self._unwanted) < _MAX_UNWANTED:
            self._unwanted.add(topic)
            session.unsubscribe(filter_of(topic))

    def _flush(self, more_queued: bool = False) -> None:
        now, moment, outage = self._clock(), time.monotonic(), self._outage
        blocks, notes = self._intake.drain(now, outage.delay(now, moment)), self._take_notes()
        if outage.may_have_overflowed:
            self._intake.note_loss()
        outage.note_passed_on()
        outage.catching_up = more_queued
        if self._granted and (blocks or moment - self._noted_at >= _LISTENING_EVERY_S):
            notes[LISTENED] = moment, self.connection.client_id, outage.pace
            self._noted_at = moment
        if blocks or notes:
            self._pass_on(blocks, notes, True, None)

    def _take_notes(self) -> Notes:
        return self._intake.take_notes() | self._tickets.take_notes()

    def _explain_gaps(self, state: FeedState, denied: dict[str, str]) -> Iterator[str]:
        long_ago = time.monotonic() - PATIENCE_S
        for tap in state.taps:
            name = tap.point.topic
            stream = self._intake.streams[name]
            if stream.flooded_at > long_ago:
                yield f'"{name}": {RefusedError(Refusal.OVER_RATE).why}'
            elif stream.may_be_outdated:
                yield f'"{name}": {_OUTDATED}'
            elif not stream.heard and name not in denied and self._connected_at < long_ago:
                # Many brokers grant a subscription that their ACL denies, and send nothing.
                yield f'"{name}": nothing has arrived yet; check the topic and the broker\'s ACL'
            refusal, why = tap.refusal or (None, "")
            is_early = refusal is Refusal.RETAINED and self._connected_at > long_ago
            if refusal is not None and tap.read_at < long_ago and not is_early:
                where, what = tap.point.address
                kind = "metric" if tap.point.metric else "field"
                yield f'"{where}" {kind} "{what}": {why}' if what else f'"{where}": {why}'

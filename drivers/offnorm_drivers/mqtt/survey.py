"""Listens to a broker for a short while, to show what could be configured or what is."""

import math
import secrets
import threading
import time
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from offnorm_drivers.broker.address import check_topic_filter
from offnorm_drivers.broker.connection import CONNECTING, Connection, Handler, Message, Session
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.mqtt.fields import SAMPLE_CHARS, FieldSeen, fields_of
from offnorm_drivers.mqtt.intake import Intake
from offnorm_drivers.mqtt.refusals import Refusal, RefusedError
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint
from offnorm_drivers.mqtt.values import printable

MAX_TOPICS = 1000
MAX_FIELDS = 1000  # of each topic


class TopicSeen(Struct, frozen=True, kw_only=True):
    topic: str
    messages: int = 0  # not counting a retained one
    retained: bool = False
    fields: list[FieldSeen] = []
    problem: str | None = None
    sample: str = ""


class Survey(Struct, frozen=True, kw_only=True):
    problem: str | None
    warnings: tuple[str, ...]
    topics: list[TopicSeen]
    left_out: int  # messages on topics beyond MAX_TOPICS


class Probed(Struct, frozen=True, kw_only=True):
    """By the signal's position. Each has a value or a problem."""

    problem: str | None
    values: dict[int, int | float]
    problems: dict[int, str]
    notes: dict[int, str]


def survey(broker: Broker, topics: Sequence[str] = ("#",), seconds: float = 5.0) -> Survey:
    for topic in topics:
        check_topic_filter(topic)
    surveyor = _Surveyor(topics)
    problem, warnings = surveyor.listen(broker, seconds)
    seen = [found for _, found in sorted(surveyor.seen.items())]
    return Survey(problem=problem, warnings=warnings, topics=seen, left_out=surveyor.left_out)


def probe_feed(feed: MqttFeed, seconds: float = 5.0) -> Probed:
    """What the daemon would read. Returns early once every signal has a fresh reading."""
    prober = _Prober(feed)
    problem, _ = prober.listen(feed.source.broker, seconds)
    values: dict[int, int | float] = {}
    problems, notes = {}, {}
    for tap in prober.live.feeds[0].taps:
        signal, topic = tap.signal, tap.point.topic
        found = prober.fresh.get(signal)
        refusal, why = tap.refusal or (None, "")
        if found is None and refusal is Refusal.RETAINED:
            found = prober.stored.get(signal)
            notes[signal] = why
        if found is None:
            silence = f'nothing arrived on "{topic}" in {seconds:g} s'
            found = why or prober.denied.get(topic) or problem or silence
        if isinstance(found, str):
            problems[signal] = found
        else:
            values[signal] = found
    return Probed(problem=problem, values=values, problems=problems, notes=notes)


class _Visit(Handler):
    def __init__(self, topics: Sequence[str]) -> None:
        self.denied: dict[str, str] = {}
        self._topics = set(topics)
        self._done = threading.Event()

    def connected(self, session: Session) -> None:
        for topic in self._topics:
            session.subscribe(topic)

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        if refusal is not None:
            self.denied[topic] = f'the broker denied the subscription to "{topic}" ({refusal})'

    def listen(self, broker: Broker, seconds: float) -> tuple[str | None, tuple[str, ...]]:
        # A random id, so that the daemon is never evicted.
        client_id = f"offnorm-probe-{secrets.token_hex(4)}"
        connection = Connection(broker, client_id, self, quiet=True)
        connection.start()
        try:
            deadline = time.monotonic() + 30
            while connection.problem == CONNECTING and time.monotonic() < deadline:
                time.sleep(0.02)
            if connection.connects:
                self._done.wait(seconds)
            problem = connection.problem
        finally:
            connection.stop()
        if problem == CONNECTING:
            problem = "the broker is unreachable: no answer"
        denials = list(self.denied.values())
        if problem is None and denials and len(denials) == len(self._topics):
            problem = denials.pop(0)
        return problem, (*connection.warnings(), *denials)


class _Surveyor(_Visit):
    def __init__(self, topics: Sequence[str]) -> None:
        super().__init__(topics)
        self.seen: dict[str, TopicSeen] = {}
        self.left_out = 0

    def message(self, session: Session, message: Message) -> None:
        if message.topic not in self.seen and len(self.seen) >= MAX_TOPICS:
            self.left_out += 1
            return
        before = self.seen.get(message.topic, TopicSeen(topic=message.topic))
        # One topic may carry several kinds of message, so fields add up.
        fields, problem = {seen.field: seen for seen in before.fields}, None
        try:
            for seen in fields_of(message.topic, message.payload, _now()):
                if seen.field not in fields and len(fields) >= MAX_FIELDS:
                    problem = f"only the first {MAX_FIELDS} fields are shown"
                    break
                fields[seen.field] = seen
        except RefusedError as error:
            problem = error.why
        self.seen[message.topic] = structs.replace(
            before,
            messages=before.messages + (not message.retain),
            retained=before.retained or message.retain,
            fields=list(fields.values()),
            problem=problem,
            sample=printable(message.payload[:SAMPLE_CHARS].decode(errors="replace")),
        )


class _Prober(_Visit):
    def __init__(self, feed: MqttFeed) -> None:
        self.live = Intake([feed])
        super().__init__(list(self.live.streams))
        self.fresh: dict[int, int | float | str] = {}  # a value, or why it is bad
        self.stored: dict[int, int | float | str] = {}  # the same, from retained messages
        self._retained = Intake([structs.replace(feed, points=_untimed(feed))])
        self._wanted = len(feed.points)

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        super().subscribed(session, topic, refusal)
        if refusal is None:
            self.live.streams[topic].ask(session, topic, _now(), time.monotonic())

    def message(self, session: Session, message: Message) -> None:
        self.fresh.update(_readings(self.live, message))
        if message.retain:
            self.stored.update(_readings(self._retained, message._replace(retain=False)))
        if len(self.fresh) == self._wanted:
            self._done.set()


def _untimed(feed: MqttFeed) -> dict[int, MqttPoint]:
    """Where a value can be read without its time, as that of a batch cannot."""
    return {
        at: point if "*" in (point.field or "") else structs.replace(point, time_field=None)
        for at, point in feed.points.items()
    }


def _readings(intake: Intake, message: Message) -> Iterator[tuple[int, int | float | str]]:
    now = _now()
    intake.take(message, now, time.monotonic())
    for block in (block for block in intake.drain(now) if not block.backfill):
        for row, signal in enumerate(block.signals.tolist()):
            value = float(block.values[row])
            residue = 0 if block.residues is None else int(block.residues[row])
            exact = int(value) + residue if residue else value
            yield signal, block.problems[signal] if math.isnan(value) else exact


def _now() -> int:
    return time.time_ns() // 1_000_000

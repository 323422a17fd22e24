"""Listens to a broker for a short while, to show what could be configured or what is."""

import itertools
import math
import secrets
import threading
import time
from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct, structs

from offnorm_drivers.broker.address import check_topic_filter
from offnorm_drivers.broker.connection import CONNECTING, Connection, Handler, Message, Session
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.mqtt.intake import EXPLANATIONS, Intake
from offnorm_drivers.mqtt.payload import (
    MISSING,
    Refusal,
    RefusedError,
    as_number,
    as_time,
    decode_bare,
    decode_json,
    look_up,
)
from offnorm_drivers.mqtt.settings import MqttFeed

MAX_TOPICS = 1000
MAX_FIELDS = 200  # of each topic
_MAX_PATH_CHARS = 256
_SAMPLE_CHARS = 80
_PLAUSIBLE_TIMES = range(1_262_304_000_000, 4_102_444_800_000)  # 2010 to 2100


class FieldSeen(Struct, frozen=True, kw_only=True):
    field: str | None  # as a signal's `field` would name it; None for a bare payload
    value: int | float | None  # None unless a finite number
    text: str
    is_time: bool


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
    for tap in itertools.chain(*prober.live.feeds[0].taps.values()):
        signal, topic = tap.signal, tap.point.topic
        found = prober.fresh.get(signal)
        if found is None and tap.refusal is Refusal.RETAINED:
            found = prober.stored.get(signal)
            notes[signal] = EXPLANATIONS[Refusal.RETAINED]
        if found is None:
            silence = f'nothing arrived on "{topic}" in {seconds:g} s'
            refusal = tap.refusal and EXPLANATIONS[tap.refusal]
            found = refusal or prober.denied.get(topic) or problem or silence
        if isinstance(found, str):
            problems[signal] = found
        else:
            values[signal] = found
    return Probed(problem=problem, values=values, problems=problems, notes=notes)


def printable(text: str) -> str:
    """With what could steer a terminal spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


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
            for path, raw in _fields_of(message.payload):
                if path not in fields and len(fields) >= MAX_FIELDS:
                    problem = f"only the first {MAX_FIELDS} fields are shown"
                    break
                fields[path] = _describe(path, raw)
        except RefusedError as error:
            problem = EXPLANATIONS[error.refusal]
        self.seen[message.topic] = structs.replace(
            before,
            messages=before.messages + (not message.retain),
            retained=before.retained or message.retain,
            fields=list(fields.values()),
            problem=problem,
            sample=printable(message.payload[:_SAMPLE_CHARS].decode(errors="replace")),
        )


def _fields_of(payload: bytes) -> Iterator[tuple[str | None, object]]:
    text = decode_bare(payload)
    if not text.startswith(("{", "[")):
        yield None, text
        return
    document = decode_json(payload)
    for path in _paths(document, None):
        # Looked up again, so that what is shown is what a signal with this field would get.
        if (raw := look_up(document, path)) is not MISSING:
            yield path, raw


def _paths(node: object, path: str | None) -> Iterator[str]:
    if path is not None and len(path) > _MAX_PATH_CHARS:
        return
    if isinstance(node, dict):
        for key, child in node.items():
            yield from _paths(child, key if path is None else f"{path}.{key}")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _paths(child, f"{path or ''}[{index}]")
    elif path is not None:
        yield path


def _describe(path: str | None, raw: object) -> FieldSeen:
    number = as_number(raw)
    stamp = as_time(raw)
    is_finite = number is not None and abs(number) < math.inf
    text = raw if isinstance(raw, str) else msgspec.json.encode(raw).decode()
    return FieldSeen(
        field=path,
        value=number if is_finite else None,
        text=printable(text[:_SAMPLE_CHARS]),
        is_time=path is not None and stamp is not None and stamp in _PLAUSIBLE_TIMES,
    )


class _Prober(_Visit):
    def __init__(self, feed: MqttFeed) -> None:
        super().__init__([point.topic for point in feed.points.values()])
        self.live = Intake([feed])
        self.fresh: dict[int, int | float | str] = {}  # a value, or why it is bad
        self.stored: dict[int, int | float | str] = {}  # the same, from retained messages
        ageless = {n: structs.replace(point, time_field=None) for n, point in feed.points.items()}
        self._retained = Intake([structs.replace(feed, points=ageless)])
        self._wanted = len(feed.points)

    def message(self, session: Session, message: Message) -> None:
        self.fresh.update(_readings(self.live, message))
        if message.retain:
            self.stored.update(_readings(self._retained, message._replace(retain=False)))
        if len(self.fresh) == self._wanted:
            self._done.set()


def _readings(intake: Intake, message: Message) -> Iterator[tuple[int, int | float | str]]:
    now = time.time_ns() // 1_000_000
    intake.take(message, now, time.monotonic())
    for block in intake.drain(now):
        for row, signal in enumerate(block.signals.tolist()):
            value = float(block.values[row])
            residue = 0 if block.residues is None else int(block.residues[row])
            yield signal, block.problems.get(signal, int(value) + residue if residue else value)

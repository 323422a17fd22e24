"""Ever shorter forms of a message, for a broker that limits the size of packets."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from offnorm.alarms.events import Alarm, Event
from offnorm.config.settings import SEVERITIES
from offnorm.uplink.payloads import Answer, Heartbeat, PublishedState

Said = TypeVar("Said", Event, Alarm)

_SHORT_TEXT = 100


def first_that_fits(forms: Iterable[bytes], room: int) -> bytes:
    """The shortest form, if none fits."""
    form = b""
    for form in forms:
        if len(form) <= room:
            break
    return form


def event_forms(payload: bytes) -> Iterator[bytes]:
    yield payload
    event = replace(msgspec.json.decode(payload, type=Event), evidence={"shortened": True})
    for count in _halving(len(event.signals)):
        event = replace(event, signals=event.signals[:count])
        yield msgspec.json.encode(event)
    reason = event.reason and _cut(event.reason)
    yield msgspec.json.encode(_plain(replace(event, reason=reason)))


def state_forms(whole: PublishedState) -> Iterator[bytes]:
    if whole.unacknowledged or whole.month:
        yield msgspec.json.encode(whole)
        whole = replace(whole, unacknowledged=(), month=None)
    alarms = list(whole.alarms)
    for count in _halving(max((len(alarm.signals) for alarm in alarms), default=0)):
        alarms = [replace(alarm, signals=alarm.signals[:count]) for alarm in alarms]
        yield msgspec.json.encode(replace(whole, alarms=tuple(alarms)))
    alarms.sort(key=lambda alarm: SEVERITIES.index(alarm.severity), reverse=True)
    alarms = list(map(_plain, alarms))
    shelf = whole.shelf and replace(whole.shelf, reason=_cut(whole.shelf.reason))
    out = whole.out_of_service
    out = out and replace(out, reason=_cut(out.reason))
    whole = replace(whole, shelf=shelf, shelved_signals={}, out_of_service=out)
    for count in [*_halving(len(alarms)), 0]:
        kept = tuple(alarms[:count])
        yield msgspec.json.encode(replace(whole, alarms=kept, omitted=len(alarms) - len(kept)))


def heartbeat_forms(heartbeat: Heartbeat) -> Iterator[bytes]:
    yield msgspec.json.encode(heartbeat)
    heartbeat = replace(heartbeat, stopped=(), out_of_service=())
    shelves = list(heartbeat.shelved.items())
    for count in _halving(len(shelves)):
        yield msgspec.json.encode(replace(heartbeat, shelved=dict(shelves[:count])))


def answer_forms(answer: Answer) -> Iterator[bytes]:
    yield msgspec.json.encode(answer)
    yield msgspec.json.encode(replace(answer, message=_cut(answer.message)))


def _halving(count: int) -> Iterator[int]:
    yield count
    while count > 1:
        count //= 2
        yield count


def _plain(said: Said) -> Said:
    signals = tuple(replace(signal, description=None) for signal in said.signals)
    return replace(said, message=_cut(said.message), action=None, description=None, signals=signals)


def _cut(text: str) -> str:
    return text if len(text) <= _SHORT_TEXT else text[:_SHORT_TEXT] + "..."

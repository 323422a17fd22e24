"""What one message shows to `offnorm probe`: each value, and the config that would read it."""

import re
import sys
from collections.abc import Iterator

from msgspec import Struct

from offnorm_drivers.broker.address import check_topic
from offnorm_drivers.keys import values
from offnorm_drivers.mqtt.offers import Offer, is_time, offers
from offnorm_drivers.mqtt.paths import Document, Finder, compile_path
from offnorm_drivers.mqtt.payload import decode_bare, decode_json
from offnorm_drivers.mqtt.refusals import Refusal, RefusedError
from offnorm_drivers.mqtt.settings import MAX_AGE_MS
from offnorm_drivers.mqtt.stamps import as_time, is_fresh
from offnorm_drivers.mqtt.values import as_number, printable, shown
from offnorm_drivers.sparkplug.topics import NO_PROTOBUF, SparkplugTopic, has_protobuf, parse_topic

SAMPLE_CHARS = 80
_HOUSEKEEPING = re.compile(r"bdSeq|(?:Node|Device) Control/.*")
# Longer words after a number are more often a status than units.
_WITH_UNITS = re.compile(r"\s*([+-]?[0-9]+(?:\.[0-9]+)?)(?: ([^\s0-9,.]\S{0,3})|(%|°[CF]))\s*")


class FieldSeen(Struct, frozen=True, kw_only=True):
    field: str | None  # as a signal's `field` would name it; None for a bare payload
    value: int | float | None  # None unless a finite number
    text: str
    is_time: bool
    name: str  # for a signal
    config: dict[str, str]  # that signal's keys; none where it would get no readings


def fields_of(topic: str, payload: bytes, now: int) -> Iterator[FieldSeen]:
    """Raises RefusedError."""
    if sparkplug := parse_topic(topic):
        yield from _metrics_of(sparkplug, payload)
        return
    text = decode_bare(payload)
    if not text.startswith(("{", "[")):
        yield _describe(None, text, "_".join(topic.split("/")[-2:]), {"topic": topic})
        return
    document, done = Document(decode_json(payload)), set()
    for offer in offers(document):
        if offer.field in done:
            continue
        done.add(offer.field)
        # Looked up again, so that what is shown is what a signal with this field would get.
        searched = document.listed() if _is_lone_item(document, offer) else document
        if found := compile_path(offer.field)(searched):
            config = {"topic": topic, "field": offer.field}
            needs_time = offer.is_batch or len(found) > 1
            if (path := offer.time_field) and (
                needs_time or _tells_fresh_time(compile_path(path), searched, now)
            ):
                config["time_field"] = path
            if offer.quality_field:
                config["quality_field"] = offer.quality_field
            name = "_".join(offer.names) or topic.rpartition("/")[2]
            yield _describe(offer.field, found[-1][1], name, config)


def _metrics_of(topic: SparkplugTopic, payload: bytes) -> Iterator[FieldSeen]:
    if not has_protobuf():
        raise RefusedError(Refusal.MALFORMED, f"Sparkplug B {NO_PROTOBUF}")
    from offnorm_drivers.mqtt.node import decode_payload
    from offnorm_drivers.sparkplug.codec import named_metrics, value_of

    owner = {"node": topic.node} | ({"device": topic.device} if topic.device else {})
    lacks_birth = False
    for name, metric in named_metrics(decode_payload(payload).metrics, {}, is_birth=False):
        try:
            raw = value_of(metric, metric.datatype)
        except LookupError:
            name = None
        if name is None:
            lacks_birth = True
        elif topic.kind in ("BIRTH", "DATA") and not _HOUSEKEEPING.fullmatch(name):
            yield _describe(name, raw, name, owner | {"metric": name})
    if lacks_birth:
        why = "only a birth names these metrics; have the node send one while probe listens"
        raise RefusedError(Refusal.NO_BIRTH, why)


def _describe(field: str | None, raw: object, name: str, config: dict[str, str]) -> FieldSeen:
    number = as_number(raw)
    if number is None and isinstance(raw, str) and (match := _WITH_UNITS.fullmatch(raw)):
        number, config = as_number(match[1]), {**config, "units": match[2] or match[3]}
    is_finite = number is not None and abs(number) <= sys.float_info.max
    tells_time = field is not None and is_time(raw)
    return FieldSeen(
        field=field,
        value=number if is_finite else None,
        text=printable(raw[:SAMPLE_CHARS]) if isinstance(raw, str) else shown(raw),
        is_time=tells_time,
        name=printable(name),
        config=config if is_finite and not tells_time and _can_be_written(config) else {},
    )


def _is_lone_item(document: Document, offer: Offer) -> bool:
    return isinstance(document.root, dict) and offer.field.startswith("$[?")


def _tells_fresh_time(times: Finder, document: Document, now: int) -> bool:
    """With a clock that is wrong, time_field would cost every reading."""
    stamps = [as_time(raw, now) or 0 for _, raw in times(document)]
    return any(is_fresh(stamp, now, MAX_AGE_MS) for stamp in stamps)


def _can_be_written(config: dict[str, str]) -> bool:
    try:
        for text in config.values():
            values.line(text)
        if "topic" in config:
            check_topic(config["topic"])
    except ValueError:
        return False
    return True

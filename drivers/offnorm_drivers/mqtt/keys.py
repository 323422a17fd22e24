"""The config keys of an MQTT source and its signals."""

from collections.abc import Sequence
from functools import partial

from msgspec import structs

from offnorm_drivers.broker.address import check_topic, parse_broker_url
from offnorm_drivers.broker.keys import BROKER_REMEDIES, read_broker
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.contract import SourceEntry
from offnorm_drivers.durations import DAY, SECOND
from offnorm_drivers.feed import Point
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.table import Table
from offnorm_drivers.mqtt.respelling import check_path
from offnorm_drivers.mqtt.settings import MAX_AGE_MS, Metric, MqttPoint, MqttSource
from offnorm_drivers.mqtt.values import as_word
from offnorm_drivers.sparkplug.topics import NO_PROTOBUF, has_protobuf, node_filter
from offnorm_drivers.zones import find_zone

NAME = "MQTT"
URL_FORMS = ("mqtt://host", "mqtts://host")
EXAMPLE_MACHINE = "compressor-1"
_TOPIC_KEYS = ("topic", "field", "time_field", "quality_field", "good_quality")
_METRIC_KEYS = ("node", "device", "metric")
POINT_KEYS = (*_TOPIC_KEYS, *_METRIC_KEYS, "words", "hex")
MAIN_POINT_KEYS = "topic and field"
SOURCE_REMEDIES = BROKER_REMEDIES
POINT_REMEDIES = {"group": 'write the group in front of the node, as in node = "plant/edge-1"'}

parse_url = parse_broker_url


def read_source(table: Table, address: Broker | None, folder: Folder) -> MqttSource | None:
    max_age_ms = table.get("max_age", values.duration(SECOND, 30 * DAY), MAX_AGE_MS)
    timezone = table.get("timezone", _timezone)
    request_rebirth = table.get("request_rebirth", values.flag, False)
    if (broker := read_broker(table, address, folder)) is None:
        return None
    return MqttSource(
        broker=broker, max_age_ms=max_age_ms, timezone=timezone, request_rebirth=request_rebirth
    )


def check_together(sources: Sequence[SourceEntry]) -> None:
    """Sources that differ get a connection each, so they cannot disagree."""


def require_place(table: Table, source: MqttSource) -> None:
    if not any(key in table for key in ("topic", *_METRIC_KEYS)):
        table.report("topic", 'is missing; add a line such as topic = "sensors/pump-1"')


def read_point(
    table: Table, source: SourceEntry | None, machine: str, scaling: Point
) -> MqttPoint | None:
    is_metric = any(key in table for key in _METRIC_KEYS)
    point = _read_metric(table, machine) if is_metric else _read_topic(table, machine)
    words = table.get("words", _words)
    is_hex = table.get("hex", values.flag, False)
    return point and structs.replace(
        point,
        words=words,
        hex=is_hex,
        units=table.get("units", values.prose, ""),
        **structs.asdict(scaling),
    )


def _read_topic(table: Table, machine: str) -> MqttPoint | None:
    table.allow(_METRIC_KEYS)
    topic = table.get("topic", _topic)
    field, time_field, quality_field = (
        table.get(key, partial(_path, machine=machine))
        for key in ("field", "time_field", "quality_field")
    )
    for key in ("time_field", "quality_field"):
        if key in table and "field" not in table:
            table.report(key, "is for JSON payloads; add field, to name the value")
    good_quality = table.get("good_quality", _qualities) or ()
    if good_quality and "quality_field" not in table:
        table.report("good_quality", "needs quality_field, to name where the quality is")
    if topic is None:
        return None
    return MqttPoint(
        topic=topic.replace("{machine}", machine),
        field=field,
        time_field=time_field,
        quality_field=quality_field,
        good_quality=good_quality,
    )


def _read_metric(table: Table, machine: str) -> MqttPoint | None:
    table.refuse(_TOPIC_KEYS, "does not go with node, device and metric, which are for Sparkplug B")
    node = table.require("node", _node, '"plant/edge-1"')
    device = table.get("device", _sparkplug_id)
    name = table.require("metric", values.line, '"Pressure"')
    if not has_protobuf():
        table.report("metric", NO_PROTOBUF)
    if node is None or name is None:
        return None
    metric = Metric(
        node=node.replace("{machine}", machine),
        device=device and device.replace("{machine}", machine),
        name=name.replace("{machine}", machine),
    )
    return MqttPoint(topic=node_filter(metric.node), metric=metric)


def _node(value: object) -> str:
    if len(ids := (node := values.line(value)).split("/")) != 2:
        raise ValueError(f'{values.show(node)} is not a group and a node; write "plant/edge-1"')
    return "/".join(map(_sparkplug_id, ids))


def _sparkplug_id(value: object) -> str:
    if set(name := values.line(value)) & set("/+#"):
        raise ValueError(f"{values.show(name)} is no Sparkplug id, which holds no /, + or #")
    return name


def _topic(value: object) -> str:
    check_topic(topic := values.line(value))
    return topic


def _path(value: object, machine: str) -> str:
    path = values.line(value).replace("{machine}", machine)
    try:
        check_path(path)
    except ValueError as error:
        raise ValueError(f"{values.show(path)} {error}") from None
    return path


def _timezone(value: object) -> str:
    if find_zone(name := values.line(value)) is None:
        raise ValueError(
            f'{values.show(name)} is not a zone; write "Europe/Berlin", "UTC" or "+01:00"'
        )
    return name


def _qualities(value: object) -> tuple[str, ...]:
    found = [as_word(each) for each in (value if isinstance(value, list) else [value])]
    if not found or not all(found):
        raise ValueError('write a list of whole numbers or words, such as [0] or ["valid"]')
    return tuple(filter(None, found))


def _words(value: object) -> dict[str, int | float]:
    return {as_word(word) or "": number for word, number in values.words(value).items()}

"""The config keys of an MQTT source and its signals."""

from collections.abc import Sequence

from offnorm_drivers.broker.address import check_topic, parse_broker_url
from offnorm_drivers.broker.keys import BROKER_REMEDIES, read_broker
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.contract import SourceEntry
from offnorm_drivers.durations import DAY, SECOND
from offnorm_drivers.feed import Point
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.table import Table
from offnorm_drivers.mqtt.settings import MqttPoint, MqttSource

NAME = "MQTT"
URL_FORMS = ("mqtt://host", "mqtts://host")
EXAMPLE_MACHINE = "compressor-1"
POINT_KEYS = ("topic", "field", "time_field")
MAIN_POINT_KEYS = "topic and field"
SOURCE_REMEDIES = BROKER_REMEDIES
POINT_REMEDIES: dict[str, str] = {}

parse_url = parse_broker_url


def read_source(table: Table, address: Broker | None, folder: Folder) -> MqttSource | None:
    max_age_ms = table.get("max_age", values.duration(SECOND, 30 * DAY))
    if (broker := read_broker(table, address, folder)) is None:
        return None
    if max_age_ms is None:
        return MqttSource(broker=broker)
    return MqttSource(broker=broker, max_age_ms=max_age_ms)


def check_together(sources: Sequence[SourceEntry]) -> None:
    """Sources that differ get a connection each, so they cannot disagree."""


def require_place(table: Table, source: MqttSource) -> None:
    if "topic" not in table:
        table.report("topic", 'is missing; add a line such as topic = "sensors/pump-1"')


def read_point(
    table: Table, source: SourceEntry | None, machine: str, scaling: Point
) -> MqttPoint | None:
    topic = table.get("topic", _topic)
    field = table.get("field", values.line)
    time_field = table.get("time_field", values.line)
    if time_field and "field" not in table:
        table.report("time_field", "is for JSON payloads; add field, to name the value")
    if topic is None:
        return None
    return MqttPoint(
        topic=topic.replace("{machine}", machine),
        field=field and field.replace("{machine}", machine),
        time_field=time_field,
        scale=scaling.scale,
        offset=scaling.offset,
        sentinels=scaling.sentinels,
    )


def _topic(value: object) -> str:
    check_topic(topic := values.line(value))
    return topic

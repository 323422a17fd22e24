"""What to take from a broker's messages."""

from typing import ClassVar

from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.feed import Feed, Point, Source


class MqttPoint(Point, frozen=True, kw_only=True):
    topic: str
    field: str | None = None  # a dotted path into a JSON payload; None for a bare number
    time_field: str | None = None

    @property
    def place(self) -> str:
        return " ".join(filter(None, [self.topic, self.field]))

    @property
    def meaning(self) -> list[object]:
        return [self.topic, self.field]


class MqttSource(Source, frozen=True, kw_only=True):
    driver: ClassVar[str] = "mqtt"

    broker: Broker
    max_age_ms: int = 300_000  # a reading whose own timestamp is older is not fresh

    @property
    def url(self) -> str:
        return broker_url(self.broker)

    @property
    def location(self) -> list[object]:
        return [self.broker.host, self.broker.port]


MqttFeed = Feed[MqttSource, MqttPoint]

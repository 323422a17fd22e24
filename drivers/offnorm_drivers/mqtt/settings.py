"""What to take from a broker's messages."""

from typing import ClassVar

from msgspec import Struct

from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.feed import Feed, Point, Source

MAX_AGE_MS = 300_000


class Metric(Struct, frozen=True, kw_only=True):
    """Of Sparkplug B."""

    node: str  # with its group, as in "plant/edge-1"
    device: str | None = None
    name: str

    @property
    def owner(self) -> str:
        return "/".join(filter(None, [self.node, self.device]))


class MqttPoint(Point, frozen=True, kw_only=True):
    topic: str  # for a metric, the filter of its node's messages
    metric: Metric | None = None
    field: str | None = None  # a path into a JSON payload; None for a bare value
    time_field: str | None = None
    quality_field: str | None = None
    good_quality: tuple[str, ...] = ()  # in lower case, as are the words; () for the usual ones
    words: dict[str, int | float] | None = None
    hex: bool = False
    units: str = ""  # which may follow a number in text

    @property
    def place(self) -> str:
        return " ".join(filter(None, self.address))

    @property
    def address(self) -> tuple[str, str | None]:
        return (self.metric.owner, self.metric.name) if self.metric else (self.topic, self.field)

    @property
    def meaning(self) -> list[object]:
        # Adding a word makes bad readings good, and leaves the others as they were.
        return [*self.address, *["hex"] * self.hex]


class MqttSource(Source, frozen=True, kw_only=True):
    driver: ClassVar[str] = "mqtt"

    broker: Broker
    max_age_ms: int = MAX_AGE_MS  # a reading whose own timestamp is older is not fresh
    timezone: str | None = None  # of timestamps that name none; None for the gateway's
    request_rebirth: bool = False

    @property
    def url(self) -> str:
        return broker_url(self.broker)

    @property
    def location(self) -> list[object]:
        return [self.broker.host, self.broker.port]


MqttFeed = Feed[MqttSource, MqttPoint]

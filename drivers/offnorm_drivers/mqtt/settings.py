"""What to take from a broker's messages."""

from msgspec import Struct

from offnorm_drivers.broker.settings import Broker


class MqttPoint(Struct, frozen=True, kw_only=True):
    topic: str
    field: str | None = None  # a dotted path into a JSON payload; None for a bare number
    time_field: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    sentinels: tuple[int | float, ...] = ()  # raw values that mean "no reading"


class MqttSource(Struct, frozen=True, kw_only=True):
    broker: Broker
    max_age_ms: int = 300_000  # a reading whose own timestamp is older is not fresh


class MqttFeed(Struct, frozen=True, kw_only=True):
    """One source of one machine, with its points keyed by the signal's position."""

    machine: str
    name: str
    source: MqttSource
    points: dict[int, MqttPoint]

"""How to reach a broker, and what to take from its messages."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec import Struct


@dataclass(frozen=True, kw_only=True)
class Broker:
    host: str
    port: int = 1883
    tls: bool = False
    verify: bool = True
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    username: str | None = None
    # Read at each connection, so the secret is in no settings object and can be rotated.
    password_file: Path | None = None
    version: Literal["5", "3.1.1"] = "5"
    keepalive_s: int = 60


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

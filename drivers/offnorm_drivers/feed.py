"""What a driver is given to read, as far as the agent needs to understand it."""

from typing import ClassVar, Generic, NamedTuple, TypeVar

from msgspec import Struct


class Source(Struct, frozen=True, kw_only=True):
    """A device or broker. Each driver adds its own settings."""

    driver: ClassVar[str]  # its package in offnorm_drivers

    @property
    def url(self) -> str:
        """For messages: it holds no login."""
        raise NotImplementedError

    @property
    def link(self) -> str:
        """The same for sources that one converter, bus or broker can cut off together."""
        return self.url

    @property
    def location(self) -> list[object]:
        """The parts of the URL that version 0.1.0 counted in a signal's meaning."""
        raise NotImplementedError

    @property
    def meaning(self) -> list[object]:
        """What else decides whose numbers these are."""
        return []

    @property
    def period_ms(self) -> int | None:
        """None where the device decides when to send."""
        return None

    @property
    def stall_ms(self) -> float:
        """How long one lost reply can hold up readings, with room to spare."""
        return 0


class Reach(NamedTuple):
    kind: str  # such as "int16"
    least: float
    most: float


class Point(Struct, frozen=True, kw_only=True):
    """Where a signal's value is in its source. Each driver adds its own settings."""

    scale: float = 1.0
    offset: float = 0.0
    sentinels: tuple[int | float, ...] = ()  # raw values that mean "no reading"

    def scaled(self, raw: float) -> float:
        return raw * self.scale + self.offset

    @property
    def place(self) -> str:
        """For people."""
        raise NotImplementedError

    @property
    def meaning(self) -> list[object]:
        """What decides the raw value. Baselines are stored under it, so list a new key only where
        it is set."""
        raise NotImplementedError

    @property
    def reach(self) -> Reach | None:
        """The raw values that it can have, where they are whole numbers within known bounds."""
        return None


SomeSource = TypeVar("SomeSource", bound=Source, covariant=True)
SomePoint = TypeVar("SomePoint", bound=Point)


class Feed(Struct, Generic[SomeSource, SomePoint], frozen=True, kw_only=True):
    """One source of one machine, with its points keyed by the signal's position."""

    machine: str
    name: str
    source: SomeSource
    points: dict[int, SomePoint]

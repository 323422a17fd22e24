"""What a driver hands to `check` and `probe`, which do the printing."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from offnorm_drivers.feed import Point

Data = TypeVar("Data", covariant=True)

VALUE_HEADERS = ("scaling", "units", "limits")


class Grid(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]


class Complaint(NamedTuple):
    """A line for standard error."""

    text: str


Output = str | Grid | Complaint  # a str is one line


class Shown(Struct, Generic[Data], frozen=True):
    data: Data  # for --json
    output: Sequence[Output]
    succeeded: bool = True


class PlannedSignal(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    point: Point | None
    units: str
    reference: str | None = None  # its place as a manual would print it
    low: float | None = None
    warn_low: float | None = None
    warn_high: float | None = None
    high: float | None = None
    only_running: bool = False

    def value_cells(self) -> tuple[str, str, str]:
        """Under VALUE_HEADERS."""
        point = self.point or Point()
        scaling = [f"x{point.scale:.12g}"] * (point.scale != 1)
        scaling += [f"{point.offset:+.12g}"] * (point.offset != 0)
        levels = ((key, getattr(self, key)) for key in ("low", "warn_low", "warn_high", "high"))
        limits = [f"{key} {level:.12g}" for key, level in levels if level is not None]
        limits += ["only while running"] * self.only_running
        return " ".join(scaling), self.units, ", ".join(limits)


class PointRead(Struct, frozen=True, kw_only=True):
    value: int | float | None
    words: list[int] = []
    problem: str | None = None
    hints: list[str] = []


class FeedRead(Struct, frozen=True, kw_only=True):
    problem: str | None
    points: dict[int, PointRead]  # by the signal's position
    hints: list[str] = []
    from_daemon: bool = False  # its latest readings stand in, as it holds the bus
    heard: Shown[object] | None = None  # what else the source sent


def printable(text: str) -> str:
    """Text from elsewhere must not steer the terminal."""
    return text if text.isprintable() else repr(text)[1:-1]

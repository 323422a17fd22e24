"""What the agent asks of a driver."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from msgspec import Struct

if TYPE_CHECKING:  # `offnorm status` reads SourceHealth, and should not wait for numpy
    from offnorm_drivers.block import Block, Delay

Clock = Callable[[], int]  # milliseconds since the epoch, for stamping readings and nothing else
Deliver = Callable[["Block"], None]  # never blocks, and may be called from any thread
Latest = Mapping[int, tuple[int, float]]  # the time and value of a reading, by signal's position
# Of a machine's signals, the latest stored readings that are at most so many milliseconds old.
Recall = Callable[[str, Collection[int], int], Latest]
Notes = dict[Any, Any]  # of numbers, texts and lists of them. A note that is set to None is deleted
# The note that begins with when its owner last listened. A keeper carries that moment, in seconds
# of the monotonic clock, over a reboot.
LISTENED = "#"


def recall_nothing(machine: str, signals: Collection[int], within_ms: int) -> Latest:
    return {}


class Keeper:
    """Saves from a crash what a driver cannot read a second time. This one keeps nothing."""

    def notes(self, owner: str) -> Notes:
        """All that this owner has noted, also before a restart."""
        return {}

    def keeping(
        self,
        owner: str,
        blocks: Sequence["Block"],
        notes: Notes,
        delivered: bool,
        delay: "Delay | None" = None,
    ) -> AbstractContextManager[None]:
        """On entry both are safe, or neither. With `delivered`, deliver the blocks inside it:
        they take the place of all that the owner had kept ahead of delivery. `delay` is
        for blocks that are still to be spread over an outage.
        """
        return nullcontext()


class SourceHealth(Struct, frozen=True, kw_only=True):
    machine: str
    source: str
    problem: str | None = None  # why nothing can be read now
    warnings: tuple[str, ...] = ()  # such as a certificate near expiry
    counts: dict[str, int] = {}  # since the driver started: polls, skipped_polls, messages, ...


class SignalNotes(NamedTuple):
    """What a working source knows of signals that give no readings, by their positions."""

    machine: str
    source: str
    causes: Mapping[int, str]  # faults, such as a wrong clock
    held: Collection[int]  # the source vouches that the last value still holds


class Driver(Protocol):
    def start(self) -> None:
        """Returns at once, whether or not any device answers."""

    def stop(self) -> None:
        """Nothing is delivered once this has returned."""

    def alive(self) -> bool:
        """False when a worker has died or hung, and never because a device is unreachable."""

    def health(self) -> list[SourceHealth]: ...

    def notes(self) -> list[SignalNotes]: ...

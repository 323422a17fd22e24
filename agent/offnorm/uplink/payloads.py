"""The payloads that exist only on the broker, and the reading of payloads that others wrote."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from offnorm.alarms.events import MachineState
from offnorm.alarms.figures import Count
from offnorm.status import SignalState

T = TypeVar("T")
Word = Annotated[str, Meta(max_length=256)]

LARGEST_ARRIVAL = 2**21  # bytes; one retained message could otherwise fill a poor link for hours
MISSED_HEARTBEATS = 3  # a gateway that has been quiet for this many periods counts as gone


class Heartbeat(Struct, frozen=True, kw_only=True):
    """The retained status of a gateway: its heartbeat, its goodbye and its last will."""

    schema: int = 1
    gateway: Word
    online: bool
    reason: Literal["stopped", "lost"] | None = None  # why it is offline
    time: Word
    started: Word
    instance: Word
    period_ms: Annotated[int, Meta(gt=0, lt=2**53)]
    version: Word
    config_hash: Word
    degraded: bool
    machines: Count
    signals: dict[SignalState, Count]
    stopped: tuple[Word, ...] = ()  # machines, which are not judged meanwhile
    shelved: dict[str, Word]
    out_of_service: tuple[Word, ...] = ()
    accepts_orders: bool | None = None  # None from version 0.1.0
    queued_events: Count
    lost_events: Count
    twins: tuple[Word, ...] = ()  # other instances that are running under this name


class PublishedState(MachineState, frozen=True, kw_only=True):
    """A machine's active alarms as of event `seq`."""

    instance: Word  # as in the status; any other is left over from an earlier installation
    unwatched: dict[SignalState, Count] | None  # None where there are no counts
    omitted: Count = 0  # alarms left out to fit the broker's packet size


class Answer(Struct, frozen=True, kw_only=True):
    """The result of an order."""

    schema: int = 1
    gateway: str
    id: str | None  # None where the order had no usable id
    ok: bool
    message: str
    repeated: bool = False
    pending: bool = False
    time: str


def decode(payload: bytes, kind: type[T]) -> T:
    """Raises ValueError with the cause, whatever the bytes are."""
    try:
        return msgspec.json.decode(payload, type=kind)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None


def decode_or_none(payload: bytes, kind: type[T]) -> T | None:
    try:
        return decode(payload, kind)
    except ValueError:
        return None

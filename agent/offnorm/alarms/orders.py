"""What an operator can ask of a running gateway."""

from typing import Literal

from msgspec import Struct

from offnorm.times import DAY, format_time

Action = Literal[
    "ack", "accept", "shelve", "unshelve", "out-of-service", "in-service", "relearn", "test-alarm"
]
Noted = Literal["config", "restore"]  # in the journal, though they are not orders
Verdict = Literal["real", "false"]

LONGEST_SHELF_MS = 7 * DAY


class Order(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str  # an order is carried out once, however often its id arrives
    action: Action | Noted
    by: str
    reason: str = ""
    alarm: str | None = None  # ack, accept
    undo: bool = False  # accept
    verdict: Verdict | None = None  # ack
    machine: str | None = None  # every other action
    duration_ms: int | None = None  # shelve
    limits: bool = False  # shelve: cover fixed limits too
    signals: tuple[str, ...] = ()  # shelve, unshelve, relearn: none means the whole machine
    last_ms: int | None = None  # relearn: from this much of the buffer
    like: str | None = None  # relearn: from this machine


class Lesson(Struct, frozen=True, kw_only=True):
    """Baselines that were learned elsewhere."""

    baselines: bytes
    meanings: dict[str, str]  # of the signals that have one
    origin: str
    remarks: list[str] = []


class LocalOrder(Order, frozen=True, kw_only=True):
    """Only on the gateway can an order bring what was learned from a file."""

    lesson: Lesson | None = None


def outcome_id(order_id: str) -> str:
    """Of the journal entry that ends an order which was pending."""
    return f"{order_id} (outcome)"


class OrderResult(Struct, frozen=True, kw_only=True):
    ok: bool
    message: str
    repeated: bool = False  # the answer given when this id first arrived
    pending: bool = False  # it has begun; the same id gets the outcome once there is one


class JournalEntry(Struct, frozen=True, kw_only=True):
    time: str
    order: Order
    result: OrderResult


def note(entry_id: str, what: Noted, machine: str, message: str, now: int) -> JournalEntry:
    order = Order(id=entry_id, action=what, by="", machine=machine)
    return JournalEntry(
        time=format_time(now), order=order, result=OrderResult(ok=True, message=message)
    )

"""What an operator can ask of a running gateway."""

from typing import Literal

from msgspec import Struct

from offnorm.times import DAY, format_time

Action = Literal[
    "ack", "shelve", "unshelve", "out-of-service", "in-service", "relearn", "test-alarm"
]
Noted = Literal["config", "restore"]  # in the journal, though they are not orders
Verdict = Literal["real", "false"]

LONGEST_SHELF_MS = 7 * DAY


class Order(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str  # an order is carried out once, however often its id arrives
    action: Action | Noted
    by: str
    reason: str = ""
    alarm: str | None = None  # ack
    verdict: Verdict | None = None  # ack
    machine: str | None = None  # every other action
    duration_ms: int | None = None  # shelve
    limits: bool = False  # shelve: cover fixed limits too
    signals: tuple[str, ...] = ()  # shelve, unshelve, relearn: none means the whole machine


class OrderResult(Struct, frozen=True, kw_only=True):
    ok: bool
    message: str
    repeated: bool = False  # the answer given when this id first arrived


class JournalEntry(Struct, frozen=True, kw_only=True):
    time: str
    order: Order
    result: OrderResult


def note(entry_id: str, what: Noted, machine: str, message: str, now: int) -> JournalEntry:
    order = Order(id=entry_id, action=what, by="", machine=machine)
    return JournalEntry(
        time=format_time(now), order=order, result=OrderResult(ok=True, message=message)
    )

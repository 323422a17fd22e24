"""Orders that arrive over MQTT: which are passed to the engine, and what each is answered."""

from collections import Counter
from collections.abc import Callable
from queue import SimpleQueue
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import asdict

from offnorm.alarms.orders import Action, Order, OrderResult
from offnorm.alarms.wording import name_list
from offnorm.times import format_time
from offnorm.uplink.allowance import Allowance
from offnorm.uplink.payloads import Answer, decode, decode_or_none
from offnorm_drivers.driver import Clock

Submit = Callable[[Order, Callable[[OrderResult], None]], None]
Name = Annotated[str, Meta(min_length=1, max_length=128)]

LARGEST_ORDER = 64 * 1024
ORDERS_PER_S = 5
ORDER_BURST = 100
_LONGEST_CAUSE = 200
_NEEDS: dict[Action, tuple[str, ...]] = {
    "ack": ("alarm",),
    "accept": ("alarm",),
    "shelve": ("machine", "duration_ms"),
}
# Ignoring one of these would do more than was meant, such as take a machine out for one signal.
_ONLY_FOR: dict[str, tuple[Action, ...]] = {
    "alarm": ("ack", "accept"),
    "undo": ("accept",),
    "last_ms": ("relearn",),
    "like": ("relearn",),
    "verdict": ("ack",),
    "duration_ms": ("shelve",),
    "limits": ("shelve",),
    "signals": ("shelve", "unshelve", "relearn"),
}


class RemoteOrder(Order, frozen=True, kw_only=True):
    """An operator's order to a gateway."""

    id: Name
    action: Action
    by: Name
    reason: Annotated[str, Meta(max_length=1000)] = ""
    alarm: Annotated[str, Meta(max_length=512)] | None = None
    machine: Name | None = None
    like: Name | None = None

    def __post_init__(self) -> None:
        for name in _NEEDS.get(self.action, ("machine",)):
            if getattr(self, name) is None:
                raise ValueError(f"{self.action} needs `{name}`")
        for name, actions in _ONLY_FOR.items():
            if getattr(self, name) and self.action not in actions:
                own = name_list(actions)
                raise ValueError(f"`{name}` is only for {own}; leave it out of {self.action}")


class _Identified(Struct):
    id: Name


class OrderDesk:
    def __init__(
        self, gateway: str, submit: Submit, clock: Clock, wake: Callable[[], None]
    ) -> None:
        self._gateway = gateway
        self._submit = submit
        self._clock = clock
        self._wake = wake
        self._orders = Allowance(ORDER_BURST, ORDERS_PER_S)
        # Refusals have a limit too, or a flood would be echoed up the gateway's link.
        self._refusals = Allowance(ORDER_BURST, ORDERS_PER_S)
        # Bounded by the order rate. It is filled from the engine's thread.
        self._results: SimpleQueue[tuple[str | None, OrderResult]] = SimpleQueue()
        self.counts: Counter[str] = Counter()

    def receive(self, payload: bytes, retained: bool, clash: str | None, now: float) -> None:
        if not payload and retained:
            return  # someone is deleting a retained order
        try:
            order = self._admit(payload, retained, clash, now)
        except ValueError as error:
            self.counts["orders_refused"] += 1
            if self._refusals.take(now):
                message = f"Refused: {str(error)[:_LONGEST_CAUSE]}"
                self._results.put((_id_of(payload), OrderResult(ok=False, message=message)))
            return
        self.counts["orders_received"] += 1

        def done(result: OrderResult) -> None:
            self._results.put((order.id, result))
            self._wake()

        self._submit(order, done)

    def take_answers(self) -> list[Answer]:
        answers = []
        while not self._results.empty():
            order_id, result = self._results.get()
            time = format_time(self._clock())
            answers.append(Answer(gateway=self._gateway, id=order_id, time=time, **asdict(result)))
        return answers

    def _admit(self, payload: bytes, retained: bool, clash: str | None, now: float) -> Order:
        if len(payload) > LARGEST_ORDER:
            raise ValueError(f"an order may have at most {LARGEST_ORDER} bytes")
        if retained:
            raise ValueError("a retained order is never carried out; send it without retain")
        order = decode(payload, RemoteOrder)
        if clash:
            raise ValueError(clash)
        if not self._orders.take(now):
            raise ValueError(f"more than {ORDERS_PER_S} orders a second; send it again later")
        return Order(**asdict(order))


def _id_of(payload: bytes) -> str | None:
    identified = decode_or_none(payload, _Identified) if len(payload) <= LARGEST_ORDER else None
    return identified.id if identified else None

"""The one way from other threads to the thread that owns the engine."""

from collections.abc import Callable
from threading import Event, Lock
from typing import cast

from offnorm.alarms.orders import Order, OrderResult
from offnorm.control import Request
from offnorm.status import Status
from offnorm_drivers.block import Block

MOST_READINGS = 1_000_000
MOST_BLOCKS = 50_000
MOST_REQUESTS = 200

Reply = Callable[[OrderResult | Status], None]


class Inbox:
    def __init__(self) -> None:
        self.readings_taken = self.readings_dropped = 0
        self._lock, self._asked = Lock(), Event()
        self._blocks: list[Block] = []
        self._readings = 0
        self._requests: list[tuple[Request, Reply]] = []

    def deliver(self, block: Block) -> None:
        with self._lock:
            if self._readings + len(block) > MOST_READINGS or len(self._blocks) >= MOST_BLOCKS:
                self.readings_dropped += len(block)
            else:
                self._blocks.append(block)
                self._readings += len(block)

    def ask(self, request: Request, reply: Reply) -> None:
        with self._lock:
            if len(self._requests) < MOST_REQUESTS:
                self._requests.append((request, reply))
                self._asked.set()
                return
        reply(OrderResult(ok=False, message="The gateway is busy; try again."))

    def order(self, order: Order, reply: Callable[[OrderResult], None]) -> None:
        self.ask(order, cast(Reply, reply))  # an order is only ever answered with a result

    def wait(self, seconds: float) -> None:
        """Only a request ends the wait early: readings are cheaper to handle a few at a time."""
        self._asked.wait(seconds)

    def take_blocks(self) -> list[Block]:
        """One block for each machine that has readings waiting."""
        with self._lock:
            blocks, self._blocks = self._blocks, []
            self.readings_taken += self._readings
            self._readings = 0
        by_machine: dict[str, list[Block]] = {}
        for block in blocks:
            by_machine.setdefault(block.machine, []).append(block)
        return [Block.join(own) for own in by_machine.values()]

    def take_requests(self) -> list[tuple[Request, Reply]]:
        with self._lock:
            requests, self._requests = self._requests, []
            self._asked.clear()
        return requests

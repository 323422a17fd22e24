"""The one way from other threads to the thread that owns the engine."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Lock
from time import monotonic
from typing import cast

import numpy as np
from numpy.typing import NDArray

from offnorm.alarms.orders import Order, OrderResult
from offnorm.control import Request
from offnorm.status import Status
from offnorm_drivers.block import Block
from offnorm_drivers.driver import Clock

MOST_READINGS = 1_000_000
MOST_BLOCKS = 50_000
MOST_REQUESTS = 200

Reply = Callable[[OrderResult | Status], None]


class Inbox:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.readings_taken = self.readings_dropped = 0
        self._lock = Lock()
        self._bell: SimpleQueue[bool] = SimpleQueue()  # True where it is urgent
        self._blocks: list[tuple[Block, int]] = []
        self._readings = 0
        self._requests: list[tuple[Request, Reply]] = []

    def deliver(self, block: Block) -> None:
        with self._lock:
            if self._readings + len(block) > MOST_READINGS or len(self._blocks) >= MOST_BLOCKS:
                self.readings_dropped += len(block)
            else:
                if not self._blocks:
                    self._bell.put(False)
                self._blocks.append((block, self._clock()))
                self._readings += len(block)

    def ask(self, request: Request, reply: Reply) -> None:
        with self._lock:
            if len(self._requests) < MOST_REQUESTS:
                self._requests.append((request, reply))
                self.wake()
                return
        reply(OrderResult(ok=False, message="The gateway is busy; try again."))

    def order(self, order: Order, reply: Callable[[OrderResult], None]) -> None:
        self.ask(order, cast(Reply, reply))  # an order is only ever answered with a result

    def wake(self) -> None:
        """Safe in a signal handler."""
        self._bell.put(True)

    def wait(self, longest_s: float, gathering_s: float) -> None:
        """Until a request, or a while after a reading: they are cheaper to handle together."""
        end = monotonic() + longest_s
        with suppress(Empty):
            while not self._bell.get(timeout=max(0, end - monotonic())):
                end = min(end, monotonic() + gathering_s)

    def take_blocks(self) -> Iterator[tuple[Block, NDArray[np.int64]]]:
        """A block for each machine's readings, one for its backfill, and when each arrived."""
        with self._lock:
            blocks, self._blocks = self._blocks, []
            self.readings_taken += self._readings
            self._readings = 0
        return _joined(blocks)

    def take_requests(self) -> list[tuple[Request, Reply]]:
        """Take the blocks next: those that came before this will not end a wait."""
        with self._lock:
            requests, self._requests = self._requests, []
            while not self._bell.empty():
                self._bell.get()
        return requests


def _joined(blocks: list[tuple[Block, int]]) -> Iterator[tuple[Block, NDArray[np.int64]]]:
    by_machine: dict[tuple[str, bool], list[tuple[Block, int]]] = {}
    for block, arrived in blocks:
        by_machine.setdefault((block.machine, block.backfill), []).append((block, arrived))
    for own in by_machine.values():
        parts, arrivals = zip(*own, strict=True)
        yield Block.join(parts), np.array(arrivals).repeat([len(part) for part in parts])

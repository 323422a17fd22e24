"""The drivers that a gateway's settings call for."""

from collections.abc import Sequence
from functools import partial

from offnorm.config.settings import Gateway
from offnorm.daemon.recall import latest_stored
from offnorm_drivers.driver import Clock, Deliver, Driver, Keeper, SignalNotes, SourceHealth
from offnorm_drivers.registry import DRIVERS, runtime_of


class Sources:
    def __init__(self, deliver: Deliver, clock: Clock, client_prefix: str, keeper: Keeper) -> None:
        self._keeper = keeper
        self._deliver, self._clock, self._client_prefix = deliver, clock, client_prefix
        self._running: dict[str, tuple[Sequence[object], Driver]] = {}

    def stop(self, keep_for: Gateway | None = None) -> None:
        """Stop every driver, or only those whose work is different under `keep_for`."""
        for protocol, (work, driver) in list(self._running.items()):
            if keep_for is None or keep_for.feeds(protocol) != work:
                driver.stop()
                del self._running[protocol]

    def start(self, gateway: Gateway) -> None:
        """A driver that no machine uses is not even imported, to save its memory."""
        for protocol in DRIVERS:
            if protocol not in self._running and (feeds := gateway.feeds(protocol)):
                make_driver = runtime_of(protocol).make_driver
                recall = partial(latest_stored, gateway.data_dir, self._clock)
                driver = make_driver(
                    feeds, self._deliver, self._clock, self._client_prefix, recall, self._keeper
                )
                driver.start()
                self._running[protocol] = feeds, driver

    def dead(self) -> list[str]:
        return [protocol for protocol, (_, driver) in self._running.items() if not driver.alive()]

    def health(self) -> list[SourceHealth]:
        return [health for _, driver in self._running.values() for health in driver.health()]

    def notes(self) -> list[SignalNotes]:
        return [notes for _, driver in self._running.values() for notes in driver.notes()]

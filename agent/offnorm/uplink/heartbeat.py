"""When a gateway reports on itself, and whether another gateway is using its name."""

import logging
from collections.abc import Callable
from math import inf
from typing import Literal

from msgspec.structs import replace

from offnorm.status import Vitals
from offnorm.times import SECOND, format_time
from offnorm.uplink.allowance import Allowance
from offnorm.uplink.payloads import MISSED_HEARTBEATS, Heartbeat
from offnorm.uplink.vitals import count_signals, unknown
from offnorm_drivers.driver import Clock

log = logging.getLogger(__name__)

# A change is reported at once, but one that keeps flapping only this often.
PROMPT_BURST = 5
PROMPT_EVERY_S = 30.0
MOST_TWINS = 8
ANSWER_S = 10.0  # within which a twin answers a heartbeat


class Pulse:
    """Times are monotonic seconds. The clock only stamps messages."""

    def __init__(
        self,
        gateway: str,
        instance: str,
        period_ms: int,
        clock: Clock,
        on_copy: Callable[[], None],
        accepts_orders: bool = False,
    ) -> None:
        """`on_copy` is called when another process seems to have this very instance id."""
        self._on_copy, self._accepts_orders = on_copy, accepts_orders
        self._gateway = gateway
        self.instance = instance
        self._period_ms = period_ms
        self._clock = clock
        self._started = format_time(clock())
        self._sent: Heartbeat | None = None
        self._no_news: object = None  # what was last found to say no more than `_sent`
        self._due = -inf
        self._prompts = Allowance(PROMPT_BURST, 1 / PROMPT_EVERY_S)
        self._overwritten = False
        self._suspect_until = -inf
        self._twins: dict[tuple[str, str], float] = {}  # to the time at which each counts as gone

    def connected(self) -> None:
        self._due = -inf

    def beat(self, vitals: Vitals, now: float) -> Heartbeat | None:
        """The heartbeat to send now, if any."""
        self._forget([twin for twin, gone in self._twins.items() if now > gone])
        facts = vitals, sorted(self._twins)
        if now < self._due and not self._overwritten and facts == self._no_news:
            return None
        heartbeat = self._heartbeat(vitals)
        news = self._overwritten or self._sent is None or _gist(heartbeat) != _gist(self._sent)
        self._no_news = None if news else facts
        if now < self._due and not (news and self._prompts.take(now)):
            return None
        self._sent, self._overwritten = heartbeat, False
        self._due = now + self._period_ms / SECOND
        return heartbeat

    def offline(self, vitals: Vitals, reason: Literal["stopped", "lost"]) -> Heartbeat:
        """Without shelves, which go out of date and could make a will too large to connect."""
        last = self._heartbeat(unknown(vitals))
        return replace(last, online=False, reason=reason, shelved={}, out_of_service=(), twins=())

    def heard(self, status: Heartbeat, retained: bool, now: float) -> None:
        """Takes a message from the gateway's own status topic."""
        sender = (status.instance, status.started)
        if self.wrote(status):
            self._overwritten |= not (status.online or retained)  # an old connection's will
            return
        if status.instance == self.instance and (not retained or status.started > self._started):
            self._on_copy()
        if retained:
            # It may be all that is left of a gateway that this one replaced, so it is no clash.
            if status.instance != self.instance and (status.online or self._sent):
                wait_s = min(ANSWER_S, MISSED_HEARTBEATS * status.period_ms / SECOND)
                self._suspect_until = now + wait_s
            return
        self._suspect_until = -inf
        if not status.online:
            self._forget([sender] if sender in self._twins else [])
            self._overwritten = True
        elif sender in self._twins or len(self._twins) < MOST_TWINS:
            if not self._twins:
                log.error("another gateway is running under the name %s", self._gateway)
            self._twins[sender] = now + MISSED_HEARTBEATS * status.period_ms / SECOND
            self._overwritten |= self.instance not in status.twins

    def wrote(self, status: Heartbeat) -> bool:
        return (status.instance, status.started) == (self.instance, self._started)

    def contested(self, now: float) -> bool:
        """Another gateway has this name, or has not yet had the time to say so."""
        return bool(self._twins) or now < self._suspect_until

    def overwritten(self) -> None:
        """Something retained was deleted or written over."""
        self._overwritten = True

    def clash(self) -> str | None:
        if not self._twins:
            return None
        return f'another gateway is also named "{self._gateway}"; rename one in its gateway.toml'

    def _forget(self, twins: list[tuple[str, str]]) -> None:
        for twin in twins:
            del self._twins[twin]
        if twins and not self._twins:
            log.info("no other gateway is running under the name %s any more", self._gateway)

    def _heartbeat(self, vitals: Vitals) -> Heartbeat:
        return Heartbeat(
            gateway=self._gateway,
            online=True,
            time=format_time(self._clock()),
            started=self._started,
            instance=self.instance,
            period_ms=self._period_ms,
            version=vitals.version,
            config_hash=vitals.config_hash,
            degraded=vitals.degraded,
            machines=len(vitals.signals),
            signals=count_signals(vitals),
            stopped=tuple(name for name, counts in vitals.signals.items() if counts.get("stopped")),
            shelved=vitals.shelved,
            out_of_service=vitals.out_of_service,
            accepts_orders=self._accepts_orders,
            queued_events=vitals.queued_events,
            lost_events=vitals.lost_events,
            twins=tuple(sorted({instance for instance, _ in self._twins})),
        )


def _gist(heartbeat: Heartbeat) -> Heartbeat:
    """What is worth an early heartbeat. A machine's starts and stops are not."""
    signals = dict(heartbeat.signals)
    signals["watching"] += signals.pop("stopped")
    # A passing event is no news, but the end of a backlog is.
    backlog = heartbeat.queued_events >= 10
    return replace(heartbeat, time="", signals=signals, stopped=(), queued_events=int(backlog))

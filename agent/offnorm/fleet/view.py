"""Turns status and state messages into a report. It is given the time, and knows no network."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

from offnorm.alarms.events import Alarm, OutOfService
from offnorm.alarms.figures import Figures
from offnorm.config.settings import Template
from offnorm.status import SignalState
from offnorm.times import MINUTE, SECOND, format_time, parse_time, rough_duration
from offnorm.uplink.payloads import MISSED_HEARTBEATS, Heartbeat, PublishedState, decode

MOST_TOPICS = 100_000
_GRACE_MS = 5 * SECOND  # for a slow link and slightly different clocks
_CLOCK_AHEAD_MS = 5 * MINUTE

Presence = Literal["online", "stale", "lost", "stopped", "unknown"]


class GatewayReport(Struct, frozen=True, kw_only=True):
    gateway: str
    state: Presence
    online: bool = False
    time: str | None = None  # of its last status message, by its own clock
    version: str | None = None
    config_hash: str | None = None
    degraded: bool = True
    signals: dict[SignalState, int] = {}
    unwatched: int | None = None
    stopped: tuple[str, ...] = ()
    shelved: dict[str, str] = {}
    shelved_signals: dict[str, list[str]] = {}  # this and the next two are by machine
    out_of_service: dict[str, OutOfService] = {}
    templates: dict[str, Template] = {}
    month: Figures | None = None
    queued_events: int | None = None
    lost_events: int | None = None
    name_clash: bool = False
    alarms: list[Alarm]
    unacknowledged: list[Alarm] = []  # critical ones that have cleared
    problems: list[str]


class FleetReport(Struct, frozen=True, kw_only=True):
    """The output of `offnorm fleet --json`."""

    schema: int = 1
    time: str
    gateways: list[GatewayReport]
    foreign_messages: int
    problems: list[str]


@dataclass
class _Gateway:
    status: Heartbeat | None = None
    heard: int = 0  # when the status arrived or, if the broker had stored it, was written
    states: dict[str, PublishedState] = field(default_factory=dict)
    displaced: tuple[str, str] | None = None  # the running process whose status was overwritten
    clash_until: int = 0

    def missing_states(self) -> int:
        expected = self.status.machines + 1 if self.status else 0  # and the gateway's own
        return max(0, expected - len(self.states) + len(self.left_over()))

    def left_over(self) -> list[str]:
        """Machines whose state was written by another installation of this name."""
        own = self.status and self.status.instance
        return sorted(name for name, state in self.states.items() if own and state.instance != own)


class Fleet:
    def __init__(self) -> None:
        self._gateways: dict[str, _Gateway] = {}
        self._topics: set[str] = set()
        self._foreign = 0
        self._overflowed = False

    def __len__(self) -> int:
        return len(self._gateways)

    def hear(self, topic: str, payload: bytes, retained: bool, now: int) -> None:
        """Takes a message on a status or state topic."""
        _, name, *machine, _ = topic.split("/")
        if not payload:
            self._topics.discard(topic)
            self._delete(name, machine[0] if machine else None)
            return
        if topic not in self._topics and len(self._topics) >= MOST_TOPICS:
            self._overflowed = True
            return
        try:
            if machine:
                self._hear_state(name, machine[0], decode(payload, PublishedState))
            else:
                self._hear_status(name, decode(payload, Heartbeat), retained, now)
        except (ValueError, OverflowError):
            self._foreign += 1
        else:
            self._topics.add(topic)

    def incomplete(self) -> list[str]:
        """Gateways that have more machines than have been heard of."""
        return [name for name, gateway in self._gateways.items() if gateway.missing_states()]

    def report(self, now: int, problems: list[str]) -> FleetReport:
        if self._overflowed:
            problems = [*problems, f"only the first {MOST_TOPICS} topics are shown"]
        return FleetReport(
            time=format_time(now),
            gateways=[_report(name, self._gateways[name], now) for name in sorted(self._gateways)],
            foreign_messages=self._foreign,
            problems=problems,
        )

    def _hear_state(self, name: str, machine: str, state: PublishedState) -> None:
        if (state.schema, state.gateway, state.machine) != (1, name, machine):
            raise ValueError("not this machine's state")
        self._gateways.setdefault(name, _Gateway()).states[machine] = state

    def _hear_status(self, name: str, status: Heartbeat, retained: bool, now: int) -> None:
        if (status.schema, status.gateway) != (1, name):
            raise ValueError("not this gateway's status")
        written = parse_time(status.time)
        gateway = self._gateways.setdefault(name, _Gateway())
        before, sender = gateway.status, _sender(status)
        # A replaced gateway never speaks again. Two that take turns are both running.
        if not status.online:
            gateway.displaced, gateway.clash_until = None, 0
        elif before and before.online and _sender(before) != sender:
            if sender == gateway.displaced:
                gateway.clash_until = now + _patience(status)
            gateway.displaced = _sender(before)
        gateway.status, gateway.heard = status, written if retained else now

    def _delete(self, name: str, machine: str | None) -> None:
        if not (gateway := self._gateways.get(name)):
            return
        if machine is None:
            gateway.status = None
        else:
            gateway.states.pop(machine, None)
        if not (gateway.status or gateway.states):
            del self._gateways[name]


def _report(name: str, gateway: _Gateway, now: int) -> GatewayReport:
    states = [gateway.states[machine] for machine in sorted(gateway.states)]
    alarms = [alarm for state in states for alarm in state.alarms]
    if not (status := gateway.status):
        problems = ["the broker holds the state of its machines, but no status"]
        return GatewayReport(gateway=name, state="unknown", alarms=alarms, problems=problems)
    presence: Presence = status.reason or "lost"
    if status.online:
        presence = "stale" if now - gateway.heard > _patience(status) else "online"
    online = presence == "online"
    clash = online and (bool(status.twins) or now < gateway.clash_until)
    watched = status.signals.get("watching", 0) if online else 0
    return GatewayReport(
        gateway=name,
        state=presence,
        online=online,
        time=status.time,
        version=status.version,
        config_hash=status.config_hash,
        degraded=status.degraded or not online,
        signals=status.signals,
        unwatched=sum(status.signals.values()) - watched,
        stopped=status.stopped,
        shelved=status.shelved,
        templates={s.machine: s.template for s in states if s.template},
        month=next((s.month for s in states if s.month), None),
        shelved_signals={s.machine: list(s.shelved_signals) for s in states if s.shelved_signals},
        out_of_service={s.machine: s.out_of_service for s in states if s.out_of_service},
        queued_events=None if presence == "lost" else status.queued_events,  # a will's is old
        lost_events=status.lost_events,
        name_clash=clash,
        alarms=alarms,
        unacknowledged=[alarm for state in states for alarm in state.unacknowledged],
        problems=_problems(gateway, status, presence, clash, now),
    )


def _problems(
    gateway: _Gateway, status: Heartbeat, presence: Presence, clash: bool, now: int
) -> list[str]:
    problems = []
    if clash:
        problems.append("two gateways share this name; rename one in its gateway.toml")
    if presence == "stale":
        every = rough_duration(status.period_ms)
        problems.append(
            f"its heartbeat, due every {every}, is dated {status.time}; "
            "it is gone, or a clock is wrong"
        )
    if gateway.heard - now > _CLOCK_AHEAD_MS:
        problems.append("its clock is ahead, so the age of its heartbeat is unknown")
    if status.lost_events:
        problems.append(f"events lost: {status.lost_events}")
    if missing := gateway.missing_states():
        problems.append(f"no state for {missing} of its machines, so alarms may be missing")
    if left_over := gateway.left_over():
        problems.append(
            f"the state of {', '.join(left_over)} is left from another installation of this name, "
            "and is not kept up to date"
        )
    if omitted := sum(state.omitted for state in gateway.states.values()):
        problems.append(f"alarms left out to fit the broker's packet size: {omitted}")
    return problems


def _sender(status: Heartbeat) -> tuple[str, str]:
    return status.instance, status.started


def _patience(status: Heartbeat) -> int:
    return MISSED_HEARTBEATS * status.period_ms + _GRACE_MS

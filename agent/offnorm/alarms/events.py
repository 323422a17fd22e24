"""Alarms, and the events that report their changes. Times are RFC 3339 text in UTC."""

from typing import Literal

from msgspec import Struct

from offnorm.alarms.figures import Figures
from offnorm.alarms.findings import Evidence, Kind, SignalValue
from offnorm.alarms.orders import Verdict
from offnorm.config.settings import Severity, Template

EventName = Literal["raised", "updated", "cleared", "acknowledged", "shelved", "unshelved"]


class Event(Struct, frozen=True, kw_only=True):
    schema: int = 1
    id: str
    seq: int
    alarm: str
    event: EventName
    kind: Kind
    gateway: str
    machine: str
    severity: Severity
    message: str
    action: str | None = None
    description: str | None = None  # of the machine
    common_cause: str | None = None
    time: str
    since: str
    as_of: str | None = None  # when the values in `signals` held
    signals: tuple[SignalValue, ...]
    evidence: Evidence
    by: str | None = None  # who gave the order behind this event, and why
    reason: str | None = None
    verdict: Verdict | None = None


class Alarm(Struct, frozen=True, kw_only=True):
    alarm: str
    machine: str
    kind: Kind
    severity: Severity
    message: str
    action: str | None = None
    description: str | None = None  # of the machine
    common_cause: str | None = None
    since: str
    raised: str
    as_of: str | None = None  # when the values in `signals` held
    cleared: str | None = None
    acknowledged: str | None = None
    acknowledged_by: str | None = None
    verdict: Verdict | None = None
    shelved: bool = False
    signals: tuple[SignalValue, ...]

    @property
    def state(self) -> str:
        words = ["cleared" if self.cleared else "active"]
        words += ["acknowledged"] * bool(self.acknowledged) + ["shelved"] * self.shelved
        return ", ".join(words + [f"found {self.verdict}"] * bool(self.verdict))

    @property
    def told(self) -> str:
        """Its message, dated, with what the config says of its machine and first signal."""
        described = [self.description, *(signal.description for signal in self.signals[:1])]
        about = "; ".join(filter(None, described))
        message = f"As of {self.as_of or self.raised}: " * (not self.cleared) + self.message
        return f"{message} [{about}]" if about else message


class HeldAlarm(Alarm, frozen=True, kw_only=True):
    """The record of an alarm whose events a shelf held back, with what they would have shown."""

    evidence: Evidence | None = None
    announced: bool = True  # before the shelf


class Shelf(Struct, frozen=True, kw_only=True):
    until: str
    limits: bool
    by: str
    reason: str

    @property
    def told(self) -> str:
        return f"shelved until {self.until} by {_signed(self.by, self.reason)}"


class OutOfService(Struct, frozen=True, kw_only=True):
    since: str
    by: str
    reason: str

    @property
    def told(self) -> str:
        return f"out of service since {self.since}, by {_signed(self.by, self.reason)}"


class MachineState(Struct, frozen=True, kw_only=True):
    """The retained message: a machine's active alarms as of event `seq`."""

    schema: int = 1
    gateway: str
    machine: str
    seq: int
    alarms: tuple[Alarm, ...]
    shelf: Shelf | None = None
    shelved_signals: dict[str, Shelf] = {}
    out_of_service: OutOfService | None = None
    unacknowledged: tuple[Alarm, ...] = ()  # critical ones that have cleared
    template: Template | None = None
    month: Figures | None = None  # of all its machines, in the gateway's own state


def _signed(by: str, reason: str) -> str:
    return f"{by}: {reason}" if reason else by

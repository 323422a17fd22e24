"""What a running gateway says about itself."""

from typing import Literal

from msgspec import Struct

from offnorm.alarms.events import Alarm, OutOfService, Shelf
from offnorm.config.settings import Role
from offnorm.times import format_duration, rough_duration
from offnorm_drivers.driver import SourceHealth

SignalState = Literal["learning", "watching", "stopped", "stale", "bad"]


class SignalStatus(Struct, frozen=True, kw_only=True):
    name: str
    state: SignalState
    reason: str | None = None  # why it is not being watched
    value: float | None = None  # the last good reading, and its time
    time: str | None = None
    units: str = ""
    words: str | None = None  # what a code, a word of bits or a state means
    role: Role | None = None


class MachineStatus(Struct, frozen=True, kw_only=True):
    name: str
    signals: list[SignalStatus]
    sources: list[SourceHealth] = []
    alarms: list[Alarm] = []
    shelf: Shelf | None = None
    shelved_signals: dict[str, Shelf] = {}
    out_of_service: OutOfService | None = None
    advice: str | None = None  # on settings that do not fit the readings, or on its being out


class UplinkStatus(Struct, frozen=True, kw_only=True):
    url: str
    connected: bool
    problems: tuple[str, ...] = ()  # a refused login, a denied topic, a certificate near expiry
    counts: dict[str, int] = {}  # messages_sent, bytes_sent, orders_refused, ...


class BufferStatus(Struct, frozen=True):
    """How far back the readings go."""

    holds_ms: int  # once it is full, at the rate at which it fills
    keep_ms: int
    bound: Literal["keep", "max_size", "disk"]
    held_ms: int | None = None  # now

    @property
    def told(self) -> str:
        keep = format_duration(self.keep_ms)
        if self.bound == "keep":
            return f"{keep} of readings, as keep asks"
        cause = "the disk has no more room" if self.bound == "disk" else "max_size is reached"
        return f"about {rough_duration(self.holds_ms)} of readings, not the {keep} of keep: {cause}"


class Status(Struct, frozen=True, kw_only=True):
    gateway: str
    version: str
    config_hash: str
    time: str
    running: bool
    health: Literal["ok", "degraded", "down"]
    problems: list[str]
    machines: list[MachineStatus]
    alarms: list[Alarm]  # about the gateway itself
    uplink: UplinkStatus | None = None
    buffer: BufferStatus | None = None
    queued_events: int = 0
    counts: dict[str, int] = {}  # readings, readings_stored, readings_dropped, events_lost


class Vitals(Struct, frozen=True, kw_only=True):
    """The part of the status that goes upstream, in the heartbeat and in Sparkplug."""

    version: str
    config_hash: str
    degraded: bool
    signals: dict[str, dict[SignalState, int]]  # by machine
    unlearned: dict[str, int] = {}  # by machine: signals that count as stopped, with no baseline
    shelved: dict[str, str]  # machine to the time at which its shelf ends
    out_of_service: tuple[str, ...] = ()
    queued_events: int
    lost_events: int

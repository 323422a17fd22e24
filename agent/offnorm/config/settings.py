"""Checked settings, with templates, defaults and inheritance already resolved."""

from hashlib import blake2s
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from offnorm.times import DAY, MINUTE, SECOND, format_duration
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.feed import Feed, Point, Source

Sensitivity = Literal["low", "normal", "high"]
Severity = Literal["advisory", "warning", "critical"]
Role = Literal["condition", "cycle"]
Words = dict[str, float | None]  # the reading that each state gives, or None for a bad one
SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # the mildest first

LEVELS = "high", "warn_high", "warn_low", "low"
GATEWAY_MACHINE = "_gateway"  # stands for the machine in alarms about the gateway itself
MEBIBYTE = 2**20
MOST_CONDITIONS = 10
SERVICE_CONFIG_DIR = Path("/etc/offnorm")
SERVICE_DATA_DIR = Path("/var/lib/offnorm")


class Limits(Struct, frozen=True, kw_only=True):
    high: float | None = None
    low: float | None = None
    warn_high: float | None = None  # the same alarm as `high`, a step less severe
    warn_low: float | None = None
    delay_ms: int | None = None  # None is 3 readings or 5 s, whichever is first
    deadband: float | None = None  # None derives it from the limit
    only_running: bool = False

    def levels(self) -> dict[str, float]:
        """Those that are set, by their keys, from the highest down."""
        return {key: level for key in LEVELS if (level := getattr(self, key)) is not None}

    @property
    def first_high(self) -> float | None:
        return self.high if self.warn_high is None else self.warn_high

    @property
    def first_low(self) -> float | None:
        return self.low if self.warn_low is None else self.warn_low


class Fault(Struct, frozen=True):
    text: str
    severity: Severity | None = None


class Codes(Struct, frozen=True, kw_only=True):
    faults: dict[int, Fault] = {}  # by value, or with `bits` by bit
    ok: tuple[int, ...] = (0,)  # likewise
    bits: bool = False
    width: int | None = None  # in bits, where the source tells it
    hexadecimal: bool = False  # as the codes were written, and so are shown
    delay_ms: int = 0


class Formula(Struct, frozen=True, kw_only=True):
    text: str
    inputs: tuple[str, ...]
    is_yes_or_no: bool = False


class Signal(Struct, frozen=True, kw_only=True):
    name: str
    source: str = ""
    point: Point | None = None  # None where the readings come from a file or a formula
    formula: Formula | None = None
    units: str = ""
    # Changes whenever the numbers would mean something else: another address, scale, unit...
    meaning: str = ""
    former_meaning: str | None = None  # as version 0.1.0 stored it, with the source's URL
    limits: Limits | None = None
    codes: Codes | None = None
    words: Words | None = None
    detect: bool = True  # False keeps only the buffer, limits and no_data
    sensitivity: Sensitivity = "normal"
    counter: bool = False
    counter_wrap: float | None = None  # the span after which a counter starts again, if known
    wraps_at: float | None = None  # a whole turn of an angle
    period_ms: int | None = None  # None where it has to be observed, as for MQTT
    stale_after_ms: int | None = None  # None is several usual periods
    severity: Severity | None = None
    action: str | None = None
    description: str | None = None

    @property
    def identity(self) -> str:
        """What is known of it is saved under this."""
        return f"{self.name}\n{self.meaning}"

    @property
    def in_formula(self) -> str:
        return self.name if self.name.isidentifier() else f'"{self.name}"'


def meaning_of(parts: list[object]) -> str:
    return blake2s(repr(parts).encode(), digest_size=8).hexdigest()


class Running(Struct, frozen=True, kw_only=True):
    signal: str
    above: float
    settle_ms: int = 0
    sleep_ms: int = 0  # how long its source may stay silent after a stop


class Detection(Struct, frozen=True, kw_only=True):
    every_ms: int = 10 * SECOND
    learn_ms: int = DAY
    running: Running | None = None
    conditions: tuple[str, ...] = ()  # the signals that explain the others
    cycle: str | None = None  # the signal whose every rise begins a cycle

    def role(self, signal: str) -> Role | None:
        if signal == self.cycle:
            return "cycle"
        return "condition" if signal in self.conditions else None


class Template(Struct, frozen=True):
    name: str
    hash: str  # of its keys and values, so it is the same on every gateway


class Machine(Struct, frozen=True, kw_only=True):
    name: str
    signals: tuple[Signal, ...]
    sources: dict[str, Source] = {}
    detection: Detection = Detection()
    severity: Severity | None = None
    action: str | None = None
    description: str | None = None
    template: Template | None = None

    def position(self, signal: str) -> int:
        return [one.name for one in self.signals].index(signal)

    def settings_told(self) -> list[str]:
        """How it is judged, in phrases."""
        detection = self.detection
        told = [f"learn {format_duration(detection.learn_ms)}"]
        if levels := {signal.sensitivity for signal in self.signals if signal.detect}:
            told.append(f"sensitivity {' and '.join(sorted(levels))}")
        conditions = ", ".join(detection.conditions)
        told.append(f"conditions {conditions}" if conditions else "no conditions")
        if detection.cycle:
            told.append(f"a cycle each time {detection.cycle} rises")
        if running := detection.running:
            told.append(f"running while {running.signal} is above {running.above:.12g}")
            waits = {"settle": running.settle_ms, "sleep": running.sleep_ms}
            told += [f"{key} {format_duration(wait)}" for key, wait in waits.items() if wait]
        return told

    def origins(self, position: int) -> list[int]:
        """The signals that are read and that this one rests on: itself, unless it is a formula."""
        found = [position]
        for at in found:
            if formula := self.signals[at].formula:
                found += sorted(set(map(self.position, formula.inputs)).difference(found))
        return [at for at in found if not self.signals[at].formula]

    def feeds(self, driver: str) -> list[Feed[Source, Point]]:
        return [
            Feed(
                machine=self.name,
                name=name,
                source=source,
                points={
                    position: signal.point
                    for position, signal in enumerate(self.signals)
                    if signal.source == name and signal.point
                },
            )
            for name, source in self.sources.items()
            if source.driver == driver
        ]


class Sparkplug(Struct, frozen=True, kw_only=True):
    group: str
    primary_host: str | None = None
    client_id: str | None = None  # of its own connection


class UplinkSettings(Struct, frozen=True, kw_only=True):
    broker: Broker
    heartbeat_ms: int = MINUTE
    accept_orders: bool = False
    sparkplug: Sparkplug | None = None


class Storage(Struct, frozen=True, kw_only=True):
    keep_ms: int = 14 * DAY
    max_bytes: int = 1024 * MEBIBYTE
    # What readings leave free. None is the smaller of 64 MiB and a fifth of the disk.
    min_free_bytes: int | None = None
    commit_every_ms: int = 10 * SECOND


class Gateway(Struct, frozen=True, kw_only=True):
    name: str
    data_dir: Path = SERVICE_DATA_DIR
    machines: tuple[Machine, ...] = ()
    uplink: UplinkSettings | None = None
    storage: Storage = Storage()
    config_hash: str = ""
    written: str = ""  # see `config.written`

    def feeds(self, driver: str) -> list[Feed[Source, Point]]:
        return [feed for machine in self.machines for feed in machine.feeds(driver)]

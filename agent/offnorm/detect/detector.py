"""Learned checks for one machine."""

import math
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.alarms.findings import Change, Finding, Kind, SignalValue
from offnorm.config.settings import Machine
from offnorm.detect.trace import Judged
from offnorm_drivers.block import Block

MARGINS = {"low": 1.0, "normal": 0.6, "high": 0.3}


class Band(Struct):
    meaning: str
    last: int | None = None
    age: float = 0
    count: int = 0
    low: float = 0
    high: float = 0
    outside: int = 0
    inside: int = 0
    since: int = 0
    candidates: int = 0
    recent: list[float] = []


class Saved(Struct):
    version: int
    bands: dict[str, Band]
    members: list[str]
    running_since: int | None


class Detector:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._state = Saved(0, {s.name: Band(s.meaning) for s in machine.signals}, [], None)

    def judge(
        self, block: Block, observer: Callable[[Judged], None] | None = None
    ) -> list[Finding]:
        state, running, findings, rows = self._state, self._machine.detection.running, [], []
        columns = block.times.tolist(), block.signals.tolist(), block.values.tolist()
        for at, position, value in zip(*columns, strict=True):
            signal = self._machine.signals[position]
            if math.isnan(value):
                continue
            if running and signal.name == running.signal:
                if value <= running.above:
                    state.running_since = None
                elif state.running_since is None:
                    state.running_since = at
            if not signal.detect or signal.counter or self._stopped(at):
                continue
            band, learn = state.bands[signal.name], self._machine.detection.learn_ms
            if band.last is None:
                band.low = band.high = value
            else:
                band.age += min(max(at - band.last, 0), learn / 50)
            band.last, band.recent = at, [*band.recent[-19:], value]
            low, high = self._range(position)
            outside = value < low or value > high
            rows.append((at, position, value, (low + high) / 2, low, high, outside))
            if not outside:
                band.low, band.high = min(band.low, value), max(band.high, value)
                band.count += 1
            band.candidates += outside
            band.outside, band.inside = (band.outside + 1, 0) if outside else (0, band.inside + 1)
            if band.outside == 1:
                band.since = at
            if band.outside == 6 and signal.name not in state.members:
                state.members.append(signal.name)
                if len(state.members) <= 3:
                    change: Change = "raised" if len(state.members) == 1 else "updated"
                    findings.append(self._finding(change, at))
            if state.members and all(state.bands[name].inside >= 30 for name in state.members):
                findings.append(self._finding("cleared", at))
                state.members = []
        if observer and rows:
            observer(Judged(self._machine.name, *map(np.array, zip(*rows, strict=True))))
        return findings

    def states(self) -> list[str]:
        bands = self._state.bands.values()
        if self._stopped(None):
            return ["stopped"] * len(bands)
        return ["watching" if self._ready(band) else "learning" for band in bands]

    def standing(self) -> set[tuple[Kind, str]]:
        return {("anomaly", "1")} if self._state.members else set()

    def relearn(self, signals: Sequence[str], at: int) -> list[Finding]:
        state = self._state
        names = signals or list(state.bands)
        left = [name for name in state.members if name not in names]
        findings = [self._finding("cleared", at)] if state.members and not left else []
        state.members = left
        for name in names:
            state.bands[name] = Band(state.bands[name].meaning)
        return findings

    def expectation(self) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]:
        bands = self._state.bands.values()
        low, high = np.array([self._range(position) for position in range(len(bands))]).T
        return low, high, np.array([band.candidates for band in bands])

    def snapshot(self) -> bytes:
        return msgspec.msgpack.encode(self._state)

    def restore(self, data: bytes) -> None:
        try:
            saved = msgspec.msgpack.decode(data, type=Saved)
        except msgspec.DecodeError as error:
            raise ValueError(f"the saved baselines are damaged: {error}") from error
        if saved.version != 0:
            raise ValueError(f"the saved baselines have unknown version {saved.version}")
        meanings = {signal.name: signal.meaning for signal in self._machine.signals}
        kept = {name: b for name, b in saved.bands.items() if meanings.get(name) == b.meaning}
        saved.bands = {name: kept.get(name, Band(meaning)) for name, meaning in meanings.items()}
        saved.members = [name for name in saved.members if name in kept]
        self._state = saved

    def _stopped(self, at: int | None) -> bool:
        running, since = self._machine.detection.running, self._state.running_since
        if running is None:
            return False
        return since is None or (at is not None and at - since < running.settle_ms)

    def _ready(self, band: Band) -> bool:
        return band.count >= 100 and band.age >= self._machine.detection.learn_ms

    def _range(self, position: int) -> tuple[float, float]:
        signal = self._machine.signals[position]
        band = self._state.bands[signal.name]
        if not self._ready(band):
            return math.nan, math.nan
        margin = MARGINS[signal.sensitivity] * (band.high - band.low)
        return band.low - margin, band.high + margin

    def _finding(self, change: Change, at: int) -> Finding:
        bands = {name: self._state.bands[name] for name in self._state.members}
        units = {signal.name: signal.units for signal in self._machine.signals}
        first = self._state.members[0]
        what = "is back in" if change == "cleared" else "has left"
        return Finding(
            change=change,
            kind="anomaly",
            key="1",
            at=at,
            since=bands[first].since,
            message=f"{first} {what} its usual range.",
            signals=tuple(
                SignalValue(name, band.recent[-1], (band.low + band.high) / 2, units[name])
                for name, band in bands.items()
            ),
            evidence={
                "reasons": [f"{first} {what} its learned range."],
                "trace": {first: bands[first].recent},
            },
        )

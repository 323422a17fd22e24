"""Fault codes and fault bits: an alarm for each such signal, in the device's own words."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Change, Finding, SignalValue, withdrawal
from offnorm.alarms.priority import DEFAULT_SEVERITY, gravest, is_graver
from offnorm.checks.limit import DELAY_MS, READINGS_IN_A_ROW
from offnorm.checks.rhythm import SHORTEST_WAIT_MS
from offnorm.config.settings import Codes, Fault, Machine, Severity, Signal
from offnorm.signals.codes import Number, faults_in, in_words
from offnorm.signals.running import Times
from offnorm.times import MINUTE
from offnorm_drivers.block import Block

PROMPT_UPDATES = 10  # of one alarm; a code that keeps changing is then told once a minute
SLOW_UPDATE_MS = MINUTE


class SavedCode(Struct):
    """Times are by the gateway's clock."""

    value: str | None = None  # the latest good reading, as text so that 64 bits stay exact
    since: int = 0  # when it last turned from well to faulty, or back
    due: int | None = None  # when the book is to be told, if no reading says otherwise
    count: int = 0  # readings since then


def code_severity(machine: Machine, signal: Signal) -> Severity:
    """Of the faults that have none of their own."""
    return signal.severity or machine.severity or DEFAULT_SEVERITY["code"]


class _Code:
    def __init__(self, signal: Signal, codes: Codes, severity: Severity) -> None:
        self.signal, self._codes, self._severity = signal, codes, severity
        self.state = SavedCode()
        self.told: dict[Number, Fault] = {}  # empty while no alarm stands
        self._value: Number | None = None
        self._faults: dict[Number, Fault] = {}
        self._seen: set[Number] = set()
        self._told_at = self._updates = self._lag = 0

    def stand(self, alarm: Alarm) -> None:
        shown = alarm.signals[0].value or 0.0
        value = int(shown) if shown.is_integer() else shown
        self.told = faults_in(self._codes, value) or {value: Fault("")}
        self._seen = set(self.told)
        if (alarm.message, alarm.severity) != (self._message(value), self._gravity(self.told)):
            self.told = dict.fromkeys(self.told, Fault(""))  # edited, so it is to be told anew

    def resume(self, saved: SavedCode, earliest: int) -> None:
        """Only a sensor that may say nothing more is taken at its last word."""
        if saved.value is None or saved.due is None:
            return
        self._value = int(saved.value) if saved.value.lstrip("-").isdigit() else float(saved.value)
        self._faults, self.state = faults_in(self._codes, self._value), replace(saved)
        lone = self.signal.period_ms is None and self._faults.keys() != self.told.keys()
        self.state.due = min(max(saved.due, earliest), earliest + self._wait()) if lone else None
        self.state.since = min(saved.since, earliest)

    def read(self, value: Number, heard: int) -> None:
        state = self.state
        if value != self._value:
            faults = faults_in(self._codes, value)
            if self._value is None or bool(faults) != bool(self._faults):
                state.since, state.count = heard, 0
            self._value, self._faults, state.value = value, faults, str(value)
        state.count += 1
        if self._faults == self.told:
            state.due = None
        elif self._faults and self.told:
            graver = is_graver(self._gravity(self._faults), self._gravity(self.told))
            prompt = graver or self._updates < PROMPT_UPDATES
            state.due = heard if prompt else max(heard, self._told_at + SLOW_UPDATE_MS)
        elif not self._faults and state.count >= READINGS_IN_A_ROW:
            state.due = heard
        else:
            state.due = max(heard, state.since + self._wait())

    def catch_up(self, time: int, heard: int) -> Finding | None:
        """Before a reading. Between two that were held up, more time has passed than it seems."""
        state, passed, self._lag = self.state, self._lag - (heard - time), heard - time
        if passed <= 0 or state.due is None:
            return None
        state.since, state.due = state.since - passed, max(heard, state.due - passed)
        return self.expire(heard)

    def expire(self, now: int) -> Finding | None:
        if (due := self.state.due) is None or due > now:
            return None
        change: Change = "raised" if not self.told else "updated" if self._faults else "cleared"
        if change == "raised":
            self._seen, self._updates = set(), 0
        anew = not self._seen.issuperset(self._faults)
        if self._updates < PROMPT_UPDATES or self._codes.bits:  # which bounds it
            self._seen.update(self._faults)
        self._updates += change == "updated"
        self.told, self._told_at, self.state.due = self._faults, due, None
        return self.finding(change, due, anew)

    def finding(self, change: Change, time: int, anew: bool = False) -> Finding:
        assert self._value is not None
        name, faults = self.signal.name, self._faults
        return Finding(
            change=change,
            kind="code",
            key=name,
            at=time,
            since=self.state.since,
            message=self._message(self._value),
            signals=(SignalValue(name, float(self._value), None, self.signal.units),),
            evidence={"faults": [fault.text for fault in faults.values()]} if faults else {},
            fixed_severity=self._gravity(faults) if faults else None,
            anew=anew,
        )

    def present(self, now: int) -> Finding | None:
        return self.finding("updated", now) if self.told and self._faults else None

    def shift(self, step: int) -> None:
        self._told_at += step
        self.state.since += step
        if self.state.due is not None:
            self.state.due += step

    def _message(self, value: Number) -> str:
        return f"{self.signal.name} reports {in_words(self._codes, value)}."

    def _wait(self) -> int:
        """The device has confirmed a fault itself, and a brief one may be all that shows."""
        return self._codes.delay_ms if self._faults else DELAY_MS

    def _gravity(self, faults: Mapping[Number, Fault]) -> Severity:
        return gravest(fault.severity or self._severity for fault in faults.values())


class CodeWatch:
    def __init__(
        self,
        machine: Machine,
        standing: Mapping[str, Alarm],
        saved: Mapping[str, SavedCode],
        since: int,
        now: int,
    ) -> None:
        """Nothing was read between `since` and `now`."""
        self._codes = {
            position: _Code(signal, signal.codes, code_severity(machine, signal))
            for position, signal in enumerate(machine.signals)
            if signal.codes
        }
        self._positions = np.array(list(self._codes), np.intp)
        self._unheard = set(self._codes)
        self._earliest = now if since == now else now + SHORTEST_WAIT_MS
        by_name = {code.signal.name: code for code in self._codes.values()}
        why = "its signal's settings changed"
        self._findings = [withdrawal("code", k, why, now) for k in standing if k not in by_name]
        for name, code in by_name.items():
            if name in standing:
                code.stand(standing[name])
            code.resume(saved.get(code.signal.identity, SavedCode()), self._earliest)

    def save(self) -> dict[str, SavedCode]:
        waiting = (code for code in self._codes.values() if code.state.due is not None)
        return {code.signal.identity: replace(code.state) for code in waiting}

    @property
    def timing(self) -> bool:
        return any(code.state.due is not None for code in self._codes.values())

    def ingest(self, block: Block, heard: Times) -> bool:
        """True if a reading that may never be repeated has started or stopped a timer."""
        if not self._codes:
            return False
        at_stake = False
        for position, value, time, when in self._readings(block, heard):
            code = self._codes[position]
            self._unheard.discard(position)
            found, due = [code.expire(when - 1), code.catch_up(time, when)], code.state.due
            if value is None:
                code.state.due = None  # a bad reading neither confirms nor clears
            else:
                code.read(value, when)
                found.append(code.expire(when))
            self._findings += filter(None, found)
            at_stake |= code.signal.period_ms is None and code.state.due != due
        return at_stake

    def recall(self, stored: Block) -> None:
        """These came after it was saved, and before a crash."""
        for position, value, time, _ in self._readings(stored, stored.times):
            code = self._codes[position]
            if position in self._unheard and code.signal.period_ms is None and value is not None:
                code.read(value, time)
                code.resume(code.state, self._earliest)

    def advance(self, now: int) -> list[Finding]:
        findings, self._findings = self._findings, []
        return [*findings, *filter(None, (code.expire(now) for code in self._codes.values()))]

    def present(self, now: int) -> list[Finding]:
        return list(filter(None, (code.present(now) for code in self._codes.values())))

    def shift(self, step: int) -> None:
        self._earliest += step
        for code in self._codes.values():
            code.shift(step)

    def _readings(self, block: Block, heard: Times) -> list[tuple[int, Number | None, int, int]]:
        own = np.flatnonzero(np.isin(block.signals, self._positions))
        residues = [0] * len(own) if block.residues is None else block.residues[own].tolist()
        values = [
            int(value) + residue if value.is_integer() else value if value == value else None
            for value, residue in zip(block.values[own].tolist(), residues, strict=True)
        ]
        times = block.times[own].tolist(), heard[own].tolist()
        return list(zip(block.signals[own].tolist(), values, *times, strict=True))

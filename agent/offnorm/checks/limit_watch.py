"""All the fixed limits of one machine."""

import math
from collections import deque
from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Finding, withdrawal
from offnorm.alarms.priority import DEFAULT_SEVERITY
from offnorm.checks.lead_up import TRACE_LENGTH, LeadUp
from offnorm.checks.limit import Limit, SavedLimit
from offnorm.config.settings import Machine
from offnorm.signals.coasting import Coasting, SavedCoasting
from offnorm.signals.running import Phase, Phases, Times, is_running
from offnorm_drivers.block import Block

RunNews = tuple[int, int, bool]  # when the running signal was heard and taken, and if it is stopped


class SavedLimits(Struct, frozen=True):
    by_key: dict[str, SavedLimit] = {}
    coasting: SavedCoasting = SavedCoasting()


class LimitWatch:
    """Arrays pick out the few signals that need a closer look."""

    def __init__(self, machine: Machine, standing: Mapping[str, Alarm], now: int) -> None:
        count = len(machine.signals)
        self._high, self._low = np.full(count, np.inf), np.full(count, -np.inf)
        self._sides: dict[int, list[Limit]] = {}
        for position, signal in enumerate(machine.signals):
            if limits := signal.limits:
                severity = signal.severity or machine.severity or DEFAULT_SEVERITY["limit"]
                self._sides[position] = [
                    Limit(signal, limits, name, severity) for name in limits.levels()
                ]
                if limits.first_high is not None:
                    self._high[position] = limits.first_high
                if limits.first_low is not None:
                    self._low[position] = limits.first_low
        self._gated = np.array([bool(s.limits and s.limits.only_running) for s in machine.signals])
        running = machine.detection.running
        self._running = machine.position(running.signal) if running and self._gated.any() else None
        self._coasting, self._lead_up = Coasting(SavedCoasting()), LeadUp(count, self._sides)
        self._limits = {limit.key: limit for sides in self._sides.values() for limit in sides}
        self._order = {limit.key: at for at, sides in self._sides.items() for limit in sides}
        self._findings: list[Finding] = []
        for key, alarm in standing.items():
            if (limit := self._limits.get(key)) and limit.state.level == alarm.signals[0].expected:
                limit.stand(alarm.signals[0].value or 0, now)
            else:
                why = "its signal's settings changed"
                self._findings.append(withdrawal("limit", key, why, now))
        self._find_busy()

    @property
    def timing(self) -> bool:
        return bool(self._busy)

    def save(self) -> SavedLimits:
        limits = self._limits.items()
        states = {key: one.state for key, one in limits if one.state.trace or one.state.clearing}
        return SavedLimits(deepcopy(states), self._coasting.save())

    def rewind(self, saved: SavedLimits) -> None:
        """Be as it was when saved, whatever stands now, so as to go through stored readings."""
        for key, state in saved.by_key.items():
            if (limit := self._limits.get(key)) and state.level == limit.state.level:
                limit.state = deepcopy(state)
        self._coasting = Coasting(saved.coasting)
        self._find_busy()

    def resume(self, saved: SavedLimits, since: int, now: int) -> None:
        """Take up the delays that were under way. Nothing was read between these times."""
        for key in saved.by_key.keys() & self._limits.keys():
            self._limits[key].resume(saved.by_key[key], since, now)
        self._coasting = Coasting(saved.coasting)
        self._coasting.shift(min(now - since, 0))
        self._find_busy()

    def ingest(self, block: Block, heard: Times, phases: Phases) -> bool:
        """True if a reading that may never be repeated has started or stopped a timer."""
        if not self._limits:
            return False
        timers = self._lone_timers()
        signals, values = block.signals, block.values
        beyond = (values > self._high[signals]) | (values < self._low[signals])
        muted = self._gated[signals] & ~is_running(phases)
        speeds, paced = np.empty(0, np.intp), heard
        if self._running is not None:
            speeds = np.flatnonzero((signals == self._running) & ~np.isnan(values))
            paced = _paced(block.times, heard, speeds)
            self._coasting.add(paced[speeds], values[speeds])
        for position in self._busy.union(signals[beyond & ~muted].tolist()):
            own, when = signals == position, paced if self._gated[position] else heard
            readings = _rows(block.times[own], when[own], values[own], muted[own])
            news = _rows(paced[speeds], block.times[speeds], phases[speeds] == Phase.STOPPED)
            self._follow(position, readings, deque(news if self._gated[position] else ()))
        self._lead_up.add(block)
        return self._lone_timers() != timers

    def hold(self, position: int, value: float, running: bool, now: int) -> None:
        """A sensor's last word, and whether the machine has been running ever since."""
        for limit in self._sides.get(position, ()):
            if math.isnan(value):
                limit.miss(now)
            elif running or limit.busy or not self._gated[position]:
                self._findings += filter(None, [limit.hold([value], now)])
            if limit.busy:
                self._busy.add(position)

    def take_standing(self, values: NDArray[np.float64], now: int) -> None:
        """The machine runs, and these still hold, though they may be from before its start."""
        beyond = self._gated & ((values > self._high) | (values < self._low))
        for position in set(np.flatnonzero(beyond).tolist()) - self._busy:
            self.hold(position, float(values[position]), True, now)

    def advance(self, now: int) -> list[Finding]:
        """All that has been found by `now`, each at its time by the gateway's clock."""
        if not (self._busy or self._findings):
            return []
        findings, self._findings = self._findings, []
        for position in self._busy:
            findings += _expire(self._sides[position], now)
        return sorted(findings, key=lambda found: (found.at, self._order.get(found.key, -1)))

    def present(self, now: int) -> list[Finding]:
        limits = self._limits.values()  # each as of its latest reading, which may be old
        return list(filter(None, (one.present(min(now, one.state.latest)) for one in limits)))

    def shift(self, step: int) -> None:
        self._coasting.shift(step)
        for position in self._busy:
            for limit in self._sides[position]:
                limit.shift(step)

    def _lone_timers(self) -> set[tuple[str, bool]]:
        limits = (limit for position in self._busy for limit in self._sides[position])
        return {(limit.key, limit.state.clearing) for limit in limits if limit.awaits_no_reading}

    def _find_busy(self) -> None:
        self._busy = {at for at, sides in self._sides.items() if any(one.busy for one in sides)}

    def _follow(
        self, position: int, readings: Iterable[tuple[int, int, float, bool]], news: deque[RunNews]
    ) -> None:
        coasting = self._coasting if self._gated[position] else None
        sides = self._sides[position]
        trace = deque(self._lead_up.of(position), TRACE_LENGTH)
        found: list[Finding | None] = []
        for time, heard, value, muted in readings:
            while news and news[0][0] <= heard:
                found += self._tell(sides, news.popleft())
            if good := not math.isnan(value):
                trace.append(value)
            found += _due_before(sides, time, heard)
            if good:
                read = [limit.read(time, heard, trace, muted, coasting) for limit in sides]
                found += _with_fallbacks(sides, read)
            else:
                for limit in sides:
                    limit.miss(time)
        for rest in news:
            found += self._tell(sides, rest)
        self._findings += filter(None, found)
        self._busy.discard(position)
        if any(limit.busy for limit in sides):
            self._busy.add(position)

    def _tell(self, sides: list[Limit], news: RunNews) -> list[Finding | None]:
        heard, time, stopped = news
        found: list[Finding | None] = [*_due_before(sides, time, heard)]
        for limit in sides:
            if stopped:
                found.append(limit.stop(heard))
            else:
                limit.follow_speed(heard, self._coasting)
        return found


def _paced(times: Times, heard: Times, speeds: NDArray[np.intp]) -> Times:
    """Speeds that were heard at once get their spacing back, as does what was heard with them."""
    if not len(speeds):
        return heard
    when = np.maximum.accumulate(heard[speeds])
    first = speeds.take(when.searchsorted(heard), mode="clip")
    last = speeds[when.searchsorted(heard, "right") - 1]
    earlier = np.clip(times[last] - times, 0, abs(times[last] - times[first]) + 1)
    return np.where(heard[last] == heard, heard - earlier, heard)


def _expire(sides: list[Limit], now: int) -> list[Finding]:
    return _with_fallbacks(sides, [limit.expire(now) for limit in sides])


def _due_before(sides: list[Limit], time: int, heard: int) -> list[Finding]:
    found = [limit.expire(heard - 1) or limit.catch_up(time, heard) for limit in sides]
    return _with_fallbacks(sides, found)


def _with_fallbacks(sides: list[Limit], found: list[Finding | None]) -> list[Finding]:
    """When an outer limit clears, the warning takes over in the words of the latest reading."""
    fallbacks = [
        inner.present(finding.at)
        for outer, finding in zip(sides, found, strict=True)
        if finding and finding.change == "cleared"
        for inner in sides
        if inner.name == f"warn_{outer.name}"
    ]
    return list(filter(None, found + fallbacks))


def _rows(*columns: NDArray[Any]) -> Iterable[Any]:
    return zip(*(column.tolist() for column in columns), strict=True)

"""Turns signals' silences into the one `no_data` condition of their machine."""

from collections.abc import Callable, Mapping
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

import numpy as np

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Change, Finding, SignalValue, withdrawal
from offnorm.alarms.wording import name_list
from offnorm.config.settings import Machine
from offnorm.signals.running import Phase, Phases, Times
from offnorm.times import MINUTE, SECOND, format_duration, rough_duration

KEY = "silent"
WAKING_MS = 15 * MINUTE  # after a start, for the signals that still sleep
# Before a standing alarm changes its cause. The units of a link that returns come back one by one.
LINK_LOST_MS, LINK_BACK_MS = SECOND, MINUTE
_MACHINE = -1  # in place of a position, in a turn that is a stop or a start


class LostLink(NamedTuple):
    """A converter, bus or broker through which none of several machines can be read."""

    url: str
    machines: int


class NoData:
    """A silence is reported unless its machine is stopped and may sleep."""

    def __init__(
        self,
        machine: Machine,
        standing: Mapping[str, Alarm],
        quiet_since: Times,
        stopped: bool,
        cause: Callable[[int], str | None],
    ) -> None:
        self._machine, self._cause = machine, cause
        positions = {signal.name: at for at, signal in enumerate(machine.signals)}
        named = [signal.name for signal in standing[KEY].signals] if KEY in standing else []
        # Position to the time of its last good reading, first out first.
        self._reported = {
            at: int(quiet_since[at]) for name in named if (at := positions.get(name)) is not None
        }
        self._names_gone = len(self._reported) < len(named)
        self._excused: dict[int, int] = {}
        self._turns: list[tuple[int, int, int, int | None]] = []  # time, position, order, since
        self._order = count()
        running = machine.detection.running
        self._sleep_ms = running.sleep_ms if running else 0
        self._sleeping_sources = set[str]()
        if running and running.sleep_ms:
            self._sleeping_sources = {
                machine.signals[at].source
                for at in machine.origins(machine.position(running.signal))
            }
        self._stopped = self._last_heard_stopped = stopped
        self._started_at: int | None = None
        self._links: Mapping[str, LostLink] = {}
        self._link_told = standing[KEY].common_cause if KEY in standing else None
        self._link_differs_from: int | None = None

    def report_lost_links(self, links: Mapping[str, LostLink]) -> None:
        self._links = links

    def reported(self) -> list[int]:
        return list(self._reported)

    def turn(self, time: int, position: int, since: int | None) -> None:
        """The signal has been silent too long by `time`, or with no `since` is heard again."""
        # Whole seconds, so that signals which fail together are reported together.
        heappush(self._turns, (_whole_second(time), position, next(self._order), since))

    def follow_run(self, heard: Times, phases: Phases) -> None:
        if not self._sleeping_sources:
            return
        order = np.argsort(heard, kind="stable")
        stopped = phases[order] == Phase.STOPPED
        for at in np.flatnonzero(np.diff(stopped, prepend=self._last_heard_stopped)).tolist():
            time = int(heard[order[at]])
            self.turn(time, _MACHINE, time if stopped[at] else None)
        self._last_heard_stopped = bool(stopped[-1])

    def may_sleep(self, position: int) -> bool:
        if position in self._excused:
            return True
        sleeper = self._machine.signals[position].source in self._sleeping_sources
        return sleeper and self._stopped and position not in self._reported

    def advance(self, now: int) -> list[Finding]:
        findings = []
        if self._names_gone:
            gone = withdrawal("no_data", KEY, "its signals were removed", now)
            findings.append(self._finding(now, self._reported) if self._reported else gone)
        self._names_gone = False
        while (time := self._next_change()) is not None and time <= now:
            before = dict(self._reported)
            while self._turns and self._turns[0][0] == time:
                self._take_turn(*heappop(self._turns))
            for position in [at for at in self._excused if self._excused_until(at) <= time]:
                self._reported[position] = self._excused.pop(position)
            if before.keys() != self._reported.keys():
                findings.append(self._finding(time, before))
        link = self._link()
        if not self._reported or self._link_told == (link and link.url):
            self._link_differs_from = None
        elif self._link_differs_from is None:
            self._link_differs_from = now
        elif abs(now - self._link_differs_from) >= (LINK_LOST_MS if link else LINK_BACK_MS):
            findings.append(self._finding(now, self._reported))
        return findings

    def shift(self, step: int) -> None:
        self._reported = {position: since + step for position, since in self._reported.items()}
        self._excused = {position: since + step for position, since in self._excused.items()}
        self._turns = [
            (time + step, position, order, None if since is None else since + step)
            for time, position, order, since in self._turns
        ]
        if self._started_at is not None:
            self._started_at += step

    def _link(self) -> LostLink | None:
        if not self._links:
            return None
        sources = (self._machine.signals[position].source for position in self._reported)
        return next(filter(None, map(self._links.get, sources)), None)

    def _next_change(self) -> int | None:
        turns = [time for time, *_ in self._turns[:1]]
        return min([*turns, *map(self._excused_until, self._excused)], default=None)

    def _take_turn(self, time: int, position: int, _order: int, since: int | None) -> None:
        if position == _MACHINE:
            if self._stopped and since is None:
                self._started_at = time
            self._stopped = since is not None
        elif since is None:
            self._reported.pop(position, None)
            self._excused.pop(position, None)
        elif self.may_sleep(position):
            self._excused[position] = since
        else:
            self._reported[position] = since

    def _excused_until(self, position: int) -> int:
        until = self._excused[position] + self._sleep_ms
        if not self._stopped and self._started_at is not None:
            until = min(until, self._started_at + WAKING_MS)
        return _whole_second(until)

    def _finding(self, time: int, before: Mapping[int, int]) -> Finding:
        change: Change = "raised" if not before else "updated" if self._reported else "cleared"
        concerned = self._reported or before
        signals = [self._machine.signals[position] for position in concerned]
        names, since = name_list([signal.name for signal in signals]), min(concerned.values())
        causes = list(dict.fromkeys(filter(None, map(self._cause, self._reported))))[:3]
        link = self._link()
        if change == "cleared":
            message = f"Readings of {names} are arriving again."
        else:
            self._link_told, self._link_differs_from = link.url if link else None, None
            remedy = causes[0].rstrip(".") if causes else "check the sensor and its connection"
            if link:
                remedy = f"{link.url} is lost, with all {link.machines} machines on it ({remedy})"
            span = rough_duration(time - since)
            if self._stopped and signals[0].source in self._sleeping_sources:
                span += f", and it may sleep for only {format_duration(self._sleep_ms)}"
            message = f"No good reading of {names} for {span}: {remedy}."
        return Finding(
            change=change,
            kind="no_data",
            key=KEY,
            at=time,
            since=since,
            message=message,
            signals=tuple(SignalValue(s.name, None, None, s.units) for s in signals),
            common_cause=self._link_told,
            evidence={
                "reasons": [
                    f"{len(self._reported)} of {len(self._machine.signals)} signals have had no "
                    "good reading for several of their usual periods.",
                    *causes,
                ]
            },
        )


def _whole_second(time: int) -> int:
    return -(-time // SECOND) * SECOND

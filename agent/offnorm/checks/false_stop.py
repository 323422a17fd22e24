"""A stop that the machine's other signals do not bear out, as when its running signal fails.

Such a stop mutes the learned checks and every `only_running` limit. So the mean of each other
signal over ten minutes is set against what it shows while running and in earlier stops.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from numpy.typing import NDArray

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Change, Finding, SignalValue, withdrawal
from offnorm.alarms.wording import name_list, quantity
from offnorm.config.settings import Machine
from offnorm.signals.running import Phase, Phases, Times
from offnorm.times import MINUTE
from offnorm_drivers.block import Block

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

KEY = "stop"  # of kind "stuck"
WINDOW_MS = 10 * MINUTE
RUN_DOWN_WINDOWS = 3  # in which signals can show that they answer to the stop
DOUBTFUL_WINDOWS = 2
REMEMBERED_WINDOWS = 144
SIGNALS_NAMED = 5
_FIELDS = (
    *("total", "count"),  # of the open window
    *("latest", "change"),  # the last window's mean, and how far it was from the one before
    *("usual", "spread", "usual_change"),  # while running
    *("lowest", "highest"),  # in earlier stops
    *("lowest_now", "highest_now", "answered"),  # in this stop
)


class StopProgress(Struct):
    window: int | None = None  # its end
    phases: tuple[int, int] | None = None  # the least and the most in it
    running_windows: int = 0
    stopped_windows: int = 0
    doubtful_windows: int = 0
    since: int = 0
    hid_a_limit: bool = False
    accepted: bool = False


class SavedStop(Struct, frozen=True):
    signals: list[str] = []
    figures: dict[str, list[float]] = {}
    progress: StopProgress = field(default_factory=StopProgress)


class StopWatch:
    def __init__(
        self, machine: Machine, standing: Mapping[str, Alarm], saved: SavedStop, now: int
    ) -> None:
        self._machine, self._running = machine, machine.detection.running
        signals = machine.signals
        self._standing, self._findings = KEY in standing, list[Finding]()
        if not self._running:
            if self._standing:
                self._findings.append(withdrawal("stuck", KEY, "`running` was removed", now))
            return
        self._progress = replace(saved.progress)
        if (self._progress.window or now) > now + WINDOW_MS:  # the clock went back
            self._progress.window = now
        self._figures = {name: np.full(len(signals), np.nan) for name in _FIELDS}
        places = {signal: place for place, signal in enumerate(saved.signals)}
        rows = np.array([places.get(signal.identity, -1) for signal in signals])
        for name in saved.figures.keys() & self._figures.keys():
            self._figures[name] = np.append(saved.figures[name], np.nan)[rows]
        for name in ("total", "count"):
            self._figures[name] = np.nan_to_num(self._figures[name])
        suspects = set(machine.origins(machine.position(self._running.signal)))
        self._witness = np.array(
            [
                not s.counter and suspects.isdisjoint(machine.origins(at))
                for at, s in enumerate(signals)
            ]
        )
        gated = [s.limits if s.limits and s.limits.only_running else None for s in signals]
        self._high = np.array([limits and limits.first_high for limits in gated], float)
        self._low = np.array([limits and limits.first_low for limits in gated], float)

    def save(self) -> SavedStop:
        if not self._running:
            return SavedStop()
        figures = {name: values.tolist() for name, values in self._figures.items()}
        return SavedStop(
            [signal.identity for signal in self._machine.signals], figures, self._progress
        )

    def ingest(self, block: Block, heard: Times, phases: Phases) -> None:
        if not self._running:
            return
        figures, progress, width = self._figures, self._progress, len(self._witness)
        good = ~np.isnan(block.values)
        signals, values, phases = block.signals[good], block.values[good], phases[good]
        ends = np.maximum.accumulate(-(-heard[good] // WINDOW_MS) * WINDOW_MS)
        cuts = np.flatnonzero(np.diff(ends, prepend=-1)).tolist()
        for start, stop in pairwise([*cuts, len(ends)]):
            self._close_window(int(ends[start]) - 1)
            seen = (*(progress.phases or ()), phases[start:stop].min(), phases[start:stop].max())
            progress.window, progress.phases = int(ends[start]), (int(min(seen)), int(max(seen)))
            figures["total"] += np.bincount(signals[start:stop], values[start:stop], width)
            figures["count"] += np.bincount(signals[start:stop], minlength=width)

    def advance(self, now: int) -> list[Finding]:
        if self._running:
            self._close_window(now)
        findings, self._findings = self._findings, []
        return findings

    def relearn(self, signals: Sequence[str], now: int) -> list[Finding]:
        """Relearning the running signal says that this stop is real."""
        if not (self._running and self._standing):
            return []
        if signals and self._running.signal not in signals:
            return []
        self._progress.accepted = True
        return [self._finding("cleared", now, "The stop is accepted as real.")]

    def undo_accept(self) -> None:
        if not self._running:
            return
        if not self._progress.accepted:  # that stop is over, and cannot be told from the others
            self._figures["lowest"][:] = self._figures["highest"][:] = np.nan
        self._progress.accepted = False

    def shift(self, step: int) -> None:
        if self._running and self._progress.window is not None:
            self._progress.window += step
            self._progress.since += step

    def _close_window(self, now: int) -> None:
        figures, progress = self._figures, self._progress
        if progress.window is None or progress.phases is None or now < progress.window:
            return
        with np.errstate(all="ignore"):
            means = figures["total"] / figures["count"]
            change = means - figures["latest"]
            least, most = progress.phases
            if most > Phase.STOPPED:
                self._end_stop(progress.window)
            if least == Phase.RUNNING:
                self._learn_running(means, change)
            elif least == most == Phase.STOPPED:
                self._judge_stop(means, change, progress.window)
        figures["change"], figures["latest"] = change, _known(means, figures["latest"])
        figures["total"][:] = figures["count"][:] = 0
        progress.window = progress.phases = None

    def _learn_running(self, means: Floats, change: Floats) -> None:
        figures, progress = self._figures, self._progress
        progress.running_windows = min(progress.running_windows + 1, REMEMBERED_WINDOWS)
        news = {
            "usual": means,
            "spread": abs(means - figures["usual"]),
            "usual_change": abs(change),
        }
        for name, new in news.items():
            old = _known(figures[name], new)
            figures[name] = _known(old + (new - old) / progress.running_windows, old)

    def _end_stop(self, time: int) -> None:
        figures, progress = self._figures, self._progress
        if self._standing and self._running:
            message = f"{self._running.signal} says again that the machine is running."
            self._findings.append(self._finding("cleared", time, message))
        if not progress.stopped_windows:
            return
        if progress.accepted or (progress.running_windows and not progress.hid_a_limit):
            figures["lowest"] = np.fmin(figures["lowest"], figures["lowest_now"])
            figures["highest"] = np.fmax(figures["highest"], figures["highest_now"])
        for name in ("lowest_now", "highest_now", "answered"):
            figures[name][:] = np.nan
        progress.stopped_windows = progress.doubtful_windows = 0
        progress.hid_a_limit = progress.accepted = False

    def _judge_stop(self, means: Floats, change: Floats, time: int) -> None:
        figures, progress = self._figures, self._progress
        figures["lowest_now"] = np.fmin(figures["lowest_now"], means)
        figures["highest_now"] = np.fmax(figures["highest_now"], means)
        progress.stopped_windows += 1
        if progress.stopped_windows == 1:
            progress.since = time - WINDOW_MS
        if progress.stopped_windows == RUN_DOWN_WINDOWS:  # what warms or cools from the stop on
            slower = np.minimum(abs(change), abs(figures["change"]))
            noise = figures["usual_change"] * np.fmax(abs(means / figures["usual"]), 1)
            steady = (change * figures["change"] > 0) & (slower > 4 * noise)
            figures["answered"] = steady.astype(float)
        if progress.stopped_windows < RUN_DOWN_WINDOWS or progress.accepted:
            return
        over, runs, stopped = self._votes(means)
        doubtful = runs.sum() > stopped.sum() if over.any() else runs.sum() > 1 > stopped.sum()
        progress.doubtful_windows = progress.doubtful_windows + 1 if doubtful else 0
        if progress.doubtful_windows >= DOUBTFUL_WINDOWS:
            news = not self._standing or (over.any() and not progress.hid_a_limit)
            progress.hid_a_limit |= bool(over.any())
            if news:
                self._findings.append(self._doubt(time, means, over, runs))
        elif self._standing and not doubtful and stopped.any():
            message = "The other signals now show that the machine has stopped."
            self._findings.append(self._finding("cleared", time, message))

    def _votes(self, means: Floats) -> tuple[Flags, Flags, Flags]:
        """Which signals are past a muted limit, which say running, and which say stopped."""
        figures = self._figures
        usual, lowest, highest = figures["usual"], figures["lowest"], figures["highest"]
        spread = np.fmax(figures["spread"], 0.02 * abs(usual))
        nearest_stopped = np.clip(usual, lowest, highest)
        tells = abs(usual - nearest_stopped) > 4 * spread
        towards_running = (means - nearest_stopped) / (usual - nearest_stopped)
        answered = figures["answered"] == 1
        # Until a stop has been seen, a limit that is passed by falling away is no surprise.
        grown = np.isnan(lowest) & (abs(means) > abs(usual))
        over = (means > self._high) & (grown | (highest <= self._high))
        over |= (means < self._low) & (grown | (lowest >= self._low))
        over &= self._witness & ~answered
        fell_away = (abs(means) < abs(usual) / 2) & (abs(usual) > 2 * spread)
        stopped = self._witness & ~over & (answered | fell_away | (tells & (towards_running < 0.3)))
        return over, over | (self._witness & ~stopped & tells & (towards_running > 0.7)), stopped

    def _doubt(self, time: int, means: Floats, over: Flags, runs: Flags) -> Finding:
        assert self._running
        signals, name = self._machine.signals, self._running.signal
        named = [*np.flatnonzero(over), *np.flatnonzero(runs & ~over)][:SIGNALS_NAMED]
        values = [
            SignalValue(signals[at].name, _rounded(means[at]), None, signals[at].units)
            for at in (self._machine.position(name), *named)
        ]
        first = values[1]
        if over.any():
            sign = f"{first.name} is {quantity(first.value or 0, first.units)}, beyond its limit"
        else:
            names = name_list([signals[at].name for at in np.flatnonzero(runs)])
            sign = f"{names} look as they do while running"
        message = (
            f"The stop is not believable, and nothing is judged during it: {name} says stopped, "
            f"but {sign}. Check {name}, or relearn it if the machine has really stopped."
        )
        finding = self._finding("updated" if self._standing else "raised", time, message)
        reason = "For over half an hour the other signals have not shown the stop."
        return replace(finding, signals=tuple(values), evidence={"reasons": [reason]})

    def _finding(self, change: Change, time: int, message: str) -> Finding:
        self._standing = change != "cleared"
        since = self._progress.since
        return Finding(
            change=change,
            kind="stuck",
            key=KEY,
            at=time,
            since=since,
            message=message,
            severity="warning",
        )


def _known(values: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isfinite(values), values, otherwise)


def _rounded(mean: float) -> float | None:
    return float(f"{mean:.4g}") if np.isfinite(mean) else None

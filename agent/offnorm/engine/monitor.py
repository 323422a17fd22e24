"""Everything that watches one machine: limits, silence and the detector, feeding its book."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from offnorm.alarms.book import Book
from offnorm.alarms.findings import LEARNED_KINDS, Finding, Kind
from offnorm.checks import silence
from offnorm.checks.limit_watch import LimitWatch
from offnorm.detect.detector import Detector, Observer
from offnorm.status import SignalState, SignalStatus
from offnorm.times import SECOND, format_time
from offnorm_drivers.block import Block

# Judging early changes no finding, so a long detection period need not cost memory.
MOST_UNJUDGED = 100_000
WHY_NOT_WATCHED = {"learning": "still learning", "stopped": "the machine is stopped or settling"}


class Baselines(Struct, frozen=True):
    """What a machine has learned."""

    detector: bytes
    usual_gaps: dict[str, float] = {}
    long_quiets: dict[str, int] = {}
    standing: tuple[Finding, ...] = ()  # what the detector last said of each of its conditions


class Monitor:
    def __init__(self, book: Book, now: int, patience_ms: int, observer: Observer | None) -> None:
        self.book, self.machine = book, book.machine
        self.detector = Detector(self.machine)
        self.unsaved_decision = False  # the book and the baselines must be committed together
        self._limits = LimitWatch(self.machine, book.standing("limit"))
        no_data = book.standing("no_data").get(silence.KEY)
        silent = [signal.name for signal in no_data.signals] if no_data else []
        self._silence = silence.SilenceWatch(self.machine, now, patience_ms, silent)
        self._observer = observer
        self._unjudged: list[Block] = []
        self._unjudged_count = 0
        self.backlog: Iterator[Block] | None = None  # stored readings that are not yet judged
        self._limit_findings: list[Finding] = []
        self._learned_findings: list[Finding] = []
        self._standing: dict[tuple[Kind, str], Finding] = {}
        self._advanced_to = now - 1
        # Machines take turns through the period, so that none waits for all the others.
        self._phase = zlib.crc32(self.machine.name.encode()) % self.machine.detection.every_ms

    @property
    def catching_up(self) -> bool:
        return self.backlog is not None

    def restore(self, baselines: Baselines) -> None:
        """Raises ValueError if they are damaged."""
        self.detector.restore(baselines.detector)
        self._silence.recall(baselines.usual_gaps, baselines.long_quiets)
        self._standing = {(found.kind, found.key): found for found in baselines.standing}

    def reconcile(self, now: int) -> None:
        """Make the book agree with the checks, after new settings or baselines older than it.

        Otherwise an alarm could stand for ever, or a condition never be raised.
        """
        backed = self.detector.standing()
        self._standing = {slot: found for slot, found in self._standing.items() if slot in backed}
        unbooked = [f for f in self._standing.values() if f.key not in self.book.standing(f.kind)]
        self._record(unbooked, now)
        backed = backed | {("limit", key) for key in self._limits.standing()}
        if self._silence.standing:
            backed.add(("no_data", silence.KEY))
        for kind in (*sorted(LEARNED_KINDS), "limit", "no_data"):
            for key in self.book.standing(kind):
                if (kind, key) not in backed:
                    lost = " or its baseline was lost" if kind in LEARNED_KINDS else ""
                    why = f"its signal's settings changed{lost}"
                    self.book.withdraw(kind, key, f"Withdrawn because {why}.", now)

    def baselines(self, now: int) -> Baselines:
        """Judges what is waiting first, so that they hold every reading ingested."""
        self.judge_waiting(now)
        return Baselines(
            self.detector.snapshot(),
            self._silence.rhythm.usual_gaps(),
            self._silence.long_quiets(now),
            tuple(self._standing.values()),
        )

    def ingest(self, block: Block, arrivals: NDArray[np.int64]) -> None:
        self._limit_findings += self._limits.ingest(block, arrivals)
        self._silence.ingest(block, arrivals)
        self._unjudged.append(block)
        self._unjudged_count += len(block)

    def report_source(self, source: str, problem: str | None) -> None:
        self._silence.report_source(source, problem)

    def advance(self, now: int) -> None:
        every, before = self.machine.detection.every_ms, self._advanced_to
        self._advanced_to = now
        if self._limit_findings or now // SECOND != before // SECOND:
            self._record(self._unlearned_findings(now), now)
            self.book.expire(now)
        due = (now - self._phase) // every != (before - self._phase) // every
        if (due or self._unjudged_count > MOST_UNJUDGED) and not self.catching_up:
            self.judge_waiting(now)

    def advance_punctually(self, now: int) -> None:
        """Each finding is recorded at the moment when a daemon would have come to it."""
        self._judge()
        timed = [(finding.at, finding) for finding in self._unlearned_findings(now)]
        while self._learned_findings and self.next_tick(self._learned_findings[0].at) <= now:
            finding = self._learned_findings.pop(0)
            timed.append((self.next_tick(finding.at), finding))
        for time, finding in sorted(timed, key=lambda pair: pair[0]):
            self.book.record(finding, time)
        self.book.expire(now)

    def finish(self) -> None:
        """No more readings will come: record what the next tick would have."""
        self._judge()
        for finding in self._learned_findings:
            self.book.record(finding, self.next_tick(finding.at))
        self._learned_findings.clear()

    def next_tick(self, time: int) -> int:
        every = self.machine.detection.every_ms
        return -(-time // every) * every

    def catch_up(self, now: int) -> None:
        """Judge the next piece of the readings that were stored after the last baselines."""
        if (block := next(self.backlog or iter(()), None)) is None:
            self.backlog = None
            self.reconcile(now)
        else:
            self._record(self.detector.judge(_by_time(block), self._observer), now)

    def judge_waiting(self, now: int) -> None:
        while self.catching_up:
            self.catch_up(now)
        self._judge()
        self._record(self._learned_findings, now)
        self._learned_findings = []

    def relearn(self, signals: Sequence[str], now: int) -> None:
        self.judge_waiting(now)
        self._record(self.detector.relearn(signals, now), now)
        self.unsaved_decision = True

    def shift(self, step: int, now: int) -> None:
        self.judge_waiting(now)  # readings from both sides of a step cannot be sorted together
        self._record(self._unlearned_findings(now - step), now)
        self._advanced_to += step
        self._limits.shift(step)
        self._silence.shift(step)

    def state_counts(self) -> dict[SignalState, int]:
        return dict(Counter(state for state, _ in self._states()))

    def unwell_signals(self) -> list[str]:
        return [self.machine.signals[position].name for position in self._silence.unwell()]

    def signal_statuses(self) -> list[SignalStatus]:
        values, times = self._silence.last_value.tolist(), self._silence.last_good.tolist()
        stamps = {time: format_time(time) for time in set(times)}
        return [
            SignalStatus(
                name=signal.name,
                state=state,
                reason=reason,
                value=None if math.isnan(value) else value,
                time=None if math.isnan(value) else stamps[time],
                units=signal.units,
            )
            for signal, (state, reason), value, time in zip(
                self.machine.signals, self._states(), values, times, strict=True
            )
        ]

    def _states(self) -> list[tuple[SignalState, str | None]]:
        states: list[tuple[SignalState, str | None]] = [
            (state, WHY_NOT_WATCHED.get(state)) for state in self.detector.states()
        ]
        for position, unwell in self._silence.unwell().items():
            states[position] = unwell
        return states

    def _unlearned_findings(self, now: int) -> list[Finding]:
        limits = self._limit_findings + self._limits.advance(now)
        self._limit_findings = []
        return sorted(limits, key=lambda found: (found.at, found.key)) + self._silence.advance(now)

    def _judge(self) -> None:
        if self._unjudged:
            block = _by_time(Block.join(self._unjudged))
            self._unjudged, self._unjudged_count = [], 0
            self._learned_findings += self.detector.judge(block, self._observer)

    def _record(self, findings: Sequence[Finding], now: int) -> None:
        for finding in findings:
            self.book.record(finding, now)
            if finding.kind in LEARNED_KINDS:
                self.unsaved_decision = True
                self._standing[finding.kind, finding.key] = finding
                if finding.change == "cleared":
                    del self._standing[finding.kind, finding.key]


def _by_time(block: Block) -> Block:
    if (block.times[1:] >= block.times[:-1]).all():
        return block
    return block.take(np.argsort(block.times, kind="stable"))

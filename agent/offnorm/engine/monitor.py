"""One machine's stages and their schedule: run state, then the checks, then the book.

Each finding is recorded as of the moment at which it fell due, so events and their times are
the same whether readings come one poll at a time or as a page of history.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from offnorm.alarms.book import Book
from offnorm.alarms.findings import LEARNED_KINDS, Finding, Kind
from offnorm.checks import false_stop
from offnorm.checks.code import CodeWatch
from offnorm.checks.forgotten_order import ForgottenOrder, SavedRunning, safeguard
from offnorm.checks.limit_watch import LimitWatch
from offnorm.checks.no_data import LostLink
from offnorm.checks.rhythm import PERIODS, SHORTEST_WAIT_MS
from offnorm.checks.run_signs import RunSigns
from offnorm.checks.silence import SavedSilence, SilenceWatch
from offnorm.engine.baselines import as_stored, completed
from offnorm.engine.learned import LearnedChecks, Observer
from offnorm.engine.recovery import Recovery
from offnorm.engine.saved import SavedMachine, SavedStages, decode_stages, encode_stages
from offnorm.engine.signal_states import SignalStates
from offnorm.engine.waiting import Waiting
from offnorm.signals.cycles import Trigger
from offnorm.signals.formulas import Formulas
from offnorm.signals.running import Phase, RunState, Times, is_running
from offnorm.times import MINUTE, SECOND
from offnorm_drivers.block import BACKFILL, Block

ON_TIME_MS = SECOND  # a reading that arrives within this was heard when it was taken, as in replay
MOST_WAITING = 100_000  # readings; beyond that they are judged before their turn, to save memory

Due = tuple[int, Finding]


class Monitor:
    def __init__(
        self,
        book: Book,
        saved: SavedMachine | None,
        now: int,
        patience_ms: int,
        observer: Observer | None,
    ) -> None:
        """With `saved`, it is recovering until told otherwise. Raises ValueError for damage."""
        self.book, self.machine = book, book.machine
        machine, stages = self.machine, decode_stages(saved.stages) if saved else SavedStages()
        since = now if stages.time is None else stages.time
        standing = {
            (kind, key): alarm
            for kind in sorted(LEARNED_KINDS)
            for key, alarm in book.standing(kind).items()
            if (kind, key) != ("stuck", false_stop.KEY)
        }
        learned = saved.learned if saved else None
        self._baselines = completed(stages.baselines, machine, now)
        self._learned = LearnedChecks(
            as_stored(machine, self._baselines), learned, standing, now, observer
        )
        self._waiting = Waiting(machine, stages.waiting, now)
        self._run = RunState(machine, stages.run)
        self._run.resume(since, now)
        self._limits = LimitWatch(machine, book.standing("limit"), now)
        self._codes = CodeWatch(machine, book.standing("code"), stages.codes, since, now)
        limits, codes = self._limits, self._codes  # not `self`, which a cycle would keep alive
        book.present = lambda now: limits.present(now) + codes.present(now)
        stopped = self._run.phase(now) == Phase.STOPPED
        self._silence = SilenceWatch(
            machine, book.standing("no_data"), stages.silence, since, now, patience_ms, stopped
        )
        self._formulas = None
        if any(signal.formula for signal in machine.signals):
            latest = stages.formulas if since == now else {}  # only a reload leaves no gap
            self._formulas = Formulas(machine, latest, self._silence.was_silent)
        self.readings_at_stake = False  # a crash would lose an alarm or a clear with them
        self._stop = false_stop.StopWatch(machine, book.standing("stuck"), stages.stop, now)
        self._signs = RunSigns(machine, stages.signs)
        cycle = machine.detection.cycle
        self._trigger = Trigger(machine.position(cycle)) if cycle else None
        self._recovery = Recovery(machine, stages, now) if saved else None
        self._held: Block | None = None  # until the recovery has ended
        self._advanced_to = now - 1
        self._silence_in_service, self._forgotten = SavedSilence(), None
        if book.ledger.out_of_service:
            self._silence_in_service = stages.silence
            running = bool(book.standing("out_of_service"))
            self._forgotten = ForgottenOrder(machine.name, running, stages.out_of_service, now)
        self._record((now, finding) for finding in self._learned.opening)

    @property
    def recovering(self) -> bool:
        return self._recovery is not None

    @property
    def out_of_service(self) -> bool:
        """Then readings only tell the status, and whether it runs."""
        return self._forgotten is not None

    def safeguard(self) -> str | None:
        """While it is out of service, how a forgotten order would come to light."""
        has_running = bool(self.machine.detection.running)
        return safeguard(self._signs.witnesses(), has_running) if self._forgotten else None

    def save(self, now: int) -> SavedMachine:
        """It holds every reading ingested or, while recovering, every stored one given so far."""
        run, limits, silence = self._run, self._limits, self._silence.save(now)
        if recovery := self._recovery:
            run, limits, now = recovery.run, recovery.limits, recovery.reached
        stages = SavedStages(
            time=now,
            baselines={
                signal.name: replace(self._baselines[signal.name], ready=state == "watching")
                for signal, state in zip(self.machine.signals, self._learned.states(), strict=True)
                if signal.detect
            },
            formulas=self._formulas.save() if self._formulas else {},
            run=run.save(),
            limits=limits.save(),
            codes=self._codes.save(),
            silence=self._silence_in_service if self._forgotten else silence,
            stop=self._stop.save(),
            signs=self._signs.save(),
            out_of_service=self._forgotten.save() if self._forgotten else SavedRunning(),
            waiting=self._waiting.save(),
        )
        return SavedMachine(encode_stages(stages), self._learned.save())

    def hand_over(self, now: int) -> tuple[SavedMachine, Block]:
        """What it has learned, with no wait under way; and the values that may not come again."""
        self._record((now, finding) for _, finding in self._judge(None))
        saved = self.save(now)
        stages = decode_stages(saved.stages)
        silence = SavedSilence(stages.silence.usual_gaps, stages.silence.pauses)
        lasting = SavedStages(
            time=now,
            baselines=stages.baselines,
            run=stages.run,
            silence=silence,
            stop=stages.stop,
            signs=stages.signs,
        )
        values = self._current_values()
        lone = [not (signal.period_ms or signal.formula) for signal in self.machine.signals]
        held = np.flatnonzero(lone & ~np.isnan(values))
        block = Block(self.machine.name, np.full(len(held), now), held, values[held])
        return saved._replace(stages=encode_stages(lasting)), block

    def recover(self, block: Block, now: int) -> None:
        """Judge readings that were stored after it was saved."""
        assert self._recovery
        if not (block := block.take(~block.has(BACKFILL))):
            return
        if self._forgotten:
            self._recovery.follow_stored(block)
            return
        self._silence.recall_heard(block)
        self._codes.recall(block)
        findings = [finding for _, finding in self._judge(None)]
        running = is_running(self._recovery.follow_stored(block))
        order = np.argsort(block.times, kind="stable")
        findings += self._learned.judge(block.take(order), running[order])
        self._record((now, finding) for finding in findings)

    def end_recovery(self, now: int) -> None:
        assert self._recovery
        recovery, self._recovery = self._recovery, None
        for block, heard, phases in recovery.finish():
            # Turn by turn, or the longer a recovery took, the more memory its end would need.
            complete = min(now, int(heard.min()) - ON_TIME_MS - 1)
            if self.turn_has_come(complete):
                self._record(self._judge(complete))
            self._waiting.add(block, heard, is_running(phases))
        self._run = self._run if self._forgotten else recovery.run
        self._limits.resume(recovery.limits.save(), now, now)
        self._take_held(now)

    def hold(self, last: Block, now: int) -> None:
        """Square the alarms with each sensor's last word, which it may never repeat.

        These are not new readings. They only make up for what a crash or an edit has undone.
        """
        self._held = last = self._silence.still_holding(last, now)
        unheard = last.take(np.isnan(self._silence.last_value[last.signals]))
        if self._formulas and unheard:
            self._formulas.derive(unheard, unheard.times)  # for when another input changes
        if not self._recovery:
            self._take_held(now)

    def ingest(self, block: Block, arrivals: Times | None) -> Block:
        heard = block.times
        if arrivals is not None:
            # One that is on time must not overtake a late one that came before it.
            late = np.maximum.accumulate(arrivals * (arrivals - heard > ON_TIME_MS))
            heard = np.maximum(late, np.minimum(heard, arrivals))
        self._silence.ingest(block, heard)
        if self._held:
            self._held = self._held.take(~np.isin(self._held.signals, block.signals))
        if self._formulas:
            derived, when = self._formulas.derive(block, heard)
            self._silence.ingest(derived, when)
            heard = np.append(heard, when)
            order = np.argsort(heard, kind="stable")
            block, heard = Block.join([block, derived]).take(order), heard[order]
        phases = self._run.follow(block, heard)
        if self._forgotten:
            return block
        if self._trigger:
            self._trigger.follow(block.values[block.signals == self._trigger.position])
        self._silence.no_data.follow_run(heard, phases)
        self.readings_at_stake |= self._limits.ingest(block, heard, phases)
        self.readings_at_stake |= self._codes.ingest(block, heard)
        self._stop.ingest(block, heard, phases)
        if self._recovery:
            self._recovery.hold(block, heard)
        else:
            self._waiting.add(block, heard, is_running(phases))
        return block

    def excuse_silence(self, span_ms: int) -> None:
        self._silence.excuse(span_ms)

    def report_source(
        self,
        source: str,
        problem: str | None,
        causes: Mapping[int, str] | None = None,
        held: Collection[int] = (),
    ) -> None:
        """`causes` tells why signals get no readings, and `held` whose last value still holds."""
        self._silence.report_source(source, problem, causes or {}, held)

    def report_lost_links(self, links: Mapping[str, LostLink]) -> None:
        """By source, for those that have failed together with every other on their link."""
        self._silence.no_data.report_lost_links(links)

    def is_asleep(self, source: str) -> bool:
        own = [at for at, signal in enumerate(self.machine.signals) if signal.source == source]
        return all(map(self._silence.no_data.may_sleep, own))

    def is_overdue(self, source: str) -> bool:
        """Whether it is polled, and is half way to `no_data` with nothing heard."""
        if not (period := self.machine.sources[source].period_ms):
            return False
        own = [signal.source == source for signal in self.machine.signals]
        quiet = self._advanced_to - int(self._silence.last_good[own].max())
        return 2 * quiet > max(PERIODS * period, SHORTEST_WAIT_MS)

    def turn_has_come(self, now: int) -> bool:
        turn = self._waiting.first_turn
        return turn is not None and turn <= now

    def has_work_by(self, time: int) -> bool:
        timing = self._limits.timing or self._codes.timing or self.readings_at_stake
        return timing or self.turn_has_come(time) or self.book.expires_by(time)

    def advance(self, now: int, judge: bool = True) -> None:
        """Without `judge`, the learned checks' turn is put off unless another event is due."""
        if now // MINUTE != self._advanced_to // MINUTE:
            self._signs.follow(now, self._current_values(), self.out_of_service)
        if self._forgotten:
            self._advance_out_of_service(self._forgotten, now)
            return
        prompt = self._limits.advance(now) + self._codes.advance(now) + self._stop.advance(now)
        due = [(found.at, found) for found in prompt]
        if now // SECOND != self._advanced_to // SECOND:
            values = self._silence.vouched_values()
            if values is not None and self._run.phase(now) == Phase.RUNNING:
                self._limits.take_standing(values, now)
            # A source's problem can shorten a wait so that it has long been over.
            earliest = self._advanced_to - ON_TIME_MS
            due += [(max(found.at, earliest), found) for found in self._silence.advance(now)]
        self._advanced_to = now
        if self.turn_has_come(now) and (judge or due or self.book.expires_by(now)):
            due += self._judge(now)
        if self._waiting.count > MOST_WAITING and not self.turn_has_come(now):
            due += [(now, finding) for _, finding in self._judge(None)]
        if due:
            self._record(sorted(due, key=lambda pair: pair[0]))
        self.book.expire(now)

    def finish(self) -> None:
        """No more readings will come: record what the next turn would have."""
        self._record(self._judge(None))

    def relearn(self, signals: Sequence[str], now: int) -> None:
        checks = self._learned, self._stop
        self._teach(lambda: [found for one in checks for found in one.relearn(signals, now)], now)
        self._renew(signals, now)

    def adopt(self, baselines: bytes, signals: Sequence[str], now: int) -> None:
        """Raises ValueError, with nothing changed, if they cannot be read."""
        self._teach(lambda: self._learned.adopt(baselines, signals, now), now)
        self._renew(signals, now)

    def accept(self, kind: Kind, key: str, now: int) -> None:
        if (kind, key) == ("stuck", false_stop.KEY):
            self._teach(lambda: self._stop.relearn((), now), now)
        else:
            self._teach(lambda: self._learned.accept(kind, key, now), now)

    def undo_accept(self, kind: Kind, key: str, now: int) -> None:
        self._teach(list, now)
        if (kind, key) == ("stuck", false_stop.KEY):
            self._stop.undo_accept()
        else:
            self._learned.undo_accept(kind, key)

    def baselines(self) -> bytes:
        return self._learned.save()

    def shift(self, step: int, now: int) -> None:
        """The clock has stepped to `now`."""
        self.advance(now - step)
        if self._recovery:
            self._recovery.shift(step)
        else:  # readings from both sides of a step cannot be sorted together
            self._record((now - step, finding) for _, finding in self._judge(None))
        self._advanced_to += step
        checks = self._limits, self._codes, self._silence, self._stop, self._forgotten
        for stage in (self._run, self._formulas, *checks):
            if stage:
                stage.shift(step)

    def likely_conditions(self) -> list[str]:
        return self._learned.likely_conditions()

    def states(self) -> SignalStates:
        stopped = self._run.phase(self._advanced_to) < Phase.RUNNING
        learned, remarks = self._learned.states(), self._learned.remarks
        return SignalStates(
            self.machine,
            self._silence,
            self._silence.unwell(),
            learned,
            stopped,
            self._advanced_to,
            self.out_of_service,
            remarks,
            self._trigger,
        )

    def _take_held(self, now: int) -> None:
        last, self._held = self._held, None
        if self._forgotten or not last:
            return
        if self._formulas:  # which have had these already
            formulas = Formulas(self.machine, {}, lambda _, times: np.zeros(len(times), bool))
            derived = formulas.derive(last, last.times)[0].latest()
            last = Block.join([last, derived.take(~np.isnan(derived.values))])
        self._run.follow(last, np.full(len(last), now))
        self._codes.recall(last)
        columns = last.signals.tolist(), last.values.tolist(), last.times.tolist()
        for position, value, time in zip(*columns, strict=True):
            self._limits.hold(position, value, self._run.phase(time) == Phase.RUNNING, now)

    def _advance_out_of_service(self, forgotten: ForgottenOrder, now: int) -> None:
        if now // SECOND != self._advanced_to // SECOND:
            self._silence.advance(now)
            sign = self._signs.sign(self._current_values())
            self._record((now, finding) for finding in forgotten.advance(now, sign))
        self._advanced_to = now
        self.book.expire(now)

    def _teach(self, change: Callable[[], list[Finding]], now: int) -> None:
        """Readings from before an order are judged as things were."""
        self._record((now, finding) for _, finding in self._judge(None))
        self._record((now, finding) for finding in change())
        self.book.changes.decided.add(self.machine.name)
        self.book.changes.ledgers[self.machine.name] = self.book.ledger

    def _renew(self, signals: Sequence[str], now: int) -> None:
        for name in self._baselines.keys() & (signals or self._baselines):
            self._baselines[name] = replace(self._baselines[name], since=now)

    def _current_values(self) -> NDArray[np.float64]:
        values = self._silence.last_value.copy()
        values[list(self._silence.unwell())] = np.nan
        return values

    def _judge(self, until: int | None) -> list[Due]:
        return [
            (self._waiting.turn_of(finding.at) if turn is None else turn, finding)
            for block, running, turn in self._waiting.take(until)
            for finding in self._learned.judge(block, running)
        ]

    def _record(self, due: Iterable[Due]) -> None:
        for (time, kind), alike in groupby(due, lambda pair: (pair[0], pair[1].kind)):
            if self.out_of_service != (kind == "out_of_service"):
                continue
            self.book.expire(time)
            findings = [finding for _, finding in alike]
            if kind == "limit":
                self.book.record_limits(findings, time)
            else:
                for finding in findings:
                    self.book.record(finding, time)

"""The engine's one way to the learned checks: their findings, their saved state and teaching."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import LEARNED_KINDS, Finding, Kind, withdrawal
from offnorm.alarms.wording import name_list
from offnorm.checks import accepted, format_1, saved
from offnorm.checks.accepted import Acceptance
from offnorm.checks.anomaly.confirmation import Episodes
from offnorm.checks.anomaly.views import Way
from offnorm.checks.ebb import Ebb
from offnorm.checks.expected.samples import Sampling
from offnorm.checks.judged import Observer as Observer
from offnorm.checks.learned import Learned, Schedule
from offnorm.config.settings import Machine
from offnorm.signals.arrays import Array, Ints, among
from offnorm.signals.arrays import Flags as Flags
from offnorm_drivers.block import Block


class Notes(Struct):
    """All that is saved but the arrays."""

    tracks: list[tuple[str, str, int | None]]  # each one's name, meaning and polling period
    lagged: list[tuple[int, int]]
    depths: list[int]  # of each view's scales
    schedule: Schedule
    episodes: Episodes
    sampling: Sampling
    accepted: list[Acceptance] = []
    ebbs: dict[str, Ebb] = {}


class LearnedChecks:
    def __init__(
        self,
        machine: Machine,
        kept: bytes | None,
        standing: Mapping[tuple[Kind, str], Alarm],
        now: int,
        observer: Observer | None,
    ) -> None:
        """`standing` holds the book's learned alarms. Raises ValueError if `kept` is damaged."""
        self._machine, self._observer, self._checks = machine, observer, Learned(machine)
        self._positions = {track.name: at for at, track in enumerate(self._checks.tracks)}
        self._accepted: list[Acceptance] = []
        if kept:
            self._restore(kept)
        # The book knows what is standing. What only the checks remember is confirmed afresh.
        incidents = self._checks.schedule.incidents
        incidents.standing = [one for one in incidents.standing if (one.kind, one.key) in standing]
        self._let_go()
        backed = {(incident.kind, incident.key) for incident in incidents.standing}
        why = "its signal's settings changed or its baseline was lost"
        self.opening = [withdrawal(*slot, why, now) for slot in standing if slot not in backed]

    def judge(self, block: Block, running: Flags) -> list[Finding]:
        """Readings come in order of time. A finding's `at` is that of the one that settled it."""
        return self._checks.follow(block, running, self._observer)

    def learn(self, block: Block, running: Flags) -> None:
        """Take in readings that are known to be healthy."""
        self._checks.follow(block, running, None, judging=False)

    def end_learning(self) -> list[str]:
        """Watch from now on. Gives the signals that had too few readings for that."""
        moment = self._checks.schedule.moment
        self._checks.review(moment, moment, ending=True)
        pairs = zip(self._machine.signals, self.states(), strict=True)
        return [signal.name for signal, state in pairs if signal.detect and state == "learning"]

    def states(self) -> list[Literal["learning", "watching"]]:
        checks, count = self._checks, len(self._machine.signals)
        ready = checks.anomalies.own.ready[:count].copy()
        ready[[self._positions[name] for name in self._machine.detection.conditions]] = True
        if trigger := self._machine.detection.cycle:  # whose first track is the cycle's length
            ready[self._positions[trigger]] = checks.anomalies.own.ready[count]
        return ["watching" if one else "learning" for one in ready.tolist()]

    def remarks(self) -> dict[int, str]:
        """Why some signals are watched less closely than they could be."""
        checks, relations = self._checks, self._checks.relations
        own, count = checks.anomalies.own, len(self._machine.signals)
        excused = np.flatnonzero(checks.anomalies.seasons.excused()[:count]).tolist()
        remarks = dict.fromkeys(excused, "past its bound in rare weather, and raised if that lasts")
        if (trigger := self._machine.detection.cycle) and not own.ready[count]:
            seen = own.pace.readings[count]
            remarks[self._positions[trigger]] = f"still learning its cycles, with {seen} so far"
        if not relations.declared:
            return remarks
        judged = [at for at in range(count) if checks.tracks[at].judged and own.ready[at]]
        missing, at_load = relations.missing(checks.schedule.moment), checks.anomalies.load.ready
        names = [checks.tracks[at].name for at in np.flatnonzero(missing)]
        wanting = ~at_load | (relations.model.rest_on(missing) if relations.model else True)
        for at in judged:
            if names and wanting[at]:
                remarks[at] = f"not judged against its load, for want of {name_list(names)}"
            elif not at_load[at] and own.pace.has_changed()[at]:
                remarks[at] = "judged without its conditions, whose effect is still being learned"
            elif relations.unfamiliar[at] and at not in remarks:
                remarks[at] = "at a load never seen before, so an alarm needs more evidence"
        return remarks

    def likely_conditions(self) -> list[str]:
        return self._checks.relations.likely_conditions(self._checks.anomalies.own.noise)

    def relearn(self, signals: Sequence[str], now: int) -> list[Finding]:
        """Forget these signals, or all if none is named."""
        self._checks.relearn(own := self._tracks_of(signals))
        return self._drop(own, now, "being learned afresh")

    def adopt(self, kept: bytes, signals: Sequence[str], now: int) -> list[Finding]:
        """Take these signals' baselines, or all, from other checks that have one of that name."""
        checks, (_, header, body) = self._checks, saved.unpack(kept)
        notes, arrays = saved.decode(header, body, Notes)
        ready, places = (
            arrays["anomalies/own/baseline/ready"],
            [name for name, _, _ in notes.tracks],
        )
        conditions, tracks = self._machine.detection.conditions, checks.tracks
        known = {at: places.index(t.name) for at, t in enumerate(tracks) if t.name in places}
        named = self._tracks_of(signals).tolist()
        rows = {at: known[at] for at in named if at in known and ready[known[at]]}
        loads = {at: row for at, row in known.items() if tracks[at].name in conditions}
        # Relations are fitted to rows of all signals, so they come whole or must be borrowed.
        whole = notes.sampling.conditions == conditions and all(
            at in rows or at in loads for at in np.flatnonzero(checks.anomalies.own.ready)
        )
        rows |= loads if whole else {}
        own, related = np.array(list(rows), np.int64), ("relations", "anomalies/load")
        own_only = "derive", "rates", "cycles", "schedule"
        skipped = (*own_only, *(() if whole else related[:1]))
        for prefix, table in checks.tables():
            if not prefix.startswith(own_only):
                table.forget(self._tracks_of(()) if whole and prefix.startswith(related) else own)
        self._load(notes, arrays, rows, skipped)
        if whole:
            self._load_relations(notes, arrays, rows)
        else:
            checks.relations.relearn(own)
            teacher = LearnedChecks(self._machine, None, {}, now, None)
            teacher._load(notes, arrays, known, ())
            teacher._load_relations(notes, arrays, known)
            unrelated = np.setdiff1d(own, checks.relations.borrow(teacher._checks.relations, own))
            for _, table in checks.anomalies.load.tables():
                table.forget(unrelated)
        checks.stuck.release(own)
        checks.drift.crossed[own] = np.nan
        # The latest readings and lags that came with them are not this machine's.
        checks.relations.trust.doubts[own] = 1
        for at in own.tolist():
            checks.anomalies.release(at)
        return self._drop(own, now, "judged against a new baseline")

    def accept(self, kind: Kind, key: str, now: int) -> list[Finding]:
        """The present behaviour of an alarm's signals is normal too."""
        checks = self._checks
        members = checks.schedule.incidents.members(kind, key)
        self._accepted += [
            accepted.accept(checks, (kind, key), member.kind, self._positions[name])
            for name, member in members.items()
        ]
        findings = [
            finding
            for name, member in members.items()
            for finding in checks.schedule.incidents.drop(
                [name], [member.kind], now, "accepted as normal"
            )
        ]
        self._let_go()
        self._apply_accepted(list(members))
        return findings

    def undo_accept(self, kind: Kind, key: str) -> None:
        undone = [one for one in self._accepted if one.incident == (kind, key)]
        self._accepted = [one for one in self._accepted if one.incident != (kind, key)]
        for one in undone:
            if one.kind == "stuck":
                self._checks.stuck.rest[self._positions[one.track]] = one.rest[1]
        self._apply_accepted([one.track for one in undone])

    def save(self) -> bytes:
        checks = self._checks
        notes = Notes(
            tracks=[(t.name, t.signal.meaning, t.signal.period_ms) for t in checks.tracks],
            lagged=checks.relations.lagged(),
            depths=[len(baseline.ladder.scales) for baseline in checks.anomalies.baselines],
            schedule=checks.schedule,
            episodes=checks.anomalies.episodes,
            sampling=checks.relations.samples.state,
            accepted=self._accepted,
            ebbs=checks.drift.ebbs,
        )
        return saved.encode(notes, [*checks.tables(), ("lags", checks.relations.samples.lags)])

    def _restore(self, kept: bytes) -> None:
        """Signals that are new, or whose numbers now mean something else, learn afresh."""
        checks, (version, header, body) = self._checks, saved.unpack(kept)
        if version == 1:
            format_1.convert(header, body, checks)
            return
        notes, arrays = saved.decode(header, body, Notes)
        places = {(name, meaning): at for at, (name, meaning, _) in enumerate(notes.tracks)}
        rows = {
            at: place
            for at, track in enumerate(checks.tracks)
            if (track.signal.detect or track.name in self._machine.detection.conditions)
            and (place := places.get((track.name, track.signal.meaning))) is not None
        }
        same = notes.sampling.conditions == self._machine.detection.conditions
        skipped: tuple[str, ...] = () if same else ("anomalies/load", "drift/residual")
        main = [(rows.get(track), shape) for track, shape in checks.relations.lagged()]
        skipped += () if main == notes.lagged else ("drift/origins",)
        self._load(notes, arrays, rows, skipped)
        checks.schedule, checks.anomalies.episodes = notes.schedule, notes.episodes
        checks.drift.ebbs = notes.ebbs
        self._load_relations(notes, arrays, rows)
        known = {checks.tracks[at].name for at in rows}
        self._accepted = [one for one in notes.accepted if one.track in known]
        judged = {name for name in known if checks.tracks[self._positions[name]].judged}
        if not same:
            judged -= {name for name, one in notes.episodes.standing.items() if one.at_load}
            judged -= {checks.tracks[at].name for at in np.flatnonzero(checks.drift.at_load())}
        for kind in LEARNED_KINDS:
            lost = checks.schedule.incidents.tracks(kind) - (known if kind == "stuck" else judged)
            checks.schedule.incidents.drop(lost, [kind], 0, "")

        periods = [
            (at, notes.tracks[row][2], checks.tracks[at].signal.period_ms)
            for at, row in rows.items()
        ]
        repolled = np.array(
            [at for at, old, new in periods if old and new and old != new], np.int64
        )
        checks.anomalies.own.pace.period[repolled] = np.nan
        checks.anomalies.own.pace.intervals[repolled] = 0
        checks.anomalies.own.rescale(repolled)
        if any(t.judged and at not in rows for at, t in enumerate(checks.tracks)) and rows:
            checks.relations.reopen()
        if len(repolled):
            checks.room[repolled] = 1
        self._apply_accepted([])

    def _load(
        self, notes: Notes, arrays: dict[str, Array], rows: dict[int, int], skipped: tuple[str, ...]
    ) -> None:
        for baseline, depth in zip(self._checks.anomalies.baselines, notes.depths, strict=False):
            baseline.ladder.deepen(depth)
        for prefix, table in self._checks.tables():
            if not prefix.startswith(skipped):
                saved.restore(table, prefix, arrays, rows)
        for baseline in self._checks.anomalies.baselines:
            baseline.ladder.deepen(0)

    def _load_relations(self, notes: Notes, arrays: dict[str, Array], rows: dict[int, int]) -> None:
        relations = self._checks.relations
        lagged = {
            at: notes.lagged.index(then)
            for at, (track, shape) in enumerate(relations.lagged())
            if (then := (rows.get(track, -1), shape)) in notes.lagged
        }
        saved.restore(relations.samples.lags, "lags", arrays, lagged)
        relations.resume(notes.sampling)

    def _tracks_of(self, signals: Collection[str]) -> Ints:
        return np.flatnonzero(
            [not signals or t.signal.name in signals for t in self._checks.tracks]
        )

    def _drop(self, tracks: Ints, now: int, how: str) -> list[Finding]:
        checks = self._checks
        names = {checks.tracks[at].name for at in tracks}
        self._accepted = [one for one in self._accepted if one.track not in names]
        self._apply_accepted([])
        checks.anomalies.episodes.lessons.clear()
        for name in names:
            checks.anomalies.episodes.standing.pop(name, None)
            checks.anomalies.episodes.ended.pop(name, None)
        return checks.schedule.incidents.drop(names, LEARNED_KINDS, now, how)

    def _let_go(self) -> None:
        """End whatever the checks hold that no incident does."""
        checks = self._checks
        held = {kind: checks.schedule.incidents.tracks(kind) for kind in LEARNED_KINDS}
        for name in checks.anomalies.episodes.standing.keys() - held["anomaly"]:
            if name in self._positions:
                checks.anomalies.release(self._positions[name])
            checks.anomalies.episodes.standing.pop(name, None)
        names = [track.name for track in checks.tracks]
        checks.stuck.release(np.flatnonzero(~among(names, held["stuck"] | held["anomaly"])))
        checks.drift.crossed[~among(names, held["drift"])] = np.nan

    def _apply_accepted(self, changed: Sequence[str]) -> None:
        checks = self._checks
        accepted.apply(checks, [(self._positions[one.track], one) for one in self._accepted])
        signals = np.array([self._positions[name] for name in changed], np.int64)
        for way, baseline in zip(Way, checks.anomalies.baselines, strict=True):
            checks.anomalies.set_bounds(way, signals[baseline.ready[signals]], checks.steps())
        if changed:  # so that nothing is expected from them any longer
            checks.review(checks.schedule.moment, checks.schedule.moment)

"""One machine's learned checks, run over its readings: stuck, anomaly and drift.

What is learned changes only at reviews, which fall where the readings themselves put them: when a
signal has given enough new ones, and at each new half-day. Between two reviews all readings are
judged against the same figures, so many can be judged at once and no finding depends on batching.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct, field

from offnorm.alarms.findings import Finding
from offnorm.alarms.incidents import Incidents, News
from offnorm.checks.anomaly.check import Anomalies
from offnorm.checks.anomaly.confirmation import Episodes
from offnorm.checks.anomaly.scales import Test
from offnorm.checks.drift import Drift
from offnorm.checks.expected.daily import HALF_DAY, Daily
from offnorm.checks.expected.relations import Relations
from offnorm.checks.firsts import OF_WEATHER, First
from offnorm.checks.judged import Observer, judged
from offnorm.checks.run_down import RunDown
from offnorm.checks.stuck import Stuck
from offnorm.config.settings import Machine
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal, Series
from offnorm.signals.derive import Deriver
from offnorm.signals.frame import Frame
from offnorm.signals.rows import Readings
from offnorm.signals.tracks import tracks_of
from offnorm_drivers.block import Block

MOST_AT_ONCE = 50_000  # readings, so that the working arrays stay small
NEW_RECORD = 1.02  # times its range at once, which wear never sets
ZERO = 4  # times the noise, within which a condition reads 0


class Schedule(Struct):
    half_day: int | None = None  # in which the latest reading fell
    moment: int = 0
    due_after: int | None = None  # the moment at which a signal wanted a review
    incidents: Incidents = field(default_factory=Incidents)


class Learned(PerSignal):
    room = Column(1.0)  # the readings that each signal may give before a review
    spoiled = Column(False)  # in this half-day

    def __init__(self, machine: Machine) -> None:
        self.tracks = tracks = tracks_of(machine)
        super().__init__(len(tracks))
        self.schedule = Schedule()
        self.deriver, self.frame = Deriver(machine, tracks), Frame(len(tracks))
        self.relations = Relations(machine, tracks, self.frame)
        watched = np.array([track.judged for track in tracks], np.bool_)
        self.daily = Daily(watched & (not self.relations.declared), self.frame)
        self.anomalies = Anomalies(machine, tracks, self.frame, self.relations)
        self.stuck = Stuck(tracks, self.anomalies.own.pace)
        self.drift = Drift(tracks, self.frame, self.relations, *self.anomalies.baselines[:2])
        conditions, running = machine.detection.conditions, machine.detection.running
        self.run_down = RunDown(len(tracks), machine.position(running.signal)) if running else None
        self._followed = np.array(
            [t.signal.detect or t.name in conditions for t in tracks], np.bool_
        )

    def tables(self) -> Iterator[tuple[str, PerSignal]]:
        """Those that have a row for each track."""
        yield from (("schedule", self), ("frame", self.frame), ("stuck", self.stuck))
        yield from (("derive", self.deriver), ("rates", self.deriver.rates))
        if self.deriver.cycles:
            yield "cycles", self.deriver.cycles
        if self.run_down:
            yield "run down", self.run_down
        for prefix in ("relations", "daily", "anomalies", "drift"):
            yield from (
                (f"{prefix}/{name}", table) for name, table in getattr(self, prefix).tables()
            )

    def standing(self) -> Flags:
        standing: Flags = self.anomalies.standing() | (self.stuck.frozen > 0)
        return standing | ~np.isnan(self.drift.crossed)

    def follow(
        self, block: Block, running: Flags, observer: Observer | None, judging: bool = True
    ) -> list[Finding]:
        readings = self.deriver.derive(block, running)
        if readings and not (followed := self._followed[readings.signals]).all():
            readings = readings.take(followed)
        findings, schedule = [], self.schedule
        while readings:
            moment = int(readings.moments[0])
            if moment < schedule.moment:
                schedule.incidents.clock_went_back(moment)
            if moment // HALF_DAY != schedule.half_day or schedule.due_after not in (None, moment):
                news = (
                    self.review(moment, int(readings.times[0])) if judging else self._learn(moment)
                )
                findings += schedule.incidents.follow(
                    news, readings.times[:1], readings.moments[:1]
                )
            count = self._until_review(readings)
            piece, readings = readings.take(slice(count)), readings.take(slice(count, None))
            piece = self.run_down.follow(piece) if self.run_down else piece
            news = self._judge(block, piece, observer, judging)
            findings += schedule.incidents.follow(news, piece.times, piece.moments)
            schedule.moment = int(piece.moments[-1])
        return findings

    def review(self, moment: int, time: int, ending: bool = False) -> list[News]:
        schedule, anomalies, relations = self.schedule, self.anomalies, self.relations
        own, news = anomalies.own, []
        passed = bool((anomalies.lessons == First.SEASON).any())
        self._take_lessons(moment)
        ended, schedule.half_day, schedule.due_after = schedule.half_day, moment // HALF_DAY, None
        troubled = anomalies.troubled | anomalies.standing() | (self.stuck.frozen > 0)
        eventful, anomalies.troubled[:] = bool(anomalies.troubled.any()), False
        self.daily.recent[troubled] = np.nan
        self.spoiled |= troubled
        relations.samples.state.spoiled |= bool(troubled.any())
        if relations.declared:
            excused = bool(anomalies.seasons.excused().any())
            relations.samples.follow_spells(anomalies.episodes.are_on_trial(), excused, passed)
        if ended is not None and ended != schedule.half_day:
            news = self._close_half_day(ended, moment, time)

        self._review_anomalies(moment, eventful, ending)
        self.stuck.review(own.ready, own.doubt)
        if self.run_down:
            self.run_down.review(own)
        if own.ladder.scales:
            self._describe_signals()
        relations.note_drift(~np.isnan(self.drift.crossed), self.drift.shifts_at_load())
        needed = anomalies.standing(at_load=True) | self.drift.at_load()
        relations.review(
            own.pace.period,
            self.standing(),
            anomalies.lately_out(moment),
            needed,
            anomalies.seasons.known(),
            moment,
            ending,
        )
        anomalies.follow_refit(self.steps())
        self.room[:] = own.room()
        return news

    def relearn(self, signals: Ints) -> None:
        for _, table in self.tables():
            table.forget(signals)
        self.relations.relearn(signals)

    def steps(self) -> Floats:
        return self.deriver.rates.resolution(self.anomalies.own.pace.period)

    def _describe_signals(self) -> None:
        """Tell the relations what each signal has shown of itself."""
        own, relations, frame = self.anomalies.own, self.relations, self.frame
        known = ~np.isnan(own.pace.period)
        # A condition may give few readings, and none while the machine runs.
        rare = np.where(relations.declared & ~known, relations.held, np.nan)[:, None]
        frame.settle(np.where(known[:, None], own.ladder.scales[0].values, rare))
        relations.resolution[:], relations.patience[:] = own.resolution(), own.pace.patience
        relations.zero[:] = np.fmax(ZERO * own.noise, relations.resolution / 2)
        high, low, step, rough = own.records_at(0, np.arange(len(known))).T[Test.HIGH :]
        records = frame.inside(np.where(own.ready, [-low, high], np.nan))
        relations.trust.review(records, frame.inside(np.zeros(len(known))), step, rough, own.pace)

    def _review_anomalies(self, moment: int, eventful: bool, ending: bool) -> None:
        """While a season sets new records, how far it has taken a signal is no drift."""
        anomalies = self.anomalies
        seasonal = np.flatnonzero(anomalies.seasons.known() & np.isnan(self.drift.crossed))
        before = anomalies.ranges(seasonal) if len(seasonal) else None
        anomalies.review(self.steps(), moment, eventful, ending)
        if before is not None:
            grown = seasonal[anomalies.ranges(seasonal) > NEW_RECORD * before]
            self.drift.wait_for_season(grown, anomalies.ranges(grown))

    def _close_half_day(self, half_day: int, moment: int, time: int) -> list[News]:
        anomalies, means = self.anomalies, self.daily.close_half_day(half_day)
        # The daily means leave out a signal that is in alarm.
        if len(out := np.flatnonzero(anomalies.standing())):
            lately = np.full(len(means), np.nan)
            lately[out] = [anomalies.own.ladder.mean(at, HALF_DAY) for at in out.tolist()]
            means[out] = self.frame.inside(lately)[out]
        news = self.drift.close_half_day(half_day, means, self.spoiled, time)
        self.spoiled[:] = False
        if len(out):
            _, explained, refuted, left = self.drift.weigh_anomalies(anomalies.standing())
            left = np.nansum(left, axis=1) * self.frame.unit
            anomalies.note_seasons(explained, refuted, left, moment)
        return news

    def _take_lessons(self, moment: int) -> None:
        """Alarms that have ended may have shown what learning did not."""
        anomalies, lessons = self.anomalies, self.anomalies.lessons
        if anomalies.episodes.are_void():
            anomalies.episodes = Episodes()
            self.relearn(np.flatnonzero(~self.standing()))
        anomalies.learn_spells(moment)
        self.relations.samples.state.taught = bool(lessons.any())
        if not lessons.any():
            return
        if len(seasonal := np.flatnonzero(np.isin(lessons, OF_WEATHER))):
            self.drift.wait_for_season(seasonal, anomalies.ranges(seasonal))
        self.daily.wait_a_week(lessons > First.NONE)
        self.drift.forget_roughness(lessons > First.NONE)
        lessons[:] = First.NONE

    def _learn(self, moment: int) -> list[News]:
        self.review(moment, moment)
        self.drift.crossed[:] = np.nan
        self.stuck.limit[:] = np.inf
        return []

    def _until_review(self, readings: Readings) -> int:
        """How many of these come before the next review."""
        schedule, moments = self.schedule, readings.moments[:MOST_AT_ONCE]
        count = int(moments.searchsorted((moments[0] // HALF_DAY + 1) * HALF_DAY))
        signals = np.where(readings.running[:count], readings.signals[:count], len(self.room))
        counts = np.bincount(signals, minlength=len(self.room) + 1)[:-1]
        if schedule.due_after is None and len(full := np.flatnonzero(counts >= self.room)):
            order = signals.astype(np.min_scalar_type(len(self.room))).argsort(kind="stable")
            ranks = np.ceil(self.room[full]).astype(np.int64).clip(1) - 1
            schedule.due_after = int(moments[order[(counts.cumsum() - counts)[full] + ranks].min()])
        if schedule.due_after is not None:
            return int(moments.searchsorted(schedule.due_after, "right"))
        self.room -= counts
        return count

    def _judge(
        self, block: Block, piece: Readings, observer: Observer | None, judging: bool
    ) -> list[News]:
        places = np.flatnonzero(piece.running)
        series = Series.grouped(
            piece.signals[places], piece.values[places], piece.times[places], places
        )
        news: list[News] = []
        live = piece
        if len(series):
            frozen, news = self.stuck.follow(series)
            if frozen.any():  # a frozen signal is left to the check for that, and explains nothing
                values = piece.values.copy()
                values[series.places[frozen]] = np.nan
                live = Readings(piece.times, piece.moments, piece.signals, values, piece.running)
                series = series.where(~frozen)
                self.spoiled[piece.signals[np.isnan(values)]] = True
        related = self.relations.follow(live, with_open_row=observer is not None)
        found, proposed = self.anomalies.follow(
            piece, series, related, self.daily.follow(live), self.stuck, judging
        )
        if observer:
            band = self.anomalies.band(piece, related)
            observer(judged(block, self.tracks, piece, band, proposed))
        return found + news

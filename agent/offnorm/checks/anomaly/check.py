"""Anomalies: each view of each signal against its baseline, at every scale."""

from collections.abc import Iterator, Sequence

import numpy as np

from offnorm.alarms.incidents import News
from offnorm.checks.anomaly.baseline import WEEK_MS, Allowance, Baseline
from offnorm.checks.anomaly.confirmation import Confirmation, Episodes
from offnorm.checks.anomaly.margins import COUNTS, LONGEST_MS, STRICTNESS
from offnorm.checks.anomaly.ranges import LEVEL, MEASURES, widths
from offnorm.checks.anomaly.scales import RATIO, Test
from offnorm.checks.anomaly.scene import Scene, hides_steps
from offnorm.checks.anomaly.seasons import Seasons
from offnorm.checks.anomaly.views import View, Way
from offnorm.checks.expected.lags import LAGS_LAST_MS
from offnorm.checks.expected.relations import Related, Relations
from offnorm.checks.expected.residuals import Residuals
from offnorm.checks.expected.samples import FIRST_WEEK_MS
from offnorm.checks.firsts import First
from offnorm.checks.stuck import Stuck
from offnorm.config.settings import Machine
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal, Series, among, share_of
from offnorm.signals.frame import Frame
from offnorm.signals.rows import Readings
from offnorm.signals.tracks import OF_TRIGGER, Track
from offnorm.times import DAY, MINUTE

# Of the margin, from the finest scale: a relation is steadier than its signal, but errs briefly.
RESIDUAL = np.array([[1.1], [0.85], [0.7]])
ROUGH_RESIDUAL = np.array([[2], [0.6], [0.8]])  # times that with conditions, whose moves are brief
UNDECLARED_YOUTH = 15.0
FOLLOWER = 2.0  # times the margin, for a signal that is known to follow others
LEAST_RESIDUAL = 2.5, 1.0  # spreads: without conditions, as partners are noisy, and with them
BRIEF_RESIDUAL = 3.0
LOOSE = 4, 2  # a spread of over so many times the noise, and times what is usual on the machine
LOOSEST = 5  # times the margin
LEAST_SWING = 0.05  # of what the load does to a signal: a fit may be that far off for days
LEAST_SEASON = 0.1  # of the range of its level: a fit rounds off the bend where a season begins
WILD_ERROR = 16.0  # spreads: a fit to a night's idling errs by thousands when the shift starts
WILD_MS = 10 * MINUTE  # of the means that show it: a briefer error may come with every start
LEAST_DAILY = 0.35  # of the range of the signal's level
FIRST_WEEK = 2.0, 6.0  # times the margin and the least margin more, fading over a week
FRESH_MS = 7 * DAY
TRIAL_MS = 21 * DAY  # that an anomaly stands before inertia can explain it
DAILY_LEARN_MS = 2 * DAY
LEAST_RATE = 0.01  # of a counter's rate: a large count has few digits left for its differences


class Anomalies(PerSignal):
    spread = Column(np.nan)  # the unit of its records at load
    troubled = Column(False)  # since the last review
    lessons = Column(First.NONE, dtype=np.int8)  # that its alarms have given since then

    def __init__(
        self, machine: Machine, tracks: Sequence[Track], frame: Frame, relations: Relations
    ) -> None:
        count, learn_ms = len(tracks), machine.detection.learn_ms
        super().__init__(count)
        running = machine.detection.running
        self._speed = machine.position(running.signal) if running else None
        self._tracks, self._frame, self._relations = tracks, frame, relations
        self.own = Baseline(count, learn_ms, np.float64, LONGEST_MS)
        self.load = Baseline(
            count, learn_ms // 2, np.float32, LONGEST_MS * RATIO**relations.declared
        )
        self.baselines = self.own, self.load, Baseline(count, DAILY_LEARN_MS, np.float32, 0)
        self.own.judged = not relations.declared
        self.episodes, self.seasons = Episodes(), Seasons(count)
        self._positions = {track.name: at for at, track in enumerate(tracks)}
        self._strictness = np.array([STRICTNESS[track.signal.sensitivity] for track in tracks])
        self._rates = np.array([track.is_rate for track in tracks], np.bool_)
        self._paces = np.array([t.feature in OF_TRIGGER for t in tracks], np.bool_)  # they lead
        self._turns = np.array([track.signal.wraps_at or np.inf for track in tracks])
        judged = np.array([track.judged for track in tracks], np.bool_)
        self._crowd = max(1, int(judged.sum()))
        self._tests = np.tile(judged[:, None], (len(Way), 1, len(Test)))
        # A single rate or cycle says more of a wrong reading or a pause than of the machine.
        self._tests[Way.OWN, self._rates | [bool(t.feature) for t in tracks], : Test.HIGH] = False
        self._tests[Way.OWN, :, : Test.HIGH] &= not relations.declared  # the load may spike
        self._tests[:, self._rates, Test.ROUGH] = False
        self._tests[Way.LOAD :, :, : Test.HIGH] = self._tests[Way.DAILY, :, Test.STEP :] = False

    def tables(self) -> Iterator[tuple[str, PerSignal]]:
        yield "state", self
        yield "seasons", self.seasons
        for way, baseline in zip(Way, self.baselines, strict=True):
            yield from ((f"{way.name.lower()}/{name}", table) for name, table in baseline.tables())

    def standing(self, at_load: bool = False) -> Flags:
        flags = np.zeros(len(self._tracks), np.bool_)
        for name, episode in self.episodes.standing.items():
            flags[self._positions[name]] = not at_load or episode.at_load is not None
        return flags

    def follow(
        self,
        readings: Readings,
        series: Series,
        related: Related | None,
        daily: Residuals | None,
        stuck: Stuck,
        judging: bool,
    ) -> tuple[list[News], list[int]]:
        """Gives the news, and the places of the readings that were proposed."""
        views = (
            {Way.OWN: View(Way.OWN, self.own, self.own.ladder.look(series), None)}
            if len(series)
            else {}
        )
        for way, left in ((Way.LOAD, related and related.residuals), (Way.DAILY, daily)):
            if left:
                baseline = self.baselines[way]
                views[way] = View(way, baseline, baseline.ladder.look(left.series), left)
        news, proposed = list[News](), list[int]()
        outs = [out for view in views.values() for out in view.suspects()] if judging else []
        if (suspects := np.any(outs, axis=0) & self.own.ready).any() or self.episodes.standing:
            scene = Scene(
                readings, views, self.baselines, self._relations, related, stuck, self._speed
            )
            confirmation = Confirmation(self._tracks, self.episodes, self.seasons, scene)
            confirmation.run(suspects)
            news, proposed = confirmation.news, confirmation.candidates
            self.lessons[list(confirmation.lessons)] = list(confirmation.lessons.values())
            for one in news:
                self.troubled[self._positions[one.track]] |= one.fresh
        for view in views.values():
            view.baseline.collect(view.look)
        return news, proposed

    def review(self, steps: Floats, moment: int, troubled: bool, ending: bool) -> None:
        """`steps` is what one step of each counter does to its rate. `troubled` is whether an alarm
        has come or gone since the last review."""
        standing, model = self.standing(), self._relations.model
        ended = self.episodes.ended
        self.episodes.ended = {
            n: left for n, left in ended.items() if abs(moment - left.ended) < 7 * DAY
        }
        if model and self.load.ladder.scales:
            # A fault touches other signals too, if less than it takes to confirm them.
            fresh = any(
                abs(moment - one.began) < FRESH_MS for one in self.episodes.standing.values()
            )
            self.load.discard(np.flatnonzero(~standing & self.load.ready & (fresh or troubled)))
            if not self._relations.declared:
                shadowed = model.rest_on(standing | self._relations.changed) & ~standing
                for signal in np.flatnonzero(shadowed).tolist():
                    self.load.skip(None, signal, 0)
        held = standing | self.seasons.excused()
        for way, baseline in zip(Way, self.baselines, strict=True):
            self.set_bounds(way, baseline.review(held, ending), steps)

    def ranges(self, signals: Ints) -> Floats:
        """Of their levels."""
        return widths(self.own.records_at(0, signals))[:, LEVEL]

    def learn_spells(self, moment: int) -> None:
        """Of the signals that have come back since the weather excused them."""
        if not self.seasons.excused().any():
            return
        latest, (low, high) = self.own.ladder.scales[0].values[:, -1], self._level_bounds(self.own)
        out = self.own.judged & ((latest < low) | (latest > high))
        for signal in self.seasons.take_back(moment, out).tolist():
            self.lessons[signal] = First.SEASON
            for baseline in self.baselines:
                dropped = baseline.skip(None, signal, 0)
                baseline.teach(signal, dropped, baseline is not self.load, 0)

    def note_seasons(self, explained: Flags, refuted: Flags, left: Floats, moment: int) -> None:
        """Of the signals in alarm: those shown to follow the weather, and those shown not to.
        `left` is what the weather leaves of each one's change, in its units."""
        for name, episode in self.episodes.standing.items():
            signal, firsts = self._positions[name], episode.firsts
            if explained[signal] and moment - episode.began >= TRIAL_MS:
                high, low = self.own.records(signal)[0, : Test.HIGH].tolist()
                fitted = self._relations.model and self.load.ready[signal]
                jumpy = bool(fitted and hides_steps(self.baselines, self._relations, signal))
                episode.put_down_to_inertia((high - low) / 2, left.item(signal), jumpy)
            elif firsts.ebb:
                firsts.ebb.refuted = refuted.item(signal)

    def follow_refit(self, steps: Floats) -> None:
        """A better fit has a smaller spread, in which the same noise is a larger number. And
        while it is learning, a signal keeps none of the errors of a fit that has been mended."""
        if not (model := self._relations.model):
            return
        spreads = np.where(model.explains, self._relations.usual_spreads(), self.spread)
        factors, changed = self.spread / spreads, np.flatnonzero(np.abs(spreads - self.spread) > 0)
        self.spread[:] = spreads
        if not len(changed):
            return
        fitted = model.rest_on(np.ones(len(spreads), np.bool_))
        learning = changed[(fitted & ~(self.own.ready & self.load.ready))[changed]]
        mended = learning[self.load.lasting_level(learning, WILD_MS) > WILD_ERROR]
        for ranges in self.load.ladder.ranges:
            ranges.forget(mended)
            ranges.stretch_roughness(changed, factors[changed].clip(1e-3, 1e3))
        self.set_bounds(Way.LOAD, changed[self.load.ready[changed]], steps)

    def set_bounds(self, way: Way, signals: Ints, steps: Floats) -> None:
        if not len(signals):
            return
        model, count = self._relations.model, len(self._tracks)
        records = self.own.ladder.ranges[0].records(np.arange(count))
        width, strictness, step = widths(records)[:, LEVEL], self._strictness, np.zeros(count)
        by_scale, dwells, brief = np.ones((1, 1)), np.zeros(count, np.bool_), np.zeros(count)
        if way == Way.OWN:
            if model and not self._relations.declared:
                strictness = strictness * np.where(
                    self._relations.followers() & ~self._paces, FOLLOWER, 1
                )
                dwells = np.where(self.own.pace.age < WEEK_MS, model.switches, model.thresholded)
                dwells |= model.stops.known  # one may last for any time
            rates = np.nan_to_num(records[:, Test.HIGH], neginf=0)
            least = LEAST_RATE * np.abs(rates) * self._rates
            step = np.where(self._rates, steps, np.nan)
        elif way == Way.LOAD:
            rough = (np.array(MEASURES) == Test.ROUGH) & self._relations.declared
            by_scale = RESIDUAL * np.where(rough, ROUGH_RESIDUAL, 1)
            strictness, least = self._allowed_at_load(width)
            brief = np.fmax(BRIEF_RESIDUAL, self._relations.makeshift_errors())
        else:
            least = np.maximum(LEAST_DAILY * width * strictness, self.own.resolution())
            least /= self._frame.unit
        # An angle that goes most of the way round has no level.
        tests = self._tests[way] & (width < self._turns / 2)[:, None]
        self.baselines[way].set_bounds(
            signals,
            Allowance(
                tests,
                strictness,
                by_scale,
                least,
                brief,
                step,
                self._crowd,
                dwells,
                self.seasons.known() & (way == Way.OWN),
            ),
        )

    def band(self, readings: Readings, related: Related | None) -> tuple[Floats, Floats]:
        """Where each reading is allowed. A relation judges a row's mean, so its part of the band
        moves with the readings of the row: all lie outside it if their mean does, or none."""
        signals = readings.signals
        low, high = (side[signals] for side in self._level_bounds(self.own))
        if not (related and self.load.ladder.scales):
            return low, high
        spread = np.where(self.own.ready, related.spread[1:], np.nan)
        cells = related.rows.of_readings, signals
        within = np.nan_to_num(readings.values - related.rows.means[cells])
        expected = self._relations.band(related.expected[1:])
        sides = zip(expected, self._level_bounds(self.load), strict=True)
        below, above = ((side + spread * bound)[cells] + within for side, bound in sides)
        if self._relations.declared:
            return np.where(np.isnan(below), low, below), np.where(np.isnan(above), high, above)
        overlap = ~((below >= high) | (above <= low))
        return np.fmax(low, np.where(overlap, below, np.nan)), np.fmin(
            high, np.where(overlap, above, np.nan)
        )

    def lately_out(self, moment: int) -> Flags:
        """The signals whose lags may still remember a fault."""
        ended = self.episodes.ended
        names = [name for name, left in ended.items() if abs(moment - left.ended) < LAGS_LAST_MS]
        return among(self._positions, names)

    def release(self, signal: int) -> None:
        """End an episode whatever the readings say, and learn none of it."""
        self.episodes.standing.pop(self._tracks[signal].name, None)
        for baseline in self.baselines:
            baseline.skip(None, signal, 0)

    def _allowed_at_load(self, width: Floats) -> tuple[Floats, Floats]:
        """The strictness and the least margin. Both start wide: a day shows little of the load."""
        relations, unseen = self._relations, (1 - self.own.pace.age / FIRST_WEEK_MS).clip(0)
        least = LEAST_RESIDUAL[relations.declared] * self._strictness
        if relations.declared:
            young = 1 + FIRST_WEEK[0] * unseen
            least *= 1 + FIRST_WEEK[1] * unseen
        else:
            youth = UNDECLARED_YOUTH / np.sqrt(np.maximum(self.load.pace.readings, 1))
            follows = relations.followers()
            young = self.own.doubt ** np.where(follows, unseen, 1) * np.exp(youth)
            young *= self._looseness(follows)
        spreads = relations.usual_spreads()
        misfit = np.minimum(LEAST_SWING * relations.swings(), BRIEF_RESIDUAL * spreads)
        misfit = np.fmax(misfit, LEAST_SEASON * width * self.seasons.known())
        floor = np.fmax(misfit, COUNTS * relations.resolution) / spreads
        return self._strictness * young, np.fmax(least, floor)

    def _looseness(self, follows: Flags) -> Floats:
        """The effects of a likely cause tell only roughly what it was."""
        loose = np.where(follows, self._relations.looseness(self.own.noise), np.nan)
        usual = np.fmax(LOOSE[0], LOOSE[1] * share_of(loose, 0.5))
        return np.asarray(np.fmax(loose / usual, 1).clip(max=LOOSEST))

    def _level_bounds(self, baseline: Baseline) -> tuple[Floats, Floats]:
        if not baseline.ladder.scales:
            return np.full(len(self._tracks), np.nan), np.full(len(self._tracks), np.nan)
        bounds = baseline.ladder.ranges[0].bounds.astype(float)
        bounds[np.isinf(bounds)] = np.nan
        return -bounds[:, Test.LOW], bounds[:, Test.HIGH]

"""The decisions, window by window, for the few signals that have a test out or an episode."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from offnorm.alarms.incidents import News
from offnorm.checks.anomaly.at_load import AtLoad
from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.episode import SHARP, Aftermath, Episode
from offnorm.checks.anomaly.explain import explain
from offnorm.checks.anomaly.proposal import is_proposed
from offnorm.checks.anomaly.scales import KEPT, WINDOW, Test
from offnorm.checks.anomaly.sighting import Sighting
from offnorm.checks.anomaly.views import KEYS, ROUGH, SPIKES, STEP, View, Way, Window, in_order
from offnorm.checks.expected.lags import LAGS_LAST_MS
from offnorm.checks.expected.model import GAIN
from offnorm.checks.expected.relations import Related, Relations
from offnorm.checks.expected.samples import FIRST_WEEK_MS
from offnorm.checks.weekend import SHORTEST_STOP_MS, may_be_the_first_stop, may_be_the_weekend
from offnorm.checks.words import as_read
from offnorm.signals.arrays import Flags, Floats, share_of
from offnorm.signals.rows import Readings
from offnorm.signals.tracks import Track
from offnorm.times import DAY

LIKE_LOAD = 0.1, 4  # of the swing of what is expected, and at most so many spreads
SWITCHING = 0.6  # of the record of its steps
WIDENED = 4  # times the usual spread
STEADY = 8  # times its usual move, for a condition
FAR_ROUGHER = 1.6  # times its bound
BURST_READINGS = 8
REPAIR_MS = 3 * DAY  # for which a step that was never undone is remembered
_SIDES = (Test.HIGH, 1), (Test.LOW, -1)


class Episodes(Struct):
    """By the name of the track."""

    standing: dict[str, Episode] = {}
    ended: dict[str, Aftermath] = {}


@dataclass(frozen=True)
class Watched:
    """What the check knows of a machine."""

    tracks: Sequence[Track]
    baselines: Sequence[Baseline]  # for each way
    relations: Relations
    episodes: Episodes
    suspect_after: Floats  # equal readings, after which a signal may have frozen


class Confirmation:
    def __init__(
        self, watched: Watched, readings: Readings, related: Related | None, views: dict[Way, View]
    ) -> None:
        self._tracks, self._baselines = watched.tracks, watched.baselines
        self._relations, self._episodes = watched.relations, watched.episodes
        self._suspect_after = watched.suspect_after
        self._readings, self._related, self._views = readings, related, views
        self._names = [track.name for track in watched.tracks]
        self._standing = np.array([name in self._episodes.standing for name in self._names])
        self._shadowed = self._shadows()
        self._skipped: set[int] = set()
        self.news: list[News] = []
        self.candidates: list[int] = []  # places of readings at which a bound was passed
        self.weekends: list[int] = []  # signals that have learned one
        self.woken: list[int] = []

    def run(self, suspects: Flags) -> None:
        standing, views = self._episodes.standing, {int(w): v for w, v in self._views.items()}
        wanted = suspects | self._standing
        if Way.LOAD in views and not self._relations.declared and (model := self._relations.model):
            wanted[[at for one in np.flatnonzero(suspects) for at in model.partners(int(one))]] = (
                True
            )
        for key, at, signal, place, out, away in in_order(views.values(), wanted):
            episode = standing.get(self._names[signal])
            if not (episode or out):
                continue
            window = Window(views[key // KEYS], key, at, signal, place)
            if key // KEYS == 1 and self._shadowed[signal] and not (episode and episode.at_load):
                continue
            if (out or away) and signal in self._skipped:
                known = window.known()
                out, away = out & known, away & known
            if out and key < KEYS and self._is_explained(signal, place):
                unexplained = ROUGH if out & ROUGH and self._is_erratic_by_itself(window) else 0
                out &= unexplained | (episode.confirmed.get(key, 0) if episode else 0)
            if out & STEP and _is_on_its_way_back(window):
                out &= ~STEP
            if episode:
                self._follow(window, out, away, episode)
            elif out := out and self._still_wrong(window, out):
                self._propose(window, out)

    def _is_explained(self, signal: int, place: int) -> bool:
        """With conditions, a signal is judged as it is only while they do not explain it."""
        if not (self._relations.declared and self._baselines[Way.LOAD].ready[signal]):
            return False
        expected = self._relations.expected
        if related := self._related:
            expected = related.expected[related.rows.places.searchsorted(place, "right")]
        return not np.isnan(expected[signal])

    def _is_erratic_by_itself(self, window: Window) -> bool:
        """Far rougher than at any load so far, while the conditions hold steady."""
        if window.table.tests[Test.ROUGH, window.at] <= FAR_ROUGHER * window.bounds()[Test.ROUGH]:
            return False
        own, main, finer = window.view.baseline, self._relations.main, max(window.scale - 1, 0)
        means = [own.ladder.means_at(window.view.look, finer, at, window.place) for at in main]
        moves = np.abs(np.diff(means))
        if window.scale:
            usual = own.records_at(window.scale, main)[:, Test.ROUGH].clip(0)
            return not (share_of(moves, 0.75) > usual).any()
        return not (moves[:, -2 * WINDOW :] > STEADY * own.noise[main, None]).any()

    def _still_wrong(self, window: Window, out: int) -> int:
        """Of the tests that are out, those that speak of a new fault which is there now."""
        signal, records = window.signal, window.records()
        if not self._baselines[Way.OWN].ready[signal] or self._may_have_frozen(
            signal, window.place
        ):
            return 0
        if out & STEP and self._is_repair(window):
            self._skip(signal, window.place, 0)
            return 0
        for test, sign in _SIDES:
            if sign * window.mean() <= records[test]:  # a long window lags behind a fault's end
                out &= ~(1 << test)
        # A signal that switches may by chance do so within three means of five, or three moves.
        move = window.table.tests[Test.ROUGH, window.at]
        switches = not window.scale and move < SWITCHING * records[Test.STEP]
        if switches or window.least_swing() <= records[Test.ROUGH]:
            out &= ~ROUGH
        # While its spread is widened, a residual moves with that as much as with the signal.
        if window.view.way == Way.LOAD and (residuals := window.view.residuals):
            spread = residuals.spread[residuals.rows[window.element], signal]
            out &= ~(ROUGH * bool(spread > WIDENED * self._relations.usual_spreads()[signal]))
        return out

    def _may_have_frozen(self, signal: int, place: int) -> bool:
        """That is left to the check for it, which says more."""
        if not (count := self._suspect_after[signal]) <= KEPT:
            return False
        latest = self._recent(signal, place)[-int(count) :]
        return bool((latest == latest[-1]).all())

    def _is_repair(self, window: Window) -> bool:
        left = self._episodes.ended.get(self._names[window.signal])
        if not (left and (step := left.step) and step.key // KEYS == window.view.way):
            return False
        recent = abs(int(self._readings.moments[window.place]) - left.ended) < REPAIR_MS
        if repair := recent and -2 < (window.level() - window.forecast()) / step.offset < 0:
            left.step = None
        return repair

    def _propose(self, window: Window, out: int) -> None:
        view, place, relations = window.view, window.place, self._relations
        if own_view := self._views.get(Way.OWN):
            part, known = own_view.look.until(0, window.signal, place)
            self.candidates += own_view.look.series.places[part][:known][-1:].tolist()
        if not is_proposed(
            view.baseline.ladder.means_at(view.look, window.scale, window.signal, place)
        ):
            return
        seen = Sighting.of(window, out)
        if view.way == Way.LOAD and relations.model and not relations.declared:
            seen = seen.culprit(relations.model.partners(window.signal), place)
        signal, own = seen.signal, self._baselines[Way.OWN]
        period = float(own.pace.period[signal])
        witness = (1 if seen.test < Test.HIGH else WINDOW) * window.span / period
        episode = Episode(int(self._readings.moments[place]), period, witness)
        episode.erratic = seen.test == Test.ROUGH
        episode.woke = set() if self._wakes_with_the_load(signal, place) else None
        if self._may_hide(seen, place):
            sizes = relations.swings()[signal], relations.usual_spreads()[signal]
            episode.at_load = AtLoad(seen.least_fault(), float(np.multiply(LIKE_LOAD, sizes).min()))
        earlier = self._episodes.ended.pop(self._names[signal], None)
        episode.set_least_calm(float(own.pace.age[signal]), earlier)
        if not relations.declared:
            high, low = own.records(signal)[0, : Test.HIGH].tolist()
            episode.normal, episode.peak = (high - low) / 2, (high + low) / 2
        if signal == window.signal:
            episode.confirm(window, out)
        else:
            episode.confirmed[window.key] = 1 << seen.test
        self._episodes.standing[self._names[signal]] = episode
        self._standing[signal] = True
        if not relations.declared and may_be_the_first_stop(int(episode.age), self._shares(place)):
            for one in self._episodes.standing.values():
                one.stop = True
        self._shadowed = self._shadows()
        self._tell(seen, place, sudden=signal == window.signal and self._is_sudden(window, out))

    def _shares(self, place: int) -> Floats:
        out = np.flatnonzero(self._standing)
        highest = self._baselines[Way.OWN].records_at(0, out)[:, Test.HIGH]
        latest = np.array([self._recent(signal, place)[-1] for signal in out.tolist()])
        return np.asarray(latest / np.where(highest > 0, highest, np.nan))

    def _wakes_with_the_load(self, signal: int, place: int) -> bool:
        """Such as a heating valve in the first autumn."""
        own, novel = self._baselines[Way.OWN], self._relations.samples.state.novel
        if related := self._related:
            novel = related.novel[related.rows.places.searchsorted(place, "right")]
        rests = (
            own.records(signal)[0, Test.LOW] == 0 and own.noise[signal] <= own.resolution()[signal]
        )
        return bool(novel and rests and own.pace.age[signal] >= FIRST_WEEK_MS)

    def _may_hide(self, seen: Sighting, place: int) -> bool:
        """Whether another load could make this fault seem gone."""
        signal, model = seen.signal, self._relations.model
        if self._relations.declared:
            return self._is_explained(signal, place)
        # A relation that breaks in the wake of another fault says nothing about the load.
        if self._standing.any() or not (model and self._baselines[Way.LOAD].ready[signal]):
            return False
        follows = model.gains[signal] < GAIN and self._baselines[Way.OWN].pace.age[signal] > DAY
        return seen.view.way == Way.LOAD or bool(seen.test == Test.ROUGH and follows)

    def _is_sudden(self, window: Window, out: int) -> bool:
        if window.scale > 1 or window.view.way != self._relations.declared * Way.LOAD:
            return False
        sharp = window.table.tests[Test.STEP, window.at] >= SHARP * window.bounds()[Test.STEP]
        return bool(out & SPIKES or sharp)

    def _follow(self, window: Window, out: int, away: int, episode: Episode) -> None:
        episode.readings += not window.key
        if out:
            episode.confirm(window, out)
            if window.key == self._relations.declared * KEYS and episode.is_far_worse(window, out):
                self._tell(Sighting.of(window, out), window.place, self._is_sudden(window, out))
            elif episode.readings >= episode.revise_at and (
                lasting := _lasting(window, out, episode)
            ):
                episode.revised()
                self._tell(Sighting.of(window, lasting), window.place, fresh=False)
        episode.follow(window, out, away)
        row_ms = self._baselines[Way.LOAD].pace.period.item(window.signal)
        if not window.key and episode.is_over(row_ms):
            self._end(window.signal, window.place, episode)

    def _end(self, signal: int, place: int, episode: Episode) -> None:
        track, moment = self._tracks[signal], int(self._readings.moments[place])
        del self._episodes.standing[track.name]
        step = episode.step if episode.step and not episode.step.undone else None
        self._episodes.ended[track.name] = Aftermath(moment, episode.calm_needed(), step)
        calm_ms = (episode.readings - episode.calm_from) * episode.period
        age = int(self._baselines[Way.OWN].pace.age[signal])
        weekend = may_be_the_weekend(age, episode.began, moment - round(calm_ms))
        weekend |= episode.stop and episode.calm_from * episode.period >= SHORTEST_STOP_MS
        self.weekends += [signal] * weekend
        self.woken += [signal] * episode.is_seasonal()
        load, burst = self._baselines[Way.LOAD], episode.calm_from <= BURST_READINGS
        for baseline, dropped in self._skip(signal, place, calm_ms / 2):
            baseline.teach(
                signal, dropped, weekend or episode.is_seasonal(), burst and baseline is load
            )

        self._standing[signal] = False
        before, self._shadowed = self._shadowed, self._shadows()
        # What was expected from this signal is wrong for as long as its lags remember the fault.
        lingers = min(episode.calm_from * episode.period, LAGS_LAST_MS)
        view = self._views.get(Way.LOAD)
        for freed in np.flatnonzero(before & ~self._shadowed & ~self._standing).tolist():
            load.skip(view.look if view else None, freed, place, calm_ms / 2 - lingers)
            self._skipped.add(freed)
        if (own := self._views.get(Way.OWN)) and not self._standing.any() and age >= DAY:
            # A fault touches other signals too, if less than it takes to confirm them.
            own.baseline.drop_open(own.look, place)
        value = as_read(track, float(self._readings.values[place]))
        self.news.append(News(place, "anomaly", track.name, episode.period, value=value))

    def _skip(self, signal: int, place: int, calm_ms: float) -> list[tuple[Baseline, Floats]]:
        self._skipped.add(signal)
        looks = {way: view.look for way, view in self._views.items()}
        return [
            (baseline, baseline.skip(looks.get(way), signal, place, calm_ms))
            for way, baseline in zip(Way, self._baselines, strict=True)
        ]

    def _recent(self, signal: int, place: int) -> Floats:
        own = self._views.get(Way.OWN)
        return self._baselines[Way.OWN].ladder.means_at(own.look if own else None, 0, signal, place)

    def _tell(self, seen: Sighting, place: int, sudden: bool = False, fresh: bool = True) -> None:
        residuals, related, model = seen.view.residuals, self._related, self._relations.model
        load = []
        if seen.view.way == Way.LOAD and residuals and related and model:
            inputs = related.inputs[residuals.rows[seen.element]]
            load = [(self._tracks[at], float(inputs[at])) for at in model.partners(seen.signal)[:2]]
        track, period = self._tracks[seen.signal], self._baselines[Way.OWN].pace.period[seen.signal]
        member = explain(seen, track, self._recent(seen.signal, place), load)
        self.news.append(News(place, "anomaly", track.name, period, member, None, sudden, fresh))

    def _shadows(self) -> Flags:
        """The signals that are expected from one that is out."""
        model = self._relations.model
        if model and not self._relations.declared and self._standing.any():
            return model.rest_on(self._standing)
        return np.zeros(len(self._standing), np.bool_)


def _lasting(window: Window, out: int, episode: Episode) -> int:
    """The tests to take new words from, which must be true of the latest value."""
    latest, bounds = window.view.look.series.values[window.element], window.bounds()
    for test, sign in _SIDES:
        if sign * latest <= bounds[test]:
            out &= ~(1 << test)
    return out & (1 << Test.HIGH | 1 << Test.LOW | episode.erratic << Test.ROUGH)


def _is_on_its_way_back(window: Window) -> bool:
    records, level, before = window.records(), window.level(), window.forecast()
    high, low = (records[Test.HIGH], -records[Test.LOW]) if window.view.way == Way.OWN else (0, 0)
    return bool(max(level - high, low - level, 0) < max(before - high, low - before, 0))

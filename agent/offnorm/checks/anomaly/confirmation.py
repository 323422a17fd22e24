"""The decisions, window by window, for the few signals that have a test out or an episode."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from offnorm.alarms.incidents import News
from offnorm.checks.anomaly.at_load import AtLoad
from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.blame import culprit
from offnorm.checks.anomaly.episode import Aftermath, Episode
from offnorm.checks.anomaly.explain import explain
from offnorm.checks.anomaly.proposal import is_proposed
from offnorm.checks.anomaly.scales import WINDOW, Test
from offnorm.checks.anomaly.scene import SIDES, Scene
from offnorm.checks.anomaly.seasons import Seasons
from offnorm.checks.anomaly.sighting import Sighting
from offnorm.checks.anomaly.views import KEYS, SPIKES, STEP, Way, Window, in_order
from offnorm.checks.anomaly.weather import follow_spell, roams, ties_at
from offnorm.checks.ebb import Ebb
from offnorm.checks.expected.lags import LAGS_LAST_MS
from offnorm.checks.firsts import ENDINGS, OF_WEATHER, SHUT_DOWN_MS, UNFITTED, First, is_young
from offnorm.checks.spell import Spell, Tie
from offnorm.checks.words import as_read
from offnorm.signals.arrays import Flags, Floats
from offnorm.signals.tracks import Track
from offnorm.times import DAY

LIKE_LOAD = 0.1, 4  # of the swing of what is expected, and at most so many spreads
CLOSE = 0.1  # of a signal's error, left by a relation that is physics and not habit
LOOKS = range(3, 200, 9)  # readings into an episode, at which the machine's stage is looked at
EARLY = 30  # of those: a stop that comes later may be the fault's effect
REPAIR_MS = 3 * DAY  # for which a step that was never undone is remembered


class Episodes(Struct):
    """By the name of the track."""

    standing: dict[str, Episode] = {}
    ended: dict[str, Aftermath] = {}
    lessons: set[First] = set()  # since the machine was last all normal

    def are_void(self) -> bool:
        """After a first start, all is about to be learned afresh."""
        return First.START in self.lessons and not self.standing

    def are_on_trial(self) -> bool:
        """Some stand, and each may yet turn out to be a spell of weather."""
        spells = [episode.firsts.spell for episode in self.standing.values()]
        return bool(spells) and all(spell and spell.ties for spell in spells)


class Confirmation:
    def __init__(
        self, tracks: Sequence[Track], episodes: Episodes, seasons: Seasons, scene: Scene
    ) -> None:
        self._tracks, self._episodes, self._scene = tracks, episodes, scene
        self._baselines, self._relations, self._seasons = scene.baselines, scene.relations, seasons
        self._readings, self._views = scene.readings, scene.views
        self._names = [track.name for track in tracks]
        self._standing = np.array([name in self._episodes.standing for name in self._names])
        self._shadowed = self._shadows()
        self._skipped: set[int] = set()
        self.news: list[News] = []
        self.candidates: list[int] = []  # places of readings at which a bound was passed
        self.lessons: dict[int, First] = {}  # by signal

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
            if out and key < KEYS and self._scene.is_explained(signal, place):
                unexplained = self._scene.shown_by_itself(window, out)
                out &= unexplained | (episode.confirmed.get(key, 0) if episode else 0)
            if out & STEP and _is_on_its_way_back(window):
                out &= ~STEP
            if episode:
                self._follow(window, out, away, episode)
            elif out := out and self._new_fault(window, out):
                self._propose(window, out)

    def _new_fault(self, window: Window, out: int) -> int:
        """Of the tests that are out, those that speak of one."""
        signal, ready = window.signal, self._baselines[Way.OWN].ready[window.signal]
        if not ready or self._episodes.are_void():
            return 0
        if self._scene.may_be_stopping(window.place):
            out &= 1 << Test.SPIKE
        if self._scene.may_have_frozen(window) or (out & STEP and self._is_repair(window)):
            self._skip(signal, window.place, 0)
            return 0
        out = self._scene.still_wrong(window, out)
        return 0 if out and self._seasons.excuse(window, out, self._scene) else out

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
        seen, own = Sighting.of(window, out), self._baselines[Way.OWN]
        if view.way == Way.LOAD and relations.model and not relations.declared:
            seen = culprit(seen, relations.model.partners(window.signal), self._scene, place)
        signal = seen.signal
        period = float(own.pace.period[signal])
        witness = (1 if seen.test < Test.HIGH else WINDOW) * window.span / period
        age = float(own.pace.age[signal])
        episode = Episode(int(self._readings.moments[place]), period, witness, age)
        episode.side, episode.erratic = window.side(), seen.test == Test.ROUGH
        self._seasons.back_at[signal] = 0  # what was excused was this fault
        ties = ties_at(self._scene, self._names, signal, place)
        episode.firsts.values = self._scene.values_on_demand(signal, place, bool(ties))
        if self._scene.speed is not None and is_young(age):
            episode.firsts.unstopped = view.look.last_gap(signal, seen.element)[1] < SHUT_DOWN_MS
        episode.alone = not self._standing.any()
        episode.firsts.broken = episode.alone and bool(
            view.way == Way.LOAD and relations.followers(CLOSE)[signal]
        )
        self._tie_to_load(episode, seen, place)
        if earlier := self._episodes.ended.pop(self._names[signal], None):
            episode.follow_on(earlier)
        for other in self._episodes.standing.values():
            episode.firsts.join(other.firsts)
        high, low = own.records(signal)[0, : Test.HIGH].tolist()
        if not relations.declared:
            episode.normal, episode.peak = (high - low) / 2, (high + low) / 2
        self._tie_to_weather(episode, seen, place, (high - low) / 2, ties)
        if signal == window.signal:
            episode.confirm(window, out)
        else:
            episode.confirmed[window.key] = 1 << seen.test
        if not self._episodes.standing:
            self._episodes.lessons.clear()
        self._episodes.standing[self._names[signal]] = episode
        self._standing[signal] = True
        self._shadowed = self._shadows()
        self._tell(seen, place, sudden=signal == window.signal and self._is_sudden(window, out))

    def _tie_to_load(self, episode: Episode, seen: Sighting, place: int) -> None:
        if self._may_hide(seen, place, episode.alone) and episode.firsts.values is None:
            relations = self._relations
            sizes = relations.swings()[seen.signal], relations.usual_spreads()[seen.signal]
            episode.at_load = AtLoad(seen.least_fault(), float(np.multiply(LIKE_LOAD, sizes).min()))

    def _tie_to_weather(
        self, episode: Episode, seen: Sighting, place: int, middle: float, ties: dict[str, Tie]
    ) -> None:
        signal, at_load = seen.signal, seen.view.way == Way.LOAD
        if not self._relations.followers()[signal]:
            episode.firsts.ebb = Ebb(middle)
        # A fault's other effects, or the partner in a relation that it broke, would pass for it.
        is_fault = not all(other.firsts.spell for other in self._episodes.standing.values())
        if is_fault or (at_load and not self._relations.declared):
            return
        if ties:
            spell = episode.firsts.spell = Spell(None if at_load else middle, ties, episode.side)
            follow_spell(spell, self._scene, self._names, signal, place, self._standing)

    def _may_hide(self, seen: Sighting, place: int, alone: bool) -> bool:
        """Whether another load could make this fault seem gone."""
        signal, model = seen.signal, self._relations.model
        if self._relations.declared:
            return self._scene.is_explained(signal, place)
        # A relation that breaks in the wake of another fault says nothing about the load.
        if not (alone and model and self._baselines[Way.LOAD].ready[signal]):
            return False
        is_grown = self._baselines[Way.OWN].pace.age[signal] > DAY
        if not model.partners(signal):  # it is only held to its own levels, such as on and off
            return bool(is_grown and seen.view.way == Way.LOAD and seen.test != Test.ROUGH)
        follows = is_grown and self._relations.followers()[signal]
        return seen.view.way == Way.LOAD or bool(seen.test == Test.ROUGH and follows)

    def _is_sudden(self, window: Window, out: int) -> bool:
        if window.scale > 1 or window.view.way != self._relations.declared * Way.LOAD:
            return False
        return bool(out & SPIKES) or window.is_sharp()

    def _follow(self, window: Window, out: int, away: int, episode: Episode) -> None:
        episode.readings += not window.key
        if not window.key and episode.readings in LOOKS and is_young(episode.age):
            self._look_at_stage(window, episode)
        if not window.key and (spell := episode.spell_due()):
            signal, place = window.signal, window.place
            follow_spell(spell, self._scene, self._names, signal, place, self._standing)
        if out:
            if episode.is_caught_up_by(window, out) and self._relations.followers()[window.signal]:
                self._tie_to_load(episode, Sighting.of(window, out), window.place)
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
        if not window.key and (episode.is_in_season(window) or episode.is_over(row_ms)):
            self._end(window.signal, window.place, episode)

    def _look_at_stage(self, window: Window, episode: Episode) -> None:
        firsts, now = episode.firsts, self._scene.snapshot(window.place)
        firsts.note_start(now)
        if episode.readings <= EARLY:
            firsts.note_stage(now, window.signal if min(episode.confirmed) < KEYS else None)
        if firsts.stage > (not self._relations.declared):  # no load hides this
            episode.at_load = None

    def _end(self, signal: int, place: int, episode: Episode) -> None:
        track, moment = self._tracks[signal], int(self._readings.moments[place])
        del self._episodes.standing[track.name]
        for other in self._episodes.standing.values():
            other.share_repair(episode)
        step = episode.step if episode.step and not episode.step.undone else None
        firsts, stage = episode.firsts, max(episode.firsts.stage, episode.firsts.earlier)
        self._episodes.ended[track.name] = Aftermath(moment, episode.calm_needed(), step, stage)
        calm_ms = episode.calm_ms
        age, until = int(self._baselines[Way.OWN].pace.age[signal]), moment - round(calm_ms)
        if lesson := firsts.lesson(age, episode.began, until, episode.calm_from * episode.period):
            self.lessons[signal] = lesson
            self._episodes.lessons.add(lesson)
            if lesson == First.SEASON:
                self._note_season(signal, place, episode)
            # It may still be out, and the review that changes its bounds comes later.
            self._baselines[Way.OWN].ready[signal] &= lesson not in OF_WEATHER
        load = self._baselines[Way.LOAD]
        for baseline, dropped in self._skip(signal, place, calm_ms / 2):
            # A relation is fitted to such a first anew, or its records would blind it for good.
            whole = lesson > First.NONE and (baseline is not load or lesson in UNFITTED)
            within = episode.margins_of_chance(baseline is load, roams(self._scene, signal))
            if lesson == First.SHUT_DOWN:  # the next is about as brief, and a lasting loss is not
                dropped[1:] = np.fmax(dropped[1:], dropped[:-1])
                whole, within = False, np.inf
            baseline.teach(signal, dropped, whole, within)

        self._standing[signal] = False
        before, self._shadowed = self._shadowed, self._shadows()
        # What was expected from this signal is wrong for as long as its lags remember the fault.
        lingers = min(episode.calm_from * episode.period, LAGS_LAST_MS)
        view = self._views.get(Way.LOAD)
        for freed in np.flatnonzero(before & ~self._shadowed & ~self._standing).tolist():
            load.skip(view.look if view else None, freed, place, calm_ms / 2 - lingers)
            self._skipped.add(freed)
        is_fault = not (self._standing.any() or self._episodes.lessons)
        if (own := self._views.get(Way.OWN)) and is_fault and age >= DAY:
            # A fault touches other signals too, if less than it takes to confirm them.
            own.baseline.drop_open(own.look, place)
        value = as_read(track, float(self._readings.values[place]))
        self.news.append(
            News(place, "anomaly", track.name, episode.period, value=value, ending=ENDINGS[lesson])
        )

    def _note_season(self, signal: int, place: int, episode: Episode) -> None:
        spell, names = episode.firsts.spell, self._names
        ties = spell.ties if spell and spell.ties else ties_at(self._scene, names, signal, place)
        self._seasons.note(signal, episode.side, {names.index(n): tie for n, tie in ties.items()})

    def _skip(self, signal: int, place: int, calm_ms: float) -> list[tuple[Baseline, Floats]]:
        self._skipped.add(signal)
        looks = {way: view.look for way, view in self._views.items()}
        return [
            (baseline, baseline.skip(looks.get(way), signal, place, calm_ms))
            for way, baseline in zip(Way, self._baselines, strict=True)
        ]

    def _tell(self, seen: Sighting, place: int, sudden: bool = False, fresh: bool = True) -> None:
        residuals, related, model = seen.view.residuals, self._scene.related, self._relations.model
        load = []
        if seen.view.way == Way.LOAD and residuals and related and model:
            inputs = related.inputs[residuals.rows[seen.element] + 1]
            load = [(self._tracks[at], float(inputs[at])) for at in model.partners(seen.signal)[:2]]
        track, period = self._tracks[seen.signal], self._baselines[Way.OWN].pace.period[seen.signal]
        member = explain(seen, track, self._scene.recent(seen.signal, place), load, float(period))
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
    for test, sign in SIDES:
        if sign * latest <= bounds[test]:
            out &= ~(1 << test)
    return out & (1 << Test.HIGH | 1 << Test.LOW | episode.erratic << Test.ROUGH)


def _is_on_its_way_back(window: Window) -> bool:
    records, level, before = window.records(), window.level(), window.forecast()
    high, low = (records[Test.HIGH], -records[Test.LOW]) if window.view.way == Way.OWN else (0, 0)
    return bool(max(level - high, low - level, 0) < max(before - high, low - before, 0))

"""Slow wear: the last week against the first two, in level and in roughness."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from offnorm.alarms.incidents import News
from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.blame import strangeness
from offnorm.checks.anomaly.margins import STRICTNESS
from offnorm.checks.drift_words import Drifted, explain
from offnorm.checks.ebb import Ebb
from offnorm.checks.expected.daily import HALF_DAY
from offnorm.checks.expected.relations import Relations
from offnorm.checks.hidden_wear import HiddenWear
from offnorm.checks.inertia import LEFT_OVER, OWN, PROMPT, Inertia, Verdict
from offnorm.checks.roughness import Roughness
from offnorm.checks.weeks import REFERENCE, Shifts, Weeks, middle
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal
from offnorm.signals.frame import Frame
from offnorm.signals.tracks import Track

# What may drift: the level as it is and at a like load, the roughness in the same two ways, and
# the level that late weather hides
ROUGHNESS, HIDDEN, MEASURES = 2, 4, 5
AT_LOAD = np.array([False, True, False, True, True])
SCATTER, STEPS = 2.0, 1.5  # times the noise, and counts: the least tolerance
FIRM = 2.0, 1.5  # times the least tolerance: without conditions, and with them
CLOSE = 0.25, 0.5  # of its error, the most that a relation may leave for that
UNREST = 2.0
UNEXPLAINED = 0.15  # of how far its load has moved a signal from the reference
FADING = 0.97  # of a season, each half-day: back at the reference's loads, a fit has no excuse
RELAXING = 0.9  # each half-day, as the week still holds the errors of a poorer fit
CARRIED = 0.2  # of a drift, the most that its partners leave over when all go with the weather
OUTGROWN = 2.5  # times a standing drift, that its signal's sway has since come to allow
RIVAL = 0.7  # of its own tolerance, that a partner is off by
AT_HOME = 0.4, 2.0  # the strangeness of a signal at a set level, and times the drift that it needs
NEXT_YEAR = 1.5  # times as far as a drift went before it ebbed, either way
EBBED = "going back week by week, as after a season, so that much drift now counts as normal"
FOLLOWS = "following the weather over weeks, so as much drift as that brings now counts as normal"
SWAYED = "swaying over days as the weather does, so a season's drift now counts as normal"


class Drift(PerSignal):
    crossed = Column(np.nan)  # the tolerance, while a drift stands
    outdated = Column(False)  # its reference, which a standing drift keeps until it ends
    found_in = Column(OWN, dtype=np.int8)
    season = Column(0.0, 2, dtype=np.float32)  # what it has lately added to each level's tolerance
    floor = Column(0.0)  # of the tolerance at a like load
    shifts = Column(np.nan, MEASURES)  # the latest, of each that may drift
    furthest = Column(0.0, 2, dtype=np.float32)  # of the two levels, while a drift stands
    allowed = Column(0.0, 2, dtype=np.float32)  # since an alarm turned out to be the weather's

    def __init__(
        self,
        tracks: Sequence[Track],
        frame: Frame,
        relations: Relations,
        own: Baseline,
        load: Baseline,
    ) -> None:
        super().__init__(len(tracks))
        self._tracks, self._frame, self._relations = tracks, frame, relations
        self.own, self.residual = Weeks(len(tracks)), Weeks(len(tracks))
        self._baseline, self.inertia = own, Inertia(len(tracks), relations, own)
        self.rough = [Roughness(len(tracks), one, relations, one is load) for one in (own, load)]
        self.hidden = HiddenWear(len(tracks), relations, self.inertia)
        self.ebbs: dict[str, Ebb] = {}  # by the name of each track whose drift stands
        self.accepted: Mapping[int, Sequence[Floats]] = {}  # shifts, by signal
        self._judged = np.array([track.judged for track in tracks], np.bool_)
        self._strictness = np.array([STRICTNESS[track.signal.sensitivity] for track in tracks])

    def tables(self) -> Iterator[tuple[str, PerSignal]]:
        yield "state", self
        yield "own", self.own
        yield "residual", self.residual
        yield from (("inertia", self.inertia), ("origins", self.inertia.origins))
        yield "hidden", self.hidden
        yield from zip(("own rough", "residual rough"), self.rough, strict=True)

    def at_load(self) -> Flags:
        """The signals whose standing drift rests on their relation."""
        return np.asarray(~np.isnan(self.crossed) & AT_LOAD[self.found_in])

    def shifts_at_load(self) -> Floats:
        return np.where(self.residual.age < REFERENCE, 0, self.shifts[:, LEFT_OVER])

    def change(self, signal: int) -> Floats:
        """By measure. What the weather hides now shows later, and the other way round."""
        shifts, which = self.shifts[signal].copy(), self.found_in.item(signal)
        if which == HIDDEN:
            shifts[:ROUGHNESS] = shifts[HIDDEN]
        elif which < ROUGHNESS:
            shifts[HIDDEN] = shifts[which]
        return np.asarray(shifts)

    def wait_for_season(self, signals: Ints, ranges: Floats) -> None:
        """Their first two weeks showed little of the year, in which they cover these ranges."""
        self.outdated[signals] = True
        self.allowed[signals] = (NEXT_YEAR * ranges / self._frame.unit[signals])[:, None]
        self.allowed[signals, 1] *= ~self._relations.followers()[signals]

    def forget_roughness(self, signals: Flags) -> None:
        """Their first two weeks lacked something."""
        for rough in self.rough:
            rough.forget(np.flatnonzero(signals & np.isnan(self.crossed)))

    def weigh_anomalies(self, signals: Flags) -> Verdict:
        """Whether the weather explains the last week of these signals in alarm."""
        levels = np.where(self._relations.followers(PROMPT), LEFT_OVER, OWN)
        asked = signals[:, None] & (levels[:, None] == [OWN, LEFT_OVER])
        margins = FIRM[self._relations.declared] * self.floor[:, None]
        return self.inertia.weigh(self.inertia.shifts(), asked, margins)

    def close_half_day(self, half_day: int, means: Floats, spoiled: Flags, time: int) -> list[News]:
        """`means` are in the frame. Those that an alarm has `spoiled` tell only of inertia."""
        own, relations, model = self._baseline, self._relations, self._relations.model
        least = np.maximum(SCATTER * own.noise, STEPS * relations.resolution) / self._frame.unit
        levels = np.column_stack([means, relations.take_errors() + 0 * means])
        renewed = np.flatnonzero(self.outdated & np.isnan(self.crossed))
        self.outdated[renewed] = False
        for weeks in (self.own, self.residual):
            weeks.forget(renewed)
        self.inertia.add(half_day, levels)
        means, errors = np.where(spoiled, np.nan, levels.T)
        spread = SCATTER * model.usual_spreads if model else least
        floor = np.fmax(
            np.where(np.isnan(spread), least, spread),
            STEPS * relations.resolution / self._frame.unit,
        )
        self.floor[:] = floor = np.fmax(floor, RELAXING * self.floor)
        chance = least * np.sqrt(np.minimum(own.pace.period / HALF_DAY, 1))
        standing = ~np.isnan(self.crossed)
        both = (
            self.own.add(half_day, means, least, chance, standing),
            self.residual.add(half_day, errors, floor, chance, standing),
        )
        swings = [rough.close_half_day() for rough in self.rough]
        self.hidden.close_half_day(half_day, self._watched()[:, HIDDEN], spoiled, standing)
        earlier = self.shifts.copy()
        seen = np.where(self.hidden.at_load(), both[LEFT_OVER].shift, both[OWN].shift)
        self.shifts[:] = shifts = np.array(
            [*(found.shift for found in both), *swings, self.hidden.shift + 0 * seen]
        ).T
        for signal, accepted in self.accepted.items():
            normal = np.nan_to_num([np.zeros(MEASURES), *accepted])
            shifts[signal] -= shifts[signal].clip(normal.min(axis=0), normal.max(axis=0))
        hidden = self.hidden.tolerance(floor, FIRM[relations.declared] * floor, UNEXPLAINED)
        tolerances = np.array(
            [*(found.tolerance for found in both), *np.ones_like(swings), hidden]
        ).T
        # A good relation has taken out what would roam with the seasons. What a poor one leaves
        # jumps with each fit, and with conditions nothing else would show the signal's wear.
        roams = tolerances[:, OWN] if relations.declared else np.inf
        firm = FIRM[relations.declared] * floor + UNREST * both[1].unrest
        close = relations.followers(CLOSE[relations.declared])
        tolerances[:, 1] = np.fmin(tolerances[:, 1], firm + np.where(close, 0, roams))
        tolerances *= self._strictness[:, None]
        verdict = self._follow_season(shifts[:, :2], tolerances[:, :2])
        endings = self._follow_standing(shifts[:, :2], both, (means, errors), verdict)
        tolerances[:, :2] = np.maximum(tolerances[:, :2] + self.season, self.allowed)
        # With some half-days spoiled, days and nights may take turns to be the most.
        lasting = np.asarray(((np.abs(earlier) > tolerances) & self._watched()).any(axis=1))
        return self._judge(shifts, tolerances, lasting, endings, both[0], time)

    def _follow_season(self, shifts: Floats, tolerances: Floats) -> Verdict:
        """Each level that would drift is weighed, and of a standing drift the one that it is in."""
        beyond = np.abs(shifts) > np.maximum(tolerances, self.allowed)
        asked = np.where(
            np.isnan(self.crossed)[:, None],
            beyond & self._watched()[:, :ROUGHNESS],
            self.found_in[:, None] == [OWN, LEFT_OVER],
        )
        verdict = self.inertia.weigh(shifts, asked, tolerances / 2)
        fit_error = UNEXPLAINED * np.abs(self.shifts[:, :1] - self.shifts[:, 1:2]) * [0, 1]
        self.season[:] = np.fmax(FADING * self.season, np.fmax(fit_error, verdict.brought))
        return verdict

    def _watched(self) -> Flags:
        """By signal and measure. Of what conditions explain, only the rest can drift."""
        watched = np.tile((self._baseline.ready & self._judged)[:, None], MEASURES)
        if self._relations.declared and (model := self._relations.model):
            watched[model.explains] &= AT_LOAD
        return watched

    def _judge(
        self,
        shifts: Floats,
        tolerances: Floats,
        lasting: Flags,
        endings: Mapping[int, str],
        own: Shifts,
        time: int,
    ) -> list[News]:
        model, news, standing = self._relations.model, [], ~np.isnan(self.crossed)
        scores = np.nan_to_num(np.abs(shifts) / np.maximum(tolerances, 1e-30))
        scores[~self._watched()] = 0
        for signal in np.flatnonzero(lasting & ~standing & (not self._relations.declared)).tolist():
            for which in (LEFT_OVER, HIDDEN):
                if scores[signal, which] and self._is_at_set_levels(signal, shifts[signal, which]):
                    scores[signal, which] /= AT_HOME[1]

        for signal in np.argsort(-scores.max(axis=1), kind="stable").tolist():
            if not (standing[signal] or lasting[signal]):
                continue
            track, fresh = self._tracks[signal], not standing[signal]
            if fresh:
                if model and model.rest_on(standing)[signal]:  # a partner has drifted, not this one
                    scores[signal, AT_LOAD] = 0
                if scores[signal].max() <= 1:
                    continue
                self.found_in[signal] = scores[signal].argmax()
                self.crossed[signal] = tolerances[signal, self.found_in[signal]]
                standing[signal] = True
            over = abs(shifts[signal, self.found_in[signal]]) < self.crossed[signal] / 2
            over |= signal in endings
            if over and self.found_in[signal] < ROUGHNESS and scores[signal, HIDDEN] > 1 / 2:
                # The weather has only covered it.
                self.found_in[signal], over = HIDDEN, False
                self.crossed[signal] = tolerances[signal, HIDDEN]
            if ROUGHNESS <= (which := self.found_in.item(signal)) < HIDDEN:
                member = self.rough[which % 2].explain(
                    track, signal, self.crossed.item(signal), time
                )
            else:
                member = explain(track, self._drifted(signal, own, scores), time)
            if over:
                self.crossed[signal], ending = np.nan, endings.get(signal, "")
                news.append(
                    News(
                        0,
                        "drift",
                        track.name,
                        HALF_DAY / 8,
                        value=member.signal.value,
                        ending=ending,
                    )
                )
            elif abs(shifts[signal, which]) > self.crossed[signal]:
                news.append(News(0, "drift", track.name, HALF_DAY / 8, member, fresh=fresh))
        return news

    def _follow_standing(
        self, shifts: Floats, both: Sequence[Shifts], latest: Sequence[Floats], verdict: Verdict
    ) -> dict[int, str]:
        """Gives the drifts that have just turned out to be the weather's, and why."""
        standing, earlier, endings = ~np.isnan(self.crossed), self.ebbs, {}
        self.furthest[:] = np.fmax(self.furthest, np.abs(shifts)) * standing[:, None]
        self.ebbs, followers = {}, self._relations.followers()
        for signal in np.flatnonzero(standing & (self.found_in < ROUGHNESS)).tolist():
            name, which = self._tracks[signal].name, self.found_in.item(signal)
            at_load = bool(which and followers[signal])  # a poor fit's errors sway with the weather
            ebb = earlier.get(name) or Ebb(both[at_load].reference.item(signal), at_load)
            self.ebbs[name] = ebb
            ebb.refuted = verdict.refuted.item(signal)
            if not np.isnan(value := latest[ebb.at_load].item(signal)):
                ebb.follow(value, HALF_DAY)
            outgrown = OUTGROWN * self.furthest[signal, 0]
            # What a fault leaves over may sway with the load. So may a level that its load carries.
            carried = not which and abs(shifts[signal, 1]) < CARRIED * abs(shifts[signal, 0])
            if ebb.ebbed or (ebb.reach and not ebb.at_load and (carried or not followers[signal])):
                reach = ebb.reach * np.array([1, not followers[signal]])
                allowed = np.maximum(NEXT_YEAR * self.furthest[signal], reach)
                self.allowed[signal] = np.maximum(self.allowed[signal], allowed)
                endings[signal] = EBBED if ebb.ebbed else SWAYED
            elif self.allowed[signal, which] > max(
                self.crossed[signal], abs(shifts[signal, which])
            ):
                endings[signal] = SWAYED  # as an anomaly has since shown
            elif not which and outgrown < both[0].tolerance[signal]:
                # The tolerance narrows again in a calm week.
                self.allowed[signal, 0] = max(self.allowed[signal, 0], outgrown)
                endings[signal] = SWAYED
            if verdict.explained[signal]:
                endings[signal] = FOLLOWS
        return endings

    def _is_at_set_levels(self, signal: int, shift: float) -> bool:
        """Then the relation more likely shows a partner's drift. At rest, any signal is at one."""
        relations, error = self._relations, shift * self._frame.unit[signal]
        latest = self._baseline.ladder.means_at(None, 0, signal, 0)
        samples = relations.sampled(signal)
        at_work = latest[np.abs(latest) > relations.zero[signal]]
        found = np.array([np.nan, *(strangeness(samples, one, error) for one in at_work)])
        return bool(middle(found) < AT_HOME[0])

    def _rival(self, signal: int, scores: Floats) -> str:
        """Where nobody declared the causes, a partner that is nearly as far off may be the one."""
        model, which = self._relations.model, self.found_in[signal]
        if self._relations.declared or not model or which == OWN:
            return ""
        near = (at for at in model.partners(signal) if scores[at, which] > RIVAL)
        return next((self._tracks[at].subject for at in near), "")

    def _drifted(self, signal: int, own: Shifts, scores: Floats) -> Drifted:
        origin, unit = self._frame.origin[signal], self._frame.unit[signal]
        which, hidden = self.found_in[signal], self.found_in[signal] == HIDDEN
        by_load = bool(self.hidden.at_load()[signal] if hidden else which == LEFT_OVER)
        weeks, week = self.residual if by_load else self.own, self.own.week[signal].astype(float)
        shift = self.shifts[signal, which]
        shifts = weeks.week[signal] - weeks.reference[signal].astype(float).mean(axis=0)
        shifts += hidden * (shift - middle(shifts))
        worked = week + 0 * weeks.week[signal]
        before = own.reference[signal] if which == OWN else float(middle(worked)) - shift
        like = " and ".join(["a like load"] * by_load + ["like past weather"] * int(hidden))
        return Drifted(
            origin + unit * before,
            unit * shift,
            unit * self.crossed[signal],
            origin + unit * week,
            unit * shifts,
            like,
            self._rival(signal, scores),
        )

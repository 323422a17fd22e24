"""What else is known of a machine when one of its signals passes a bound."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.scales import KEPT, WINDOW, Test
from offnorm.checks.anomaly.views import ROUGH, SHARP, STEP, View, Way, Window
from offnorm.checks.expected.relations import Related, Relations
from offnorm.checks.expected.samples import FIRST_WEEK_MS
from offnorm.checks.firsts import Snapshot, values_on_demand
from offnorm.checks.stuck import Stuck
from offnorm.signals.arrays import Floats, share_of
from offnorm.signals.coasting import is_falling
from offnorm.signals.rows import Readings
from offnorm.times import DAY

SWITCHING = 0.6, 1.2  # of the record of its steps; more for a signal that its load switches
WIDENED = 4  # times the usual spread
OWN_SHARE = 0.4  # of the roughness of what is left over
STEADY = 8  # times its usual move, for a condition
FAR_ROUGHER = 1.6  # times its bound
HIDING = 1.5  # times a signal's own steps, those of what is left over
LATELY_MS = 14 * DAY  # a season sets its records some days apart
SLOWING = 2.5  # standard errors: a bound is passed far sooner than a limit
SIDES = (Test.HIGH, 1), (Test.LOW, -1)


def hides_steps(baselines: Sequence[Baseline], relations: Relations, signal: int) -> bool:
    """What a loose relation leaves over jumps with the conditions, more than the signal does."""
    own, left = (one.records_at(0, np.array([signal]))[0, Test.STEP] for one in baselines[:2])
    return bool(left * relations.usual_spreads()[signal] >= HIDING * own)


@dataclass(frozen=True, slots=True)
class Scene:
    """A place is that of one of the readings."""

    readings: Readings
    views: dict[Way, View]
    baselines: Sequence[Baseline]  # for each way
    relations: Relations
    related: Related | None
    stuck: Stuck
    speed: int | None  # the running signal

    def recent(self, signal: int, place: int, scale: int = 0) -> Floats:
        """Its latest means, as it is."""
        own, ladder = self.views.get(Way.OWN), self.baselines[Way.OWN].ladder
        return ladder.means_at(own.look if own else None, scale, signal, place)

    def spans(self, signal: int) -> Floats:
        """Of one such mean at each scale; 0 for those that its polling does not allow."""
        ladder = self.baselines[Way.OWN].ladder
        return np.asarray(ladder.sizes[:, signal] * ladder.pace.period[signal])

    def inputs_at(self, place: int) -> Floats:
        return self._row(place)[0]

    def expected_at(self, place: int) -> Floats:
        return self._row(place)[1]

    def is_explained(self, signal: int, place: int) -> bool:
        """With conditions, a signal is judged as it is only while they do not explain it."""
        if not (self.relations.declared and self.baselines[Way.LOAD].ready[signal]):
            return False
        return not np.isnan(self.expected_at(place)[signal])

    def shown_by_itself(self, window: Window, out: int) -> int:
        """Of the tests that are out as it is, those that no load accounts for."""
        erratic = out & ROUGH and self._is_erratic_by_itself(window)
        return ROUGH * bool(erratic) | STEP * bool(out & STEP and self._jumps_by_itself(window))

    def _jumps_by_itself(self, window: Window) -> bool:
        """Unless a condition has just made a leap that is new to it."""
        relations = self.relations
        if window.scale or not hides_steps(self.baselines, relations, window.signal):
            return False
        lately = [self.recent(at, window.place)[-2 * WINDOW :] for at in relations.main]
        records = self.baselines[Way.OWN].records_at(0, relations.main)[:, Test.STEP]
        return bool((np.ptp(lately, axis=1) <= SHARP * records).all())

    def _is_erratic_by_itself(self, window: Window) -> bool:
        """Far rougher than at any load so far, while the conditions hold steady."""
        if window.table.tests[Test.ROUGH, window.at] <= FAR_ROUGHER * window.bounds()[Test.ROUGH]:
            return False
        own, main, finer = window.view.baseline, self.relations.main, max(window.scale - 1, 0)
        means = [own.ladder.means_at(window.view.look, finer, at, window.place) for at in main]
        moves = np.abs(np.diff(means))
        if window.scale:
            usual = own.records_at(window.scale, main)[:, Test.ROUGH].clip(0)
            return not (share_of(moves, 0.75) > usual).any()
        return not (moves[:, -2 * WINDOW :] > STEADY * own.noise[main, None]).any()

    def may_be_stopping(self, place: int) -> bool:
        """What falls with the running signal is judged once that is steady."""
        if self.speed is None:
            return False
        speeds, period = self.recent(self.speed, place), self.baselines[Way.OWN].pace.period
        if np.isnan(speeds).any() or np.isnan(period[self.speed]):
            return False
        times = (period[self.speed] * np.arange(1 - KEPT, 1)).astype(np.int64)
        return is_falling(times, speeds, True, SLOWING)

    def may_have_frozen(self, window: Window) -> bool:
        """It or one of its conditions. That is left to the check for it, which says more."""
        place, stuck = window.place, self.stuck
        if self._holds_still(window.signal, place, stuck.limit[window.signal] / 4):
            return True
        return self.relations.declared and any(
            self._holds_still(at, place, stuck.unusual[at])
            and self.recent(at, place)[-1] != stuck.rest[at]
            for at in (self.relations.main.tolist() if window.view.way == Way.LOAD else ())
        )

    def still_wrong(self, window: Window, out: int) -> int:
        """Of the tests that are out, those that speak of a fault which is there now."""
        signal, records, model = window.signal, window.records(), self.relations.model
        for test, sign in SIDES:
            if sign * window.mean() <= records[test]:  # a long window lags behind a fault's end
                out &= ~(1 << test)
        # A signal that switches may by chance do so within three means of five, or three moves.
        step = SWITCHING[bool(model and model.switches[signal])] * records[Test.STEP]
        switches = not window.scale and window.table.tests[Test.ROUGH, window.at] < step
        if switches or window.least_swing() <= records[Test.ROUGH]:
            out &= ~ROUGH
        # While its spread is widened, a residual moves with that as much as with the signal.
        if window.view.way == Way.LOAD and (residuals := window.view.residuals):
            spread = residuals.spread[residuals.rows[window.element], signal]
            out &= ~(ROUGH * bool(spread > WIDENED * self.relations.usual_spreads()[signal]))
            # Where it is what is expected that jumps about, a partner is the erratic one.
            rough = spread * window.table.tests[Test.ROUGH, window.at]
            if out & ROUGH and self._own_swing(window) < OWN_SHARE * rough:
                out &= ~ROUGH
        return out

    def snapshot(self, place: int) -> Snapshot:
        latest, relations = self.inputs_at(place), self.relations
        records = self.baselines[Way.OWN].records_at(0, np.arange(len(latest)))
        low, high = -records[:, Test.LOW], records[:, Test.HIGH]
        return Snapshot(latest, low, high, relations.means(), relations.roles.inputs)

    def values_on_demand(self, signal: int, place: int, rare: bool) -> set[float] | None:
        """`rare` is whether the weather is. Where nothing has a relation, no load counts as new."""
        own, relations = self.baselines[Way.OWN], self.relations
        if own.records(signal)[0, Test.LOW] or own.pace.age[signal] < FIRST_WEEK_MS:
            return None
        novel = rare or abs(self.readings.moments[place] - self._row(place)[2]) < LATELY_MS
        samples = relations.sampled(signal)
        return values_on_demand(samples) if novel and len(samples) else None

    def _own_swing(self, window: Window) -> float:
        """The signal's usual moves as it is, at each scale up to the window's, added up."""
        spans = self.spans(window.signal)
        scales = np.flatnonzero((spans > 0) & (spans < 2 * window.span)).tolist()
        means = (self.recent(window.signal, window.place, scale) for scale in scales)
        return sum(float(share_of(np.abs(np.diff(one[-2 * WINDOW :])), 0.5)) for one in means)

    def _holds_still(self, signal: int, place: int, readings: float) -> bool:
        return readings <= KEPT and not np.ptp(self.recent(signal, place)[-int(readings) :])

    def _row(self, place: int) -> tuple[Floats, Floats, int]:
        """Of the latest whole row: its values, what was expected, and when a load was last new."""
        if not (related := self.related):
            relations = self.relations
            return relations.held, relations.expected, relations.samples.state.novel_at
        row = related.rows.places.searchsorted(place, "right")
        return related.inputs[row], related.expected[row], int(related.novel_at[row])

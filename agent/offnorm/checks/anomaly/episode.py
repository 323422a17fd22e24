"""One signal's time out of the normal, and what it takes to end it."""

import math
from functools import reduce
from operator import or_

from msgspec import Struct, field

from offnorm.checks.anomaly.at_load import AtLoad
from offnorm.checks.anomaly.scales import WINDOW, Test
from offnorm.checks.anomaly.views import KEYS, ROUGH, SPIKES, STEP, Way, Window
from offnorm.checks.ebb import Ebb
from offnorm.checks.firsts import First, Firsts
from offnorm.checks.spell import LOOK_MS, Spell
from offnorm.times import DAY, HOUR, MINUTE

# The calm that ends an episode is the longest of these.
CALM_READINGS = 50
CALM_WINDOWS = 1.7  # of the finest window that has confirmed the fault
CALM_SHARE, LONGEST_CALM_MS = 0.05, 4 * HOUR  # of the time that it has lasted
SHORTEST_CALM_MS = 5 * MINUTE  # less while under a day is learned
LOAD_CALM_MS, LOAD_CALM_SHARE = 2 * HOUR, 0.4  # more where the load can hide a fault
SLIGHT_CALM_MS = 8 * HOUR  # and more again if that fault was slight or erratic
MISLED = 3  # times the rows at a like load from which a fault has come back
RELAPSE, RELAPSE_MS = 2, 30 * MINUTE  # times the quiet spell, for a fault that was soon back

SETTLED = 20  # windows, after which a test that was back must pass its bound again to hold it

STEP_HOLD = 1.3  # times the largest healthy change over as long as a step has stood
LONGEST_STEP_MS = DAY
STEP_LEFT = 0.25  # of a step, the most that a fit to the weather leaves if that made it
# For a load like the one at which the fault showed: after a glimpse of one, and with none
LONGEST_WAITS_MS = 2 * DAY, 7 * DAY
WORSE = 2  # times as far out as the episode has been, for a second fault
BURST_READINGS = 8
LONGEST_SWELL_MS = 12 * HOUR  # of a level alone, with no step, spike or roughness
FRONT_MS = 6 * HOUR, 7 * DAY  # from and to, for a signal that roams, with no sharp step
MARGINAL, FRONT = 1.6, 2.5  # margins, for those
ONSET_READINGS = 20
CATCH_UP = 30  # rows
LOAD_KEY = Way.LOAD * KEYS
LEVELS = 1 << Test.HIGH | 1 << Test.LOW
ROWS_KEPT = 9


class Step(Struct):
    """WTM soon follows a step, which stands all the same until it is half undone."""

    key: int  # of the view and scale
    before: float
    offset: float
    sharp: bool
    undone: bool = False
    usual: float = 0  # the change that is healthy over as long as it had stood when `checked`
    checked: float = 0

    def stands(self, window: Window, lasted: float, growing: bool) -> bool:
        level = window.table.tests.item(Test.HIGH, window.at)
        share = (level - self.before) / self.offset
        if share > 1 and growing:
            self.offset, share = level - self.before, 1
        if self.undone or lasted > LONGEST_STEP_MS:
            return False
        if lasted >= 1.1 * self.checked:
            self.usual, self.checked = STEP_HOLD * _healthy_change(window, lasted), lasted
        # Where the load could have carried the level back, only a step back undoes it.
        carried = self.sharp and not growing and self.usual > abs(self.offset) / 4
        stepped_back = (level - window.forecast()) / self.offset <= -0.5
        self.undone = stepped_back or (share <= 0.5 and not carried)
        return not self.undone and (self.sharp or abs(share * self.offset) > self.usual)


class Aftermath(Struct):
    """What an episode leaves behind."""

    ended: int
    calm: float  # that it needed, in readings
    step: Step | None  # that was never undone, so that its repair is no new fault
    stage: First = First.NONE  # of a young machine, meanwhile


class Episode(Struct):
    """Its times count the signal's good readings, so that a gap or a stop is no evidence."""

    began: int
    period: float
    witness: float  # the readings in the finest window that has confirmed it
    age: float = 0  # of the signal when it began
    relapse_calm: float = 0
    readings: int = 0
    calm_from: float = 0
    confirmed: dict[int, int] = {}  # the tests that have passed their bounds, by view and scale
    holding: dict[int, int] = {}  # those of them that have not been back since
    side: int = 1  # on which it left its records: -1 for below
    erratic: bool = False  # it was raised as such
    alone: bool = False  # no other signal was out by then
    firsts: Firsts = field(default_factory=Firsts)
    revise_at: float = ONSET_READINGS
    normal: float = 0  # the middle of its usual range, from which `peak` is measured
    peak: float = 0
    plateau: float = 0  # the same for its level
    step: Step | None = None
    at_load: AtLoad | None = None
    lately: list[tuple[float, float]] = []  # rows that showed it: the residual, and the expected

    @property
    def grown(self) -> float:
        return min(self.age / DAY, 1)

    @property
    def calm_ms(self) -> float:
        return (self.readings - self.calm_from) * self.period

    def follow_on(self, earlier: Aftermath) -> None:
        self.firsts.earlier, pause = earlier.stage, abs(self.began - earlier.ended) / self.period
        if pause < max(earlier.calm, RELAPSE_MS * math.sqrt(self.grown) / self.period):
            longest = LONGEST_WAITS_MS[0] / self.period
            self.relapse_calm = min(RELAPSE * (earlier.calm + pause), longest)

    def confirm(self, window: Window, out: int) -> None:
        known = self.confirmed.get(window.key, 0)
        if out & ~known:
            self.confirmed[window.key] = known | out
            if out & ~SPIKES:
                self.witness = min(self.witness, WINDOW * window.span / self.period)
        if out & STEP and not self.step and self.readings <= 2 * self.witness + WINDOW:
            offset = window.level() - window.forecast()
            self.step = Step(window.key, window.forecast(), offset, window.is_sharp())

    def follow(self, window: Window, out: int, away: int) -> None:
        """`away` holds the tests that are not back. Only those that were out hold the alarm."""
        # Or else healthy peaks would keep up a marginal alarm for ever.
        fitful = self.at_load.residual if self.at_load else self.erratic
        if self.readings > SETTLED * self.witness and not fitful:
            away = self.holding[window.key] = out | away & self.holding.get(window.key, away)
        stands = bool(away & self.confirmed.get(window.key, 0))
        if self.step and self.step.key == window.key:
            growing = self.readings <= 4 * self.witness
            stands |= self.step.stands(window, self.readings * self.period, growing)
        if stands:  # a long window says only that something was wrong since it began
            means = 1 if window.scale and window.is_still_away(away) else WINDOW
            began = self.readings - means * window.span / self.period + 1
            self.calm_from = max(self.calm_from, began)
        if not window.key:
            self.firsts.note_value(window.mean())
            if self.firsts.ebb:
                self.firsts.ebb.follow(window.mean(), self.period)
        if window.key == LOAD_KEY and away & LEVELS and (residuals := window.view.residuals):
            cell = residuals.rows.item(window.at), window.signal
            expected = residuals.expected.item(cell)
            self.lately.append((residuals.actual.item(cell) - expected, expected))
            del self.lately[:-ROWS_KEPT]
        if self.at_load and window.key == LOAD_KEY:
            self.at_load.follow(window)
            if stands:
                self.at_load.refute()

    def is_caught_up_by(self, window: Window, out: int) -> bool:
        """A large fault is out as it is before its relation has had the rows to show it."""
        if window.key != LOAD_KEY or self.at_load or self.firsts.stage:
            return False
        soon = self.readings * self.period <= CATCH_UP * window.span
        return soon and bool(out & LEVELS & ~self.confirmed.get(LOAD_KEY, 0))

    def is_far_worse(self, window: Window, out: int) -> bool:
        """A signal that is out is judged against its fault too, so that a second one shows."""
        latest = abs(window.mean() - self.normal)
        if self.readings <= ONSET_READINGS:
            self.peak = max(self.peak, latest)
        self.peak = max(self.peak, abs(window.mean(WINDOW) - self.normal))
        before = abs(window.forecast() - self.normal)
        self.plateau = max(self.plateau, before if self.readings > ONSET_READINGS else 0)
        if latest <= WORSE * min(self.peak, self.plateau or math.inf):
            return False
        level = abs(window.level() - self.normal)
        if worse := level > WORSE * (self.plateau or self.peak) or bool(
            out & SPIKES and latest > WORSE * self.peak
        ):
            self.peak, self.plateau = max(self.peak, latest), max(self.plateau, level)
        return worse

    def spell_due(self) -> Spell | None:
        spell = self.firsts.spell
        due = spell and spell.ties and self.readings % math.ceil(LOOK_MS / self.period) == 0
        return spell if due else None

    def put_down_to_inertia(self, middle: float, left: float, jumpy: bool) -> None:
        """A step was a front's if the weather has `left` little of it or, for one at load, if what
        is expected is `jumpy`."""
        self.firsts.ebb = Ebb(middle, reach=math.inf)
        if (step := self.step) and (jumpy if step.key >= KEYS else left / step.offset < STEP_LEFT):
            self.step = None

    def is_in_season(self, window: Window) -> bool:
        firsts, lasted = self.firsts, self.readings * self.period
        step = self.step
        if firsts.ebb and (self.is_sharp() or (step and not (step.key or step.undone))):
            firsts.ebb.reach = 0  # it sways on top of that step
        # Beside a tight fit, the start of a season is as sharp as a fault.
        if self.erratic or (step and step.sharp and step.key < KEYS):
            firsts.spell = None
        return firsts.is_weather(lasted) or (
            bool(firsts.lulls) and firsts.is_in_season(window.records()[Test.HIGH], lasted)
        )

    def margins_of_chance(self, of_relation: bool, roams: bool) -> float:
        """Such an episode is learned, if it stayed within so many margins."""
        chatter = bool(self.erratic and self.at_load)  # as its load hovers at a threshold
        if self.calm_from <= BURST_READINGS and (of_relation or chatter):
            return MARGINAL
        tests, lasted = reduce(or_, self.confirmed.values()), self.calm_from * self.period
        if self.at_load or not self.alone or tests & ROUGH or self.is_sharp():
            return 0
        if roams and max(self.confirmed) < KEYS and FRONT_MS[0] <= lasted < FRONT_MS[1]:
            return FRONT
        return MARGINAL * (not tests & ~LEVELS and lasted < LONGEST_SWELL_MS)

    def is_sharp(self) -> bool:
        """As no weather is."""
        return self.erratic or bool(self.step and self.step.sharp)

    def share_repair(self, first: "Episode") -> None:
        """One that followed another out, and came back with it, need not wait for its own load."""
        repaired = first.at_load and first.at_load.has_gone(1)
        if repaired and first.began <= self.began and self.calm_ms >= first.calm_ms / 2:
            self.at_load = None

    def revised(self) -> None:
        self.revise_at = self.readings + min(self.readings / 2, DAY / 4 / self.period)

    def calm_needed(self) -> float:
        least = self.grown * (LOAD_CALM_MS if self.at_load else SHORTEST_CALM_MS) / self.period
        share = (CALM_SHARE + LOAD_CALM_SHARE * self.grown * bool(self.at_load)) * self.calm_from
        share = min(share, max(LONGEST_CALM_MS / self.period, 4 * CALM_READINGS))
        return max(self.relapse_calm or least, CALM_READINGS, CALM_WINDOWS * self.witness, share)

    def is_over(self, row_ms: float) -> bool:
        calm = self.readings - self.calm_from
        if calm < CALM_READINGS or calm < self.calm_needed():
            return False
        if not (at_load := self.at_load):
            return True
        calm_ms, grown = self.calm_ms, self.grown
        rows = CALM_WINDOWS / 2 * max(CALM_READINGS, self.witness) * self.period / row_ms
        if at_load.has_gone(max(rows, MISLED * at_load.misled)):
            return calm_ms >= grown * SLIGHT_CALM_MS or not at_load.may_lurk()
        return calm_ms > min(LONGEST_WAITS_MS[not at_load.evidence], grown * self.age)


def _healthy_change(window: Window, lasted: float) -> float:
    """The record of the step test at the scale that looks back about as far."""
    ladder, scale, signal = window.view.baseline.ladder, window.scale, window.signal
    while (
        scale + 1 < len(ladder.ranges)
        and 9 * ladder.sizes[scale, signal] * ladder.pace.period[signal] < lasted
        and ladder.ranges[scale + 1].bounds[signal, Test.STEP] < math.inf
    ):
        scale += 1
    return float(ladder.ranges[scale].records(signal)[Test.STEP])

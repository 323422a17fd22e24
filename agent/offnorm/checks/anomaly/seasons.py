"""A signal that has shown a season goes further with each spell of weather that sets a record.

It is judged all the while. What such a spell explains is not raised, and is learned only once the
signal has come back, so a fault that outlasts the weather is raised then.
"""

from collections.abc import Mapping

import numpy as np

from offnorm.checks.anomaly.scales import Test
from offnorm.checks.anomaly.scene import Scene
from offnorm.checks.anomaly.views import ROUGH, Way, Window
from offnorm.checks.anomaly.weather import LATELY_MS, furthest, is_new_to, is_rare
from offnorm.checks.spell import Tie
from offnorm.signals.arrays import Column, Flags, Ints, PerSignal
from offnorm.times import DAY, HOUR

SPELL_MS = DAY  # since the weather was last rare
BACK_MS = 2 * HOUR  # within its bounds, and a window more


class Seasons(PerSignal):
    """Each signal's two sides are its highs, then its lows."""

    shown = Column(False, 2)
    ordinary = Column(np.inf, 2)  # of the weather: as `Tie` has it, if it has brought a season
    back_at = Column(0)  # the moment at which a signal that is excused counts as back

    def known(self) -> Flags:
        return np.asarray(self.shown.any(axis=1))

    def excused(self) -> Flags:
        return np.asarray(self.back_at > 0)

    def note(self, signal: int, side: int, ties: Mapping[int, Tie]) -> None:
        self.shown[signal, int(side < 0)] = True
        for at, tie in ties.items():
            cell = at, int(tie.side < 0)
            self.ordinary[cell] = min(self.ordinary[cell], tie.ordinary)

    def excuse(self, window: Window, out: int, scene: Scene) -> bool:
        """Whether the weather explains a passed bound. A fit to a new season errs either way."""
        signal, sides = window.signal, self.shown[window.signal]
        in_season = sides.any() and (window.view.way == Way.LOAD or sides[int(window.side() < 0)])
        if not in_season or out & ROUGH or _is_abrupt(window, scene):
            return False
        if not self._is_spell(window, scene):
            return False
        back_at = scene.readings.moments[window.place] + BACK_MS + window.span
        self.back_at[signal] = max(self.back_at[signal], back_at)
        return True

    def take_back(self, moment: int, out: Flags) -> Ints:
        """Gives the signals that have come back since they were excused. One whose latest reading
        is `out` has only paused. A wait of days means that the clock went back."""
        waiting = (moment <= self.back_at) & (self.back_at < moment + 2 * DAY)
        back = np.flatnonzero(self.excused() & ~waiting & ~out)
        self.back_at[back] = 0
        return back

    def _is_spell(self, window: Window, scene: Scene) -> bool:
        for at, is_low in np.argwhere(self.ordinary < np.inf).tolist():
            side = -1 if is_low else 1
            now, lately = (
                furthest(scene, at, side, window.place, within + window.span)
                for within in (LATELY_MS, SPELL_MS)
            )
            lasts = at != window.signal and now > self.ordinary[at, is_low]
            rare = lasts and is_rare(scene, at, side, lately)
            if rare and is_new_to(scene, window.signal, at, side, window.place):
                return True
        return False


def _is_abrupt(window: Window, scene: Scene) -> bool:
    """By the signal's own steps, which alone include those of its season."""
    view, signal = window.view, window.signal
    if window.scale:
        return view.way == Way.OWN and window.is_sharp()
    now, before = (
        view.in_units(window.element, signal, one) for one in (window.level(), window.forecast())
    )
    return bool(
        abs(now - before) > scene.baselines[Way.OWN].ladder.ranges[0].bounds[signal, Test.STEP]
    )

"""A signal that takes up the weather over weeks, as the ground or a large tank does.

Its season is as smooth as wear. But each warm spell hastens its rise and each cold one holds it
back, where wear goes on regardless.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.ranges import LEVEL, widths
from offnorm.checks.anomaly.scales import KEPT
from offnorm.checks.anomaly.weather import ROAMING
from offnorm.checks.expected.daily import HALF_DAY, HALVES
from offnorm.checks.expected.relations import MAIN
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal
from offnorm.signals.frame import FARTHEST, Frame
from offnorm.times import HOUR

LAGS = np.array([4, 8, 16])  # days
LEAST_DAYS, KEPT_DAYS = 20, 84
SURE = 5.0  # standard errors, as several lags and inputs are tried every week
SLOWER = 1.5  # times the gain that weeks show, for the part that takes months


class Trial(Struct):
    """The half-day means since a signal's alarm began, in the frame."""

    own: list[float] = []
    inputs: dict[str, list[float]] = {}

    def follow(self, own: float, inputs: Mapping[str, float]) -> dict[str, float]:
        """Once a week, gives how far the signal is shown to go with each input in the end."""
        unknown = [np.nan] * len(self.own)
        self.inputs = {name: [*self.inputs.get(name, unknown), now] for name, now in inputs.items()}
        self.own = [*self.own, own]
        if len(self.own) % HALVES:
            return {}
        self.own = self.own[-2 * KEPT_DAYS :]
        self.inputs = {name: halves[-2 * KEPT_DAYS :] for name, halves in self.inputs.items()}
        gains = {name: _gain(_days(self.own), _days(of)) for name, of in self.inputs.items()}
        return {name: gain for name, gain in gains.items() if gain}


class Inertia(PerSignal):
    gains = Column(0.0, MAIN, dtype=np.float32)  # by main input

    def __init__(self, names: Sequence[str], main: Ints, own: Baseline, frame: Frame) -> None:
        super().__init__(len(names))
        self._names, self._main, self._own, self._frame = names, main[:MAIN], own, frame
        self.trials: dict[str, Trial] = {}

    def close_half_day(self, suspects: Flags) -> Flags:
        """Gives those of these signals in alarm that have just been shown to follow the weather."""
        names, main, earlier = self._names, self._main.tolist(), self.trials
        weather = [at for at in main if self._own.doubt[at] >= ROAMING]
        self.trials, shown = {}, np.zeros_like(suspects)
        for signal in np.flatnonzero(suspects).tolist():
            trial = self.trials[names[signal]] = earlier.get(names[signal]) or Trial()
            inputs = {names[at]: self._mean(at) for at in weather if at != signal}
            for name, gain in trial.follow(self._mean(signal), inputs).items():
                self.gains[signal, main.index(names.index(name))], shown[signal] = gain, True
        return shown

    def reaches(self) -> Floats:
        """How far the weather that was seen so far can take each signal, in its frame."""
        if not self.gains.any():
            return np.zeros(len(self.gains))
        ranges = widths(self._own.records_at(0, self._main))[:, LEVEL]
        ranges = np.fmin(ranges / self._frame.unit[self._main], FARTHEST)
        return np.asarray(SLOWER * (self.gains[:, : len(ranges)] * ranges).max(axis=1))

    def _mean(self, signal: int) -> float:
        """Of the last half-day. The daily means leave out a signal that is in alarm."""
        ladder = self._own.ladder
        spans = ladder.sizes[:, signal] * ladder.pace.period[signal]
        scale = int(np.abs(spans - HOUR).argmin())
        count = int(np.nan_to_num(HALF_DAY / spans[scale]).clip(1, KEPT))
        mean = ladder.means_at(None, scale, signal, 0)[-count:].mean()
        return self._frame.inside(np.full(len(self.gains), mean)).item(signal)


def _days(halves: list[float]) -> Floats:
    return np.asarray(np.reshape(halves, (-1, 2)).mean(axis=1))


def _gain(own: Floats, weather: Floats) -> float:
    """From the daily changes, less a steady or growing rise and what comes within a day."""
    days, seen = np.arange(len(own), dtype=float), ~np.isnan(weather)
    known = ~np.isnan(np.diff(own + weather))
    if known.sum() < LEAST_DAYS:
        return 0
    weather = np.interp(days, days[seen], weather[seen])
    lags = np.tile(weather, (len(LAGS), 1))
    for day in range(1, len(own)):
        lags[:, day] = lags[:, day - 1] + (weather[day] - lags[:, day - 1]) / LAGS
    aside = days, days**2, weather, np.append(weather[0], weather[:-1])
    left = np.diff([*aside, own, *lags])[:, known]
    for _ in aside:
        first, left = left[0], left[1:]
        left = left - np.outer(left @ first, first) / (first @ first + 1e-12)
    rises, lagged = left[0], left[1:]
    squares = (lagged**2).sum(axis=1) + 1e-12
    gains = lagged @ rises / squares
    explained = gains**2 * squares
    best = int(explained.argmax())
    scatter = (rises @ rises - explained[best]) / (known.sum() - len(aside) - 1)
    return abs(gains.item(best)) if explained[best] > SURE**2 * scatter else 0

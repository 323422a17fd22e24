"""What a signal has taken up of the weather over days or weeks, as a building or the soil does."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.weather import ROAMING
from offnorm.checks.expected.relations import Relations
from offnorm.checks.late_weather import Late, follow_late
from offnorm.checks.weeks import REFERENCE
from offnorm.signals.arrays import Array, Column, Flags, Floats, Ints, PerSignal, share_of

OWN, LEFT_OVER, LEVELS = 0, 1, 2  # a signal as it is, and what its load leaves over
SPAN, KEPT = 4, 96  # half-days in a mean, and means
WEEK = 3  # means
FAR = 6e4  # in the frame, as half precision holds no more
LIKELY, SURE = (6.0, 14.0), 16.0  # evidence: over which a fit comes to count, and is sure
PROMPT = 0.25  # of its error: a signal whose relation leaves less is not ruled by slower causes
SLOWER = 2.5  # times the weather's effect more, for one that is not prompt, as some takes months
LOADS = 2  # of a signal's partners, that are fitted beside a cause
CALMED = 0.8  # of a signal's sways: conditions that leave less are all the weather that it has
ANY = -1  # account
EXPECTED, ITSELF = -2, -1  # among the origins, after the main signals


class Verdict(NamedTuple):
    brought: Floats  # of each level's shift, that is likely the weather's
    explained: Flags  # by signal
    refuted: Flags  # its conditions explain how it sways, but not where it has gone
    left: Floats  # of each level's shift, by the best fit


class Account(NamedTuple):
    """What to fit, to which cause, and beside which loads; each from its origin."""

    means: Floats
    cause: Floats
    loads: list[Floats]


class Fit(NamedTuple):
    number: int  # of the account
    account: Account
    late: Late


class Origins(PerSignal):
    """Where a level's causes were during its reference, and where it was itself."""

    means = Column(np.nan, LEVELS, 1, dtype=np.float32)

    def __init__(self, count: int, main: Ints) -> None:
        super().__init__(count)
        self._main, self.means = main, self.means.repeat(len(main) + 2, axis=2)

    def add(self, levels: Floats, ages: Ints) -> None:
        now = np.empty_like(self.means)
        now[..., :EXPECTED], now[..., ITSELF] = levels[self._main, OWN], levels
        now[..., EXPECTED] = levels[:, [OWN]] - levels[:, [LEFT_OVER]]
        moves = np.nan_to_num(now - self.means) * ((ages < REFERENCE) / (ages + 1))[..., None]
        self.means[:] = np.where(np.isnan(self.means), now, self.means + moves)

    def forget(self, signals: Ints | int) -> None:
        super().forget(signals)
        self.means[:, :, np.flatnonzero(np.isin(self._main, signals))] = np.nan


class Inertia(PerSignal):
    half_day = Column(0)  # the latest
    ages = Column(0, LEVELS)  # of the references
    halves = Column(np.nan, LEVELS, SPAN, dtype=np.float32)  # since the last mean
    means = Column(np.nan, LEVELS, KEPT, dtype=np.float16)  # the latest last
    fits = Column(np.nan, LEVELS, 4, dtype=np.float32)  # to those means, once they were needed

    def __init__(self, count: int, relations: Relations, own: Baseline) -> None:
        super().__init__(count)
        self._relations, self._baseline = relations, own
        self.origins = Origins(count, relations.main)

    def add(self, half_day: int, levels: Floats) -> None:
        """`levels` are a half-day's means, even where an alarm has spoiled them."""
        if passed := min(abs(half_day // SPAN - int(self.half_day.max()) // SPAN), KEPT):
            self.means[:] = np.roll(self.means, -passed, axis=2)
            self.means[..., -passed:], self.means[..., -passed] = np.nan, _mean(self.halves)
            self.halves[:] = self.fits[:] = np.nan
        self.half_day[:], levels = half_day, levels.clip(-FAR, FAR)
        self.halves[..., half_day % SPAN] = levels
        self.origins.add(levels, self.ages)
        self.ages += (self.ages > 0) | ~np.isnan(levels)

    def shifts(self) -> Floats:
        """Where the load was too new to leave anything over, the signal's own stands for both."""
        shifts = _mean(self.means[..., -WEEK:]) - self.origins.means[..., ITSELF]
        return np.where(np.isnan(shifts), shifts[:, [OWN]], shifts)

    def weigh(self, shifts: Floats, asked: Flags, margins: Floats) -> Verdict:
        """Of the shifts that are asked about. A margin is what may stay unexplained."""
        for signal, level in np.argwhere(asked & np.isnan(self.fits[..., 0])).tolist():
            self.fits[signal, level] = self._sum_up(signal, level)
        evidence, left, heading, sways = np.where(asked, self.fits.transpose(2, 0, 1), np.nan)
        sizes, sides = np.abs(shifts), np.sign(shifts)
        slower = SLOWER * (sides * heading).clip(0) * ~self._relations.followers(PROMPT)[:, None]
        brought = (sizes - sides * left + slower) * np.interp(evidence, LIKELY, [0, 1])
        explained = sizes - brought < np.minimum(brought, margins)
        explained &= (evidence > SURE) | (sizes < margins)
        refuted = (sways < CALMED) & (sides * left > sizes / 2) & self._relations.declared
        return Verdict(brought, explained.any(axis=1), refuted.any(axis=1), left)

    def best_fit(self, signal: int, level: int, only: int = ANY) -> Fit | None:
        """Of all accounts, or `only` the one with that number."""
        found = [
            Fit(number, account, late)
            for number, account in enumerate(self._accounts(signal, level))
            if only in (ANY, number)
            if (late := follow_late(*account)) and not np.isnan(late.left[-WEEK:]).all()
        ]
        return max(found, key=lambda one: one.late.evidence, default=None)

    def last_week(self, signal: int, level: int, left: Floats) -> Floats:
        """From the reference. Where that is not among the means, all that is fitted was at 0."""
        began = KEPT - self.ages[signal, level] // SPAN
        then = _mean(left[..., began:][..., : REFERENCE // SPAN * (began >= 0)])
        return np.asarray(left[..., -WEEK:] - np.nan_to_num(then)[..., None])

    def _sum_up(self, signal: int, level: int) -> tuple[float, ...]:
        """The evidence, the shift that is left, where the cause is taking the signal, and the
        share of its sways that is left."""
        if not (found := self.best_fit(signal, level)):
            return 0, 0, 0, 1
        _, account, late = found
        left = float(_mean(self.last_week(signal, level, late.left)))
        heading = late.gain * float(_mean(account.cause[-WEEK:]))
        return late.evidence, left, heading, sways(late.left) / sways(account.means)

    def _accounts(self, signal: int, level: int) -> Iterator[Account]:
        """The causes are the main signals that roam, as one that hardly moves would be fitted to
        any wear. The weather may be none of them, and then shows in what is expected of the signal.
        """
        relations, origins = self._relations, self.origins.means[signal, level].astype(float)
        main = {
            other: self.means[other, OWN].astype(float) - origins[at]
            for at, other in enumerate(relations.main.tolist())
            if other != signal
        }
        causes = {at: one for at, one in main.items() if self._baseline.doubt[at] >= ROAMING}
        own, left_over = self.means[signal].astype(float)
        if relations.followers(PROMPT)[signal] and signal not in relations.main:
            causes[signal] = own - left_over - origins[EXPECTED]
        model = relations.model if level == LEFT_OVER else None
        partners = [at for at in model.partners(signal) if at in main] if model else []
        own -= origins[ITSELF] + (origins[EXPECTED] if level == LEFT_OVER else 0)
        for at, cause in causes.items():
            # A relation knows the load's curves, but each new fit of it moves what is left over.
            yield Account(own, cause, [main[one] for one in partners if one != at][:LOADS])
            if model and relations.followers()[signal]:
                yield Account(left_over - origins[ITSELF], cause, [])


def sways(means: Floats) -> float:
    """How far they bend over four days."""
    return float(share_of(np.abs(means[4:] - 2 * means[2:-2] + means[:-4]), 0.75)) + 1e-30


def _mean(rows: Array) -> Floats:
    count = (~np.isnan(rows)).sum(axis=-1)
    return np.asarray(np.nansum(rows, axis=-1, dtype=float) / np.where(count, count, np.nan))

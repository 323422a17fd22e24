"""The terms from which a signal may be expected, and how unfamiliar a load is."""

from itertools import combinations_with_replacement

import numpy as np

from offnorm.checks.expected.labels import labels_among
from offnorm.checks.expected.lags import CODES, FINER_MS, LAGS_MS, blends
from offnorm.signals.arrays import Flags, Floats, Ints, share_of
from offnorm.times import MINUTE

KNOTS = 8
CURVED = 0.8  # the merit of a curved term, which is the less safe beyond the samples
# Few samples tell so brief a lag from none. Taken by chance, it errs at every change of load.
BRIEF_MS, BRIEF = 5 * MINUTE, 0.9
STARTED = 0.1  # deviations above its least, at which a condition may have started the machine
RESTING = 0.05  # of the samples, for a condition that rests at 0
STARTING = 0.25  # deviations from that rest, within which the machine may be on or off
JITTER = 8  # times its usual distance from that rest, within which it is still at rest
APART = 1.5  # times the gap around nine samples in ten, for a mix of conditions that is new
NEAR = 8  # samples
FAMILIAR = 0.1  # deviations from the nearest sample
_MOVING = 3  # the lag against which a load is seen to be on the move
_SLOW = slice(-3, None)  # the lags that have bends, once a season calls for them
_APART = 1e7  # deviations between inputs, where they share one sorted array


class Features:
    """Every signal is a term as it is. The main ones also give bends, products and lags.

    Rows have a column for each signal. Their lags are by row, main signal, shape and lag.
    """

    def __init__(
        self, rows: Floats, lags: Floats, main: Ints, declared: bool, seasonal: bool
    ) -> None:
        self.main, self._declared, self._bent = main, declared, declared and seasonal
        self.centre, self._size = moments_of(rows)
        scaled = (rows - self.centre) / self._size
        self.labels = self._tried = labels_among(scaled, lags, main) if declared else []
        own, lags = scaled[:, main].T, lags[:, :, :CODES]
        # Bends where the samples are dense, as at a recipe's code, and evenly over their range.
        known = (~np.isnan(own)).sum(axis=1, keepdims=True)
        dense = np.take_along_axis(np.sort(own, axis=1), even_ranks(KNOTS, known), 1)
        even = np.linspace(share_of(own, 0.01), share_of(own, 0.99), KNOTS // 2 + 2).T[:, 1:-1]
        self._knots = np.hstack([dense, even])
        # Each bends outwards from the middle, so that none can stand in for the straight line.
        self._sides = np.where(self._knots < share_of(own, 0.5)[:, None], -1.0, 1.0)
        if declared:
            self._idle, self._mixes = share_of(own, 0.01), np.nan_to_num(own)
            resting = lags[:, :, -1, 0].T > 0.5
            rests = np.where(resting & (resting.mean(axis=1) > RESTING)[:, None], own, np.nan)
            self._rests = share_of(rests, 0.5)
            self._jitter = JITTER * share_of(np.abs(rests - self._rests[:, None]), 0.5) + 1e-4
            gaps = np.sort(self._distances(own.T[::4]))[:, 1]
            self._apart = APART * share_of(gaps, 0.9)
        self._blends = blends() if declared else np.eye(len(LAGS_MS))[:, 1:]
        blend = np.arange(self._blends.shape[1])
        # Of each lagged term of one signal: its shapes, then the bends of its slow lags
        self._blend = np.concatenate(
            [blend] * lags.shape[2] + [blend[_SLOW]] * self._bent * even.shape[1]
        )
        bends, each = self._knots.shape[1] + declared, len(self._blend)
        self._products = [
            np.array(list(combinations_with_replacement(range(len(main)), degree))).T
            for degree in range(2, 3 + declared)
        ]
        singles = np.concatenate([np.arange(rows.shape[1]), main.repeat(bends), main.repeat(each)])
        # The signals behind each term, which for most are one and the same
        products = [main[factors[[0, 1, -1]]] for factors in self._products]
        labels = [one.inputs for one in self.labels]
        self.inputs = np.hstack([np.tile(singles, (3, 1)), *products, *labels])
        self.first_label = len(singles) + sum(one.shape[1] for one in products)
        lagged = np.arange(self.inputs.shape[1]) - rows.shape[1] - len(main) * bends
        self.lagged = (lagged >= 0) & (lagged < len(main) * each)
        first_bent = lags.shape[2] * len(blend)
        self.bent = self.lagged & (lagged % each >= first_bent)
        self.merits = np.full(len(lagged), CURVED)
        self.merits[: rows.shape[1]] = 1
        self.merits[self.lagged & (lagged % each < self._blends.shape[1])] = 1
        lags_ms = (FINER_MS if declared else LAGS_MS[1:])[self._blend[lagged % each]]
        self.merits[self.lagged & (lags_ms < BRIEF_MS)] *= BRIEF
        self.merits[len(singles) + self._products[0].shape[1] : self.first_label] *= CURVED
        if declared:  # or else 0 is a value like any other, which hardly a sample has
            zeros = np.flatnonzero(self.lagged).reshape(len(main), -1)[
                :, first_bent - len(blend) + blend
            ]
            self.merits[zeros[np.isnan(self._rests)]] = 0
        self._least, self._most = np.fmin.reduce(scaled), np.fmax.reduce(scaled)
        seen = self._places(rows, lags).ravel()
        self._seen = np.sort(np.append(seen[~np.isnan(seen)], [-np.inf, np.inf]))

    def of(self, rows: Floats, lags: Floats) -> Floats:
        scaled = (rows - self.centre) / self._size
        main = scaled[:, self.main]
        bends = np.maximum((main[..., None] - self._knots) * self._sides, 0)
        if self._declared:  # much jumps between idle and the least load
            bends = np.dstack([bends, ((main - self._idle) / STARTED - 1).clip(0, 1)])
        products = [main[:, factors].prod(axis=1) for factors in self._products]
        # A lag says nothing while its signal is missing.
        means = lags[:, :, :CODES] @ self._blends + 0 * main[..., None, None]
        late = (means[:, :, 0] - self.centre[self.main, None]) / self._size[self.main, None]
        means = means.reshape(*main.shape, -1)
        if self._bent:  # a thermostat follows what has warmed up, and not the cause of that
            knots, sides = self._knots[:, KNOTS:, None], self._sides[:, KNOTS:, None]
            bent = np.maximum((late[:, :, None, _SLOW] - knots) * sides, 0)
            means = np.dstack([means, bent.reshape(*main.shape, -1)])
        terms = [scaled, bends.reshape(len(rows), -1), means.reshape(len(rows), -1), *products]
        terms += [one.of(lags, np.dstack([main, late])) for one in self._tried]
        return np.hstack(terms)

    def novelty(self, rows: Floats, lags: Floats) -> tuple[Floats, Ints]:
        """For each signal, how many deviations it is from anything sampled; 0 where unknown.
        With conditions, also each row's nearest samples."""
        scaled = (rows - self.centre) / self._size
        distance = np.maximum(scaled - self._most, self._least - scaled)
        places = self._places(rows, lags)
        above = self._seen.searchsorted(np.nan_to_num(places))
        nearest = np.minimum(self._seen[above] - places, places - self._seen[above - 1])
        distance[:, self.main] = np.where(nearest < _APART / 2, nearest, 0).max(axis=2)
        neighbours = np.empty((len(rows), 0), np.int64)
        if self._declared:  # each condition may be familiar, and yet not all of them together
            apart = self._distances(np.nan_to_num(main := scaled[:, self.main]))
            neighbours = apart.argpartition(NEAR, axis=1)[:, :NEAR]
            beyond = apart.min(axis=1) - self._apart
            # One that is as it was in the nearest sample has no part in that.
            parts = np.abs(main - self._mixes.T[apart.argmin(axis=1)])
            parts /= parts.max(axis=1, keepdims=True) + 1e-30
            distance[:, self.main] = np.fmax(distance[:, self.main], beyond[:, None] * parts)
        for one in self.labels:
            own = distance[:, self.main[one.at]]
            np.fmax(own, one.novelty(lags), out=own)
        return np.fmax(distance - FAMILIAR, 0), neighbours

    def keep_labels(self, terms: Ints) -> None:
        """A condition is a number after all, unless these terms need its codes."""
        needed = self.inputs[0, terms[terms >= self.first_label]]
        self.labels = [one for one in self._tried if self.main[one.at] in needed]

    def movement(self, rows: Floats, lags: Floats) -> Floats:
        """For each signal, how many deviations it has lately moved; 0 where unknown."""
        moved = np.zeros(rows.shape)
        moved[:, self.main] = np.abs(rows[:, self.main] - lags[:, :, 0, _MOVING])
        moved /= self._size
        for one in self.labels:
            moved[:, self.main[one.at]] = one.movement(lags)
        return np.nan_to_num(moved)

    def of_lags(self, doubts: Floats) -> Floats:
        """The doubt about each term, from those by row, main signal and lag."""
        blended = np.minimum(doubts @ np.abs(self._blends), doubts.max(axis=2, keepdims=True))
        terms = np.zeros((len(doubts), len(self.lagged)))
        terms[:, self.lagged] = blended[..., self._blend].reshape(len(doubts), -1)
        if self._tried:
            by_lag = np.pad(blended.max(axis=1), ((0, 0), (1, 0)))
            terms[:, self.first_label :] = np.hstack([by_lag[:, one.lags] for one in self._tried])
        return terms

    def starting(self, rows: Floats) -> Flags:
        """The conditions that are near their rest, but not at it."""
        found = np.zeros(rows.shape, np.bool_)
        if self._declared:
            away = np.abs(((rows - self.centre) / self._size)[:, self.main] - self._rests)
            found[:, self.main] = (away > self._jitter) & (away < STARTING)
        return found

    def _distances(self, main: Floats) -> Floats:
        """From each row to each sample."""
        pairs = zip(main.T, self._mixes, strict=True)
        return np.asarray(np.sqrt(sum((own[:, None] - seen) ** 2 for own, seen in pairs)))

    def _places(self, rows: Floats, lags: Floats) -> Floats:
        """Where each main signal is, and how far it has lately moved."""
        main, size = rows[:, self.main], self._size[self.main, None]
        both = np.stack([main - self.centre[self.main], main - lags[:, :, 0, _MOVING]], axis=2)
        offsets = _APART * np.arange(2 * len(self.main)).reshape(-1, 2)
        places: Floats = (both / size).clip(-_APART / 8, _APART / 8) + offsets
        return places


def even_ranks(count: int, known: Ints) -> Ints:
    """An even number of places among `known` sorted values, the same from either end."""
    lower = (2 * np.arange(count // 2) + 1) * known // (2 * count)
    return np.hstack([lower, (known - 1).clip(0) - lower[:, ::-1]])


def moments_of(table: Floats) -> tuple[Floats, Floats]:
    """The mean and deviation of each column, leaving out NaN."""
    known = ~np.isnan(table)
    count = np.maximum(known.sum(axis=0), 1)
    means = table.sum(axis=0, where=known) / count
    squares = table - means
    squares *= squares
    return means, np.sqrt(squares.sum(axis=0, where=known) / count) + 1e-12

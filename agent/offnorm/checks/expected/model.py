"""Each signal as expected from others, with the spread to expect at that load."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from offnorm.checks.expected import selection
from offnorm.checks.expected.extremes import Extremes
from offnorm.checks.expected.features import Features, even_ranks, moments_of
from offnorm.checks.expected.stops import Stops
from offnorm.methods.exact import best_cut
from offnorm.signals.arrays import Array, Flags, Floats, Ints, share_of

LEAST_SAMPLES = 48
TERMS, PER_CODE, MOST_TERMS = 16, 2, 64
GAIN = 0.5  # a relation that nobody declared must leave less than this of the error
BY_LABEL = 0.75  # the same for the many terms of a recipe's codes
SWINGS = 6  # a signal that has shown fewer needs a closer fit
GROUP = 48  # neighbours in the config, among which partners are sought
MOST_MISSING = 0.05  # of an input's samples
NONSENSE = 10  # ranges outside its usual one: such a sample is dropped
BINS = 6  # of the expected value, each with its own spread
LEAST_SPREAD = 0.4  # of the mean over the bins
MOVING = 0.04  # of a recent move of the load, by which what is expected may be off
UNSTARTED = 0.5  # deviations, the same while it is between rest and work
BEYOND = 0.25  # of its distance from any sampled load, the same
DOUBTFUL = 1.5  # deviations from any sampled load, beyond which a fit says ever less
NEARBY = 0.4  # of the second worst error among the nearest samples, as at a switching point
PACKED = 4  # times its root, an error of up to 4,000 spreads fits a byte
REACH = 2.0  # deviations beyond its samples, for which a term is trusted
LEVELS = 4
RARE = 0.99  # of the samples have a smaller error
GAP = 0.25, 0.02  # of its range, with at most this share of the samples: the signal switches
APART = 8  # times the scatter around them, for two levels
PIECE = 16_000  # numbers in a working array, since a fit sets the daemon's peak memory


@dataclass(frozen=True, slots=True)
class Roles:
    main: Ints  # the signals that have lags
    inputs: Flags
    targets: Flags
    needed: Flags  # targets that get a model even if it explains little
    seasonal: Flags  # targets that have shown a season
    families: Ints  # signals of one family are worked out from the same readings
    declared: bool  # the inputs are the machine's conditions
    counts: Floats  # each signal's resolution
    zeros: Floats  # and what stands for 0


@dataclass(frozen=True, slots=True)
class Expected:
    """By row and signal; NaN where there is no expectation."""

    values: Floats
    spreads: Floats
    novelty: Floats  # of each signal as an input
    familiar: Flags  # its inputs have hardly widened its spread


class Model:
    def __init__(self, rows: Array, lags: Array, roles: Roles) -> None:
        count = rows.shape[1]
        rows = _without_nonsense(rows.astype(float))
        self._features = Features(
            rows, lags.astype(float), roles.main, roles.declared, bool(roles.seasonal.any())
        )
        self.edges, self.means = _edges(rows), self._features.centre
        pieces = _pieces(len(rows), len(self._features.merits))
        self._centres, self._sizes = self._moments(rows, lags, pieces)
        codes = sum(len(one.codes) for one in self._features.labels)
        terms = min(TERMS + PER_CODE * codes, MOST_TERMS)
        self._terms, self._weights = np.zeros((count, terms), np.int32), np.zeros((count, terms))
        self._trusted = np.zeros((2, count, terms), np.float32)  # each term's range
        self._intercepts = np.full(count, np.nan)
        self._levels = np.full((count, LEVELS), np.nan)

        known = (~np.isnan(rows)).sum(axis=0) >= LEAST_SAMPLES
        targets = roles.targets & known & (np.fmax.reduce(rows) > np.fmin.reduce(rows))
        errors = self._fit(rows, lags, pieces, np.flatnonzero(targets), roles)
        plain = selection.typical(np.abs(rows - share_of(rows.T, 0.5)))
        # The share of each signal's own error that is left
        self.gains = selection.typical(errors) / np.maximum(plain, 1e-30)
        if not roles.declared:  # a fit to a few swings holds by chance, unless it is very close
            self.gains /= (_swings(rows) / SWINGS).clip(1e-3, 1)
        self.gains[np.isnan(self._intercepts)] = 1
        useless = (self.gains >= GAIN) & ~roles.needed
        self._weights[useless], self._intercepts[useless] = 0, np.nan
        for signal in np.flatnonzero(useless & targets):
            ordered = np.sort(rows[~np.isnan(rows[:, signal]), signal])
            if len(levels := _levels(ordered, roles.counts[signal])) > 1:
                self._levels[signal, : len(levels)] = levels
        self._features.keep_labels(self._terms[self._weights != 0])
        self.labels = roles.main[[one.at for one in self._features.labels]]
        self._levelled = np.flatnonzero(~np.isnan(self._levels[:, 0]))
        self.explains = ~np.isnan(self._intercepts) | ~np.isnan(self._levels[:, 0])

        fitted = np.vstack([self.values(rows[at], lags[at])[0] for at in pieces])
        errors[:, self._levelled] = np.abs(rows - fitted)[:, self._levelled]
        binned = [_binned(fitted[:, at], errors[:, at]) for at in _pieces(count, 2 * len(rows))]
        self._bins, self._spreads = map(np.vstack, zip(*binned, strict=True))
        self.usual_spreads = self._spreads.mean(axis=1)
        self.extremes = (
            Extremes(rows[:, roles.main], lags[:, :, 0, -1], errors) if roles.declared else None
        )
        errors /= self.usual_spreads + 1e-30
        self.rare_errors = share_of(errors.T, RARE)
        self._misses = _packed(errors) if roles.declared else None
        sizes, explained = np.abs(self._weights), moments_of(fitted)[1]
        self._stakes = sizes / np.maximum(sizes.sum(axis=1), 1e-300)[:, None] * explained[:, None]
        self.swings = explained
        gapped = self.edges[2] > self.edges[1]
        self.switches = gapped & ((self.gains < GAIN) | roles.declared)
        causes = self._features.inputs[0, self._terms[np.arange(count), sizes.argmax(axis=1)]]
        self.thresholded = self.switches & ~gapped[causes]  # by a load that moves smoothly
        self.stops = Stops(rows, causes, roles.zeros, (self.gains < GAIN) & (not roles.declared))

    def partners(self, signal: int) -> list[int]:
        """The inputs of a signal, the most telling first."""
        stakes = np.zeros(len(self._terms))
        for inputs in self._features.inputs[:, self._terms[signal]]:
            np.add.at(stakes, inputs, self._stakes[signal])
        return [int(at) for at in np.argsort(-stakes, kind="stable") if stakes[at] > 0]

    def rest_on(self, inputs: Flags) -> Flags:
        """The signals that are expected from any of these, for one row or for several."""
        used = np.asarray(inputs[..., self._features.inputs].any(axis=-2))[..., self._terms]
        return np.asarray((used & (self._weights != 0)).any(axis=-1))

    def expect(self, rows: Floats, lags: Floats, caution: float = 1) -> Expected:
        """`caution` weighs a new load."""
        values, unproven = self.values(rows, lags)
        novelty, neighbours = self._features.novelty(rows, lags)
        steps = np.maximum(np.diff(self._bins), 1e-200)
        shares = ((values[..., None] - self._bins[:, :-1]) / steps).clip(0, 1)
        spreads = self._spreads[:, 0] + (shares * np.diff(self._spreads)).sum(axis=2)
        usual = spreads.copy()
        if self._misses is not None:
            nearby = np.sort(self._misses[neighbours], axis=1)[:, -2]
            spreads = np.maximum(spreads, NEARBY * self.usual_spreads * (nearby / PACKED) ** 2)
            # A condition that has explained nothing so far may do so out there.
            far = caution * novelty[:, self._features.main].max(axis=1, keepdims=True)
            spreads *= 1 + far / 2 + (far / DOUBTFUL) ** 2
        spreads += self.swings * self.stops.unjudged(rows)
        widened = self._widening(caution * BEYOND * novelty) + unproven
        familiar = ~(spreads + widened > 1.5 * usual + 1e-9)
        moving = MOVING * self._features.movement(rows, lags)
        spreads += widened + self._widening(moving + UNSTARTED * self._features.starting(rows))
        return Expected(values, spreads, novelty, familiar)

    def lag_widening(self, doubts: Floats) -> Floats:
        """Of each spread, for doubts in deviations by row, main signal and lag."""
        widening = np.zeros((len(doubts), len(self._terms)))
        if len(at := np.flatnonzero(doubts.any(axis=(1, 2)))):
            widening[at] = self._at_stake(self._features.of_lags(doubts[at]))
        return widening

    def _widening(self, doubts: Floats) -> Floats:
        """A doubt about an input widens a signal's spread by as much as that input explains."""
        widening = np.zeros(doubts.shape)
        if len(rows := np.flatnonzero(doubts.any(axis=1))):
            widening[rows] = self._at_stake(doubts[rows][:, self._features.inputs].max(axis=1))
        return widening

    def _at_stake(self, of_terms: Floats) -> Floats:
        return np.asarray((of_terms[:, self._terms] * self._stakes).sum(axis=2))

    def _moments(self, rows: Floats, lags: Floats, pieces: list[slice]) -> Floats:
        table = np.empty((len(rows), len(self._features.merits)))
        for at in pieces:
            table[at] = self._features.of(rows[at], lags[at])
        return np.hstack([moments_of(table[:, at]) for at in _pieces(*table.T.shape)])

    def _part_of_table(self, rows: Floats, lags: Floats, chosen: Ints, columns: Ints) -> Floats:
        part = np.empty((len(chosen), len(columns)), order="F")
        for at in _pieces(len(chosen), len(self._centres)):
            part[at] = self._table(rows[chosen[at]], lags[chosen[at]])[:, columns]
        return part

    def _table(self, rows: Floats, lags: Floats) -> Floats:
        table = self._features.of(rows, lags)
        table -= self._centres
        table /= self._sizes
        return table

    def _fit(
        self, rows: Floats, lags: Floats, pieces: list[slice], targets: Ints, roles: Roles
    ) -> Floats:
        """Gives each target's errors on rows that it was not fitted to."""
        errors, owners = np.full(rows.shape, np.nan), self._features.inputs
        missing = np.vstack([np.isnan(self._table(rows[at], lags[at])) for at in pieces])
        # A partner can be done without. A condition that was out for days cannot.
        most = len(rows) - LEAST_SAMPLES if roles.declared else MOST_MISSING * len(rows)
        usable = roles.inputs[owners].all(axis=0) & (missing.sum(axis=0) <= most)
        count = rows.shape[1]
        groups = targets * -(-count // GROUP) // count
        # A few missing samples are filled in. Signals that lack many are fitted to the rest.
        gaps = np.isnan(rows[:, targets])
        gaps &= gaps.mean(axis=0) > MOST_MISSING
        patterns = [(int(group), gap.tobytes()) for group, gap in zip(groups, gaps.T, strict=True)]
        for pattern in set(patterns):
            own = targets[[one == pattern for one in patterns]]
            near = np.isin(owners, np.append(targets[groups == pattern[0]], roles.main)).all(axis=0)
            columns = np.flatnonzero(usable & near)
            lacking = missing[:, columns].any(axis=1) | np.frombuffer(pattern[1], np.bool_)
            whole = np.flatnonzero(~lacking)
            own = own[(~np.isnan(rows[np.ix_(whole, own)])).sum(axis=0) >= LEAST_SAMPLES]
            kin = roles.families[owners[:, columns]] == roles.families[own, None, None]
            if not (allowed := ~kin.any(axis=1) | roles.declared).any():
                continue
            allowed &= roles.seasonal[own, None] | ~self._features.bent[columns]
            terms, errors[np.ix_(whole, own)] = self._fit_alike(
                own,
                self._part_of_table(rows, lags, whole, columns),
                rows[np.ix_(whole, own)],
                allowed * self._features.merits[columns],
                columns >= self._features.first_label,
            )
            self._terms[own] = columns[terms]
        return errors

    def _fit_alike(
        self, own: Ints, table: Floats, targets: Floats, merits: Floats, labels: Flags
    ) -> tuple[Ints, Floats]:
        """Signals that share their rows and columns. Gives their terms and their errors."""
        terms = np.zeros((len(own), self._terms.shape[1]), np.int64)
        terms[:, :TERMS], self._weights[own, :TERMS], self._intercepts[own], errors = selection.fit(
            table, targets, merits * ~labels, TERMS
        )
        if labels.any():
            *found, closer = selection.fit(table, targets, merits, terms.shape[1])
            at = np.flatnonzero(selection.typical(closer) < BY_LABEL * selection.typical(errors))
            terms[at], self._weights[own[at]], self._intercepts[own[at]] = (of[at] for of in found)
            errors[:, at] = closer[:, at]
        reach = REACH * table.std(axis=0)
        trusted = np.array([table.min(axis=0) - reach, table.max(axis=0) + reach])
        self._trusted[:, own] = trusted[:, terms]
        return terms, errors

    def values(self, rows: Floats, lags: Floats) -> tuple[Floats, Floats]:
        """Also gives how much of each comes from terms far beyond that signal's samples."""
        table, values = self._table(rows, lags), np.tile(self._intercepts, (len(rows), 1))
        unproven = np.zeros(values.shape)
        for terms, weights, (low, high) in zip(
            self._terms.T, self._weights.T, self._trusted.transpose(2, 0, 1), strict=True
        ):
            if not weights.any():
                break
            used = np.where(weights != 0, table[:, terms], 0)
            values += used * weights
            unproven += np.abs((used - used.clip(low, high)) * weights)
        if len(own := self._levelled):
            distances = np.abs(rows[:, own, None] - self._levels[own])
            values[:, own] = self._levels[own, np.nan_to_num(distances, nan=np.inf).argmin(axis=2)]
        return values, unproven


def _pieces(count: int, width: int) -> list[slice]:
    """Even parts of `count` rows of that width."""
    parts = min(count * width // PIECE + 1, count)
    return [slice(*ends) for ends in pairwise(count * at // parts for at in range(parts + 1))]


def _edges(rows: Floats) -> Floats:
    """Each signal's least sample, those on either side of its gap if it has one, and its most."""
    ordered, apart = np.sort(rows, axis=0), int(GAP[1] * len(rows)) + 1
    spans, known = np.nan_to_num(ordered[apart:] - ordered[:-apart]), (rows == rows).sum(axis=0)
    spans[:2] = spans[np.arange(len(spans))[:, None] + apart > known - 3] = 0  # two may be glitches
    at, each = spans.argmax(axis=0), np.arange(rows.shape[1])
    least, most = ordered[0], np.fmax.reduce(rows)
    wide = spans[at, each] > GAP[0] * (most - least)
    return np.array([least, ordered[at, each], ordered[at + apart * wide, each], most])


def _swings(rows: Floats) -> Floats:
    """The square of each signal's moves from sample to sample, in its variances. It grows with the
    number of independent samples, of which a day of weather has hardly one."""
    moves = np.diff(rows, axis=0) / moments_of(rows)[1]
    return np.asarray(np.nansum(moves * moves, axis=0))


def _packed(errors: Floats) -> NDArray[np.uint8]:
    return np.asarray(np.nan_to_num(PACKED * np.sqrt(errors)).clip(0, 255).round(), np.uint8)


def _without_nonsense(rows: Floats) -> Floats:
    low, high = share_of(rows.T, 0.02), share_of(rows.T, 0.98)
    reach = np.where(high > low, NONSENSE * (high - low), np.inf)
    return np.where((rows < low - reach) | (rows > high + reach), np.nan, rows)


def _levels(ordered: Floats, count: float, depth: int = 2) -> list[float]:
    """The levels between which a signal switches, such as on and off."""
    if depth and 3 <= (cut := best_cut(ordered)) <= len(ordered) - 3:
        lower, upper = (_levels(side, count, depth - 1) for side in (ordered[:cut], ordered[cut:]))
        strays = np.abs(ordered[:, None] - np.array(lower + upper)).min(axis=1)
        sides = (
            float(share_of(side, 0.75)) for side in np.split(strays, [cut])
        )  # bursts are no level
        if APART * max(float(share_of(strays, 0.9)), *sides, count) < upper[0] - lower[-1]:
            return lower + upper
    return [float(share_of(ordered, 0.5))]


def _binned(fitted: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """By signal and bin: the mean expected value, and the upper quartile of the errors."""
    fitted = np.where(np.isnan(errors), np.nan, fitted).T
    known = (~np.isnan(fitted)).sum(axis=1, keepdims=True)
    count = len(errors) // BINS * BINS
    order = fitted.argsort(axis=1, kind="stable")
    chosen = np.take_along_axis(order, even_ranks(count, known), 1)
    values, sizes = (
        np.take_along_axis(table, chosen, 1).reshape(len(known), BINS, -1)
        for table in (fitted, errors.T)
    )
    spreads = share_of(sizes, 0.75)
    return values.mean(axis=2), np.maximum(spreads, LEAST_SPREAD * spreads.mean(axis=1)[:, None])

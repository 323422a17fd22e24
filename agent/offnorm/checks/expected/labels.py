"""The terms of a condition whose few values are mere labels, as the numbers of recipes are."""

import numpy as np

from offnorm.checks.expected.lags import CODES, FINER_MS, LAGS_MS, shares
from offnorm.signals.arrays import Floats, Ints, share_of

FEWEST_CODES, MOST_CODES = 3, 40  # a straight line fits two
SAMPLES = 3, 16  # of a code: the fewest, and those that make it familiar
COVERED = 0.8  # of the samples
DISORDER = 0.2  # with less, the numbers say enough
NEAR, EITHER_WAY = 0.2, 0.25  # of the codes, and of the changes
NEW = 3.0  # deviations, as which a code that was never sampled counts
ALIKE = 1e-3  # of the least distance between two codes
TERM_LAGS_MS = np.append(0, FINER_MS)
PAIRED = [0, 3, 5, 7, 9]  # of those, at which another condition's effect may differ by code
MOVING = 3  # the lag against which it is seen to have lately changed


class Labels:
    """Each code has its share of the time at each lag, alone and times each other condition."""

    def __init__(self, main: Ints, at: int, codes: Floats, counts: Ints) -> None:
        self.codes, self.at, self._near = codes, at, ALIKE * np.diff(codes).min()
        self._others = np.delete(np.arange(len(main)), at)
        self._known = 1 - (1 - counts / SAMPLES[1]).clip(0) ** 2
        alone, paired = np.arange(len(TERM_LAGS_MS)), np.tile(PAIRED, len(self._others))
        others = np.append(np.full(len(alone), at), self._others.repeat(len(PAIRED)))
        # For each term: its lag, and the signals behind it
        self.lags = np.tile(np.append(alone, paired), len(codes))
        self.inputs = np.tile(main[[np.full(len(others), at), others, others]], len(codes))

    def of(self, lags: Floats, levels: Floats) -> Floats:
        """`levels` are the scaled conditions, by row, condition and lag of the terms."""
        own = self._shares(lags, TERM_LAGS_MS) + 0 * levels[:, self.at, None]
        own += (1 - own.sum(axis=1, keepdims=True)) / len(self.codes)  # a new code is like any
        factors = levels[:, None, self._others][..., PAIRED]
        paired = (own[:, :, None, PAIRED] * factors).reshape(*own.shape[:2], -1)
        return np.dstack([own, paired]).reshape(len(own), -1)

    def novelty(self, lags: Floats) -> Floats:
        """In deviations, by row, for as long as heat may remember a code that is new."""
        known = self._known @ self._shares(lags, np.append(0, LAGS_MS[:-1]))
        return np.asarray(NEW * (1 - known.min(axis=1)))

    def movement(self, lags: Floats) -> Floats:
        return np.asarray(
            np.abs(np.diff(self._shares(lags, LAGS_MS[MOVING] * np.arange(2)))).sum((1, 2))
        )

    def _shares(self, lags: Floats, lags_ms: Floats) -> Floats:
        """By row, code and lag."""
        held, ages = lags[:, self.at, CODES:].swapaxes(0, 1)
        matches = np.abs(held[:, None] - self.codes[:, None]) <= self._near
        return np.asarray(matches @ shares(ages, lags_ms))


def labels_among(scaled: Floats, lags: Floats, main: Ints) -> list[Labels]:
    found = []
    for at, held in enumerate(lags[:, :, CODES, 0].T):
        codes, counts = np.unique(held[~np.isnan(held)], return_counts=True)
        common = np.argsort(-counts, kind="stable")[: min(MOST_CODES, (counts >= SAMPLES[0]).sum())]
        codes, counts = codes[common := np.sort(common)], counts[common]
        if len(codes) < FEWEST_CODES or counts.sum() < COVERED * len(held):
            continue
        means = (held == codes[:, None]) @ np.nan_to_num(np.delete(scaled, main, 1))
        if _disorder(codes, means / counts[:, None]) > DISORDER and not _is_measured(codes, held):
            found.append(Labels(main, at, codes, counts))
    return found


def _is_measured(codes: Floats, held: Floats) -> bool:
    """A temperature in whole degrees has few values too, but goes up and down through them."""
    moves = np.diff(codes.searchsorted(held[np.isin(held, codes)]))
    moves = moves[moves != 0]
    either_way = min((moves > 0).mean(), (moves < 0).mean()) > EITHER_WAY
    return bool(either_way and share_of(np.abs(moves), 0.5) < NEAR * len(codes))


def _disorder(codes: Floats, means: Floats) -> float:
    """How far each code's means are from the line between its neighbours', in their deviations."""
    way = ((codes[1:-1] - codes[:-2]) / (codes[2:] - codes[:-2]))[:, None]
    off = means[1:-1] - means[:-2] - way * (means[2:] - means[:-2])
    return float(np.sqrt((off**2).mean(axis=0).sum() / (means.var(axis=0).sum() + 1e-30)))

"""Least squares that takes one term at a time, for many signals at once."""

from itertools import pairwise

import numpy as np

from offnorm.signals.arrays import Floats, Ints, share_of

FOLDS = 4
NEAR_BEST = 1.05  # fewer terms win if their error is within this of the least
RIDGE = 1e-4
AT_ONCE = 6  # targets, so that the working arrays stay small

Fit = tuple[Ints, Floats, Floats, Floats]


def fit(features: Floats, targets: Floats, allowed: Floats, most: int) -> Fit:
    """Each target's terms, weights and intercept, and its errors on rows that it was not fitted to.

    `targets` may have NaN. `allowed` weighs each feature's merit for each target; 0 rules it out.
    """
    # Folds are stretches of time, since neighbouring rows tell too much of each other.
    edges = np.arange(FOLDS + 1) * len(features) // FOLDS
    folds = [slice(start, stop) for start, stop in pairwise(edges)]
    parts = [
        _fit_some(
            features,
            folds,
            targets[:, start : start + AT_ONCE],
            allowed[start : start + AT_ONCE],
            most,
        )
        for start in range(0, len(allowed), AT_ONCE)
    ]
    terms, weights, intercepts, errors = map(np.concatenate, zip(*parts, strict=True))
    return terms, weights, intercepts, errors.T


def _fit_some(
    features: Floats, folds: list[slice], targets: Floats, allowed: Floats, most: int
) -> Fit:
    # Outliers are drawn in towards a first fit, and missing values put on it.
    filled = np.where(np.isnan(targets), share_of(targets.T, 0.5), targets)
    gaps = np.isnan(targets).sum(axis=1)
    whole = gaps <= share_of(gaps.astype(float), 0.5)  # at a new load, a stand-in would bend it
    rough = predict(features, *paths(features[whole], filled[whole], allowed, most))[..., -1].copy()
    if not whole.all():  # or what the other signals show at that load would pass for outliers
        filled = np.where(np.isnan(targets), rough, targets)
        rough[:] = predict(features, *paths(features, filled, allowed, most))[..., -1]
    reach = 3 * share_of(np.abs(targets - rough).T, 0.95)
    filled = rough + np.nan_to_num(targets - rough).clip(-reach, reach)

    terms, weights, intercepts = paths(features, filled, allowed, most)
    others = [
        paths(np.delete(features, f, 0), np.delete(filled, f, 0), allowed, most) for f in folds
    ]
    errors = predict(features, terms, weights, intercepts)
    np.abs(np.subtract(errors, targets[..., None], out=errors), out=errors)
    for fold, path in zip(folds, others, strict=True):
        missed = np.abs(predict(features[fold], *path) - targets[fold, :, None])
        # The fit to all rows may take other terms than the folds did, so it must be as good itself.
        np.maximum(errors[fold], missed, out=errors[fold])
    sizes = np.array([typical(errors[..., count]) for count in range(most + 1)])
    each, count = np.arange(len(terms)), (sizes <= NEAR_BEST * sizes.min(axis=0)).argmax(axis=0)
    return terms, weights[each, :, count], intercepts[each, count], errors[:, each, count].T


def typical(errors: Floats) -> Floats:
    """The mean of each column, with the largest twentieth cut down to size."""
    cut = np.minimum(errors, share_of(errors.T, 0.95))
    mean: Floats = np.nansum(cut, axis=0) / np.maximum((~np.isnan(cut)).sum(axis=0), 1)
    return mean


def predict(features: Floats, terms: Ints, weights: Floats, intercepts: Floats) -> Floats:
    """By row, target, and number of terms from 0."""
    predictions = np.empty((len(terms), len(features), weights.shape[2]))
    for at, own in enumerate(predictions):
        np.matmul(features.T[terms[at]].T, weights[at], out=own)
    predictions += intercepts[:, None]
    return predictions.swapaxes(0, 1)


def paths(
    features: Floats, targets: Floats, allowed: Floats, most: int
) -> tuple[Ints, Floats, Floats]:
    """Each step takes the feature that explains most of what is left, by Gram-Schmidt.

    Gives the terms by target and step, and the weights and intercepts for each number of terms.
    """
    centres = features.mean(axis=0)
    left = (targets - targets.mean(axis=0)).T @ features
    squares = np.einsum("ij,ij->j", features, features) - len(features) * centres**2
    count, allowed = len(left), allowed.copy()
    each = np.arange(count)
    novel = np.tile(squares, (count, 1))  # of each feature, what the terms do not hold
    ridge = RIDGE * np.abs(squares) + 1e-9
    terms = np.zeros((count, most), np.int64)
    basis = np.zeros((count, most, len(centres)))  # each step's direction, against every feature
    recipes = np.zeros((count, most, most))  # and as a mix of the terms
    weights = np.zeros((count, most, most + 1))
    for step, unit in enumerate(np.eye(most)):
        best = terms[:, step] = (allowed * left**2 / (novel + ridge)).argmax(axis=1)
        scale = ((allowed[each, best] > 0) / np.sqrt(novel[each, best] + ridge[best]))[:, None]
        overlap = basis[each, :, best][:, None]
        gram = (features.T[best] - centres[best, None]) @ features
        direction = basis[:, step] = (gram - (overlap @ basis)[:, 0]) * scale
        recipes[:, step] = (unit - (overlap @ recipes)[:, 0]) * scale
        amount = left[each, best][:, None] * scale
        weights[..., step + 1] = weights[..., step] + amount * recipes[:, step]
        left -= amount * direction
        novel = np.maximum(novel - direction**2, 0)
        allowed[each, best] = 0
    intercepts = targets.mean(axis=0)[:, None] - (centres[terms][:, None] @ weights)[:, 0]
    return terms, weights, intercepts

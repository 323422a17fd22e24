"""Least squares that takes one term at a time, for many signals at once."""

import numpy as np

from offnorm.signals.arrays import Floats, Ints, share_of

TERMS = 12
FOLDS = 4
NEAR_BEST = 1.05  # fewer terms win if their error is within this of the least
RIDGE = 1e-4


def fit(features: Floats, targets: Floats, allowed: Floats) -> tuple[Ints, Floats, Floats, Floats]:
    """Each target's terms, weights and intercept, and its errors on rows that it was not fitted to.

    `targets` may have NaN. `allowed` weighs each feature's merit for each target; 0 rules it out.
    """
    known, each = ~np.isnan(targets), np.arange(targets.shape[1])
    # Outliers are drawn in towards a first fit, and missing values put on it.
    filled = np.where(known, targets, share_of(targets.T, 0.5))
    rough = _predictions(features, features, filled, allowed, TERMS)[..., -1]
    reach = 3 * share_of(np.abs(targets - rough).T, 0.95)
    filled = rough + np.nan_to_num(targets - rough).clip(-reach, reach)

    # Folds are stretches of time, since neighbouring rows tell too much of each other.
    folds = np.arange(len(features)) * FOLDS // len(features)
    errors = np.concatenate(
        [
            _predictions(features[held], features[~held], filled[~held], allowed, TERMS)
            for held in (folds == fold for fold in range(FOLDS))
        ]
    )
    terms, weights, intercepts = _paths(features, filled, allowed, TERMS)
    fitted = (features.T[terms].swapaxes(1, 2) @ weights).swapaxes(0, 1) + intercepts
    # The fit to all rows may take other terms than the folds did, so it must be as good itself.
    errors = np.maximum(np.abs(errors - targets[..., None]), np.abs(fitted - targets[..., None]))
    sizes = np.array([typical(errors[..., count]) for count in range(errors.shape[-1])])
    count = (sizes <= NEAR_BEST * sizes.min(axis=0)).argmax(axis=0)
    return terms, weights[each, :, count], intercepts[each, count], errors[:, each, count]


def typical(errors: Floats) -> Floats:
    """The mean of each column, with the largest twentieth cut down to size."""
    cut = np.minimum(errors, share_of(errors.T, 0.95))
    mean: Floats = np.nansum(cut, axis=0) / np.maximum((~np.isnan(cut)).sum(axis=0), 1)
    return mean


def _predictions(
    wanted: Floats, features: Floats, targets: Floats, allowed: Floats, steps: int
) -> Floats:
    """By row of `wanted`, target, and number of terms from 0."""
    terms, weights, intercepts = _paths(features, targets, allowed, steps)
    predictions: Floats = (wanted.T[terms].swapaxes(1, 2) @ weights).swapaxes(0, 1) + intercepts
    return predictions


def _paths(
    features: Floats, targets: Floats, allowed: Floats, steps: int
) -> tuple[Ints, Floats, Floats]:
    """Each step takes the feature that explains most of what is left, by Gram-Schmidt.

    Gives the terms by target and step, and the weights and intercepts for each number of terms.
    """
    centres = features.mean(axis=0)
    centred = features - centres
    gram, left = centred.T @ centred, (targets - targets.mean(axis=0)).T @ centred
    count, allowed = len(left), allowed.copy()
    each = np.arange(count)
    novel = np.tile(gram.diagonal(), (count, 1))  # of each feature, what the terms do not hold
    ridge = RIDGE * gram.diagonal() + 1e-9
    terms = np.zeros((count, steps), np.int64)
    basis = np.zeros((count, steps, len(gram)))  # each step's direction, against every feature
    recipes = np.zeros((count, steps, steps))  # and as a mix of the terms
    weights = np.zeros((count, steps, steps + 1))
    for step, unit in enumerate(np.eye(steps)):
        best = terms[:, step] = (allowed * left**2 / (novel + ridge)).argmax(axis=1)
        scale = ((allowed[each, best] > 0) / np.sqrt(novel[each, best] + ridge[best]))[:, None]
        overlap = basis[each, :, best][:, None]
        direction = basis[:, step] = (gram[best] - (overlap @ basis)[:, 0]) * scale
        recipes[:, step] = (unit - (overlap @ recipes)[:, 0]) * scale
        amount = left[each, best][:, None] * scale
        weights[..., step + 1] = weights[..., step] + amount * recipes[:, step]
        left -= amount * direction
        novel = np.maximum(novel - direction**2, 0)
        allowed[each, best] = 0
    intercepts = targets.mean(axis=0)[:, None] - (centres[terms][:, None] @ weights)[:, 0]
    return terms, weights, intercepts

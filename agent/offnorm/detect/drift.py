"""Slow wear: the last week against the first two, half-day by half-day."""

from dataclasses import dataclass

import numpy as np

from offnorm.detect.baseline import noise
from offnorm.detect.daily import middle
from offnorm.detect.state import HALVES, Floats, Records

WANDERS = 6.0  # times the wander from day to day in the first two weeks
LEAST_HALVES = 5


@dataclass(frozen=True)
class Drift:
    """For each signal; NaN until there is a reference and a week to hold against it."""

    reference: Floats
    shift: Floats
    tolerance: Floats


def update(records: Records, half_day: int, means: Floats) -> Drift:
    """Take in a half-day's means, which are NaN for signals that had none."""
    position = half_day % HALVES
    seen = ~np.isnan(means)
    # The reference takes two calendar weeks from the first half-day seen, and is then frozen.
    first, second = records["reference"][:, 0], records["reference"][:, 1]
    building = records["reference_age"] < 2 * HALVES
    for week, wanted in ((second, ~np.isnan(first[:, position])), (first, True)):
        empty = building & seen & wanted & np.isnan(week[:, position])
        week[empty, position] = means[empty]
    records["reference_age"] += building & (records["age"] > 0)
    records["reference_noise"][building] = noise(records)[building]
    records["week"][:, position] = means

    reference = (first.astype(np.float64) + second) / 2
    weekly = second.astype(np.float64) - first
    # Taken from one day to the next, so that wear within the reference is no wander.
    moves = weekly - np.roll(weekly, 2, axis=1)
    wander = middle(np.abs(moves - middle(moves)[:, None]))
    # One week above the other is more wander in a signal that wanders, but wear in a steady one.
    wander += np.minimum(np.abs(middle(weekly)), wander) / 2
    shifts = records["week"] - reference
    known = ~building & ((~np.isnan(shifts)).sum(axis=1) >= LEAST_HALVES)
    resolution = np.nan_to_num(records["resolution"], posinf=np.nan)
    tolerance = np.maximum(records["reference_noise"], WANDERS * wander)
    return Drift(
        records["origin"] + middle(reference),
        np.where(known, middle(shifts), np.nan),
        np.maximum(tolerance, resolution),
    )

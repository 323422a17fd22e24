"""Slow wear: the last week against the first two, half-day by half-day."""

from dataclasses import dataclass

import numpy as np

from offnorm.detect.daily import middle
from offnorm.detect.state import HALVES, Floats, Records

NOISE_DEVIATIONS = 2.0
WANDERS = 8.0  # times the usual difference between the same half-day of the first two weeks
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
    noise = 0.89 * records["noise_sum"] / np.maximum(records["segments"], 1)  # as for normal noise
    records["reference_noise"][building] = noise[building]
    records["week"][:, position] = means

    reference = (first.astype(np.float64) + second) / 2
    weekly = second.astype(np.float64) - first
    wander = middle(np.abs(weekly - middle(weekly)[:, None]))
    shifts = records["week"] - reference
    known = ~building & ((~np.isnan(shifts)).sum(axis=1) >= LEAST_HALVES)
    resolution = np.nan_to_num(records["resolution"], posinf=np.nan)
    tolerance = np.maximum(NOISE_DEVIATIONS * records["reference_noise"], WANDERS * wander)
    return Drift(
        records["origin"] + middle(reference),
        np.where(known, middle(shifts), np.nan),
        np.maximum(tolerance, resolution),
    )

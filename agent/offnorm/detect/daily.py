"""What each signal did at each time of day, over the last seven days."""

import numpy as np

from offnorm.detect.state import SLOTS, Flags, Floats, Ints, Records
from offnorm.times import DAY

HALF_DAY = DAY // 2
SLOT = DAY // SLOTS
LEEWAY = 2  # slots: shifts start late, and summer time moves them by an hour


def envelopes(records: Records, times: Ints) -> Floats:
    """For a table of times: the lowest and highest at that time of day, then around that time."""
    slots = times // SLOT
    first = int(slots.min())
    wanted = np.arange(first - LEEWAY, int(slots.max()) + LEEWAY + 1) % SLOTS
    days = records["profile"][:, :, wanted]
    low, high = np.fmin.reduce(days, axis=1), np.fmax.reduce(days, axis=1)
    count = len(wanted) - 2 * LEEWAY
    around = np.arange(count)[:, None] + np.arange(2 * LEEWAY + 1)
    table = records["origin"][:, None] + np.array(
        [
            low[:, LEEWAY:-LEEWAY],
            high[:, LEEWAY:-LEEWAY],
            np.fmin.reduce(low[:, around], axis=2),
            np.fmax.reduce(high[:, around], axis=2),
        ]
    )
    table[:, np.isnan(table[0])] = np.nan  # neighbours alone say little
    found: Floats = table.reshape(4, -1).take(np.arange(len(records)) * count + slots - first, 1)
    return found


def collect(records: Records, times: Ints, values: Floats, filled: Flags, normal: Flags) -> None:
    """Add a table of readings, all of one half-day, to that half-day's slots."""
    half = SLOTS // 2
    cells = np.arange(len(records)) * half + times // SLOT % half
    # A fault spoils its slot and the one before, where it may have begun before it was confirmed.
    spoiled, cells = cells[filled & ~normal], cells[normal]
    sums = records["slot_sums"].flatten()
    np.add.at(sums, cells, values[normal])  # adds in order, so batching cannot change a digit
    sums[spoiled] = sums[spoiled - (spoiled % half > 0)] = np.nan
    records["slot_sums"] = sums.reshape(-1, half)
    records["slot_counts"] += np.bincount(cells, minlength=len(sums)).reshape(-1, half)


def close_half_day(records: Records, half_day: int) -> Floats:
    """Move the slots into the profile. Returns each signal's mean from its origin, or NaN."""
    counts = records["slot_counts"]
    filled = (counts > 0) & ~np.isnan(records["slot_sums"])
    slots = filled.sum(axis=1)
    means = np.where(filled, records["slot_sums"] / np.maximum(counts, 1), np.nan)
    records["origin"] = np.where(np.isnan(records["origin"]), middle(means), records["origin"])
    means -= records["origin"][:, None]
    start = half_day % 2 * (SLOTS // 2)
    stored = records["profile"][:, half_day // 2 % 7, start : start + SLOTS // 2]
    stored[filled] = means[filled]
    records["age"] += slots > 0
    records["slot_sums"] = records["slot_counts"] = 0
    return np.where(slots > 0, np.nansum(means, axis=1) / np.maximum(slots, 1), np.nan)


def middle(rows: Floats) -> Floats:
    """Each row's median, leaving out NaN. numpy's own would import its masked arrays."""
    ordered, known = np.sort(rows, axis=1), (~np.isnan(rows)).sum(axis=1)
    each = np.arange(len(rows))
    median: Floats = (ordered[each, (known - 1) // 2] + ordered[each, known // 2]) / 2
    return median

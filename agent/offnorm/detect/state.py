"""All that is remembered about a signal, as one fixed-size record."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from offnorm.detect.tuning import View
from offnorm.methods.wtm import WINDOW

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Records = NDArray[np.void]

MEDIAN = 9  # readings in each view's window
MEAN = 12
SLOW = 24
STEP = 5
TREE = 128
SEGMENT = 32  # the fewest readings learned at a time

BLOCKS = 15  # of a day or more each; all but the newest are full
SLOTS = 48  # in a day
HALVES = 14  # half-days in a week

# A range is held as each view's (highest, -lowest), so that `maximum` joins two ranges.
_RANGE = (2, len(View))
_EMPTY = -np.inf

_FIELDS: list[tuple[str, str, tuple[int, ...], Any]] = [
    # The latest reading, whether or not it was judged
    ("seen", "?", (), False),
    ("last_time", "<i8", (), 0),
    ("last_raw", "<f8", (), np.nan),
    ("last_rise", "<f8", (), np.nan),
    ("was_stopped", "?", (), False),
    # The latest judged readings, oldest first
    ("values", "<f8", (WINDOW,), np.nan),
    ("levels", "<f8", (WINDOW,), np.nan),
    ("errors", "<f4", (TREE,), np.nan),
    ("residuals", "<f4", (MEAN - 1,), np.nan),
    ("intervals", "<f4", (SEGMENT,), 0),
    ("unbroken", "<i8", (), 0),  # readings since a gap, stop or freeze
    ("still", "<i8", (), 0),  # readings since the value changed
    # Totals
    ("watching", "?", (), False),
    ("learned_ms", "<i8", (), 0),
    ("readings", "<i8", (), 0),
    ("changes", "<i8", (), 0),
    ("candidates", "<i8", (), 0),
    ("samples", "<i8", (len(View),), 0),
    ("segments", "<i8", (), 0),
    ("freshness_sum", "<f8", (), 0),
    ("travel", "<f8", (), 0),  # of the level, from each segment to the next
    ("noise_sum", "<f8", (), 0),
    ("longest_still", "<f8", (), 0),
    ("rest", "<f8", (), np.nan),  # a value that it was seen to rest at, such as 0 while stopped
    ("period", "<f8", (), np.inf),
    # The two latest segments, which are not learned yet
    ("segment_length", "<i8", (), SEGMENT),
    ("segment_readings", "<i8", (), 0),
    ("open", "<f8", _RANGE, _EMPTY),
    ("waiting", "<f8", _RANGE, _EMPTY),
    ("open_resolution", "<f8", (), np.inf),
    ("waiting_resolution", "<f8", (), np.inf),
    # The baseline
    ("blocks", "<f8", (BLOCKS, *_RANGE), _EMPTY),  # newest first
    ("block_readings", "<i8", (), 0),
    ("block_began", "<i8", (), 0),  # this and other ages count half-days with readings
    ("age", "<i8", (), 0),
    ("resolution", "<f8", (), np.inf),
    # Ranges kept out of the baseline
    ("episode", "<f8", _RANGE, _EMPTY),
    ("bursts", "<f8", _RANGE, _EMPTY),
    ("weekly", "<f8", _RANGE, _EMPTY),
    ("weekly_due", "<i8", (), 0),
    # What readings are judged against. The second pair takes in a standing episode.
    ("usual", "<f8", _RANGE, _EMPTY),
    ("usual_margin", "<f8", (len(View),), np.inf),
    ("reach", "<f8", _RANGE, _EMPTY),
    ("margin", "<f8", (len(View),), np.inf),
    ("stuck_after", "<f8", (), np.inf),
    # Time of day. The profile is measured from `origin`, so that single precision is enough.
    ("origin", "<f8", (), np.nan),
    ("profile", "<f4", (7, SLOTS), np.nan),
    ("slot_sums", "<f8", (SLOTS // 2,), 0),
    ("slot_counts", "<i4", (SLOTS // 2,), 0),
    # Drift: the mean of each half-day of the week
    ("reference", "<f4", (2, HALVES), np.nan),
    ("reference_age", "<i8", (), 0),
    ("reference_noise", "<f8", (), np.nan),
    ("week", "<f4", (HALVES,), np.nan),
]
RECORD = np.dtype([(name, kind, shape) for name, kind, shape, _ in _FIELDS], align=True)


def blank_records(count: int) -> Records:
    records = np.zeros(count, RECORD)
    for name, _, _, initial in _FIELDS:
        records[name] = initial
    return records

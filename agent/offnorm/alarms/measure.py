"""What a learned check held against its bounds, so that a reader can be shown it."""

import math
from typing import Self

import numpy as np
from msgspec import Struct

from offnorm.signals.arrays import Floats
from offnorm.signals.tracks import Feature, Track
from offnorm.times import format_time

_MOST_VALUES = 15


class Measure(Struct, frozen=True, omit_defaults=True):
    time: str  # of the latest value
    what: str  # the values are, such as "means over 4m"
    units: str
    values: list[float]
    last: int  # of them gave the figure that was judged, as their median
    feature: Feature = ""  # of each cycle, where that is what was judged
    swing: bool = False  # the figures are sizes of changes, not levels
    wraps_at: float | None = None  # an angle's figures run on past it, so that they stay in order
    per_hour: bool = False  # the words give this rate per hour, though its figures are per second
    mean_ms: int = 0  # where the values are means that follow one another, the length of each

    @classmethod
    def of(
        cls,
        track: Track,
        time: int,
        what: str,
        values: Floats,
        last: int,
        swing: bool = False,
        per_hour: bool = False,
    ) -> Self:
        """A cycle's feature is named at the {} in `what`. The values get only the digits that a
        small picture shows, as every event carries them."""
        known = values[np.isfinite(values)][-_MOST_VALUES:]
        size, width = (np.abs(known).max(), np.ptp(known)) if len(known) else (0, 0)
        digits = 3 + math.ceil(math.log10(size / width)) if 0 < width < math.inf else 9
        short = [float(f"{value:.{digits}g}") for value in known]
        what = what.format(f" of {track.subject}" if track.feature else "")
        last = min(last, len(short))
        turn = None if swing else track.signal.wraps_at
        return cls(
            format_time(time), what, track.units, short, last, track.feature, swing, turn, per_hour
        )

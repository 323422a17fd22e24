"""The band that each reading was held to, for charts."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from offnorm.signals.arrays import Flags, Floats, Ints
from offnorm.signals.rows import Readings
from offnorm.signals.tracks import Track
from offnorm_drivers.block import Block


@dataclass(frozen=True, slots=True)
class Judged:
    """Parallel arrays with an element per reading. A counter's values are its rates."""

    machine: str
    times: Ints
    signals: Ints
    values: Floats
    low: Floats  # NaN while there is no expectation
    high: Floats
    candidate: Flags  # proposed by the tree


Observer = Callable[[Judged], None]


def judged(
    block: Block,
    tracks: Sequence[Track],
    piece: Readings,
    band: tuple[Floats, Floats],
    proposed: list[int],
) -> Judged:
    """`piece` holds some of the block's readings, as the checks took them."""
    candidates = np.zeros(len(piece), np.bool_)
    candidates[proposed] = True
    figures = np.array([piece.values, *band])
    if not piece.running.all():
        figures[1:, ~piece.running] = np.nan
    for at, track in enumerate(tracks):
        if (turn := track.signal.wraps_at) and not track.feature:  # it goes round with the reading
            own, read = piece.signals == at, (block.signals == at) & np.isfinite(block.values)
            values = block.values[read][block.times[read].searchsorted(piece.times[own])]
            figures[:, own] += turn * np.round((values - piece.values[own]) / turn)
    signals = bisect(tracks, False, key=lambda track: bool(track.feature))  # they come first
    shown = slice(None) if signals == len(tracks) else piece.signals < signals
    values, low, high = figures[:, shown]
    times, positions = piece.times[shown], piece.signals[shown]
    return Judged(block.machine, times, positions, values, low, high, candidates[shown])

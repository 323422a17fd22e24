"""Charts from the buffer, read in portions so that no request takes long."""

import time
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from offnorm.config.settings import Signal
from offnorm.errors import InputError
from offnorm.store.buffer import BufferReader
from offnorm.store.chunks import Band
from offnorm.times import DAY, MINUTE, SECOND
from offnorm.web.buckets import Buckets, Piece, Samples, piece
from offnorm.web.signals import Caption, Charts, captions, chart_of, shown_as_rate, worded

MOST_SIGNALS = 21  # a page of charts, and what they are drawn against
MOST_BUCKETS = 5000
READING_TIME_S = 0.25
_LONGEST_PORTION = DAY
_RANGE_HOLDS = 150 * SECOND  # the daemon samples the expected range about once a minute
_COUNTER_LEAD = 15 * MINUTE  # a rate needs the reading before, and this is how far back to look


class Portion(Struct, frozen=True):
    """The charts of some signals. If it ends before the span asked for, ask again from there."""

    until: int
    pieces: list[tuple[Caption, Piece]]


def read_portion(
    buffer: BufferReader, machine: str, signals: Sequence[Signal], since: int, until: int, step: int
) -> Portion:
    if not 0 < len(signals) <= MOST_SIGNALS:
        raise InputError(f"ask for 1 to {MOST_SIGNALS} signals at once")
    if step < 1 or not 0 < until - since <= step * MOST_BUCKETS:
        raise InputError(f"ask for 1 to {MOST_BUCKETS} steps between since and until")
    until = min(until, since + _LONGEST_PORTION)
    stored = {column.name: at for at, column in enumerate(buffer.columns(machine))}
    # A signal with nothing stored gets a position that no reading has.
    wanted = {stored.get(s.name, len(stored) + spare): s for spare, s in enumerate(signals)}
    charts, readings, ranges = Charts(wanted), Buckets(), Buckets()
    lead = max((_lead(signal) for signal in signals if shown_as_rate(signal)), default=0)
    deadline = time.monotonic() + READING_TIME_S
    for block in buffer.blocks(machine, since - lead, until - 1):
        samples = charts.readings(block.take(np.isin(block.signals, list(wanted))))
        readings.add(samples.take(samples.times >= since) if lead else samples, step)
        if time.monotonic() > deadline and block.times[-1] >= since:
            until = int(block.times[-1]) + 1
            break
    if bands := list(buffer.bands(machine, since - _RANGE_HOLDS, until - 1)):
        ranges.add(_ranges(bands, charts, [at for at in wanted if at < len(stored)], since), step)
    pieces = [
        (
            caption,
            worded(piece(readings, ranges, chart_of(at, caption), True, _RANGE_HOLDS), signal),
        )
        for at, signal in wanted.items()
        for caption in captions(signal)
    ]
    return Portion(until, pieces)


def _lead(counter: Signal) -> int:
    return 3 * counter.period_ms if counter.period_ms else _COUNTER_LEAD


def _ranges(bands: list[Band], charts: Charts, positions: list[int], since: int) -> Samples:
    times = np.repeat([band.time for band in bands], len(positions))
    candidates = np.concatenate([band.candidates[positions] for band in bands])
    return charts.ranges(
        times,
        np.tile(np.array(positions, np.intp), len(bands)),
        np.concatenate([band.low[positions] for band in bands]),
        np.concatenate([band.high[positions] for band in bands]),
        np.where(times >= since, candidates, 0),
    )

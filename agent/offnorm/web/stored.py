"""Charts from the buffer, read in portions so that no request takes long."""

import time
from collections.abc import Sequence

import numpy as np

from offnorm.config.settings import Signal
from offnorm.errors import InputError
from offnorm.store.buffer import BufferReader
from offnorm.times import DAY, MINUTE, SECOND
from offnorm.web.buckets import Buckets, Piece
from offnorm.web.signals import Rates, shown_as_rate

MOST_SIGNALS = 20
MOST_BUCKETS = 2000
READING_TIME_S = 0.25
_LONGEST_PORTION = DAY
_RANGE_HOLDS = 150 * SECOND  # the daemon samples the expected range about once a minute
_COUNTER_LEAD = 15 * MINUTE  # a rate needs the reading before, and this is how far back to look


def read_pieces(
    buffer: BufferReader, machine: str, signals: Sequence[Signal], since: int, until: int, step: int
) -> list[Piece]:
    """A piece for each signal from `since`. If they end before `until`, ask again from there."""
    if not 0 < len(signals) <= MOST_SIGNALS:
        raise InputError(f"ask for 1 to {MOST_SIGNALS} signals at once")
    if step < 1 or not 0 < until - since <= step * MOST_BUCKETS:
        raise InputError(f"ask for 1 to {MOST_BUCKETS} steps between since and until")
    until = min(until, since + _LONGEST_PORTION)
    stored = {column.name: at for at, column in enumerate(buffer.columns(machine))}
    # A signal with nothing stored gets a position that no reading has.
    wanted = {stored.get(s.name, len(stored) + spare): s for spare, s in enumerate(signals)}
    buckets = Buckets(list(wanted), since, step, -((since - until) // step))
    rates = Rates(wanted)
    lead = max((_lead(signal) for signal in signals if shown_as_rate(signal)), default=0)
    deadline = time.monotonic() + READING_TIME_S
    for block in buffer.blocks(machine, since - lead, until - 1):
        buckets.add_readings(rates.apply(block))
        if time.monotonic() > deadline and block.times[-1] >= since:
            until = int(block.times[-1]) + 1
            break
    _add_ranges(buffer, machine, buckets, until)
    return [buckets.piece(at, s.name, _RANGE_HOLDS, until) for at, s in wanted.items()]


def _lead(counter: Signal) -> int:
    return 3 * counter.period_ms if counter.period_ms else _COUNTER_LEAD


def _add_ranges(buffer: BufferReader, machine: str, buckets: Buckets, until: int) -> None:
    since = buckets.since
    bands = list(buffer.bands(machine, since - _RANGE_HOLDS, until - 1))
    # The last range sampled before `since` still holds at `since`.
    bands = bands[max(sum(band.time <= since for band in bands) - 1, 0) :]
    if not bands:
        return
    stored = np.array([at for at in buckets.positions if at < len(bands[0].low)], np.intp)
    times = np.repeat([band.time for band in bands], len(stored))
    candidates = np.concatenate([band.candidates[stored] for band in bands])
    buckets.add_ranges(
        np.maximum(times, since),
        np.tile(stored, len(bands)),
        np.concatenate([band.low[stored] for band in bands]),
        np.concatenate([band.high[stored] for band in bands]),
        np.where(times >= since, candidates, 0.0),
    )

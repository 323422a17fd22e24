"""Charts from the buffer, read in portions so that no request takes long."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np
from msgspec import Struct

from offnorm.config.settings import Detection, Signal
from offnorm.errors import InputError
from offnorm.signals.charts import Charts, Floats, Rows, cell_of
from offnorm.store.buffer import BufferReader
from offnorm.store.chunks import BUCKETS, SUMMARY_MS, Table
from offnorm.times import DAY, HOUR, MINUTE
from offnorm.web.buckets import Buckets, Piece, piece
from offnorm.web.cycles import CycleCharts
from offnorm.web.signals import Caption, captions, chart_of, worded

MOST_SIGNALS = 22  # a page of charts, what they are drawn against, and what says that it runs
MOST_BUCKETS = 5000
READING_TIME_S = 0.25
_LONGEST_PORTION = 100 * DAY
_SLICE = 12 * HOUR  # that is looked up at a time
_COUNTER_LEAD = 15 * MINUTE  # a rate needs the reading before, and this is how far back to look
_CYCLE_LEADS = [MINUTE << 2 * n for n in range(7)]  # the same for a cycle's start, up to three days

Wanted = Mapping[int, Signal]  # by position


class Portion(Struct, frozen=True):
    """The charts of some signals. If it ends before the span asked for, ask again from there."""

    until: int
    pieces: list[tuple[Caption, Piece]]


def read_portion(
    buffer: BufferReader,
    machine: str,
    signals: Sequence[Signal],
    since: int,
    until: int,
    step: int,
    cycles: Detection | None = None,
) -> Portion:
    """With `cycles`, the signals include its trigger and its running signal."""
    if not 0 < len(signals) <= MOST_SIGNALS:
        raise InputError(f"ask for 1 to {MOST_SIGNALS} signals at once")
    if step < 1 or not 0 < until - since <= step * MOST_BUCKETS:
        raise InputError(f"ask for 1 to {MOST_BUCKETS} steps between since and until")
    until = min(until, since + _LONGEST_PORTION)
    if step > SUMMARY_MS:
        step -= step % SUMMARY_MS
    stored = {column.name: at for at, column in enumerate(buffer.columns(machine))}
    # A signal with nothing stored gets a position that no reading has.
    wanted = {stored.get(s.name, len(stored) + spare): s for spare, s in enumerate(signals)}
    readings, ranges, offsets = Buckets(), Buckets(), Buckets()
    deadline, late = time.monotonic() + READING_TIME_S, False
    for start, end in _slices(since, until):
        for rows, reached in _stretches(buffer, machine, wanted, start, end, step, cycles):
            readings.extend(rows)
            if late := time.monotonic() > deadline:
                until = end = reached
                break
        table = buffer.ranges(machine, wanted, start, end - 1)
        table = table if start == since else table[table["time"] >= start]
        ranges.extend(_ranges(table, wanted, table["low"], table["high"], since, step))
        offsets.extend(_ranges(table, wanted, -table["below"], table["above"], since, step))
        if late:
            break
    pieces = [
        (
            caption,
            worded(piece(readings, ranges, chart_of(at, caption), True, offsets), signal, caption),
        )
        for at, signal in wanted.items()
        for caption in captions(signal, cycles)
    ]
    return Portion(until, pieces)


def _slices(since: int, until: int) -> Iterator[tuple[int, int]]:
    return pairwise([since, *range(since - since % _SLICE + _SLICE, until, _SLICE), until])


def _stretches(
    buffer: BufferReader,
    machine: str,
    wanted: Wanted,
    since: int,
    until: int,
    step: int,
    cycles: Detection | None,
) -> Iterator[tuple[Rows, int]]:
    """Buckets in order, each lot with the time that it reaches. Summaries serve where they can."""
    if step < SUMMARY_MS or cycles:
        yield from _from_readings(buffer, machine, wanted, since, until, step, cycles)
        return
    table, lacking = buffer.summaries(machine, wanted, Charts(wanted).counters, since, until - 1)
    # A summary's buckets are no use where the span cuts them, or other readings fall among them.
    edges = np.arange(since - since % SUMMARY_MS, until + SUMMARY_MS, SUMMARY_MS)
    whole = (edges[:-1] >= since) & (edges[1:] <= until)
    firsts, lasts = np.sort(np.array(lacking, np.int64).reshape(-1, 2), axis=0).T
    whole &= firsts.searchsorted(edges[1:]) == lasts.searchsorted(edges[:-1])
    turns = [0, *np.flatnonzero(np.diff(whole)) + 1, len(whole)]
    for first, beyond in pairwise(turns):
        start, end = edges[[first, beyond]].clip(since, until).tolist()
        if whole[first]:
            own = table[slice(*table["first"].searchsorted([start, end]))]
            columns = {name: own[name] for name in BUCKETS.names or ()}
            yield Rows(cell=cell_of(own["first"], step), **columns).merged(), end
        else:
            yield from _from_readings(buffer, machine, wanted, start, end, step)


def _from_readings(
    buffer: BufferReader,
    machine: str,
    wanted: Wanted,
    since: int,
    until: int,
    step: int,
    cycles: Detection | None = None,
) -> Iterator[tuple[Rows, int]]:
    charts = CycleCharts(wanted, cycles) if cycles else Charts(wanted)
    lead = max((_lead(wanted[at]) for at in charts.counters), default=0)
    if isinstance(charts, CycleCharts):
        lead = max(lead, _cycle_lead(buffer, machine, charts.trigger, since))
    for block in buffer.blocks(machine, since - lead, until - 1):
        samples = charts.readings(block.take(np.isin(block.signals, list(wanted))))
        if (reached := int(block.times[-1]) + 1) > since:
            yield (samples.take(samples.times >= since) if lead else samples).rows(step), reached


def _lead(counter: Signal) -> int:
    return 3 * counter.period_ms if counter.period_ms else _COUNTER_LEAD


def _cycle_lead(buffer: BufferReader, machine: str, trigger: int, since: int) -> int:
    """Far enough back to take in the start of the cycle that is under way."""
    for lead in _CYCLE_LEADS:
        pages = buffer.blocks(machine, since - lead, since - 1)
        values = np.concatenate([[], *(page.values[page.signals == trigger] for page in pages)])
        if (np.diff(values[~np.isnan(values)]) > 0).any():
            return lead
    return 0


def _ranges(table: Table, wanted: Wanted, low: Floats, high: Floats, since: int, step: int) -> Rows:
    """Stretches are merged only where they end in the bucket in which they begin."""
    first, last = table["time"], table["time"] + table["span"]
    candidates = np.where(first >= since, table["candidates"], 0)
    charts = Charts(wanted).ranges(first, table["signal"], low, high, candidates).charts
    cells = np.where(first // step == last // step, cell_of(first, step), -first)
    low, high = low.astype(np.float64), high.astype(np.float64)
    return Rows(charts, cells, first, last, low, low, high, 0 * candidates, candidates).merged()

import numpy as np
import pytest

from offnorm.config.settings import Signal
from offnorm.store import packing
from offnorm.store.buffer import BufferReader
from offnorm.times import HOUR, MINUTE, SECOND
from offnorm.web import stored
from offnorm_drivers.block import Block
from tests.support.bands import steady_band
from tests.web.history import START, machine
from tests.web.serving import store

PUMP = machine("flow", Signal(name="parts", counter=True, period_ms=SECOND))
ROWS = 40_000


@pytest.fixture
def buffer(tmp_path):
    rows = np.column_stack([np.full(ROWS, 50.0), 3.0 * np.arange(ROWS)])
    rows[31_234, 0] = 99
    block = Block.from_rows("pump", START + np.arange(ROWS) * SECOND, rows)
    blocks = [block.take(slice(at, at + 10_000)) for at in range(0, len(block), 10_000)]
    bands = [steady_band(START + n * MINUTE, [40 + n, 2], [60, 4], [n + 1, 0]) for n in range(3)]
    store(tmp_path, PUMP, blocks, bands)
    with BufferReader(tmp_path) as reader:
        yield reader


def test_portions_follow_on_without_losing_a_reading(buffer, monkeypatch):
    monkeypatch.setattr(stored, "READING_TIME_S", -1)
    since, until, portions = START, START + 12 * HOUR, []
    while since < until:
        portion = stored.read_portion(buffer, "pump", PUMP.signals, since, until, MINUTE)
        assert portion.until > since
        portions.append([piece for _, piece in portion.pieces])
        since = portion.until
    assert len(portions) > 2
    flow, rates, counts = zip(*portions, strict=True)
    assert sum(sum(p.good) for p in flow) == sum(sum(p.good) for p in counts) == ROWS
    assert max(value for piece in flow for value in piece.max) == 99
    assert {rate for piece in rates for rate in [*piece.min, *piece.max]} == {3}
    assert sum(count for piece in flow for count in piece.candidates) == 6


def pieces(buffer, signals, *span):
    return [piece for _, piece in stored.read_portion(buffer, "pump", signals, *span).pieces]


def test_a_view_within_a_stretch_has_its_range_and_a_rate_from_its_start(buffer):
    since = START + 70 * SECOND
    flow, rate, count = pieces(buffer, PUMP.signals, since, since + 5000, 5)
    assert (list(flow.low), list(flow.candidates)) == ([41] * 5, [0] * 5)
    assert (list(rate.max), list(rate.high)) == ([3] * 5, [4] * 5)
    assert np.isnan(count.high).all()


def test_a_signal_with_nothing_stored_is_empty(buffer):
    new, flow = pieces(buffer, [Signal(name="new"), PUMP.signals[0]], START, START + HOUR, MINUTE)
    assert (len(new.first), len(flow.first)) == (0, 60)


@pytest.mark.parametrize("seed", range(6))
def test_a_long_chart_agrees_with_the_readings_however_they_were_packed(
    tmp_path, seed, monkeypatch
):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(packing, "PACK_READINGS", 3000)
    monkeypatch.setattr(stored, "READING_TIME_S", [-1, 60][seed % 2])
    times = START + 20 * HOUR + random.integers(900, 1100, ROWS).cumsum()
    times[ROWS // 2 :] += HOUR
    rows = np.column_stack([random.normal(50, 9, ROWS), random.integers(0, 9, ROWS).cumsum()])
    rows[random.random(ROWS) < 0.01, 0] = np.nan
    whole = Block.from_rows("pump", times, rows.round(2))
    late = (whole.signals == 0) & (whole.times % (3 * HOUR) < 7 * MINUTE)
    prompt = whole.take(~late)
    commits = [prompt.take(slice(at, at + 700)) for at in range(0, len(prompt), 700)]
    commits.insert(random.integers(len(commits)), whole.take(late))
    store(tmp_path, PUMP, commits[:57])  # a restart leaves some commits unpacked
    store(tmp_path, PUMP, commits[57:])
    since, until = int(random.choice(times[:9000])), int(random.choice(times[-9000:]) + HOUR)
    step, start, portions = int(random.integers(5 * MINUTE, 30 * MINUTE)), since, []
    with BufferReader(tmp_path) as reader:
        assert len(reader.summaries("pump", [0, 1], [1], since, until)[0])
        while start < until:
            portion = stored.read_portion(reader, "pump", PUMP.signals, start, until, step)
            portions.append([piece for _, piece in portion.pieces])
            start = portion.until
    rates = np.diff(rows[:, 1], prepend=np.nan) / np.diff(times, prepend=0) * SECOND
    charts = zip(*portions, strict=True)
    for values, drawn in zip([rows[:, 0].round(2), rates, rows[:, 1]], charts, strict=True):
        seen = np.zeros(ROWS, int)
        for piece in drawn:
            for at, (first, last) in enumerate(zip(piece.first, piece.last, strict=True)):
                own = (times >= first) & (times <= last)
                seen += own
                assert last - first < step
                assert [first, last] == times[own][[0, -1]].tolist()
                read = values[own]
                assert (piece.good[at], piece.bad[at]) == (sum(read == read), sum(read != read))
                shown = [piece.opening[at], piece.min[at], piece.max[at]]
                exact = [read[0], np.fmin.reduce(read), np.fmax.reduce(read)]
                assert shown == pytest.approx(exact, rel=1e-8, nan_ok=True)
        # A rate may be unknown at the start, after the gap and at the restart.
        missed = seen != ((times >= since) & (times < until))
        assert missed.sum() <= (3 if values is rates else 0)

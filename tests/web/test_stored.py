import numpy as np
import pytest

from offnorm.config.settings import Signal
from offnorm.store.buffer import BufferReader
from offnorm.store.chunks import Band
from offnorm.times import HOUR, MINUTE, SECOND
from offnorm.web import stored
from offnorm_drivers.block import Block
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
    bands = [
        Band(START + n * MINUTE, np.array([40.0 + n, 2]), np.array([60.0, 4]), np.array([n + 1, 0]))
        for n in range(3)
    ]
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


def test_a_view_between_two_samples_has_the_earlier_range_and_a_rate_from_its_start(buffer):
    since = START + 70 * SECOND
    flow, rate, count = pieces(buffer, PUMP.signals, since, since + 5000, 5)
    assert (list(flow.low), list(flow.candidates)) == ([41] * 5, [0] * 5)
    assert (list(rate.max), list(rate.high)) == ([3] * 5, [4] * 5)
    assert np.isnan(count.high).all()


def test_a_signal_with_nothing_stored_is_empty(buffer):
    new, flow = pieces(buffer, [Signal(name="new"), PUMP.signals[0]], START, START + HOUR, MINUTE)
    assert (len(new.first), len(flow.first)) == (0, 60)

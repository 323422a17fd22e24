from contextlib import suppress

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from offnorm.config.settings import Signal
from offnorm.store import coding, scales
from offnorm.store.chunks import DAMAGE
from offnorm_drivers.block import ESTIMATED, Block
from offnorm_drivers.modbus.settings import ModbusPoint

WIDTH = 6
CONFIGURED = scales.declared(
    [Signal(name="s", point=ModbusPoint(address=0, scale=0.1, offset=-40))] * WIDTH
)
COUNTS = st.integers(-(2**15), 2**16)
VALUES = [
    st.integers(0, 2**64 - 1).map(lambda bits: np.uint64(bits).view(np.float64)),
    st.floats(),
    st.floats(width=32),
    st.integers(-(2**63), 2**64).map(float),
    COUNTS.map(lambda count: count / 100),
    COUNTS.map(lambda count: count * 0.1 - 40),
]
# Mostly of its signal's own kind, so that scales are found and some values miss them.
READING = st.integers(0, WIDTH - 1).flatmap(
    lambda signal: st.tuples(
        st.integers(0, 3) | st.integers(-(2**61), 2**61),
        st.just(signal) | st.integers(0, WIDTH - 1),
        VALUES[signal],
        st.just(0) | st.integers(-1024, 1024),
    )
)


def block_of(readings):
    times, signals, values, residues = map(np.array, zip(*readings, strict=True))
    rests = residues.astype(np.int16) if residues.any() else None
    block = Block("m", times, signals, values, rests)
    return block.marked(ESTIMATED, times == 1) if 1 in times else block


def assert_identical(back, block):
    np.testing.assert_array_equal(back.times, block.times, strict=True)
    np.testing.assert_array_equal(back.signals, block.signals, strict=True)
    assert back.values.tobytes() == block.values.tobytes()
    np.testing.assert_array_equal(back.residues, block.residues, strict=True)
    np.testing.assert_array_equal(back.marks, block.marks, strict=True)


@given(st.lists(st.lists(READING, min_size=1, max_size=30), min_size=1, max_size=3))
@example([[(0, 0, -0.0, 0), (0, 0, 0.0, 0)], [(1, 0, -np.nan, 0)]])
@example([[(0, 1, 2.0**53, 1), (0, 1, -(2.0**53), -1), (0, 1, 1.0, 0)]])
@example([[(0, 2, np.nan, 0)]])
def test_any_readings_come_back_bit_for_bit(commits):
    blocks = [block_of(readings) for readings in commits]
    whole, first = Block.join(blocks), coding.find_scales(blocks[0], CONFIGURED)
    back, sizes = coding.decode_fresh("m", [coding.encode_fresh(block, first) for block in blocks])
    assert_identical(back, whole)
    assert sizes == [len(block) for block in blocks]
    for found in (first, coding.find_scales(whole, CONFIGURED)):
        assert_identical(coding.decode_packed("m", coding.encode_packed(whole, found)), whole)


def noisy(value_of):
    random = np.random.default_rng(0)
    counts = np.rint(random.normal(random.uniform(-300, 30_000, WIDTH), 1, (2000, WIDTH)))
    rows = value_of(counts)
    rows[random.random(rows.shape) < 0.002] = np.nan
    return Block.from_rows("m", 1000 * np.arange(2000) + random.integers(0, 20, 2000), rows)


@pytest.mark.parametrize(
    "value_of",
    [
        lambda counts: counts,
        lambda counts: counts / 100,
        lambda counts: (counts * 10 - 27315) / 100,
        lambda counts: counts * 0.0625,
        lambda counts: counts * 3616898148 / 1e12,
        lambda counts: counts * 0.1 - 40,
    ],
)
def test_a_count_of_noise_takes_under_a_byte_whatever_the_scale(value_of):
    block = noisy(value_of)
    body = coding.encode_packed(block, coding.find_scales(block, CONFIGURED))
    assert len(body) < 0.8 * len(block)
    assert_identical(coding.decode_packed("m", body), block)


@pytest.mark.parametrize("packed", [False, True])
def test_no_flipped_bit_gives_a_wrong_value(packed):
    block = noisy(lambda counts: counts / 10).take(slice(60))
    encode = coding.encode_packed if packed else coding.encode_fresh
    body = encode(block, coding.find_scales(block, CONFIGURED))
    for bit in range(8 * len(body)):
        flipped = bytearray(body)
        flipped[bit // 8] ^= 1 << bit % 8
        with suppress(*DAMAGE):
            damaged = bytes(flipped)
            back = (
                coding.decode_packed("m", damaged)
                if packed
                else coding.decode_fresh("m", [damaged])[0]
            )
            assert_identical(back, block)

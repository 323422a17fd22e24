import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm_drivers.modbus.hints import common_hint, hints_for, hints_from_value
from offnorm_drivers.modbus.settings import WIDTHS, ModbusPoint


def device(data, start=0):
    def fetch(point):
        inside = start <= point.address and 2 * (point.end - start) <= len(data)
        return data[2 * (point.address - start) : 2 * (point.end - start)] if inside else None

    return fetch


def float_at(address, **settings):
    return ModbusPoint(address=address, type="float32", **settings)


def test_swapped_words_are_called_implausible_and_mended():
    expected = ['2.4e-41 is implausible; order = "cdab" gives 232.0']
    assert hints_for(float_at(0), device(bytes.fromhex("00004368"))) == expected
    assert hints_from_value(float_at(0), struct.unpack(">f", b"\0\0\x43\x68")[0]) == expected


@pytest.mark.parametrize(("wire", "order"), [("65438F02", "badc"), ("8F026543", "dcba")])
def test_swapped_bytes_are_mended(wire, order):
    [hint] = hints_for(float_at(0), device(bytes.fromhex(wire)))
    assert f'order = "{order}" gives 229.01' in hint


@pytest.mark.parametrize(("shift", "word"), [(1, "lower"), (-1, "higher")])
def test_addresses_off_by_one_are_found(shift, word):
    fetch = device(struct.pack(">5f", 49.98, 229.01, 231.07, 228.44, 12.34))
    points = [float_at(address + shift) for address in (2, 4, 6)]
    assert any("address = 4 gives 231.07" in hint for hint in hints_for(points[1], fetch))
    assert f"every address one {word}" in common_hint(points, fetch)


def test_a_zero_beside_a_round_number_that_nothing_reads_may_be_off_by_one():
    fetch = device(bytes.fromhex("4368 0000 0000 0000"))
    assert "address = 0 gives 232.0" in hints_for(float_at(1), fetch)[0]
    assert hints_for(float_at(1), fetch, [ModbusPoint(address=0)]) == []


def test_a_refused_address_points_to_its_neighbour_or_its_spelling():
    fetch = device(struct.pack(">h", 231), start=100)
    assert hints_for(ModbusPoint(address=101, scale=0.1), fetch) == [
        "it may be off by one: address = 100 gives 23.1"
    ]
    assert "reference = 40101" in hints_for(ModbusPoint(address=40101), fetch)[0]


@pytest.mark.parametrize(
    ("wire", "remedy"), [("05C80000", 'order = "cdab" gives 1480'), ("43680000", "gives 232.0")]
)
def test_suspicious_integers_get_a_remedy(wire, remedy):
    [hint] = hints_for(ModbusPoint(address=0, type="uint32"), device(bytes.fromhex(wire)))
    assert remedy in hint


@given(st.floats(1e-3, 1e7), st.sampled_from([-1, 0, 1]), st.integers(-60_000, 60_000))
def test_values_that_are_right_get_no_hint(size, sign, whole):
    fetch = device(struct.pack(">fdq", sign * size, sign * size, whole))
    kinds = {0: "float32", 2: "float64", 6: "int64"}
    points = [ModbusPoint(address=address, type=kind) for address, kind in kinds.items()]
    for point in points:
        assert hints_for(point, fetch, points) == []
    assert common_hint(points, fetch) is None


def test_a_device_that_says_no_reading_gets_no_hint():
    assert hints_for(float_at(0), device(bytes.fromhex("7FC00000"))) == []
    assert hints_for(float_at(0, sentinels=(-1e30,)), device(struct.pack(">f", -1e30))) == []


@pytest.mark.filterwarnings("error")
@given(st.binary(min_size=12, max_size=12), st.sampled_from(list(WIDTHS)), st.integers(0, 3))
def test_any_words_give_hints_that_name_no_impossible_address(data, kind, address):
    hints = hints_for(ModbusPoint(address=address, type=kind), device(data))
    assert not any("address = -" in hint for hint in hints)

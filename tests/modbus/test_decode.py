import math
import struct
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from offnorm_drivers.modbus.decode import Decoder
from offnorm_drivers.modbus.plan import plan_requests
from offnorm_drivers.modbus.settings import WIDTHS, Endpoint, ModbusPoint, ModbusSource

SOURCE = ModbusSource(endpoint=Endpoint(transport="tcp", host="plc"), max_registers=12)
ORDERS = ["abcd", "badc", "cdab", "dcba"]
# Where each byte of the big-endian value lies on the wire, written out rather than computed.
LAYOUTS = {
    1: {"abcd": "ab", "badc": "ba", "cdab": "ab", "dcba": "ba"},
    2: {order: order for order in ORDERS},
    3: {"abcd": "abcdef", "badc": "badcfe", "cdab": "efcdab", "dcba": "fedcba"},
    4: {"abcd": "abcdefgh", "badc": "badcfehg", "cdab": "ghefcdab", "dcba": "hgfedcba"},
}


def decode(memory, points):
    points = dict(enumerate(points))
    requests = plan_requests(SOURCE, points)
    replies = {r: memory[2 * r.address : 2 * (r.address + r.count)] for r in requests}
    return Decoder(points, requests).decode(replies)


def decode_one(hexadecimal, **settings):
    return decode(bytes.fromhex(hexadecimal), [ModbusPoint(address=0, **settings)])


def exact(decoded, row=0):
    return int(decoded.values[row]) + (
        0 if decoded.residues is None else int(decoded.residues[row])
    )


def reference(memory, point):
    wire = memory[2 * point.address : 2 * point.end]
    layout = LAYOUTS[WIDTHS[point.type]][point.order]
    data = bytes(byte for _, byte in sorted(zip(layout, wire, strict=True)))
    if point.type == "bit":
        return int.from_bytes(data) >> point.bit & 1
    if point.type.startswith("bcd"):
        return int(data.hex()) if data.hex().isdigit() else math.nan
    if point.type.startswith("float"):
        return struct.unpack(">f" if len(data) == 4 else ">d", data)[0]
    return int.from_bytes(data, signed=point.type.startswith("int"))


@pytest.mark.parametrize(
    ("wire", "order", "expected"),
    [
        ("9BD4436E", "cdab", 238.6087),
        ("4365028F", "abcd", 229.01),
        ("028F4365", "cdab", 229.01),
        ("65438F02", "badc", 229.01),
        ("8F026543", "dcba", 229.01),
    ],
)
def test_floats_from_the_field(wire, order, expected):
    assert decode_one(wire, type="float32", order=order).values[0] == pytest.approx(expected)


@st.composite
def points(draw):
    kind = draw(st.sampled_from(list(WIDTHS)))
    return ModbusPoint(
        address=draw(st.integers(0, 36)),
        type=kind,
        order=draw(st.sampled_from(ORDERS)),
        bit=draw(st.integers(0, 15)) if kind == "bit" else None,
    )


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.sampled_from([0, 0x7F, 0x80, 0xF0, 0xFF]) | st.integers(0, 255), min_size=80).map(
        bytes
    ),
    st.lists(points(), min_size=1, max_size=40),
)
def test_any_bytes_under_any_overlapping_points_decode_as_a_plain_reference_does(memory, listed):
    decoded = decode(memory, listed)
    for row, point in enumerate(listed):
        expected = reference(memory, point)
        assert (row in decoded.problems) == (not math.isfinite(expected))
        if row in decoded.problems:
            assert np.isnan(decoded.values[row])
        elif isinstance(expected, int):
            assert exact(decoded, row) == expected
        else:
            assert decoded.values[row] == expected


@given(st.integers(-(2**63), 2**64 - 1))
@example(2**64 - 1)
@example(2**63 - 1)
@example(-(2**63) + 1)
@example(2**53 + 1)
def test_64_bit_integers_are_exact(number):
    for kind, signed in [("int64", True), ("uint64", False)]:
        wire = (number % 2**64).to_bytes(8)
        assert exact(decode_one(wire.hex(), type=kind)) == int.from_bytes(wire, signed=signed)


@given(
    st.integers(-(2**31), 2**31 - 1),
    st.sampled_from(["0.1", "0.01", "0.001", "0.0625", "2.5", "10", "-0.3", "1e-6"]),
    st.sampled_from(["0", "-40", "-273.15"]),
)
@example(231, "0.1", "0")
def test_scaled_integers_are_the_decimal_that_a_person_expects(raw, scale, offset):
    wire = raw.to_bytes(4, signed=True).hex()
    decoded = decode_one(wire, type="int32", scale=float(scale), offset=float(offset))
    assert decoded.values[0] == float(raw * Decimal(scale) + Decimal(offset))


def test_a_scale_with_endless_decimals_still_scales():
    assert decode_one("0009", scale=1 / 3).values[0] == pytest.approx(3)


def test_a_scaled_64_bit_integer_has_no_residue():
    assert decode_one("7FFFFFFFFFFFFFFF", type="int64", scale=0.001).residues is None


def test_a_bit_of_a_wide_integer_follows_its_order():
    assert decode_one("00000002", type="uint32", order="cdab", bit=17).values[0] == 1
    assert decode_one("00000002", type="uint32", bit=17).values[0] == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("wire", "settings", "reason"),
    [
        ("7FC00000", {"type": "float32"}, "nan"),
        ("7F800001", {"type": "float32"}, "nan"),
        ("FF800000", {"type": "float32"}, "-inf"),
        ("7FEFFFFFFFFFFFFF", {"type": "float64", "scale": 10.0}, "inf"),
        ("7FFF", {"type": "int16", "sentinels": (0, 32767), "scale": 0.1}, "sentinel 32767"),
        ("8000", {"type": "int16", "sentinels": (0x8000,)}, "sentinel -32768"),
        ("FFFF", {"type": "uint16", "sentinels": (-1,)}, "sentinel 65535"),
        ("C479F99A", {"type": "float32", "sentinels": (-999.9,)}, "sentinel -999.9"),
        ("FFFFFFFFFFFFFFFF", {"type": "uint64", "sentinels": (2**64 - 1,)}, "sentinel"),
    ],
)
def test_what_is_no_reading_is_bad_with_its_reason(wire, settings, reason):
    decoded = decode_one(wire, **settings)
    assert np.isnan(decoded.values[0])
    assert reason in decoded.problems[0]
    assert decoded.residues is None


def test_a_sentinel_spoils_neither_its_neighbour_nor_another_signal():
    near = decode_one("FFFFFFFFFFFFFFFE", type="uint64", sentinels=(2**64 - 1, 0.5, 1e30))
    assert exact(near) == 2**64 - 2
    listed = [ModbusPoint(address=0), ModbusPoint(address=1, sentinels=(7,))]
    assert list(decode(bytes.fromhex("00070007"), listed).problems) == [1]


@pytest.mark.parametrize(
    ("wire", "settings", "expected"),
    [
        ("0002 3014", {"type": "bcd32", "scale": 0.01}, 230.14),
        ("3014 0002", {"type": "bcd32", "order": "cdab"}, 23014),
        ("9099", {"type": "bcd16", "order": "badc"}, 9990),
        ("0012 3456 7890", {"type": "bcd48"}, 1234567890),
        ("0002 301A", {"type": "bcd32"}, "0x0002301A is not BCD"),
        ("F001", {"type": "bcd16"}, "0xF001 is not BCD"),
        ("9999", {"type": "bcd16", "sentinels": (9999,)}, "the device sent the sentinel 9999"),
        ("0231 FFFF", {"type": "bcd16", "exponent_address": 1}, 23.1),
        ("E700 FFFF", {"order": "badc", "exponent_address": 1}, 23.1),
        ("E700 FEFF", {"order": "badc", "exponent_address": 1, "offset": 1}, 3.31),
        ("0001 000B", {"exponent_address": 1}, "its exponent is 11, not -10 to 10"),
    ],
)
def test_bcd_and_exponents(wire, settings, expected):
    decoded = decode_one(wire, **settings)
    assert decoded.problems.get(0, decoded.values[0]) == expected


def test_sixteen_decimal_digits_are_exact():
    assert exact(decode_one("9999 9999 9999 9997", type="bcd64")) == 9_999_999_999_999_997


@given(st.integers(-32768, 32767), st.integers(-10, 10), st.sampled_from(["1", "0.001", "60"]))
def test_a_value_with_an_exponent_is_the_nearest_float_to_its_decimal(raw, exponent, scale):
    memory = struct.pack(">hQh", exponent, 2**60 + 1, raw)
    raised = ModbusPoint(address=5, type="int16", exponent_address=0, scale=float(scale))
    decoded = decode(memory, [ModbusPoint(address=1, type="uint64"), raised])
    assert decoded.values[1] == float(Decimal(raw).scaleb(exponent) * Decimal(scale))
    assert (exact(decoded), len(decoded.residues)) == (2**60 + 1, 2)

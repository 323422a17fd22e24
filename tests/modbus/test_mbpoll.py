"""Debian's mbpoll, built on libmodbus, shares no code with the driver or the simulator."""

import random
import re
import subprocess

import pytest

from offnorm_drivers.modbus.settings import WIDTHS, ModbusPoint

COUNT = 30
# mbpoll's table and format, whether it puts the high word first, and the same in our terms.
CASES = [
    ("4", [], "holding", "uint16", "abcd"),
    ("3", [], "input", "uint16", "abcd"),
    ("4:int", ["-B"], "holding", "int32", "abcd"),
    ("3:int", [], "input", "int32", "cdab"),
    ("3:float", ["-B"], "input", "float32", "abcd"),
    ("4:float", [], "holding", "float32", "cdab"),
    ("0", [], "coil", "bit", "abcd"),
    ("1", [], "discrete", "bit", "abcd"),
]


def mbpoll(rig, kind, flags):
    if rig.endpoint.transport == "rtu":
        target = ["-m", "rtu", "-P", "none", str(rig.pair.near.resolve())]
    else:
        target = ["-p", str(rig.server.port), "127.0.0.1"]
    options = ["-1", "-0", "-o", "10", "-r", "7", "-c", str(COUNT), "-t", kind, *flags]
    shown = subprocess.run(
        ["mbpoll", *options, *target], capture_output=True, text=True, check=True
    )
    return [float(value) for value in re.findall(r"^\[\d+\]:\s+(\S+)", shown.stdout, re.MULTILINE)]


@pytest.mark.parametrize("transport", ["tcp", "rtu"])
def test_decoding_agrees_with_mbpoll(make_rig, transport):
    rig = make_rig(transport)
    seeded = random.Random(4)
    for table in ("holding", "input"):
        # One exponent bit is clear in every word, so that no float is NaN.
        rig.units[1].set_words(0, [seeded.getrandbits(16) & 0xFEFF for _ in range(80)], table)
    for table in ("coil", "discrete"):
        rig.units[1].set_words(0, [seeded.getrandbits(1) for _ in range(80)], table)
    expected, points = [], []
    for kind, flags, table, value_type, order in CASES:
        values = mbpoll(rig, kind, flags)
        floats = value_type == "float32"  # printed to six digits
        expected += [pytest.approx(v, rel=1e-5, abs=0) if floats else v for v in values]
        points += [
            ModbusPoint(
                address=7 + n * WIDTHS[value_type], table=table, type=value_type, order=order
            )
            for n in range(COUNT)
        ]
    rig.start(rig.device(points=points))
    assert rig.wait_good().values.tolist() == expected

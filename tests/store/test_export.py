import io
from unittest.mock import patch

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from offnorm import export
from offnorm.times import format_time
from offnorm_drivers.block import Block

VALUE = st.floats(allow_infinity=False) | st.floats(-1e17, 1e17) | st.integers(-(2**63), 2**64 - 1)
READING = st.tuples(st.integers(0, 2) | st.integers(0, 2**42), st.integers(0, 2), VALUE)


def cell(value):
    if value != value:
        return ""
    return str(int(value)) if abs(value) <= 2**64 and value == int(value) else repr(value)


@given(st.lists(READING, min_size=1, max_size=40), st.sampled_from([1, 10, 100_000]))
@example([(0, 0, v) for v in (-0.0, 1e-4, 9e-5, 1e16, 2**53 + 1, 1e22, np.nan, 2**51 + 0.5)], 10)
def test_each_reading_is_written_as_python_writes_it(readings, cells_at_a_time):
    readings.sort(key=lambda reading: reading[0])
    rows = []
    for time, signal, value in readings:
        row = next((row for row in rows if row["time"] == time and signal not in row), None)
        if row is None:
            rows.append(row := {"time": time})
        row[signal] = cell(value)
    times, signals, values = zip(*readings, strict=True)
    residues = [value - int(float(value)) if isinstance(value, int) else 0 for value in values]
    arrays = np.array(times), np.array(signals), np.array(values, float), np.int16(residues)
    output = io.StringIO()
    with patch.object(export, "_MOST_CELLS", cells_at_a_time):
        assert export.write_csv("abc", [Block("m", *arrays)], output) == len(readings)
    assert output.getvalue().split("\n")[1:-1] == [
        ",".join([format_time(row["time"]), *(row.get(at, "") for at in range(3))]) for row in rows
    ]

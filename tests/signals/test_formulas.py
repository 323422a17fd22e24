"""Formulas, from their text in a machine's file to stored readings and alarms."""

import json
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from offnorm.cli.group import commands
from offnorm.config.settings import Gateway
from offnorm.daemon.recorder import Recorder
from offnorm.engine.engine import Engine
from offnorm.store.buffer import BufferReader
from offnorm.times import HOUR
from offnorm_drivers.block import Block
from tests.alarms.rig import BAD, START, Rig
from tests.config.folders import PLC, SENSORS, ConfigFolder
from tests.support.clock import VirtualClock

POLLED = PLC + '[signals.a]\naddress = 0\n[signals."µ/h"]\naddress = 1\n'
HEARD = SENSORS + '[signals.a]\ntopic = "a"\n[signals.b]\ntopic = "b"\n'


@pytest.fixture
def folder(tmp_path):
    return ConfigFolder(tmp_path / "config")


@pytest.fixture
def build(folder):
    def build(formula, more="", base=POLLED):
        text = f"{base}[signals.f]\nformula = '''{formula} '''\n{more}"
        return replace(folder.machine(text).load().machines[0], name="m")

    return build


def values_of(blocks, position=2):
    joined = Block.join(blocks)
    return joined.values[joined.signals == position].tolist()


def derive(machine, readings, page=10_000):
    """From (milliseconds, position, value), to the third signal's (milliseconds, value)."""
    engine, blocks = Engine(Gateway(name="g", machines=(machine,)), START, "run"), []
    for at in range(0, len(readings), page):
        times, signals, values = map(np.array, zip(*readings[at : at + page], strict=True))
        blocks.append(engine.ingest(Block("m", START + times, signals, values.astype(float))))
        engine.advance(START + int(times[-1]))
    own = (joined := Block.join(blocks)).take(joined.signals == 2)
    values = [None if np.isnan(value) else value for value in own.values.tolist()]
    return list(zip((own.times - START).tolist(), values, strict=True))


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ('a - "µ/h"', 10),
        ("-a ** 2 / 4 + 7 % 4", -6),
        ("abs('µ/h') ** 0.5", 2),
        ('min(a, 5, -"µ/h") + max(a, 1e1)', 14),
        ("5 < a <= 6", 1),
        ("5 < a < 6", 0),
        ('a > 1 and not "µ/h" == 0 or a != a', 1),
        ("(a > 1) + (a > 2) - (a > 7)", 2),
        ("a / 0", BAD),
        ("a / 0 > 1", BAD),
        ('"µ/h" ** 0.5', BAD),
        ("a + 9 ** 9 ** 9", BAD),
    ],
)
def test_arithmetic(build, formula, value):
    rig = Rig(build(formula))
    rig.feed([(6, -4)])
    np.testing.assert_array_equal(values_of(rig.stored), [value])


def test_zero_has_no_sign(build):
    rig = Rig(build("-a"))
    rig.feed([(0, 1)])
    assert [f"{value:g}" for value in values_of(rig.stored)] == ["0"]


@pytest.mark.parametrize("formula", ["a > 1", "a * 0", "max(a, 1)", "1 or a", "a ** 0", "not a"])
def test_a_bad_input_gives_a_bad_reading(build, formula):
    rig = Rig(build(formula))
    rig.feed([(BAD, 1)])
    (status,) = rig.engine.monitors["m"].states().statuses()[2:]
    assert (status.state, status.reason) == ("bad", "there is no current value of a")


@pytest.mark.parametrize(
    ("formula", "more", "cause"),
    [
        ("aa + 1", "", '"aa" is not a signal of this machine; write one of a, µ/h'),
        ("µ/h * 2", "", """write '"µ/h"' for that one"""),
        ("f + a", "", "is a loop, as f needs f"),
        ("g", '[signals.g]\nformula = "rate(f)"', "is a loop"),
        ("a +", "", "cannot be read"),
        ("1 + 2", "", "names no signal"),
        ("a ^ 2", "", "write ** for a power"),
        ("sqrt(a)", "", "x ** 0.5 for a square root"),
        ("ABS(a)", "", "write abs for ABS"),
        ("NOT(a)", "", "write a and b, a or b, or not a"),
        ("a=1", "", "; write == for ="),
        ('a >= 1 AND "x=y" <> 2', "", "; write != for <>, and for AND"),
        ("!a || a => 2", "", "; write >= for =>, or for ||, not for !"),
        ("a & 1", "", "write and for &"),
        ("Flow OR return m3/h", "", "needs quotes"),
        ("g", "[signals.g]\nenabled = false", '"g" has enabled = false; enable it'),
        ("a * 1,5", "", "write decimals with a point"),
        ("a.fill(7)", "", "is not arithmetic"),
        ("a[0]", "", "is not arithmetic"),
        ("a if a else 0", "", "is not arithmetic"),
        ("open(a)", "", "is not arithmetic"),
        ("a * 1e999", "", "is too large"),
        ("a #2 - a", "", "has a # outside quotes"),
        ("h * 2", "", "write one of a, µ/h"),
        ("rate(a + 1)", "", "needs the name of one signal"),
        ("min(a)", "", "needs two or more values"),
        ("-" * 900 + "a", "", "operations deep"),
        ("(" * 400 + "a" + ")" * 400, "", "cannot be read"),
        ("a", "address = 3", "address: is for a signal that is read"),
        ("a", "scale = 3", "scale: is for a signal that is read"),
    ],
)
def test_a_wrong_formula_is_a_config_error(folder, formula, more, cause):
    problems = folder.machine(f"{POLLED}[signals.f]\nformula = '{formula}'\n{more}").problems()
    assert problems.startswith("machines/pump-1.toml: signals.")
    assert cause in problems


def test_its_meaning_follows_its_arithmetic_and_its_inputs(build):
    def meaning(*arguments, **options):
        return build(*arguments, **options).signals[2].meaning

    assert meaning("a*2") == meaning("(a) * 2.0", "high = 3")
    moved = POLLED.replace("address = 0", "address = 7")
    assert len({meaning("a*2"), meaning("a*3"), meaning("a*2", base=moved)}) == 3


def test_a_rate_spans_bad_readings_reloads_and_steps_of_the_clock(build):
    rig = Rig(build("rate(a) * 60"))
    rig.feed([(0, 0), (1, 0), (BAD, 0), (5, 0)])
    rig.configure(build("rate(a) * 60", "high = 999"))
    rig.step_clock(HOUR)
    rig.feed([(4, 0)])
    np.testing.assert_array_equal(values_of(rig.stored), [BAD, 60, BAD, 120, -60])


def test_a_counters_reset_is_no_rate(build):
    rig = Rig(build("rate(a)", base=POLLED.replace("address = 0", "address = 0\ncounter = true")))
    rig.feed([(65_000, 0), (65_002, 0), (0, 0), (2, 0)])
    np.testing.assert_array_equal(values_of(rig.stored), [BAD, 2, BAD, 2])


def test_inputs_read_moments_apart_are_never_mixed_with_older_ones(build):
    readings = [(1000 * n + 20 * at, at, 10 * n - at) for n in range(1, 30) for at in (0, 1)]
    assert derive(build("a - b", base=HEARD), readings)[-25:] == [
        (1000 * n + 20, 1) for n in range(5, 30)
    ]


@pytest.mark.parametrize("formula", ["a + b", "g + b"])
def test_a_silent_input_gives_bad_readings_however_they_are_batched(build, formula):
    machine = build(formula, '[signals.g]\nformula = "a * 1"', HEARD)
    readings = [(1000 * n + 500, 1, 1) for n in range(60)]
    readings = sorted(readings + [(1000 * n, 0, 1) for n in [*range(20), *range(50, 60)]])
    derived = derive(machine, readings)
    assert [time for time, value in derived if value is None] == [0, *range(29_500, 50_000, 1000)]
    assert derive(machine, readings, page=1) == derive(machine, readings, page=7) == derived


def test_only_its_inputs_raise_no_data_and_a_stop_excuses_a_ratio(build):
    running = '[detection]\nrunning = { signal = "a", above = 1 }'
    rig = Rig(build('"µ/h" / a', running))
    rig.feed([(2, 4)] * 5 + [(0, 0)] * 60)
    monitor = rig.engine.monitors["m"]
    assert (rig.events, monitor.states().counts(), monitor.states().unwell()) == (
        [],
        {"stopped": 3},
        [],
    )
    rig.feed([(2, 4)])
    rig.wait(20)
    assert [signal.name for signal in rig.events[0].signals] == ["a", "µ/h"]
    assert monitor.states().counts() == {"stale": 3}


def test_a_drive_in_reverse_runs_by_a_formula(build):
    base = POLLED + "low = 2\nonly_running = true\n"
    rig = Rig(build("abs(a)", '[detection]\nrunning = { signal = "f", above = 100 }', base))
    rig.feed([(0, 0)] * 5 + [(-1480, 0)] * 5)
    assert rig.times("limit") == [8]


def test_a_running_formula_with_no_value_does_not_pass_for_a_stop(build):
    rig = Rig(build("a / 0", '[detection]\nrunning = { signal = "f", above = 100 }'))
    rig.feed([(1, 1)])
    assert rig.engine.monitors["m"].states().unwell() == ["f"]


def test_it_is_stored_once_and_judged_through_a_crash(build, tmp_path):
    machine = build('a - "µ/h"', '[detection]\nlearn = "10m"')
    gateway, clock = Gateway(name="g", data_dir=tmp_path, machines=(machine,)), VirtualClock(START)
    random = np.random.default_rng(0)
    rows = random.normal(0, 50, (1000, 1)) + random.normal(0, 1, (1000, 2))
    rows[900:, 0] += 40
    events = []
    for part in (rows[:500], rows[500:]):
        with closing(Recorder(gateway, clock)) as recorder:
            for tens in part.reshape(-1, 10, 2):
                recorder.ingest(Block.from_rows("m", clock.time + 1000 * np.arange(1, 11), tens))
                clock.time += 10_000
                recorder.advance()
                recorder.work()
                events += recorder.commit_alarms().events
    with BufferReader(tmp_path) as reader:
        assert values_of(list(reader.blocks("m"))) == (rows[:, 0] - rows[:, 1]).tolist()
    assert (events[0].kind, "f" in [signal.name for signal in events[0].signals]) == (
        "anomaly",
        True,
    )


@pytest.mark.parametrize(
    ("header", "row", "formula", "outcome"),
    [
        ("In (bar),out", "9,1", "'in' - out", "dp is 8, above"),
        ("in,out,dp", "9,1,0", "'in' - out", "dp is 8, above"),
        ("in,dp", "9,7", "'in' - out", "dp is 7, above"),
        ("in,out", "9,1", "'in' - ut", 'names "ut", which is neither'),
    ],
)
def test_replay_derives_it_where_the_file_has_its_inputs(tmp_path, header, row, formula, outcome):
    rows = "".join(f"2026-01-01T00:00:0{second}Z,{row}\n" for second in range(9))
    (tmp_path / "p.csv").write_text(f"time,{header}\n{rows}")
    (tmp_path / "p.toml").write_text(
        f"[signals.dp]\nformula = {json.dumps(formula)}\nhigh = 5\n[signals.out]\n"
    )
    options = ["--machine", str(tmp_path / "p.toml"), "--report", str(tmp_path / "p.html")]
    assert (
        outcome
        in CliRunner().invoke(commands, ["replay", str(tmp_path / "p.csv"), *options]).output
    )

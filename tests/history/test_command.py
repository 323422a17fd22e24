import gzip
import io
import json
import re
import subprocess
import sys
from base64 import b64decode

import numpy as np
import pytest
from click.testing import CliRunner

from offnorm.cli.group import commands
from offnorm.export import write_csv
from offnorm.history import history, text
from offnorm_drivers.block import Block
from tests.history.samples import START, column, ms, table

NOISE = np.random.default_rng(0).normal(50, 1, 1500).round(3)
STEP = NOISE + 30 * (np.arange(1500) >= 1200)
MACHINE = "[signals.heat]\nhigh = 40\n[signals.speed]\n[signals.flow]\n"


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def replay(lines, *options):
        (tmp_path / "pump.csv").write_text("\n".join(lines) + "\n")
        return CliRunner().invoke(
            commands, ["replay", "pump.csv", *options], catch_exceptions=False
        )

    return replay


@pytest.fixture
def events(replay, tmp_path):
    def events(lines, *options):
        result = replay(lines, "--events", "events.jsonl", *options)
        assert result.exit_code == 0, result.output
        return [json.loads(line) for line in (tmp_path / "events.jsonl").read_text().splitlines()]

    return events


def test_a_healthy_file_raises_nothing(replay):
    output = replay(column(NOISE, ",", step=1), "--learn", "15m").output
    assert output.endswith("No alarms in 25m, of which the first 15m went to learning.\n")


def test_a_step_raises_one_alarm_however_the_file_is_paged(events, monkeypatch):
    lines = column(STEP, ",", step=1)
    found = events(lines, "--learn", "15m")
    raised = [event for event in found if event["event"] == "raised"]
    assert [(event["kind"], event["machine"]) for event in raised] == [("anomaly", "pump")]
    assert "2024-03-04T22:20" <= raised[0]["time"] < "2024-03-04T22:22"
    monkeypatch.setattr(text, "_PAGE_CHARACTERS", 2000)
    monkeypatch.setattr(history, "_BATCH_CELLS", 100)
    assert events([lines[0], *lines[:0:-1]], "--learn", "15m") == found


def test_silence_in_a_short_file_is_explained(replay):
    assert "Nothing was judged for anomalies" in replay(table()).stdout
    assert "Nothing was judged for anomalies" in replay(table(), "--json").stderr


def test_a_signal_that_never_finished_learning_is_named(replay):
    rows = column([f"{x},{x if n > 1490 else ''}" for n, x in enumerate(NOISE)], ",", step=1)[1:]
    output = replay(["time,early,late", *rows], "--learn", "15m").output
    assert 'Still learning at the end of the file: "late".' in output


def test_settings_that_do_not_fit_the_readings_are_pointed_out(replay, tmp_path):
    assert "formula = 'x > 49." in replay(column(NOISE, ","), "--cycle", "x").output
    settings = '[detection]\nrunning = { signal = "x", above = 20 }\n[signals.x]'
    (tmp_path / "m.toml").write_text(settings)
    for rows, reverses in [(NOISE, False), (np.append(-NOISE, NOISE), True)]:
        output = replay(column(rows, ","), "--machine", "m.toml").output
        assert ("formula = 'abs(x)'" in output) == reverses


@pytest.mark.parametrize(
    ("low", "high", "level"), [(1490.5, 3011, "2250"), (1001.2, 1003.9, "1002.55")]
)
def test_the_level_advised_for_a_cycle_is_plain_and_within_the_readings(replay, low, high, level):
    output = replay(column([low, high] * 5, ","), "--cycle", "x").output
    assert f"formula = 'x > {level}'" in output


@pytest.mark.parametrize("options", [[], ["--condition", "x"]])
def test_silence_is_explained_where_every_signal_is_a_condition(replay, options):
    output = replay(column(STEP, ",", step=1), "--learn", "15m", *options).output
    assert ("every signal is a condition" in output) == bool(options)


def test_only_a_real_gap_raises_no_data(events):
    lines = column(NOISE[:60], ",", step=3600)
    assert events(lines, "--learn", "30d") == []
    found = events(lines[:30] + lines[50:], "--learn", "30d")
    assert [(e["kind"], e["event"]) for e in found] == [
        ("no_data", "raised"),
        ("no_data", "cleared"),
    ]


def test_json_summary(replay):
    summary = json.loads(replay(column(["2", "Bad", "-1"], ","), "--json").stdout)
    assert summary["rows"] == 3
    assert summary["first"] == "2024-03-04T22:00:00.000Z"
    assert summary["last"] == "2024-03-04T22:02:00.000Z"
    assert summary["signals"] == {"x": {"count": 2, "min": -1, "max": 2}}


def test_a_machine_file_brings_limits_and_names_what_is_missing(replay, events, tmp_path):
    (tmp_path / "pump-1.toml").write_text(MACHINE)
    lines = table("time,SPEED,Heat [°C],spare", "{t:%F %T},{speed},{heat},1")
    alarm, *later = events(lines, "--machine", "pump-1.toml")
    assert {event["event"] for event in later} == {"updated"}
    assert (alarm["machine"], alarm["kind"]) == ("pump-1", "limit")
    assert (alarm["signals"][0]["name"], alarm["signals"][0]["value"]) == ("heat", 40.25)
    output = replay(lines, "--machine", "pump-1.toml").output
    assert 'no numbers for them: "flow"' in output
    assert 'Not signals of pump-1: "spare"' in output


@pytest.mark.parametrize(
    ("header", "settings", "cause"),
    [
        ("time,a,b", "", "no column matches a signal of m"),
        ("time,Heat,HEAT", "", 'all match the signal "heat"'),
        ("time,flow [l/s],b", 'units = "m3/h"', "is in l/s, but flow is in m3/h"),
        ("time,heat,b", '[detection]\nrunning = {signal = "speed", above = 1}', "is running"),
    ],
)
def test_a_file_that_does_not_fit_the_machine(replay, tmp_path, header, settings, cause):
    (tmp_path / "m.toml").write_text(MACHINE + settings)
    result = replay(table(header), "--machine", "m.toml")
    assert result.exit_code == 2
    assert cause in result.stderr


@pytest.mark.parametrize("option", ["--events", "--report"])
def test_the_input_is_never_overwritten(replay, tmp_path, option):
    (tmp_path / "link").symlink_to("pump.csv")
    result = replay(table(), option, "link")
    assert result.exit_code == 2
    assert "would overwrite pump.csv" in result.stderr
    assert (tmp_path / "pump.csv").read_text().splitlines() == table()


def test_a_refused_file_leaves_earlier_events_alone(replay, tmp_path):
    (tmp_path / "events.jsonl").write_text("earlier")
    assert replay(["nothing"], "--events", "events.jsonl").exit_code == 2
    assert (tmp_path / "events.jsonl").read_text() == "earlier"


@pytest.mark.parametrize(
    "options",
    [
        ["--encoding", "hex"],
        ["--encoding", "utf-16"],
        ["--separator", "ab"],
        ["--time-column", "heat"],
        ["--tag-column", "nothing"],
        ["--tag-column", "time"],
        ["--ignore", "nothing"],
        ["--header-line", "99"],
        ["--events", "missing/events.jsonl"],
    ],
)
def test_a_wrong_option_is_a_usage_error(replay, options):
    result = replay(table(), *options)
    assert result.exit_code == 2
    assert options[0] in result.stderr


def test_names_cannot_steer_the_terminal(replay):
    rows = column([f"{x},idle" for x in NOISE], ",")[1:]
    result = replay(["time,\x1b]0;a\x07,\x1b]0;b\x07", *rows], "--learn", "30d")
    assert result.exit_code == 0
    assert "\x1b" not in result.output


def test_the_report_holds_the_alarm_and_the_notes(events, tmp_path):
    found = events(column(STEP, ",", step=1), "--learn", "15m", "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    data = gzip.decompress(b64decode(re.search(r"H4sI[\w+/=]+", page)[0])).decode()
    assert found[0]["alarm"] in data
    assert "comma-separated" in data


def test_reads_a_pipe():
    call = [sys.executable, "-m", "offnorm", "replay", "/dev/stdin", "--json"]
    done = subprocess.run(
        call, input="\n".join(table()), capture_output=True, text=True, check=True
    )
    assert json.loads(done.stdout)["rows"] == 32


def test_an_export_reads_back_exactly(read):
    names = ["=speed", "-heat, °C", "runtime", "status", "value"]
    random = np.random.default_rng(1)
    times = ms(START) + np.cumsum(random.integers(1, 900, 400))
    values = random.normal(0, 1, 400) * 10.0 ** random.integers(-12, 22, 400)
    block = Block("m", times, random.integers(0, len(names), 400), values)
    write_csv(names, [block], exported := io.StringIO())
    live = zip(times.tolist(), [names[at] for at in block.signals], values.tolist(), strict=True)
    assert read(exported.getvalue()).readings == list(live)


def test_a_compressor_is_said_to_short_cycle_without_a_line_for_every_update(replay, tmp_path):
    seconds, random = np.arange(0, 3 * 86400, 10), np.random.default_rng(0)
    lengths = 600 * (1 + 0.1 * np.sin(seconds / 5000)) / np.where(seconds < 60 * 3600, 1, 5)
    phase = (10 / lengths).cumsum() % 1
    pressure = np.interp(phase, [0, 0.4, 1], [6.5, 7.5, 6.5]) + random.normal(0, 0.01, len(phase))
    amps = np.where(phase < 0.4, 58, 8) + random.normal(0, 0.5, len(phase))
    cells = [f"{a:.3f},{bar:.3f}" for a, bar in zip(amps, pressure, strict=True)]
    lines = ["time,amps,pressure", *column(cells, ",", step=10)[1:]]
    settings = "[signals.amps]\n[signals.pressure]\n[signals.loaded]\nformula = 'amps > 30'"
    (tmp_path / "m.toml").write_text(settings)
    options = "--machine", "m.toml", "--cycle", "loaded", "--events", "events.jsonl"
    output = replay(lines, *options).output
    assert re.search('updated .*"loaded".*(a cycle|cycles) of loaded', output)
    assert (tmp_path / "events.jsonl").read_text().count('"updated"') > output.count("updated")


def test_an_alarm_that_grows_graver_is_shown_again(replay, tmp_path):
    (tmp_path / "m.toml").write_text("[signals.x]\nwarn_high = 4\nhigh = 7")
    output = replay(column([1] * 5 + [5] * 5 + [8] * 50, ","), "--machine", "m.toml").output
    (update,) = re.findall("updated .*", output)
    assert "Now critical. x is 8" in update


@pytest.mark.parametrize(("formula", "warned"), [("x / 3", True), ("x > 50", False)])
def test_a_formula_that_is_no_bit_is_pointed_out_as_a_cycle(replay, tmp_path, formula, warned):
    (tmp_path / "m.toml").write_text(f"[signals.y]\nformula = '{formula}'")
    output = replay(column(NOISE, ","), "--machine", "m.toml", "--cycle", "y").output
    assert ("y is no count or bit" in output) == warned


@pytest.mark.parametrize("is_condition", [False, True])
def test_the_advice_for_a_drive_in_reverse_can_be_followed(replay, events, tmp_path, is_condition):
    def configure(speed, keys=""):
        (tmp_path / "m.toml").write_text(
            f"[detection]\nrunning = {{ signal = '{speed}', above = 100 }}\n"
            f"conditions = {[speed] * is_condition}\n[signals.shake]\n[signals.speed]\n{keys}"
        )

    rows = np.random.default_rng(0).normal([1480, 2], [3, 0.05], (4000, 2)).round(3)
    rows[3000:, 0] *= -1
    rows[3600:, 1] += 1
    lines = ["time,speed,shake", *column([f"{a},{b}" for a, b in rows], ",")[1:]]
    configure("speed")
    advice = re.search("to watch it in reverse.*", replay(lines, "--machine", "m.toml").output)[0]
    assert ("`conditions`" in advice) == is_condition
    formula = re.search("formula = '.*?'", advice)[0]
    keys = "".join(re.findall("detect = false", advice))
    configure("turning", f"{keys}\n[signals.turning]\n{formula}")
    found = events(lines, "--machine", "m.toml")
    assert {signal["name"] for event in found for signal in event["signals"]} == {"shake"}


def test_formulas_have_their_ranges_too(replay, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_BATCH_CELLS", 2)
    (tmp_path / "m.toml").write_text("[signals.y]\nformula = '8 / x'\nunits = 'bar'")
    lines = column([1, 0, 4, 2, 2], ",")
    assert re.search(r"\ny +bar +4 +1 +2 +8\n", replay(lines, "--machine", "m.toml").output)
    summary = json.loads(replay(lines, "--machine", "m.toml", "--json").stdout)
    assert summary["signals"]["y"] == {"count": 4, "min": 2, "max": 8}

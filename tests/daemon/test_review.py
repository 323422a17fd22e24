"""What a monthly review needs: figures, the readings around old alarms, and edits of the config."""

from contextlib import closing

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner

from offnorm.alarms.events import Alarm
from offnorm.alarms.figures import LINES_SENT, added
from offnorm.alarms.findings import SignalValue
from offnorm.alarms.summary import MONTH_MS, Census, rates, summarise
from offnorm.cli.group import commands
from offnorm.config.settings import Limits
from offnorm.daemon.recorder import Recorder
from offnorm.store.buffer import BufferReader
from offnorm.store.history import AlarmHistory
from offnorm.times import DAY, HOUR, MINUTE, SECOND, format_time
from offnorm_drivers.block import Block
from tests.alarms.rig import START, Rig, machine, signal
from tests.config.folders import PLC, ConfigFolder
from tests.store.test_buffer import store, writer
from tests.support.clock import VirtualClock

NOW = START + MONTH_MS


def alarm(raised, lasted=MINUTE, machine="m", signal="t", **more):
    return Alarm(
        **{"alarm": f"a{raised}", "kind": "limit", "severity": "warning", "message": "", **more},
        machine=machine,
        since=format_time(raised),
        raised=format_time(raised),
        cleared=lasted and format_time(raised + lasted),
        signals=(SignalValue(signal, 1, 0, ""),),
    )


def test_the_summary_counts_time_verdicts_chatter_and_floods():
    alarms = [alarm(START + n * SECOND, SECOND, verdict="false") for n in range(12)]
    alarms += [alarm(NOW - DAY, HOUR, verdict="real"), alarm(NOW - HOUR, kind="test")]
    alarms += [alarm(START - DAY, None, machine="fan"), alarm(NOW - HOUR, signal="u")]
    report = summarise(alarms, START, NOW)
    pump, fan = report.machines
    assert (pump.alarms, pump.false, pump.real, pump.chattering) == (14, 12, 1, 1)
    assert pump.standing_ms == 12 * SECOND + HOUR + MINUTE
    assert (fan.alarms, fan.standing_ms, fan.stale) == (0, MONTH_MS, 1)
    assert [(line.signal, line.alarms) for line in report.signals[:2]] == [("t", 13), ("u", 1)]
    assert [(rate.value, rate.met) for rate in report.rates] == [
        *((0.47, True), (12, False), (0.02, True)),
        *((1, False), (1, True), (0, True)),
    ]


def test_what_a_shelf_held_back_is_listed_but_is_no_load_on_the_operator():
    rig = Rig(machine(signal(limits=Limits(high=1), detect=False)))
    rig.feed([2] * 3)
    rig.order("shelve", signals=("t",), duration_ms=HOUR)
    rig.feed(([0] * 3 + [2] * 3) * 20)
    report = summarise(list(rig.alarms.values()), START - DAY, rig.now)
    assert (report.alarms, [rate.value for rate in report.rates]) == (21, [1, 1, 0, 1, 0, 100])


def test_a_new_gateways_rate_is_over_its_own_days_and_a_fleets_adds_up():
    figures = Census([alarm(NOW - n * HOUR) for n in range(1, 21)], START, NOW).figures(
        NOW - 2 * DAY
    )
    assert rates([figures] * 20)[0].value == 200


def test_the_figures_that_go_upstream_are_few_and_keep_their_totals():
    alarms = [alarm(START + n, machine=f"m{n % 70}", signal=f"s{n % 900}") for n in range(3000)]
    whole = Census(alarms, START, NOW).figures(None)
    assert len(whole.shortened().lines) == 2 * LINES_SENT + 1
    assert added(whole.shortened().lines) == added(whole.lines)
    assert len(msgspec.json.encode(whole.shortened())) < 6000


@pytest.fixture
def folder(tmp_path):
    return ConfigFolder(tmp_path).gateway('data_dir = "."')


def test_a_twenty_day_old_alarm_still_exports_its_readings(folder):
    folder.machine(f"{PLC}poll = '10m'\n[signals.t]\naddress = 0\nhigh = 70\ndetect = false")
    clock, fault = VirtualClock(START), range(30, 32)
    recorder = Recorder(folder.load(), clock)
    for step in range(120):
        clock.time += 10 * MINUTE if step < 60 else 8 * HOUR
        value = np.array([[100.0 * (step in fault) + step / 1000]])
        recorder.ingest(Block.from_rows("pump-1", np.array([clock.time]), value))
        recorder.advance()
        recorder.commit_readings()
        recorder.commit_alarms()
        if step == 50:
            recorder.close()
            recorder = Recorder(folder.load(), clock)
    recorder.close()
    with AlarmHistory(folder.path) as history:
        old = history.alarms()[0]

    def exported(*options):
        done = CliRunner().invoke(commands, ["export", *options, "--config", str(folder.path)])
        return [row.partition(",")[2] for row in done.stdout.splitlines()[1:]]

    assert exported("--alarm", old.alarm) == [
        "0.029",
        "100.03",
        "100.031",
        "0.032",
        "0.033",
        "0.034",
    ]
    assert exported("pump-1", "--to", old.raised) == ["0.029", "100.03"]
    assert exported("pump-1", "--from", old.since, "--to", old.raised) == ["100.03"]


def test_readings_around_alarms_take_only_a_share_of_the_room(tmp_path):
    buffer, random = writer(tmp_path, max_bytes=2**19), np.random.default_rng(0)
    for chunk in range(300):
        buffer.retention.keep_around("m", chunk * HOUR)
        store(buffer, chunk * HOUR + np.arange(200), random.random((200, 2)))
    buffer.close()
    assert (tmp_path / "readings.db").stat().st_size <= 2**19
    with BufferReader(tmp_path) as reader:
        assert sum(map(len, reader.blocks("m", since=250 * HOUR))) == 50 * 400


@pytest.mark.parametrize("restart", [False, True])
def test_an_edit_of_a_template_is_journalled_and_changes_its_hash(folder, restart):
    def load(high, comment=""):
        folder.write("templates/pump.toml", f"[signals.shake]\naddress = 1\nhigh = {high}{comment}")
        return folder.machine(f'template = "pump"\n{PLC}').load()

    before, clock = load(7.1), VirtualClock(START)
    assert load(7.1, " # ISO 10816").machines[0].template == before.machines[0].template
    after = load(71)
    assert after.machines[0].template.hash != before.machines[0].template.hash
    with closing(Recorder(before, clock)) as recorder:
        recorder.configure(before if restart else after)
    Recorder(after, clock).close()
    with AlarmHistory(folder.path) as history:
        (entry,) = history.journal("pump-1")
        assert history.journal() == [entry]
    assert entry.result.message == "templates/pump.toml: signals.shake.high: 7.1 -> 71"

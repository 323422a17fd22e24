"""A crash between checkpoints must cost no learning and repeat no alarm."""

import gc
import logging
import sqlite3
import weakref
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from offnorm.alarms.orders import Order
from offnorm.config.settings import Gateway, Limits, Running
from offnorm.daemon import overview
from offnorm.daemon.inbox import MOST_READINGS, Inbox
from offnorm.daemon.recorder import Recorder
from offnorm.engine.engine import Engine
from offnorm.store.history import AlarmHistory
from offnorm.store.state import StateStore
from offnorm.times import MINUTE
from offnorm_drivers.block import Block
from tests.alarms.rig import START, learning, machine, noise, signal
from tests.support.clock import VirtualClock

SERIES = np.concatenate([noise(900), noise(100, 90, 1), noise(500, seed=2), noise(100, 10, 3)])


def run(folder, crashes, machines=None, series=SERIES):
    folder.mkdir(exist_ok=True)
    machines = machines or (machine(signal(), detection=learning(600)),)
    gateway, clock = Gateway(name="g", data_dir=folder, machines=machines), VirtualClock(START)
    recorder = Recorder(gateway, clock)
    recorder.commit_alarms()
    for row, value in enumerate(series):
        clock.time += 1000
        block = Block.from_rows(
            machines[0].name, np.array([clock.time]), np.reshape(value, (1, -1))
        )
        recorder.ingest(block)
        if row in crashes:  # its readings reached the disk, but nothing was decided from them
            recorder.commit_readings()
            recorder.close()
            recorder = Recorder(gateway, clock)
        recorder.advance()
        recorder.work()
        recorder.commit_alarms()
    recorder.close()
    with AlarmHistory(folder) as history:
        return [(e.seq, e.event, e.kind, e.since, e.message) for e in history.events("m")]


@pytest.mark.parametrize("crashes", [{300}, {905, 906, 950}, set(range(50, 1600, 97))])
def test_crashes_change_no_decision(tmp_path, crashes):
    undisturbed = run(tmp_path / "undisturbed", set())
    assert [event[1] for event in undisturbed] == ["raised", "cleared", "raised"]
    assert run(tmp_path / "crashing", crashes) == undisturbed


def test_readings_held_through_a_long_recovery_are_judged_turn_by_turn():
    gateway = Gateway(name="g", machines=(machine(signal(), detection=learning(600)),))

    def story(recovery_ends):
        seen = []
        saved = Engine(gateway, START, "first").monitors["m"].save(START)
        engine = Engine(gateway, START, "second", seen.append, saved=lambda _: saved)
        for row, value in enumerate(SERIES):
            now = START + 1000 * (row + 1)
            engine.ingest(Block.from_rows("m", np.array([now]), np.array([[value]])))
            if row == recovery_ends:
                engine.monitors["m"].end_recovery(now)
            engine.advance(now)
        return engine.take_changes().events, max(len(judged.times) for judged in seen)

    events, most_at_once = story(recovery_ends=0)
    assert [event.event for event in events] == ["raised", "cleared", "raised"]
    assert story(recovery_ends=1555) == (events, most_at_once)


def test_crashes_change_neither_settling_nor_a_delay(tmp_path):
    flow = signal("flow", limits=Limits(low=5, delay_ms=100_000, only_running=True))
    running = Running(signal="speed", above=100, settle_ms=MINUTE)
    machines = (machine(signal("speed"), flow, detection=learning(10**6, running=running)),)
    series = np.array([(0.0, 0)] * 20 + [(1500, 0)] * 165)
    undisturbed = run(tmp_path / "undisturbed", set(), machines, series)
    assert [event[1:4] for event in undisturbed] == [
        ("raised", "limit", "2027-01-15T08:01:21.000Z")
    ]
    assert run(tmp_path / "crashing", {30, 70, 110, 150}, machines, series) == undisturbed


@pytest.mark.parametrize(
    ("values", "story"), [([1], ["raised"]), ([1] * 4 + [0], ["raised", "cleared"])]
)
def test_a_kill_loses_no_lone_report_of_a_change(tmp_path, values, story):
    door = signal(limits=Limits(high=0.5), period_ms=None, stale_after_ms=10**9)
    gateway, clock = (
        Gateway(name="g", data_dir=tmp_path, machines=(machine(door),)),
        VirtualClock(START),
    )
    events = []
    for readings in (values, [None] * 20):
        with closing(Recorder(gateway, clock)) as recorder:
            recorder.commit_alarms()
            for value in readings:
                clock.time += 1000
                if value is not None:
                    recorder.ingest(
                        Block.from_rows("m", np.array([clock.time]), np.full((1, 1), value, float))
                    )
                recorder.advance()
                recorder.work()
                events += recorder.commit_alarms().events
    assert [event.event for event in events] == story


def test_a_machine_that_was_removed_and_returns_can_alarm_again(tmp_path):
    run(tmp_path, set())
    run(tmp_path, set(), (machine(signal(), name="other"),))
    story = [event[1] for event in run(tmp_path, set())]
    assert len(story) >= 7
    assert story == ["raised", "cleared"] * (len(story) // 2) + ["raised"]


def test_the_inbox_counts_what_it_has_no_room_for():
    inbox, count = Inbox(lambda: START), MOST_READINGS // 2
    for _ in range(3):
        inbox.deliver(Block.from_rows("m", np.arange(count), np.zeros((count, 1))))
    assert [len(block) for block, _ in inbox.take_blocks()] == [2 * count]
    assert inbox.readings_dropped == count


def test_a_reading_or_a_request_ends_a_long_wait_of_the_inbox():
    inbox, hour = Inbox(lambda: START), 3600
    for _ in range(2):
        inbox.deliver(Block.from_rows("m", np.arange(1), np.zeros((1, 1))))
        inbox.wait(hour, gathering_s=0.01)
        assert len(list(inbox.take_blocks())) == 1
    inbox.ask("status", print)
    inbox.wait(hour, gathering_s=hour)
    assert inbox.take_requests() == [("status", print)]


def test_a_reload_lets_go_of_a_machines_old_baselines_at_once(tmp_path):
    gateway, clock = (
        Gateway(name="g", data_dir=tmp_path, machines=(machine(signal()),)),
        VirtualClock(START),
    )
    with closing(Recorder(gateway, clock)) as recorder:
        clock.time += MINUTE
        recorder.work()
        old = weakref.ref(recorder.engine.monitors["m"]._learned._checks.anomalies.own)
        edited = replace(gateway.machines[0], description="edited")
        gc.disable()
        try:
            recorder.configure(replace(gateway, machines=(edited,)))
            assert old() is None
        finally:
            gc.enable()


def test_baselines_older_than_the_alarms_hide_no_fault(tmp_path):
    run(tmp_path, set(), series=SERIES[:1000])
    during_the_fault = StateStore(tmp_path).checkpoint("m")
    run(tmp_path, set(), series=SERIES[1000:1500])
    StateStore(tmp_path).commit(checkpoints=[("m", during_the_fault._replace(through=10**6))])
    story = [event[1] for event in run(tmp_path, set(), series=SERIES[900:1000])]
    assert story[:3] == ["raised", "cleared", "raised"]
    assert "cleared" not in story[3:]


def test_an_unreadable_backlog_is_only_a_gap(tmp_path):
    run(tmp_path, set(), series=SERIES[:200])
    with sqlite3.connect(tmp_path / "readings.db") as db:
        db.execute("UPDATE chunks SET body = CAST(x'ff' AS TEXT)")
    assert [event[1] for event in run(tmp_path, set(), series=SERIES[:1000])] == ["raised"]


def test_events_that_the_disk_refuses_are_logged_once_and_committed_later(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    clock = VirtualClock(START)
    gateway = Gateway(name="g", data_dir=tmp_path, machines=(machine(signal()),))
    recorder = Recorder(gateway, clock)
    recorder.state._db.execute("PRAGMA query_only = ON")
    recorder.engine.report_trouble("fan", "The fan has stopped.", clock.time)
    assert [recorder.commit_alarms().events for _ in range(3)] == [[], [], []]
    problems = overview.status(gateway, recorder, [], None, {}, clock.time).problems
    assert [text.split()[0] for text in problems if "in memory" in text] == ["alarms", "baselines"]
    recorder.state._db.execute("PRAGMA query_only = OFF")
    assert [event.message for event in recorder.commit_alarms().events] == ["The fan has stopped."]
    assert caplog.text.count("baselines cannot be saved") == 1
    assert (recorder.problem, caplog.text.count("The fan has stopped.")) == (None, 1)


def test_a_verdict_on_an_alarm_that_the_book_has_let_go(tmp_path):
    watched = machine(signal(limits=Limits(high=1), detect=False))
    run(tmp_path, (), (watched,), [2] * 3 + [0] * 3)
    gateway = Gateway(name="g", data_dir=tmp_path, machines=(watched,))
    with closing(Recorder(gateway, VirtualClock(START))) as recorder:
        (alarm,) = recorder.engine.books["m"].ledger.unacknowledged
        for number, verdict in enumerate([None, "real", "false"]):
            order = Order(id=str(number), action="ack", by="ana", alarm=alarm, verdict=verdict)
            assert recorder.command(order).ok
        assert [event.verdict for event in recorder.commit_alarms().events] == [
            None,
            "real",
            "false",
        ]
    with AlarmHistory(tmp_path) as history:
        assert history.alarms()[0].verdict == history.journal("m")[-1].order.verdict == "false"

"""A data folder that version 0.1.0 wrote opens whole."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from offnorm.alarms.orders import Order
from offnorm.store.buffer import BufferReader
from offnorm.store.history import AlarmHistory
from offnorm.times import HOUR
from offnorm_drivers.block import Block
from tests.upgrade.plant import END, MINUTE, minute_of

STANDING = {("pump", "anomaly", False), ("fan", "anomaly", True), ("fan", "limit", False)}


@pytest.mark.parametrize("machine", ["pump", "fan"])
def test_readings_are_kept(gateway, machine):
    with BufferReader(gateway.folder / "data") as reader:
        kept = Block.join(list(reader.blocks(machine, since=END - 8 * HOUR + 1)))
    ends = range(END - 8 * HOUR + MINUTE, END + 1, MINUTE)
    written = Block.join([minute_of(machine, end, end > END - 30 * MINUTE) for end in ends])
    assert np.array_equal(kept.times, written.times)
    assert np.array_equal(kept.values, written.values)


def test_alarms_shelves_and_queued_events_are_kept(gateway):
    assert gateway.standing() == STANDING
    assert gateway.machines()["fan"].shelf.by == "ana"
    with AlarmHistory(gateway.folder / "data") as history:
        events = [(event.machine, event.kind, event.event) for event in history.events()]
        assert sorted(events) == [("fan", "limit", "raised"), ("pump", "anomaly", "raised")]
        assert history.queued_events() == 2


@pytest.mark.parametrize("machine", ["pump", "fan"])
def test_watching_goes_on_without_learning_again(gateway, machine):
    gateway.run(1, faulty=True)
    assert gateway.states(machine) == {"watching"}


def test_faults_that_go_on_stay_the_same_alarms(gateway):
    assert {event.event for event in gateway.run(60, faulty=True)} <= {"updated"}
    assert gateway.standing() == STANDING


def test_healthy_readings_clear_the_alarms_and_a_new_fault_is_raised(gateway):
    raised = {a.alarm for m in gateway.machines().values() for a in m.alarms if not a.shelved}
    changes = [event for event in gateway.run(4 * 60) if event.event != "updated"]
    assert {(event.alarm, event.event) for event in changes} == {(a, "cleared") for a in raised}
    assert not any("Withdrawn" in event.message for event in changes)
    assert gateway.standing() == set()
    gateway.run(30, faulty=True)
    assert gateway.standing() == STANDING


def test_the_expected_ranges_are_kept(gateway):
    with BufferReader(gateway.folder / "data") as reader:
        ranges = reader.ranges("pump", [0], 0, END)
    assert len(ranges) > 60
    assert (ranges["low"] < ranges["high"]).all()


def test_after_a_rollback_it_would_find_its_readings_as_it_left_them(gateway):
    def as_it_sees(folder, mode):
        queries = "PRAGMA user_version", "SELECT sql FROM sqlite_master WHERE name != 'losses'"
        with closing(sqlite3.connect(f"file:{folder}/data/readings.db?{mode}", uri=True)) as db:
            own = db.execute("SELECT * FROM chunks WHERE band IN (0, 1)").fetchall()
            return own, [db.execute(query).fetchall() for query in queries]

    gateway.run(5)
    gateway.restart()
    assert gateway.recorder.buffer.problem is None
    chunks, schema = as_it_sees(Path(__file__).with_name("v0_1_0"), "immutable=1")
    found, same_schema = as_it_sees(gateway.folder, "mode=ro")
    assert (found, same_schema) == (chunks[-len(found) :], schema)
    assert len(found) > 0.95 * len(chunks)  # the oldest have aged out


def test_an_alarm_that_stood_at_the_upgrade_can_be_accepted(gateway):
    gateway.run(1, faulty=True)
    (alarm,) = gateway.machines()["pump"].alarms
    assert gateway.recorder.command(Order(id="9", action="accept", by="ana", alarm=alarm.alarm)).ok
    gateway.restart()
    events = [event for faulty in (True, False, True) for event in gateway.run(90, faulty)]
    assert [event for event in events if (event.machine, event.event) == ("pump", "raised")] == []

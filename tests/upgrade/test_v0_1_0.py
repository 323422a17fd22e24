"""A data folder that version 0.1.0 wrote opens whole."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from offnorm.config.load import load_gateway
from offnorm.daemon import overview
from offnorm.daemon.recorder import Recorder
from offnorm.store.buffer import BufferReader
from offnorm.store.history import AlarmHistory
from offnorm.times import HOUR
from offnorm_drivers.block import Block
from tests.support.clock import VirtualClock
from tests.upgrade.plant import END, MINUTE, minute_of

STANDING = {("pump", "anomaly", False), ("fan", "anomaly", True), ("fan", "limit", False)}


class Upgraded:
    def __init__(self, folder):
        self.folder, self.clock = folder, VirtualClock(END)
        self.start()

    def start(self):
        self.gateway = replace(load_gateway(self.folder / "config"), data_dir=self.folder / "data")
        self.recorder = Recorder(self.gateway, self.clock)
        while self.recorder.catching_up:
            self.recorder.work()
        self.recorder.commit_alarms()

    def close(self):
        self.recorder.close()

    def run(self, minutes, faulty=False):
        """Returns the events."""
        events = []
        for _ in range(minutes):
            self.clock.time += MINUTE
            for machine in self.gateway.machines:
                self.recorder.ingest(minute_of(machine.name, self.clock.time, faulty))
            self.recorder.advance()
            self.recorder.work()
            events += self.recorder.commit_alarms().events
        return events

    def machines(self):
        status = overview.status(self.gateway, self.recorder, [], None, {}, self.clock.time)
        assert status.alarms == []
        return {machine.name: machine for machine in status.machines}

    def standing(self):
        alarms = [alarm for machine in self.machines().values() for alarm in machine.alarms]
        return {(alarm.machine, alarm.kind, alarm.shelved) for alarm in alarms}

    def states(self, machine):
        return {signal.state for signal in self.machines()[machine].signals}


@pytest.fixture
def gateway(tmp_path):
    shutil.copytree(Path(__file__).with_name("v0_1_0"), tmp_path, dirs_exist_ok=True)
    with closing(Upgraded(tmp_path)) as upgraded:
        yield upgraded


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

"""state.db is lost or goes back in time while the daemon is stopped."""

import shutil
from contextlib import closing

import numpy as np
import pytest

from offnorm.config.settings import Gateway, Limits, UplinkSettings
from offnorm.daemon.recorder import Recorder
from offnorm.store.outbox import BEFORE_ALL
from offnorm_drivers.block import Block
from offnorm_drivers.broker.settings import Broker
from tests.alarms.rig import START, machine, signal
from tests.support.clock import VirtualClock

HIGH, NORMAL = 80.0, 10.0


class Runs:
    def __init__(self, folder):
        self.folder, self.clock, self.heard = folder, VirtualClock(START), {}
        self.gateway = Gateway(
            name="g",
            data_dir=folder,
            machines=(machine(signal(limits=Limits(high=70), detect=False)),),
            uplink=UplinkSettings(broker=Broker(host="127.0.0.1")),
        )

    def run(self, *levels, confirmed=True):
        with closing(Recorder(self.gateway, self.clock)) as recorder:
            for value in np.repeat(levels, 10):
                self.clock.time += 1000
                block = Block.from_rows("m", np.array([self.clock.time]), np.array([[value]]))
                recorder.ingest(block)
                recorder.advance()
                recorder.work()
                recorder.commit_alarms()
            outbox = recorder.state.outbox
            self.heard |= {event.id: event for event in outbox.events()}
            for name in outbox.machines():
                for queued in outbox.waiting(name, BEFORE_ALL, 100):
                    outbox.sending(queued)
                    outbox.delivered([queued] * confirmed)

    def remove(self, pattern):
        for file in list(self.folder.glob(pattern)):
            file.unlink()

    def events(self, name="m"):
        events = [e for e in self.heard.values() if e.machine == name and e.event != "updated"]
        assert [event.seq for event in events] == sorted({event.seq for event in events})
        return events

    def standing(self):
        last = {event.alarm: event.event for event in self.events()}
        return list(last.values()).count("raised")


@pytest.mark.parametrize("now", [HIGH, NORMAL])
@pytest.mark.parametrize("pattern", ["state.db", "*.db*"])
def test_a_deleted_file_is_reported_and_leaves_standing_only_what_holds(tmp_path, pattern, now):
    runs = Runs(tmp_path)
    runs.run(HIGH)
    runs.remove(pattern)
    runs.run(now)
    runs.run(now)
    assert [event.event for event in runs.events()][:2] == ["raised", "cleared"]
    assert runs.standing() == (now == HIGH)
    (notice,) = runs.events("_gateway")
    assert "deleted" in notice.message


@pytest.mark.parametrize("now", [HIGH, NORMAL])
@pytest.mark.parametrize("at_the_end", [HIGH, NORMAL])
@pytest.mark.parametrize("at_the_copy", [HIGH, NORMAL])
def test_an_old_copy_is_reported_and_leaves_standing_only_what_holds(
    tmp_path, at_the_copy, at_the_end, now
):
    runs = Runs(tmp_path)
    runs.run(at_the_copy)
    shutil.copy(tmp_path / "state.db", tmp_path / "copy")
    runs.run(NORMAL, HIGH, at_the_end)
    shutil.copy(tmp_path / "copy", tmp_path / "state.db")
    runs.run(now)
    assert runs.standing() == (now == HIGH)
    (notice,) = runs.events("_gateway")
    assert "old copy" in notice.message


def test_an_old_copy_does_not_revive_an_alarm_whose_clear_was_never_confirmed(tmp_path):
    runs = Runs(tmp_path)
    runs.run(HIGH)
    shutil.copy(tmp_path / "state.db", tmp_path / "copy")
    runs.run(NORMAL, confirmed=False)
    shutil.copy(tmp_path / "copy", tmp_path / "state.db")
    runs.run(HIGH)
    assert runs.standing() == 1


def test_the_record_of_what_was_told_can_itself_be_lost_or_cut_short(tmp_path):
    runs = Runs(tmp_path)
    runs.run(HIGH)
    runs.remove("told.jsonl")
    runs.run(HIGH)
    with (tmp_path / "told.jsonl").open("ab") as file:
        file.write(b'{"cleared":')
    runs.run(HIGH)
    assert (len(runs.events()), runs.events("_gateway")) == (1, [])
    runs.remove("state.db")
    runs.run(NORMAL)
    assert runs.standing() == 0

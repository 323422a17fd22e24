import shutil
from contextlib import closing
from pathlib import Path

import pytest

from offnorm.config.load import load_gateway
from offnorm.daemon import overview
from offnorm.daemon.recorder import Recorder
from tests.support.clock import VirtualClock
from tests.upgrade.plant import END, MINUTE, minute_of


class Upgraded:
    def __init__(self, folder):
        self.folder, self.clock = folder, VirtualClock(END)
        self.config = folder / "config"
        file = self.config / "gateway.toml"
        file.write_text(f'data_dir = "{folder / "data"}"\n{file.read_text()}')
        self._start()

    def restart(self):
        self.recorder.commit_alarms(final=True)
        self.close()
        self._start()

    def reload(self):
        self.gateway = load_gateway(self.config)
        self.recorder.configure(self.gateway)
        self._catch_up()

    def _start(self):
        self.gateway = load_gateway(self.config)
        self.recorder = Recorder(self.gateway, self.clock)
        self._catch_up()

    def _catch_up(self):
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

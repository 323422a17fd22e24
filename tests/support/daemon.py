"""The installed `offnorm` command, run as a user would run it."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from offnorm.control import ask_status, is_running, stand_in_places
from offnorm.store.history import AlarmHistory
from tests.support.waiting import wait_until

OFFNORM = Path(sys.executable).with_name("offnorm")


def patched(code):
    """The command, with some code run first."""
    return sys.executable, "-c", f"{code}\nfrom offnorm.cli import main\nmain()"


def offnorm(*arguments, check=True, **options):
    command = [OFFNORM, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


class Daemon:
    """A config folder and its daemon, which is killed on leaving a `with` block.

    `gateway` is TOML added to gateway.toml, and `machines` maps names to TOML.
    """

    def __init__(self, folder, machines, gateway="", name="hall-a", data_dir=None, env=None):
        self.config = Path(folder) / "config"
        self.data_dir = self._named_dir = Path(data_dir or Path(folder) / "data")
        self.name, self.env = name, env or {}
        self.process = None
        self._output, self._log = Path(folder) / "daemon.out", Path(folder) / "daemon.log"
        (self.config / "machines").mkdir(parents=True, exist_ok=True)
        self.write_gateway(gateway)
        for machine, text in machines.items():
            self.write_machine(machine, text)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.reboot()
        print(self.log())

    def reboot(self):
        """Loses the spool that a killed daemon has left in memory."""
        for place in stand_in_places(self._named_dir):
            shutil.rmtree(place.with_suffix(".spool"), ignore_errors=True)

    def write_gateway(self, text):
        head = f'name = "{self.name}"\ndata_dir = "{self.data_dir}"\n'
        (self.config / "gateway.toml").write_text(head + text)

    def write_machine(self, name, text):
        (self.config / "machines" / f"{name}.toml").write_text(text)

    def start(self, wait=True, command=(OFFNORM,)):
        with self._output.open("ab") as output, self._log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, "run", "--config", self.config],
                stdout=output,
                stderr=log,
                env=os.environ | self.env,
            )
        if wait:
            wait_until(self._ready, "the daemon to start", timeout=60)
        return self

    def stop(self):
        self.process.terminate()
        assert self.process.wait(timeout=60) == 0, self.log()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def reload(self):
        """Returns once the new config has been taken or refused."""

        def outcomes():
            return self.log().count("reloaded:") + self.log().count("keeping the old config")

        before = outcomes()
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: outcomes() > before, "the reload")

    def run(self, *arguments, check=True):
        return offnorm(*arguments, "--config", self.config, check=check)

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def status(self):
        """What `status` is told, without starting a process at each turn of a wait."""
        return ask_status(self.data_dir)

    def committed(self, machine=None):
        """The events in state.db, as structs."""
        with AlarmHistory(self.data_dir) as history:
            return history.events(machine)

    def printed(self):
        """The events on standard output, where they go without an uplink."""
        return [json.loads(line) for line in self._output.read_text().split("\n")[:-1]]

    def log(self):
        return self._log.read_text()

    def _ready(self):
        assert self.process.poll() is None, self.log()
        return is_running(self.data_dir)

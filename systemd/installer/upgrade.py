"""Replaces the version that the service runs, with a way back until the new one has proved itself.

The file `upgrade.json` exists for as long as there is one, so an upgrade outlasts a power cut.
"""

import json
import signal
from pathlib import Path
from typing import NamedTuple, Self

from installer import trial
from installer.host import Host, InstallError, say, write_whole
from installer.preflight import refusal_of
from installer.spare import Spare

_RECORD = "upgrade.json"
_SEE_LOG = "See: journalctl -u offnorm"


class Upgrade(NamedTuple):
    host: Host
    previous: Path
    release: Path
    data_dir: Path
    readings_format: int  # before the upgrade
    has_uplink: bool

    @classmethod
    def unfinished(cls, host: Host) -> Self | None:
        if not (path := host.home / _RECORD).exists():
            return None
        *paths, readings_format, has_uplink = json.loads(path.read_text())
        previous, release, data_dir = map(Path, paths)
        if not previous.is_dir() or host.current() not in (previous, release):
            return None
        return cls(host, previous, release, data_dir, readings_format, has_uplink)

    def begin(self, seconds: float) -> list[str]:
        """Raises InstallError after going back. Returns the machines that leave it unfinished."""
        host, spare = self.host, Spare(self.data_dir)
        before = trial.read_status(host, self.previous)
        if before:
            self.require_way_back()
        try:
            write_whole(host.home / _RECORD, json.dumps(self[1:], default=str))
            host.systemctl("stop", "offnorm")
            spare.take()
            host.switch_to(self.release)
        except BaseException:
            self.roll_back()
            raise
        if not (quiet := self.try_out(before, seconds)):
            self.finish()
        return quiet

    def try_out(self, before: trial.Status, seconds: float) -> list[str]:
        try:
            if self.host.systemctl("start", "offnorm") is None:
                raise InstallError("The new version did not start.")
            say(f"The new version is running, and is watched for at least {seconds:g} s.")
            return trial.watch(self.host, self.release, before, seconds) if seconds else []
        except (InstallError, OSError, ValueError, KeyboardInterrupt) as error:
            say(f"{str(error) or 'Interrupted.'} {_SEE_LOG}")
            self.roll_back()
            raise InstallError("The upgrade was rolled back.") from None

    def require_way_back(self) -> None:
        if refusal := refusal_of(self.host, self.previous):
            raise InstallError(
                f"{refusal}The previous version refuses this config, so there is no way back. "
                "Leave the new version's settings out until the upgrade is finished."
            )

    def roll_back(self) -> None:
        host, spare = self.host, Spare(self.data_dir)
        for number in (signal.SIGINT, signal.SIGTERM):  # nothing is watched until this has ended
            signal.signal(number, signal.SIG_IGN)
        if host.current() == self.release:
            host.systemctl("stop", "offnorm")
            spare.put_back(self.has_uplink)
            spare.hand_back_spool(host.root / "run/offnorm")
            if spare.readings_format() > self.readings_format > 0:
                spare.set_readings_aside()
        host.switch_to(self.previous)
        self.finish()
        if host.systemctl("start", "offnorm") is None:
            raise InstallError(f"The previous version does not start either. {_SEE_LOG}")
        say("The previous version stays in use.")

    def finish(self) -> None:
        (self.host.home / _RECORD).unlink(missing_ok=True)
        Spare(self.data_dir).discard()
        self.host.remove_other_releases()

"""A copy of the alarms and baselines from before an upgrade, which converts them for good.

The readings are too large to copy. They need no copy as long as their format keeps its number.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from installer.hand_back import hand_back
from installer.host import acting_as, say

_FILES = ("state.db-wal", "state.db", "told.jsonl")
_SPOOL = "spool"


class Spare:
    """Take it and put it back only while the service is stopped."""

    def __init__(self, data_dir: Path) -> None:
        self._data = data_dir
        self._copy, self._failed = data_dir / "before-upgrade", data_dir / "failed-upgrade"

    def take(self) -> None:
        if self._data.is_dir():
            with self._as_owner():
                _copy(self._data, self._copy, _SPOOL)

    def put_back(self, has_uplink: bool) -> None:
        """It can be repeated after a power cut."""
        if not (self._copy / "state.db").exists():
            return
        with self._as_owner():
            draft = self._failed / "draft"
            _copy(self._data, self._failed)
            _copy(self._copy, draft)
            try:
                hand_back(draft / "state.db", self._failed / "state.db", has_uplink)
            except (sqlite3.Error, ValueError, LookupError) as error:
                say(f"Alarms are as before the upgrade, as the later ones cannot be read: {error}")
            for name in ("state.db-shm", *_FILES):
                if (draft / name).exists():
                    (draft / name).replace(self._data / name)
                else:
                    (self._data / name).unlink(missing_ok=True)
            draft.rmdir()
        say(f"The new version's own state is in {self._failed}, which you may delete.")

    def hand_back_spool(self, run_dir: Path) -> None:
        """A version that had one takes up what the failed one had acknowledged.

        Beside a version that has none it would grow outdated, and the next try would trust it.
        """
        if not (self._copy / _SPOOL).exists() and self._data.is_dir():
            with self._as_owner():
                (self._data / _SPOOL).unlink(missing_ok=True)
            for place in run_dir.glob("*.spool"):
                shutil.rmtree(place, ignore_errors=True)

    def readings_format(self) -> int:
        """0 if there is no such database."""
        address = f"{(self._data / 'readings.db').as_uri()}?mode=ro"
        try:
            with self._as_owner(), closing(sqlite3.connect(address, uri=True)) as db:
                return int(db.execute("PRAGMA user_version").fetchone()[0])
        except (OSError, sqlite3.Error):
            return 0

    def set_readings_aside(self) -> None:
        with self._as_owner():
            self._failed.mkdir(exist_ok=True)
            for path in list(self._data.glob("readings.db*")):
                path.replace(self._failed / path.name)
        say(f"The readings were converted, and are now in {self._failed}.")

    def discard(self) -> None:
        shutil.rmtree(self._copy, ignore_errors=True)

    @contextmanager
    def _as_owner(self) -> Iterator[None]:
        """So that the files stay the service's, and root follows no link that it has made."""
        folder, umask = self._data.stat(), os.umask(0o027)
        try:
            with acting_as(folder.st_uid, folder.st_gid):
                yield
        finally:
            os.umask(umask)


def _copy(source: Path, target: Path, *more: str) -> None:
    target.mkdir(exist_ok=True)
    for name in ("state.db-shm", *_FILES, *more):
        (target / name).unlink(missing_ok=True)
    for name in (*_FILES, *more):
        if (source / name).exists():
            shutil.copyfile(source / name, target / name)
    os.sync()

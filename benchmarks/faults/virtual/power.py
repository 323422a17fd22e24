"""A power cut: memory is emptied, and files fall back to what was last synced."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from offnorm.daemon import spool
from offnorm.store.buffer_writer import BufferWriter

PLAIN_FILES = "spool", "told.jsonl"  # state.db syncs every commit


class Power:
    def __init__(self, patches, folder, data_dir, memory):
        self._data_dir, self._memory, self._boot_id = data_dir, memory, folder / "boot_id"
        self._boot_id.write_text("0")
        self._durable = None  # by name, once a cut is coming
        patches.setattr(spool, "BOOT_ID", self._boot_id)
        real_commit = BufferWriter.commit

        def commit(writer, uptime_ms, synced=False):
            real_commit(writer, uptime_ms, synced)
            if synced and self._durable is not None:
                self._keep_readings()

        def fsync(descriptor):
            path = Path(f"/proc/self/fd/{descriptor}").readlink()
            if (
                self._durable is not None
                and (name := path.name.removesuffix(".new")) in PLAIN_FILES
            ):
                self._durable[name] = path.read_bytes()

        patches.setattr(BufferWriter, "commit", commit)
        patches.setattr(os, "fsync", fsync)

    def flush(self):
        """The system writes everything back, for the last time before the cut."""
        paths = (self._data_dir / name for name in PLAIN_FILES)
        self._durable = {path.name: path.read_bytes() for path in paths if path.exists()}
        self._keep_readings()

    def cut(self):
        """Call once the daemon has been killed."""
        for pattern in (*PLAIN_FILES, "readings.db*"):
            for path in list(self._data_dir.glob(pattern)):
                path.unlink()
        for name, content in self._durable.items():
            (self._data_dir / name).write_bytes(content)
        for place in list(self._memory.iterdir()):
            shutil.rmtree(place)
        self._boot_id.write_text(str(int(self._boot_id.read_text()) + 1))
        self._durable = None

    def _keep_readings(self):
        with closing(sqlite3.connect(self._data_dir / "readings.db")) as db:
            self._durable["readings.db"] = db.serialize()

"""The real daemon on a small disk of its own, with a wall clock of its own."""

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from offnorm.store.buffer import BufferReader
from offnorm.store.history import AlarmHistory
from tests.support.daemon import Daemon, patched

LIBFAKETIME = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "faketime/libfaketimeMT.so.1")
# libfaketime 0.9.10 shifts even a monotonic clock_nanosleep, which breaks time.sleep.
LAUNCHER = patched("import threading, time\ntime.sleep = threading.Event().wait")


def stored_readings(data_dir, machine):
    """Each signal's good readings, as (time, value)."""
    with BufferReader(data_dir) as buffer:
        names = [column.name for column in buffer.columns(machine)]
        found = {name: [] for name in names}
        for block in buffer.blocks(machine):
            columns = block.signals.tolist(), block.times.tolist(), block.values.tolist()
            for position, time, value in zip(*columns, strict=True):
                if value == value:
                    found[names[position]].append((time, value))
        assert not buffer.damaged_chunks
        return found


class SmallDisk:
    """A tmpfs at `path` that exists only in a mount namespace, so it needs no root and cannot be
    left behind. `enter` starts a command in there, and `outside` is the way in for plain files.
    """

    def __init__(self, path, mebibytes=32):
        self.path = Path(path)
        self.path.mkdir(parents=True)
        self._mebibytes = mebibytes
        script = f'mount -t tmpfs -o size={mebibytes}m offnorm-test "$0" && echo mounted && read _'
        self._holder = subprocess.Popen(
            ["unshare", "--map-root-user", "--mount", "sh", "-c", script, self.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline(), "a full disk needs user namespaces: see unshare(1)"
        pid = self._holder.pid
        self.enter = ["nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials"]
        self.outside = Path(f"/proc/{pid}/root{self.path.resolve()}")

    def close(self):
        self._holder.communicate()

    def fill(self):
        """To the last byte. Call it again to take whatever has been let go since."""
        assert shutil.disk_usage(self.outside).total == self._mebibytes << 20
        with (self.outside / "filler").open("ab", buffering=0) as filler:
            try:
                for _ in range(self._mebibytes + 2):
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def free(self):
        (self.outside / "filler").unlink(missing_ok=True)


class RiggedDaemon(Daemon):
    def __init__(self, folder, machines, gateway=""):
        assert LIBFAKETIME.exists(), "install Debian's libfaketime"
        self.disk = SmallDisk(Path(folder) / "disk")
        self._clock_file = Path(folder) / "clock"
        self._paused = False
        self.set_clock(0)
        super().__init__(folder, machines, gateway, data_dir=self.disk.path / "data")
        self.data_dir = self.disk.outside / "data"

    def __enter__(self):
        """Not yet started, so that the clock and the disk can be set first."""
        return self

    def __exit__(self, *_):
        self.kill()
        self.reboot()
        self.disk.close()

    def set_clock(self, offset_s):
        """How far the daemon's wall clock is from the true one. Its monotonic clock is true."""
        self.clock_offset_s = round(offset_s)
        draft = self._clock_file.with_suffix(".new")
        draft.write_text(f"{self.clock_offset_s:+d}\n")
        draft.replace(self._clock_file)

    def start(self, wait=True):
        faked = [
            f"LD_PRELOAD={LIBFAKETIME}",
            f"FAKETIME_TIMESTAMP_FILE={self._clock_file}",
            "FAKETIME_NO_CACHE=1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
            "FAKETIME_FORCE_MONOTONIC_FIX=0",  # or a wait for the GIL spins, and takes a whole core
            "NO_FAKE_STAT=1",
        ]
        return super().start(wait, [*self.disk.enter, "env", *faked, *LAUNCHER])

    def kill(self):
        super().kill()
        if self.process:  # libfaketime tidies up only on a clean exit
            for name in "faketime_shm", "sem.faketime_sem":
                Path(f"/dev/shm/{name}_{self.process.pid}").unlink(missing_ok=True)

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self._paused = True
        try:
            yield
        finally:
            self._paused = False
            self.process.send_signal(signal.SIGCONT)

    def committed(self, machine=None):
        with self._copy("state.db") as copy, AlarmHistory(copy) as history:
            return history.events(machine)

    def stored(self, machine):
        with self._copy("readings.db") as copy:
            return stored_readings(copy, machine)

    @contextlib.contextmanager
    def _copy(self, name):
        """SQLite cannot follow the way in, and recovering from a crash is the daemon's job."""
        assert self._paused or self.process.poll() is not None, "it is being written to"
        with tempfile.TemporaryDirectory() as copy:
            for part in name, f"{name}-wal":
                if (self.data_dir / part).exists():
                    shutil.copy(self.data_dir / part, copy)
            yield Path(copy)

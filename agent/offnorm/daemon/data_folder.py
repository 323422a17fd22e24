"""One daemon to a data folder, and a stand-in for a folder that cannot be written to."""

import fcntl
import logging
import os
import shutil
import sqlite3
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec.structs import replace

from offnorm.config.settings import MEBIBYTE, Gateway
from offnorm.control import stand_in_places, trusted
from offnorm.errors import OffnormError
from offnorm.store import told
from offnorm.store.files import Home
from offnorm.store.squaring import hand_over
from offnorm.store.state import StateStore
from offnorm.store.state_schema import FILE_NAME

log = logging.getLogger(__name__)

MOUNT_WAIT_S = 5.0
RETURN_RETRY_S = 600.0
STAND_IN_READINGS_BYTES = 4 * MEBIBYTE  # it is in memory


class DataFolder:
    """The locks are on the folders themselves, so they need no space and die with the process."""

    def __init__(self, data_dir: Path, cleanup: ExitStack) -> None:
        self._wanted, self._cleanup = data_dir, cleanup
        self._return_at, self._room_tried = 0.0, 0  # after a return that failed
        cause = _wait_for(data_dir)
        with suppress(OSError):
            self._lock(data_dir)
        left = next((place for place in stand_in_places(data_dir) if _holds_state(place)), None)
        if left:
            self._lock(left)
            cause = cause or self._return_from(left)
        self.path = (left or self._make_stand_in()) if cause else data_dir
        self._home = Home(self.path)
        self._refuge: Path | None = None
        cleanup.callback(self._leave_refuge)
        self.problem = cause and (
            f"The data folder {data_dir} cannot be used ({cause}). Watching goes on from "
            f"{self.path}, which a reboot empties; mount or repair the folder, or correct data_dir."
        )

    def adapt(self, gateway: Gateway) -> Gateway:
        if not self.problem:
            return gateway
        most = min(gateway.storage.max_bytes, STAND_IN_READINGS_BYTES)
        storage = replace(gateway.storage, max_bytes=most, min_free_bytes=None)
        return replace(gateway, data_dir=self.path, storage=storage)

    def outlived(self) -> bool:
        """Whether the data now belongs somewhere else."""
        return self._lost() or bool(self.problem and not _flaw(self._wanted) and self._may_return())

    def rescue(self, state: StateStore, failing: bool) -> bool:
        """If the folder has gone or takes no writes, has `state` go on in a stand-in."""
        if not (self._lost() or (failing and not self.problem)):
            return False
        log.warning("%s was deleted or mounted over, or takes no writes", self.path)
        try:
            state.relocate(refuge := self._make_stand_in(seeded=False))
        except (OSError, sqlite3.Error) as error:
            raise OffnormError(f"{self._wanted}: state.db could not be saved: {error}") from None
        self._refuge = refuge
        return True

    def _leave_refuge(self) -> None:
        """At once if it can be done, since the next thing may be a reboot."""
        if self._refuge and not _flaw(self._wanted):
            self._return_from(self._refuge)

    def _may_return(self) -> bool:
        """After a failure, only with time or with clearly more room: each try is a restart."""
        try:
            needed = sum(file.stat().st_size for file in self.path.glob(f"{FILE_NAME}*"))
            room = shutil.disk_usage(self._wanted).free
        except OSError:
            return False
        has_more = room - self._room_tried > needed / 4
        return room > needed and (has_more or time.monotonic() >= self._return_at)

    def _lost(self) -> bool:
        return self._home.is_gone() or not os.access(self.path, os.W_OK)

    def _lock(self, folder: Path) -> None:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._cleanup.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OffnormError(
                f"Another offnorm is already running on {self._wanted}; stop it first, "
                "or give this one a data_dir of its own."
            ) from None

    def _make_stand_in(self, seeded: bool = True) -> Path:
        for place in stand_in_places(self._wanted):
            with suppress(OSError):
                place.mkdir(mode=0o750)
                self._lock(place)
                for name in (FILE_NAME, f"{FILE_NAME}-wal", told.FILE_NAME) if seeded else ():
                    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                        shutil.copyfile(self._wanted / name, place / name)
                return place
        raise OffnormError(f"Neither {self._wanted} nor any stand-in for it can be written to.")

    def _return_from(self, stand_in: Path) -> str | None:
        try:
            self._room_tried = shutil.disk_usage(self._wanted).free
            with closing(StateStore(stand_in)) as state:
                _move(state, self._wanted)
        except (OSError, sqlite3.Error) as error:
            self._return_at = time.monotonic() + RETURN_RETRY_S
            return str(error)
        shutil.rmtree(stand_in)
        return None


def _holds_state(place: Path) -> bool:
    """A stand-in that a crash left without any is cleared away."""
    if trusted(place) and not (place / FILE_NAME).exists():
        shutil.rmtree(place, ignore_errors=True)
    return trusted(place)


def _flaw(folder: Path) -> str | None:
    try:
        folder.mkdir(mode=0o750, parents=True, exist_ok=True)
    except FileExistsError:
        return "it is not a folder, or is a link to nothing"
    except OSError as error:
        return str(error.strerror).lower()
    for path in (folder, *(folder / f"{FILE_NAME}{suffix}" for suffix in ("", "-wal", "-shm"))):
        if os.access(path, os.F_OK) and not os.access(path, os.R_OK | os.W_OK):
            return f"{path.name} is read-only to this user"
    return None


def _wait_for(folder: Path) -> str | None:
    """A folder that shows no state may be about to be mounted, and that state is worth a wait."""
    deadline = time.monotonic() + MOUNT_WAIT_S
    while (flaw := _flaw(folder)) and time.monotonic() < deadline:
        if os.access(folder / FILE_NAME, os.R_OK):
            break
        time.sleep(0.2)
    return flaw


def _move(state: StateStore, folder: Path) -> None:
    """A folder with a past of its own keeps it."""
    if (folder / FILE_NAME).exists():
        with closing(StateStore(folder)) as there:
            if there.identity == state.identity and there.commits > state.commits:
                return
            if there.identity != state.identity and not there.set_aside_as:
                hand_over(state, there)
                return
    state.copy_to(folder)

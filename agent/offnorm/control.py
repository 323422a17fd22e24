"""Talking to a running daemon through the Unix socket in its data folder."""

import os
import socket
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from offnorm.alarms.orders import Order, OrderResult
from offnorm.errors import OffnormError
from offnorm.status import Status

SOCKET_NAME = "control.sock"
_IN_MEMORY = ("/run/offnorm", "/dev/shm", "/tmp")

Question = Literal["status", "flush", "save", "reload", "ping"]
Request = Order | Question
Answer = TypeVar("Answer")


@contextmanager
def socket_address(data_dir: Path) -> Iterator[str]:
    """By way of the open folder, because a socket's path may have only 107 bytes."""
    folder = os.open(data_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{SOCKET_NAME}"
    finally:
        os.close(folder)


def stand_in_places(data_dir: Path) -> list[Path]:
    """Where a daemon may work while its data folder cannot be written to."""
    name = f"offnorm-{zlib.crc32(os.fsencode(data_dir.absolute())):08x}"
    return [Path(parent, name) for parent in _IN_MEMORY]


def trusted(place: Path) -> bool:
    """Whether this folder exists, and no stranger can have made it."""
    try:
        own, parent = place.lstat(), place.parent.stat()
    except OSError:
        return False
    private = own.st_uid == os.geteuid() or not parent.st_mode & stat.S_IWOTH
    return stat.S_ISDIR(own.st_mode) and private


def working_folder(data_dir: Path) -> Path:
    return next(filter(trusted, stand_in_places(data_dir)), data_dir)


def ask_status(data_dir: Path) -> Status | None:
    """None when no daemon runs."""
    return _ask(data_dir, "status", Status)


def is_running(data_dir: Path) -> bool:
    return _ask(data_dir, "ping", OrderResult) is not None


def ask_to_flush(data_dir: Path) -> None:
    """Have the daemon, if one runs, commit the readings that it holds."""
    _ask(data_dir, "flush", OrderResult)


def ask_to_save(data_dir: Path) -> None:
    """Have the daemon, if one runs, commit its baselines as they are now."""
    _ask(data_dir, "save", OrderResult)


def give_order(data_dir: Path, order: Order | Literal["reload"]) -> OrderResult:
    if (result := _ask(data_dir, order, OrderResult)) is None:
        raise OffnormError(f"No daemon is running on {data_dir}; start it, then try again.")
    return result


def patience_s(request: Request) -> int:
    return 120 if request == "reload" else 20


def _ask(data_dir: Path, request: Request, answer: type[Answer]) -> Answer | None:
    data_dir = working_folder(data_dir)
    path = data_dir / SOCKET_NAME
    try:
        with socket_address(data_dir) as address, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(patience_s(request))
            connection.connect(address)
            connection.sendall(msgspec.json.encode(request) + b"\n")
            with connection.makefile("rb") as stream:
                return msgspec.json.decode(stream.read(), type=answer)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        return None
    except PermissionError:
        raise OffnormError(
            f"{path}: permission denied; run this as root or in the service's group."
        ) from None
    except (OSError, msgspec.DecodeError) as error:
        raise OffnormError(f"{path}: the daemon did not answer ({error}).") from None

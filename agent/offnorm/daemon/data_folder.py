"""One daemon to a data folder."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from offnorm.errors import InputError, OffnormError


@contextmanager
def claim(data_dir: Path) -> Iterator[None]:
    """The lock is on the folder itself, so it needs no disk space and dies with the process."""
    try:
        data_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        folder = os.open(data_dir, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(
            f"gateway.toml: data_dir: cannot use {data_dir} ({error.strerror}); "
            "name a folder that this user may write to."
        ) from None
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise OffnormError(
                f"Another offnorm is already running on {data_dir}; stop it first, "
                "or give this one a data_dir of its own."
            ) from None
        yield
    finally:
        os.close(folder)

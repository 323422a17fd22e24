"""Plain files that may be deleted, or lose power, at any moment."""

import os
from pathlib import Path


def file_identity(path: Path) -> int | None:
    """Changes when the file is deleted or replaced, which whoever has it open does not notice."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev << 64 | status.st_ino


class Home:
    """A folder as it was at first. One that is mounted over it later has files of its own."""

    def __init__(self, path: Path) -> None:
        self._path, self._identity = path, file_identity(path)

    def is_gone(self) -> bool:
        return file_identity(self._path) != self._identity


def replace_file(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{path.name}.new")
    draft.touch(0o640)
    draft.write_bytes(content)
    move_into_place(draft, path)


def move_into_place(draft: Path, path: Path) -> None:
    """So that a power cut leaves the old file or the new one, whole."""
    _sync(draft)
    draft.replace(path)
    _sync(path.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

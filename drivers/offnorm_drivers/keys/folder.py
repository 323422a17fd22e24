"""Keys that name a file."""

import os
import stat
from dataclasses import dataclass
from pathlib import Path

from offnorm_drivers.keys import values

CREDENTIAL = "credential:"


@dataclass(frozen=True)
class Folder:
    """The config folder, from which relative paths start."""

    path: Path
    live: bool = True  # False for a replay, which needs no source, address or file

    def resolve(self, value: object) -> Path:
        written = values.line(value)
        if written.startswith("~"):
            raise ValueError('"~" differs for each user who runs a command; write the full path')
        return self.path / written

    def file(self, value: object, *, secret: bool = False) -> Path:
        if isinstance(value, str) and value.startswith(CREDENTIAL):
            # Only the service has it, and its lack must stop one connection and no more.
            return credentials_directory() / values.topic_level(value.removeprefix(CREDENTIAL))
        path = self.resolve(value)
        if self.live and _is_missing(path):
            found = "names no file" if secret else f"there is no file {path}"
            raise ValueError(f"{found}; write a full path, or one that starts in {self.path}")
        return path

    def secret_file(self, value: object) -> Path:
        """As `file`, but the value is never shown, in case it is the secret itself."""
        if not isinstance(value, str) or not value.isprintable() or value != value.strip():
            raise ValueError('is not a path; write one in quotes, such as "secrets/uplink"')
        return self.file(value, secret=True)


def credentials_directory() -> Path:
    return Path(os.environ.get("CREDENTIALS_DIRECTORY", "/run/credentials/offnorm.service"))


def _is_missing(path: Path) -> bool:
    try:
        return not stat.S_ISREG(path.stat().st_mode)  # is_file() hides a denial from Python 3.14 on
    except PermissionError:
        return False  # the service may see what an operator may not
    except OSError:
        return True

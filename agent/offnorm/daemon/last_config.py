"""The last config that was accepted, for a start that finds the files refused."""

import logging
import os
import pickle
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from offnorm.config.settings import SERVICE_DATA_DIR, Gateway
from offnorm.daemon.settings_reader import read_settings
from offnorm.errors import OffnormError
from offnorm.store.files import replace_file
from offnorm.version import VERSION

log = logging.getLogger(__name__)

FILE_NAME = "last-good-config"
_DATA_DIR = re.compile(r"""^\W*data_dir\s*=\s*["']([^"'\n\0]+)""", re.MULTILINE)


def read_or_recall(config_dir: Path) -> tuple[Gateway, OffnormError | None]:
    """The settings to run and, if they are the last good ones, why the files were refused."""
    try:
        return read_settings(config_dir), None
    except OffnormError as refusal:
        if not (kept := LastConfig(config_dir).load(_likely_data_dirs(config_dir))):
            raise
        return kept, refusal


class LastConfig:
    """It holds settings as they were read, so only the version that wrote it can use it."""

    def __init__(self, config_dir: Path) -> None:
        self._heading = os.fsencode(f"offnorm {VERSION} {config_dir.resolve()}\n")
        # The service's own folder can be found even if gateway.toml no longer names one.
        self._service_dir = os.environ.get("STATE_DIRECTORY", "").partition(":")[0]

    def save(self, gateway: Gateway) -> bool:
        """False if it has to be tried again."""
        content = self._heading + pickle.dumps(gateway)
        try:
            for path in self._paths([gateway.data_dir]):
                if _own_content(path) != content:
                    replace_file(path, content)
        except OSError as error:
            log.debug("cannot keep the config: %s", error)
            return False
        return True

    def exists(self, gateway: Gateway) -> bool:
        return all(os.access(path, os.F_OK) for path in self._paths([gateway.data_dir]))

    def load(self, data_dirs: Iterable[Path]) -> Gateway | None:
        for path in self._paths([*data_dirs, SERVICE_DATA_DIR]):
            if (content := _own_content(path)).startswith(self._heading):
                with suppress(Exception):  # damage can make unpickling raise anything
                    if isinstance(gateway := pickle.loads(content[len(self._heading) :]), Gateway):
                        return gateway
        return None

    def release(self, gateway: Gateway) -> None:
        """After a clean stop, whoever starts it by hand is there to see a refusal."""
        if not self._service_dir and "NOTIFY_SOCKET" not in os.environ:
            with suppress(OSError):
                (gateway.data_dir / FILE_NAME).unlink()

    def _paths(self, folders: list[Path]) -> list[Path]:
        service = [Path(self._service_dir)] if self._service_dir else []
        return [folder / FILE_NAME for folder in dict.fromkeys([*service, *folders])]


def _likely_data_dirs(config_dir: Path) -> list[Path]:
    """For a gateway.toml that may not even be TOML."""
    named = []
    with suppress(OSError):
        if (path := config_dir / "gateway.toml").is_file():
            named = _DATA_DIR.findall(path.read_text(errors="replace"))
    return [config_dir.absolute() / name for name in (*named, "data")]


def _own_content(path: Path) -> bytes:
    """Unpickling runs code, so a file that anyone else could have written counts as empty."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
            return file.read() if private else b""
    except OSError:
        return b""

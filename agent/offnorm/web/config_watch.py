"""The config on disk, which gives the live charts their limits, read again when it is edited."""

from contextlib import suppress
from pathlib import Path

from offnorm.config.load import load_gateway
from offnorm.config.settings import Gateway
from offnorm.errors import InputError


class ConfigWatch:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._stamps: object = None
        self._follow()

    def notices(self, running_hash: str | None) -> list[str]:
        self._follow()
        if self.problem:
            return [self.problem]
        if running_hash and running_hash != self.gateway.config_hash:
            return ["The daemon runs another config than is on disk. Charts follow the disk."]
        return []

    def _follow(self) -> None:
        if self._stamps == (stamps := self._read_stamps()):
            return
        self.problem: str | None = None
        try:
            self.gateway = load_gateway(self._folder)
        except InputError as error:
            first = str(error).partition("\n")[0]
            self.problem = (
                f"The charts lack fixed limits, because the config does not load: {first}"
            )
            self.gateway = Gateway(name=self._name)
        self._stamps = stamps

    def _read_stamps(self) -> dict[Path, int]:
        stamps = {}
        for path in (*self._folder.glob("*.toml"), *self._folder.glob("*/*.toml")):
            with suppress(OSError):  # loading says what is wrong with it
                stamps[path] = path.stat().st_ctime_ns
        return stamps

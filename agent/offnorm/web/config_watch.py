"""The config on disk, which gives the live charts their limits, read again when it is edited."""

from contextlib import suppress
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from offnorm.config.load import load_gateway
from offnorm.config.settings import Gateway, Machine
from offnorm.errors import InputError


class Config(NamedTuple):
    gateway: Gateway
    problem: str | None = None

    def notices(self, running_hash: str | None) -> list[str]:
        if self.problem:
            return [self.problem]
        if running_hash and running_hash != self.gateway.config_hash:
            return ["The daemon runs another config than is on disk. Charts follow the disk."]
        return []

    def machine(self, name: str) -> Machine:
        configured = (machine for machine in self.gateway.machines if machine.name == name)
        return next(configured, Machine(name=name, signals=()))


class ConfigWatch:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._lock = Lock()  # a page asks several questions at once
        self._stamps = self._read_stamps()
        self._config = self._load()

    def current(self) -> Config:
        with self._lock:
            if self._stamps != (stamps := self._read_stamps()):
                self._config, self._stamps = self._load(), stamps
            return self._config

    def _load(self) -> Config:
        try:
            return Config(load_gateway(self._folder))
        except InputError as error:
            first = str(error).partition("\n")[0]
            problem = f"The charts lack fixed limits, because the config does not load: {first}"
            return Config(Gateway(name=self._name), problem)

    def _read_stamps(self) -> dict[Path, int]:
        stamps = {}
        for path in (*self._folder.glob("*.toml"), *self._folder.glob("*/*.toml")):
            with suppress(OSError):  # loading says what is wrong with it
                stamps[path] = path.stat().st_ctime_ns
        return stamps

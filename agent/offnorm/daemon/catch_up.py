"""Hands stored readings to the machines that are recovering, a page at a time."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from offnorm.daemon.footprint import release_free_memory
from offnorm.engine.monitor import Monitor
from offnorm.errors import OffnormError
from offnorm.store.buffer import BufferReader
from offnorm_drivers.block import Block


class _Reading(NamedTuple):
    monitor: Monitor
    unjudged: Iterator[tuple[Block, int]]


class CatchUp:
    """Without the buffer, the readings since each checkpoint are only a gap."""

    def __init__(self, data_dir: Path) -> None:
        self.through: dict[str, int] = {}  # the last chunk that each recovering machine holds
        self._data_dir = data_dir
        self._readers: list[BufferReader] = []
        self._readings: dict[str, _Reading] = {}

    def __bool__(self) -> bool:
        return bool(self._readings)

    def plan(self, monitors: Mapping[str, Monitor], last_chunk: int, now: int) -> None:
        """Call with every reading committed, at the start and whenever monitors were replaced."""
        recovering = {name: monitor for name, monitor in monitors.items() if monitor.recovering}
        self.through = {name: self.through.get(name, last_chunk) for name in recovering}
        self._readings = {
            name: one for name, one in self._readings.items() if one.monitor is monitors.get(name)
        }
        if not (new := {n: m for n, m in recovering.items() if n not in self._readings}):
            return
        with suppress(OffnormError, sqlite3.Error):
            self._readers.append(reader := BufferReader(self._data_dir))
            backlogs = reader.backlogs([m.machine for m in new.values()], self.through)
            self._readings |= {name: _Reading(new[name], pages) for name, pages in backlogs.items()}
        for name in new.keys() - self._readings.keys():
            self._end(new[name], now)

    def work(self, now: int) -> None:
        if self._readings:
            self._next_page(next(iter(self._readings)), now)
        if self._readers and not self._readings:
            self.close()
            release_free_memory()

    def finish(self, machine: str, now: int) -> None:
        while machine in self._readings:
            self._next_page(machine, now)

    def close(self) -> None:
        while self._readers:
            self._readers.pop().close()

    def _next_page(self, machine: str, now: int) -> None:
        monitor, unjudged = self._readings[machine]
        if page := next(unjudged, None):
            block, self.through[machine] = page
            monitor.recover(block, now)
        else:
            del self._readings[machine]
            self._end(monitor, now)

    def _end(self, monitor: Monitor, now: int) -> None:
        del self.through[monitor.machine.name]
        monitor.end_recovery(now)

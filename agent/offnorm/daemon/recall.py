"""The latest stored readings, by which a driver knows a repeated message after a restart."""

import sqlite3
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from offnorm.errors import OffnormError
from offnorm.store.buffer import LATEST, BufferReader
from offnorm.times import MINUTE
from offnorm_drivers.driver import Clock, Latest

MOST_READINGS = 1_000_000  # past these it looks no further back, so that a start stays quick


def latest_stored(
    data_dir: Path, clock: Clock, machine: str, signals: Collection[int], within_ms: int
) -> Latest:
    found: dict[int, tuple[int, float]] = {}
    now, until, span, seen = clock(), LATEST, MINUTE // 4, 0
    with suppress(OffnormError, sqlite3.Error), BufferReader(data_dir) as reader:
        while until >= now - within_ms and seen < MOST_READINGS and set(signals) - found.keys():
            since = now - min(span, within_ms)
            earlier: dict[int, tuple[int, float]] = {}
            for block in reader.blocks(machine, since, until):
                last = block.latest()
                readings = zip(last.times.tolist(), last.values.tolist(), strict=True)
                earlier.update(zip(last.signals.tolist(), readings, strict=True))
                seen += len(block)
            found, until, span = earlier | found, since - 1, span * 2
    return {signal: found[signal] for signal in signals if signal in found}

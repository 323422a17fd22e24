"""Reading readings.db, from any process."""

import logging
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from offnorm.config.settings import Machine
from offnorm.store import chunks
from offnorm.store.chunks import Band, Column
from offnorm.store.database import open_for_reading
from offnorm_drivers.block import Block

log = logging.getLogger(__name__)

EARLIEST, LATEST = -(2**62), 2**62
PAGE_READINGS = 20_000

Decoded = TypeVar("Decoded")
Positions = dict[int, NDArray[np.intp]]  # by layout, where each of its signals goes


class BufferReader:
    """Each chunk is fetched in a query of its own, so a slow reader never holds up the writer."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / chunks.FILE_NAME
        self._db = open_for_reading(self._path, chunks.MIGRATIONS)
        self.damaged_chunks = 0
        self._layouts: dict[str, dict[int, tuple[Column, ...]]] = {}
        query = "SELECT id, machine, signals FROM layouts ORDER BY id DESC"
        for layout, machine, signals in self._db.execute(query):
            columns = msgspec.json.decode(signals, type=tuple[Column, ...])
            self._layouts.setdefault(machine, {})[layout] = columns

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    def machines(self) -> list[str]:
        return sorted(self._layouts)

    def columns(self, machine: str) -> list[Column]:
        """Today's signals in config order, then earlier ones. Blocks and bands use this order.

        What a signal read in other units is a column of its own, such as "pressure (bar)".
        """
        return self._arrange(machine)[0]

    def names_at(self, machine: str, time: int) -> dict[str, str]:
        """Each signal of that time, to the name of the column that holds its readings."""
        layouts = self._layouts.get(machine, {})
        found = self._db.execute(
            "SELECT layout FROM chunks WHERE last >= ? AND NOT band"
            f" AND layout IN ({', '.join(map(str, layouts))}) ORDER BY last LIMIT 1",
            [time],
        ).fetchone()
        if (layout := found[0] if found else next(iter(layouts), None)) is None:
            return {}
        columns, positions = self._arrange(machine)
        places = zip(layouts[layout], positions[layout], strict=True)
        return {own.name: columns[place].name for own, place in places}

    def chunk_count(self, machine: str, since: int = EARLIEST, until: int = LATEST) -> int:
        return len(self._find(machine, since, until, band=False))

    def blocks(self, machine: str, since: int = EARLIEST, until: int = LATEST) -> Iterator[Block]:
        """Readings in order of time, in pages that never split one time."""
        return self._blocks(machine, since, until, self._arrange(machine)[1])

    def blocks_as_configured(self, machine: Machine, since: int, until: int) -> Iterator[Block]:
        """As `blocks`, but by today's positions, and without what meant something else then."""
        pages = self._blocks(machine.name, since, until, self._positions_today(machine))
        return (page.take(page.signals >= 0) for page in pages)

    def _blocks(
        self, machine: str, since: int, until: int, positions: Positions
    ) -> Iterator[Block]:
        found = self._find(machine, since, until, band=False)
        held: list[Block] = []
        count = 0
        for index, (chunk, layout, _) in enumerate(found):
            if block := self._load(chunk, partial(chunks.decode_block, machine)):
                block = replace(block, signals=positions[layout][block.signals])
                held.append(block.take((block.times >= since) & (block.times <= until)))
                count += len(block)
            following = found[index + 1][2] if index + 1 < len(found) else LATEST
            if held and (count >= PAGE_READINGS or following == LATEST):
                page = Block.join(held)
                page = page.take(np.argsort(page.times, kind="stable"))
                # Late readings make chunks overlap, so only what precedes the next one is final.
                final = int(np.searchsorted(page.times, following))
                held, count = [page.take(slice(final, None))], 0
                if final:
                    yield page.take(slice(final))

    def bands(self, machine: str, since: int = EARLIEST, until: int = LATEST) -> Iterator[Band]:
        columns, positions = self._arrange(machine)
        width = len(columns)
        for chunk, layout, time in self._find(machine, since, until, band=True):
            if stored := self._load(chunk, partial(chunks.decode_band, time)):
                blank = np.full(width, np.nan)
                band = Band(time, blank, blank.copy(), np.zeros(width, np.int64))
                at = positions[layout]
                band.low[at], band.high[at] = stored.low, stored.high
                band.candidates[at] = stored.candidates
                yield band

    def backlogs(
        self, machines: Sequence[Machine], learned_through: dict[str, int]
    ) -> dict[str, Iterator[tuple[Block, int]]]:
        """For each machine that has any, the pages stored after its baselines were.

        With each page comes the last chunk in it.
        """
        owners = {layout: m.name for m in machines for layout in self._layouts.get(m.name, {})}
        waiting: dict[str, list[tuple[int, int]]] = {}
        query = "SELECT id, layout FROM chunks WHERE id > ? AND NOT band ORDER BY id"
        for chunk, layout in self._db.execute(
            query, [min(learned_through.values(), default=LATEST)]
        ):
            if layout in owners and chunk > learned_through.get(owners[layout], LATEST):
                waiting.setdefault(owners[layout], []).append((chunk, layout))
        return {m.name: self._backlog(m, waiting[m.name]) for m in machines if m.name in waiting}

    def _backlog(
        self, machine: Machine, waiting: list[tuple[int, int]]
    ) -> Iterator[tuple[Block, int]]:
        positions = self._positions_today(machine)
        page: list[Block] = []
        count = last = 0
        for chunk, layout in waiting:
            if not (block := self._load(chunk, partial(chunks.decode_block, machine.name))):
                continue
            block = replace(block, signals=positions[layout][block.signals])
            if not (block := block.take(block.signals >= 0)):
                continue
            stepped_back = bool(page) and block.times.max() < page[-1].times.max()
            if stepped_back or count >= PAGE_READINGS:
                yield Block.join(page), last
                page, count = [], 0
            page.append(block)
            count, last = count + len(block), chunk
        if page:
            yield Block.join(page), last

    def _positions_today(self, machine: Machine) -> Positions:
        today = {
            (signal.name, meaning): position
            for position, signal in enumerate(machine.signals)
            for meaning in (signal.meaning, signal.former_meaning)
        }
        return {
            layout: np.array([today.get((c.name, c.meaning), -1) for c in columns])
            for layout, columns in self._layouts.get(machine.name, {}).items()
        }

    def _arrange(self, machine: str) -> tuple[list[Column], Positions]:
        """The columns, and where each layout's signals go among them."""
        columns: list[Column] = []
        namesakes: dict[str, list[int]] = {}
        positions = {}
        for layout, stored in self._layouts.get(machine, {}).items():
            places = []
            for column in stored:
                known = namesakes.setdefault(column.name, [])
                place = next((at for at in known if column.reads_like(columns[at])), len(columns))
                if place == len(columns):
                    name = _earlier_name(column, columns) if known else column.name
                    columns.append(msgspec.structs.replace(column, name=name))
                    known.append(place)
                elif not columns[place].units:  # so that it cannot take in two other units
                    columns[place] = msgspec.structs.replace(columns[place], units=column.units)
                places.append(place)
            positions[layout] = np.array(places, np.intp)
        return columns, positions

    def _find(self, machine: str, since: int, until: int, band: bool) -> list[tuple[int, int, int]]:
        layouts = ", ".join(map(str, self._layouts.get(machine, {})))
        return self._db.execute(
            "SELECT id, layout, first FROM chunks"
            " WHERE last BETWEEN :since AND :until + (SELECT max(longest) FROM layouts)"
            f" AND first <= :until AND band = :band AND layout IN ({layouts}) ORDER BY first, id",
            {"since": since, "until": until, "band": band},
        ).fetchall()

    def _load(self, chunk: int, decode: Callable[[bytes], Decoded]) -> Decoded | None:
        try:
            row = self._db.execute("SELECT body FROM chunks WHERE id = ?", [chunk]).fetchone()
            return decode(row[0]) if row else None  # retention may have taken it meanwhile
        except (zlib.error, sqlite3.Error) as error:
            self.damaged_chunks += 1
            if self.damaged_chunks == 1:
                log.warning("%s: damaged readings are left out: %s", self._path, error)
            return None


def _earlier_name(column: Column, taken: list[Column]) -> str:
    name, names = f"{column.name} ({column.units or 'earlier'})", {other.name for other in taken}
    while name in names:
        name += "'"
    return name

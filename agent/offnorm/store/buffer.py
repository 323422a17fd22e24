"""Reading readings.db, from any process."""

import logging
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, cast

import msgspec
import numpy as np
from numpy.typing import NDArray

from offnorm.config.settings import Machine
from offnorm.store import chunks, old_chunks
from offnorm.store.chunks import BUCKETS, COMMITS, RANGES, Body, Column, Kind, Part, Table, part_of
from offnorm.store.coding import decode_fresh, decode_packed, decode_table
from offnorm.store.database import open_for_reading
from offnorm.store.losses import Span, losses
from offnorm_drivers.block import Block

log = logging.getLogger(__name__)

EARLIEST, LATEST = -(2**62), 2**62
PAGE_READINGS = 15_000
BACKLOG_READINGS = 4_000  # judged at once after a crash, which sets the daemon's peak

Decoded = TypeVar("Decoded")
Positions = dict[int, NDArray[np.intp]]  # by layout, where each of its signals goes

# A fresh chunk may be packed, and gone, a moment later. So it is taken as it is found.
_ENTRIES = (
    f"SELECT id, layout, band, first, last, CASE band WHEN {Kind.FRESH} THEN body END FROM chunks"
)


class _Entry(NamedTuple):
    chunk: int
    layout: int
    kind: int
    first: int
    last: int
    body: bytes | None


class BufferReader:
    """Each chunk is fetched on its own, so a slow reader never holds up the writer."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / chunks.FILE_NAME
        self._db = open_for_reading(self._path, chunks.MIGRATIONS)
        self.damaged_chunks = 0
        self._arranged: dict[str, tuple[list[Column], Positions]] = {}
        self._layouts: dict[str, dict[int, str]] = {}  # as JSON, which takes less memory
        query = "SELECT id, machine, signals FROM layouts ORDER BY id DESC"
        for layout, machine, signals in self._db.execute(query):
            self._layouts.setdefault(machine, {})[layout] = signals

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
            f"SELECT layout FROM chunks WHERE last >= ? AND band != {Kind.OLD_BAND}"
            f" AND layout IN ({', '.join(map(str, layouts))}) ORDER BY last LIMIT 1",
            [time],
        ).fetchone()
        if (layout := found[0] if found else next(iter(layouts), None)) is None:
            return {}
        columns, positions = self._arrange(machine)
        places = zip(_columns(layouts[layout]), positions[layout], strict=True)
        return {own.name: columns[place].name for own, place in places}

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
        found = self._find(machine, since, until, Kind.OLD_BAND)
        held: list[Block] = []
        count = 0
        for index, entry in enumerate(found):
            if block := self._load(entry, partial(_readings, machine)):
                block = replace(block, signals=positions[entry.layout][block.signals])
                if entry.first < since or entry.last > until:
                    block = block.take((block.times >= since) & (block.times <= until))
                held.append(block)
                count += len(block)
            following = found[index + 1].first if index + 1 < len(found) else LATEST
            if held and (count >= PAGE_READINGS or following == LATEST):
                page = Block.join(held)
                page = page.take(np.argsort(page.times, kind="stable"))
                # Late readings make chunks overlap, so only what precedes the next one is final.
                final = int(np.searchsorted(page.times, following))
                held, count = [page.take(slice(final, None))], 0
                if final:
                    yield page.take(slice(final))

    def ranges(self, machine: str, signals: Collection[int], since: int, until: int) -> Table:
        """What was expected of some signals, in the stretches that reach into a span, in order."""
        places, tables = self._places(machine, signals), []
        earliest = since - old_chunks.BAND_HOLDS_MS
        for entry in self._find(machine, earliest, until, Kind.OLD_READINGS):
            if (table := self._load(entry, _ranges)) is not None:
                tables.append(_renumbered(table, "signal", places[entry.layout]))
        table = chunks.joined(tables, RANGES)
        (inside,) = np.nonzero((table["time"] + table["span"] >= since) & (table["time"] <= until))
        return table.take(inside[table["time"][inside].argsort(kind="stable")])

    def losses(self, machine: str, since: int, until: int) -> list[Span]:
        return losses(self._db, machine, since, until)

    def summaries(
        self, machine: str, signals: Collection[int], rates: Collection[int], since: int, until: int
    ) -> tuple[Table, list[tuple[int, int]]]:
        """Some signals' buckets in order of time, and the spans of the chunks that have none.

        `rates` are those of the signals whose rates are wanted too.
        """
        places, counted = self._places(machine, signals), self._places(machine, rates)
        charts = {
            layout: np.column_stack([2 * own, 2 * counted[layout] + 1]).ravel()
            for layout, own in places.items()
        }
        counters = {
            layout: set(np.flatnonzero(own >= 0).tolist()) for layout, own in counted.items()
        }
        tables, lacking = [], []
        for entry in self._find(machine, since, until, Kind.OLD_BAND):
            summary = partial(_summary, counters[entry.layout])
            if entry.kind != Kind.PACKED or (table := self._load(entry, summary)) is None:
                lacking.append((entry.first, entry.last))
            else:
                tables.append(_renumbered(table, "chart", charts[entry.layout]))
        table = chunks.joined(tables, BUCKETS)
        return table.take(table["first"].argsort(kind="stable")), lacking

    def backlogs(
        self, machines: Sequence[Machine], learned_through: dict[str, int]
    ) -> dict[str, Iterator[tuple[Block, int]]]:
        """For each machine that has any, the pages stored after its baselines were.

        With each page comes the last chunk in it.
        """
        self._db.execute("PRAGMA cache_size = -64")  # each chunk is read once, and in the daemon
        owners = {layout: m.name for m in machines for layout in self._layouts.get(m.name, {})}
        waiting: dict[str, list[_Entry]] = {}
        query = f"{_ENTRIES} WHERE id > ? AND band != {Kind.OLD_BAND} ORDER BY id"
        rows = self._db.execute(query, [min(learned_through.values(), default=LATEST)])
        for entry in map(_Entry._make, rows):
            if (name := owners.get(entry.layout)) and entry.chunk > learned_through.get(
                name, LATEST
            ):
                waiting.setdefault(name, []).append(entry)
        return {
            m.name: self._backlog(self._commits(m, waiting[m.name], learned_through[m.name]))
            for m in machines
            if m.name in waiting
        }

    def _commits(
        self, machine: Machine, waiting: list[_Entry], after: int
    ) -> Iterator[tuple[int, Block]]:
        positions = self._positions_today(machine)
        for entry in waiting:
            for chunk, block in self._load(entry, partial(_commits, machine.name)) or ():
                block = replace(block, signals=positions[entry.layout][block.signals])
                if chunk > after and (block := block.take(block.signals >= 0)):
                    yield chunk, block

    @staticmethod
    def _backlog(commits: Iterator[tuple[int, Block]]) -> Iterator[tuple[Block, int]]:
        page: list[Block] = []
        count = last = 0
        for chunk, block in commits:
            stepped_back = bool(page) and block.times.max() < page[-1].times.max()
            if stepped_back or count >= BACKLOG_READINGS:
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
            layout: np.array([today.get((c.name, c.meaning), -1) for c in _columns(stored)])
            for layout, stored in self._layouts.get(machine.name, {}).items()
        }

    def _arrange(self, machine: str) -> tuple[list[Column], Positions]:
        """The columns, and where each layout's signals go among them."""
        if machine in self._arranged:
            return self._arranged[machine]
        columns: list[Column] = []
        namesakes: dict[str, list[int]] = {}
        positions = {}
        for layout, stored in self._layouts.get(machine, {}).items():
            places = []
            for column in _columns(stored):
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
        self._arranged[machine] = columns, positions
        return columns, positions

    def _places(self, machine: str, wanted: Collection[int]) -> Positions:
        """As `_arrange` has them, but -1 for the signals that are not wanted."""
        positions = self._arrange(machine)[1].items()
        return {layout: np.where(np.isin(own, list(wanted)), own, -1) for layout, own in positions}

    def _find(self, machine: str, since: int, until: int, but_for: Kind) -> list[_Entry]:
        layouts = ", ".join(map(str, self._layouts.get(machine, {})))
        rows = self._db.execute(
            f"{_ENTRIES} WHERE last BETWEEN :since AND :until + (SELECT max(longest) FROM layouts)"
            f" AND first <= :until AND band != :kind AND layout IN ({layouts}) ORDER BY first, id",
            {"since": since, "until": until, "kind": but_for},
        )
        return list(map(_Entry._make, rows))

    def _load(self, entry: _Entry, decode: Callable[[_Entry, Body], Decoded]) -> Decoded | None:
        try:
            if entry.body is not None:
                return decode(entry, entry.body)
            with self._db.conn.blobopen("chunks", "body", entry.chunk, readonly=True) as body:
                return decode(entry, cast(Body, body))
        except (*chunks.DAMAGE, sqlite3.Error) as error:
            if not str(error).startswith("no such rowid"):  # retention may have taken it meanwhile
                self.damaged_chunks += 1
                if self.damaged_chunks == 1:
                    log.warning("%s: damaged readings are left out: %s", self._path, error)
            return None


def _columns(layout: str) -> tuple[Column, ...]:
    return msgspec.json.decode(layout, type=tuple[Column, ...])


def _readings(machine: str, entry: _Entry, body: Body) -> Block | None:
    if entry.kind == Kind.OLD_READINGS:
        return old_chunks.decode_block(machine, body[:])
    if not (part := part_of(body, Part.READINGS)):
        return None
    if entry.kind == Kind.PACKED:
        return decode_packed(machine, part)
    return decode_fresh(machine, [part])[0]


def _commits(machine: str, entry: _Entry, body: Body) -> list[tuple[int, Block]]:
    """The readings as they were committed, each lot with the id that its chunk had then."""
    if not (block := _readings(machine, entry, body)):
        return []
    if entry.kind != Kind.PACKED:
        return [(entry.chunk, block)]
    commits = decode_table(part_of(body, Part.COMMITS), COMMITS)
    ends = zip(commits.tolist(), commits["readings"].cumsum().tolist(), strict=True)
    return [(chunk, block.take(slice(end - size, end))) for (chunk, size), end in ends]


def _ranges(entry: _Entry, body: Body) -> Table | None:
    if entry.kind == Kind.OLD_BAND:
        return old_chunks.decode_band(entry.first, body[:])
    return decode_table(part, RANGES) if (part := part_of(body, Part.RANGES)) else None


def _summary(counters: set[int], _: _Entry, body: Body) -> Table | None:
    if counters:
        part = part_of(body, Part.COUNTERS)
        if not (part and counters.issubset(decode_table(part, chunks.COUNTERS).tolist())):
            return None
    return decode_table(part, BUCKETS) if (part := part_of(body, Part.SUMMARY)) else None


def _renumbered(table: Table, column: str, places: NDArray[np.intp]) -> Table:
    """Without the rows whose place is negative."""
    new = places[table[column]]
    table = table.compress(new >= 0)
    table[column] = new[new >= 0]
    return table


def _earlier_name(column: Column, taken: list[Column]) -> str:
    name, names = f"{column.name} ({column.units or 'earlier'})", {other.name for other in taken}
    while name in names:
        name += "'"
    return name

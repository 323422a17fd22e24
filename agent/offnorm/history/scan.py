"""One pass over the text: every row parsed into the spool, and what was seen on the way."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import BinaryIO

import numpy as np

from offnorm.history import numbers
from offnorm.history.cells import Grid, Ints, distinct
from offnorm.history.header import clean, fold
from offnorm.history.layout import Layout, TimeColumns
from offnorm.history.numbers import EMPTY, NumberColumn, NumberReader, Spelling
from offnorm.history.options import ReadOptions
from offnorm.history.problems import Tally, UnreadableError, counted, listed, quoted
from offnorm.history.quality import QualityColumn, code_of
from offnorm.history.roles import FLAGS, Roles, Table, quality_word
from offnorm.history.spool import Page, Spool
from offnorm.history.stamps import NO_DAY, StampReader, kind_of, unit_of
from offnorm.history.text import MOST_COLUMNS, TextFile

Progress = Callable[[str, float], None]  # the stage, and the share of it that is done
_PAGE_CELLS = 200_000
_MOST_LOST = 0.1  # the share of rows that may be unreadable before the reading itself is in doubt
_FOOTER_ROWS = 10
_UNTAGGED, _IGNORED = -1, -2


class _OwnTimesError(Exception):
    """The file's columns of times have parted, so it is several tables side by side."""


class Scan:
    def __init__(
        self,
        layout: Layout,
        roles: Roles,
        tables: list[Table],
        store: BinaryIO,
        spellings: Mapping[int, Spelling],
        good: Mapping[int, frozenset[str] | None],
    ) -> None:
        self._layout, self._roles, self.tables = layout, roles, tables
        self._names = layout.header.names
        self._header_rows = [_without_padding(row) for row in layout.header.rows]
        self.spool = Spool(store, max(len(table.values) for table in tables))
        self.stamps = StampReader(layout.time.unit)
        self.columns = {at: NumberColumn(spellings[at]) for at in roles.values}
        self.qualities = {at: QualityColumn(self._names[at], good[at]) for at in roles.qualities}
        self.tags: dict[tuple[int, tuple[str, ...]], int] = {}  # by their table and key
        self._readers = [self._readers_of(table) for table in tables]
        self.untimed, self.overlong, self.short, self.untagged = Tally(), Tally(), Tally(), Tally()
        self.empty, self.headers = Tally(), Tally()
        self._lost_values, self._lost_time = Tally(), ""

    def read(self, file: TextFile, progress: Progress) -> None:
        width = len(self._names)
        step = max(_PAGE_CELLS // width, 1)  # short rows are padded, so count cells too
        for page in file.pages(self._layout.separator, self._layout.first_line):
            for at in range(0, len(page), step):
                if rows := self._without_overlong(page[at : at + step]):
                    self._add(rows)
                # A cell takes a byte of the file at least, unless it was added as padding.
                if self.spool.rows * width / len(self.tables) > 10 * (file.position + _PAGE_CELLS):
                    cause = f"most rows have far fewer cells than the header's {width:,}"
                    raise UnreadableError(f"{cause}; check --header-line", self.short.line)
            progress("Reading", file.position / file.size)
        for readers in self._readers:
            for reader in readers:
                reader.finish()
        self._refuse_heavy_loss()

    def _readers_of(self, table: Table) -> dict[NumberReader, list[int]]:
        """With the places of their columns among the table's values."""
        groups = defaultdict(list)
        for place, at in enumerate(table.values):
            groups[self.columns[at].spelling.decimal].append(place)
        return {
            NumberReader([self.columns[table.values[place]] for place in places]): places
            for places in groups.values()
        }

    def _without_overlong(self, rows: Grid) -> Grid:
        width, kept = len(self._names), np.ones(len(rows), np.bool_)
        after = rows.columns(width)
        odd = np.flatnonzero((rows.widths > width + 1) | (after.ends > after.starts))
        for at, (line, row) in zip(odd, rows[odd].rows(), strict=True):
            if "".join(row[width:]).strip():
                # Its cells may have shifted, and a value must not land on the wrong signal.
                kept[at] = False
                if self._layout.time.found_in(row) or not self._is_header(row, line):
                    self.overlong.add(line)
        return rows[kept]

    def _add(self, rows: Grid) -> None:
        if len(self.tables) == 1:
            self._watch_twins(rows)
        pages = [self._read_table(number, rows) for number in range(len(self.tables))]
        self.spool.append(np.concatenate(pages) if len(pages) > 1 else pages[0])

    def _read_table(self, number: int, rows: Grid) -> Page:
        table, time = self.tables[number], self.tables[number].time
        parts = {at: rows.columns(at) for at in time.parts}
        days, times = self.stamps.read(parts, time.columns[-1], time.cells, rows.lines)
        if not (kept := days != NO_DAY).all():
            self._skip(rows[~kept], table)
        if time == self._layout.time:
            needed = len(self._header_rows[0] if self._header_rows else self._names)
            self.short.add_all(rows.lines[kept & (rows.widths < needed)])
        tags = np.zeros(len(rows), np.int64)
        if self._roles.key:
            tags[kept] = self._read_tags(number, rows[kept])
            kept &= tags >= 0
        else:
            tags += self.tags.setdefault((number, ()), number)
        if not kept.all():
            rows, tags, days, times = rows[kept], tags[kept], days[kept], times[kept]
        page = np.empty(len(rows), self.spool.dtype)
        if not rows:
            return page
        values = np.full((self.spool.width, len(rows)), EMPTY)
        for reader, places in self._readers[number].items():
            cells = rows.columns(*(table.values[place] for place in places))
            values[places] = reader.read(cells, rows.lines, tags)
        by_column = dict(zip(table.values, values, strict=False)) if self.qualities else {}
        for at, quality in self.qualities.items():
            if judged := [by_column[of] for of in self._roles.qualities[at] if of in by_column]:
                bad = ~quality.read(rows.columns(at), rows.lines)
                for read in judged if bad.any() else ():
                    read[bad & ((read != EMPTY) | bool(self._roles.key))] = np.nan
        page["line"], page["tag"], page["day"], page["time"] = rows.lines, tags, days, times
        page["values"] = values.T
        return page

    def _watch_twins(self, rows: Grid) -> None:
        """Signals that each have a column of times may part at any row. A twin may end early."""
        chosen = self.tables[0].time
        for twin in self._layout.twins:
            both = [rows.columns(at).chars() for at in (*chosen.parts, *twin.parts)]
            if len(both) == 2 and np.array_equal(both[0][0], both[1][0]):
                continue
            times = _times_in(rows, chosen), _times_in(rows, twin)
            for one, other, line in zip(*times, rows.lines.tolist(), strict=True):
                if other == one or not (kind_of(other) or (twin.unit and unit_of(other))):
                    continue
                if self._layout.side_by_side:
                    raise _OwnTimesError
                names = [self._names[time.columns[0]] for time in (chosen, twin)]
                cause = f"columns {listed(names)} hold different times"
                raise UnreadableError(f"{cause}; choose one with --time-column", line)

    def _read_tags(self, table: int, rows: Grid) -> Ints:
        """Below zero for a row that is left out."""
        columns = [rows.columns(at) for at in self._roles.key]
        firsts, kinds = distinct([column.chars() for column in columns])
        cells = zip(*(column[firsts].texts() for column in columns), strict=True)
        pairs = zip(cells, rows.lines[firsts].tolist(), strict=True)
        tags = np.array([self._tag(table, *pair) for pair in pairs], np.int64)[kinds]
        self.untagged.add_all(rows.lines[tags == _UNTAGGED])
        return tags

    def _tag(self, table: int, cells: tuple[str, ...], line: int) -> int:
        key = _key_of(cells)
        if (tag := self.tags.get((table, key))) is not None:
            return tag
        if not key[-1]:
            return _UNTAGGED
        if not self._roles.ignored_tags.isdisjoint(map(fold, key)):
            return _IGNORED
        if (len(self.tags) + 1) * len(self.columns) > MOST_COLUMNS:
            key_names = listed([self._names[at] for at in self._roles.key])
            raise UnreadableError(
                f"more than {MOST_COLUMNS:,} signals by {key_names}; export fewer, "
                "or check --tag-column and --ignore",
                line,
            )
        return self.tags.setdefault((table, key), len(self.tags))

    def _skip(self, rows: Grid, table: Table) -> None:
        width, alone, blank = len(self._names), len(self.tables) == 1, rows.are_blank()
        self.empty.add_all(rows.lines[blank & alone])
        rows = rows[~blank]
        for stamp, (line, row) in zip(_times_in(rows, table.time), rows.rows(width), strict=True):
            if not (alone or any(row[at].strip() for at in (*table.time.parts, *table.values))):
                continue  # this table has ended before the others
            if not "".join(row).strip():
                self.empty.add(line)
            elif not self._is_header(row[:width], line):
                self.untimed.add(line)
                if any(numbers.parse(row[at]) for at in self.columns):
                    self._lost_time = self._lost_time if self._lost_values else stamp
                    self._lost_values.add(line)

    def _is_header(self, row: list[str], line: int) -> bool:
        """Exports that were joined end to end repeat their header, and it must not change."""
        cells = _without_padding([clean(cell) for cell in row])
        if cells in self._header_rows:
            self.headers.add(line)
            return True
        if self._layout.header.line is None:
            return False
        names = self._header_rows[0]
        time_name = names[at] if (at := self._layout.time.columns[0]) < len(names) else ""
        if len(set(cells) & set(names) - {""}) > 1 or (time_name and time_name in cells[:-1]):
            raise UnreadableError("the columns change here; give each part a file of its own", line)
        return False

    def _refuse_heavy_loss(self) -> None:
        rows = self.spool.rows
        if self.overlong.count > max(1, _MOST_LOST * rows) or (self.overlong and not rows):
            raise UnreadableError(
                f"more cells than the header's {len(self._names)}, as in "
                f"{counted(self.overlong.count, 'row')} in all; if numbers hold the separator, "
                "export with another one, or else pass --header-line",
                self.overlong.line,
            )
        if self._lost_values.count > max(_FOOTER_ROWS, _MOST_LOST * rows):
            raise UnreadableError(
                f"{quoted(self._lost_time)} is not a date and time, and "
                f"{counted(self._lost_values.count, 'row')} with values have none; write times "
                "such as 2024-03-01 12:00:00, or pass --time-column",
                self._lost_values.line,
            )
        if not rows and self.untagged:
            raise UnreadableError("no row has a tag; check --tag-column", self.untagged.line)
        if not rows:
            raise UnreadableError("the file has no rows of data")


@lru_cache(maxsize=MOST_COLUMNS)
def _key_of(cells: tuple[str, ...]) -> tuple[str, ...]:
    """A full-width digit, which an input method slips in, is the same digit."""
    parts = (" ".join(clean(part).split()) for part in cells)
    return tuple(re.sub(r"\d", lambda digit: str(int(digit[0])), part) for part in parts)


def _times_in(rows: Grid, time: TimeColumns) -> Sequence[str]:
    return time.cells({at: rows.columns(at).texts() for at in time.parts})


def _without_padding(row: list[str]) -> list[str]:
    return row[: max((at + 1 for at, cell in enumerate(row) if cell), default=0)]


def scan_file(
    file: TextFile,
    layout: Layout,
    roles: Roles,
    options: ReadOptions,
    store: BinaryIO,
    progress: Progress,
    spellings: Mapping[int, Spelling] | None = None,
) -> Scan:
    """Read the file, and again if its later rows show that earlier ones meant something else."""
    spellings = spellings or dict.fromkeys(roles.values, Spelling(options.decimal))
    given = frozenset(map(code_of, options.good_qualities)) or None
    good = {
        at: frozenset({flag}) if (flag := FLAGS.get(fold(layout.header.names[at]))) else given
        for at in roles.qualities
    }
    tables = [Table(layout.time, roles.values)]
    while True:  # ends, because a spelling only ever gains a mark, a unit or its switch words
        scan = Scan(layout, roles, tables, store, spellings, good)
        try:
            scan.read(file, progress)
        except _OwnTimesError:
            tables = roles.tables([layout.time, *layout.twins])
            layout = layout if len(tables) > 1 else replace(layout, twins=[])
            continue
        codes: dict[str, set[str]] = defaultdict(set)
        for quality in scan.qualities.values():
            codes[quality_word(quality.name)] |= set(quality.rows)
        marks = {mark for column in scan.columns.values() for mark in column.proofs}
        settled = (
            {at: column.settle(marks, layout.separator) for at, column in scan.columns.items()},
            {at: q.settle(codes[quality_word(q.name)]) for at, q in scan.qualities.items()},
        )
        if settled == (spellings, good):
            return scan
        spellings, good = settled

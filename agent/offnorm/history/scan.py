"""One pass over the text: every row parsed into the spool, and what was seen on the way."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress, islice
from typing import BinaryIO, TypeVar

import numpy as np

from offnorm.history import numbers
from offnorm.history.header import clean, fold
from offnorm.history.layout import Layout
from offnorm.history.numbers import EMPTY, NumberColumn, Spelling
from offnorm.history.options import ReadOptions
from offnorm.history.problems import Tally, UnreadableError, counted, listed, quoted
from offnorm.history.quality import QualityColumn, code_of
from offnorm.history.roles import FLAGS, Roles, Table, quality_word
from offnorm.history.spool import Page, Spool
from offnorm.history.stamps import NO_DAY, StampReader, kind_of, unit_of
from offnorm.history.text import MOST_COLUMNS, Rows, TextFile, pages_of_rows

Progress = Callable[[str, float], None]  # the stage, and the share of it that is done
_Cell = TypeVar("_Cell")
_PAGE_CELLS = 200_000
_MOST_LOST = 0.1  # the share of rows that may be unreadable before the reading itself is in doubt
_FOOTER_ROWS = 10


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
        self.untimed, self.overlong, self.short, self.untagged = Tally(), Tally(), Tally(), Tally()
        self.empty, self.headers = Tally(), Tally()
        self._lost_values, self._lost_time = Tally(), ""

    def read(self, file: TextFile, progress: Progress) -> None:
        first, width = self._layout.first_line, len(self._names)
        lines = islice(file.lines(), first - 1, None)
        step = max(_PAGE_CELLS // width, 1)  # short rows are padded, so count cells too
        for page in pages_of_rows(lines, self._layout.separator, first):
            for at in range(0, len(page.lines), step):
                rows = Rows(page.lines[at : at + step], page.cells[at : at + step])
                if set(map(len, rows.cells)) != {width}:
                    rows = self._squared(rows)
                if rows.lines:
                    self._add(rows)
                # A cell takes a byte of the file at least, unless it was added as padding.
                if self.spool.rows * width / len(self.tables) > 10 * (file.position + _PAGE_CELLS):
                    cause = f"most rows have far fewer cells than the header's {width:,}"
                    raise UnreadableError(f"{cause}; check --header-line", self.short.line)
            progress("Reading", file.position / file.size)
        self._refuse_heavy_loss()

    def _squared(self, rows: Rows) -> Rows:
        width, kept = len(self._names), Rows([], [])
        needed = len(_without_padding(self._layout.header.rows[0])) if self._header_rows else width
        for line, row in zip(*rows, strict=True):
            if len(row) > width and "".join(row[width:]).strip():
                # Its cells may have shifted, and a value must not land on the wrong signal.
                if self._layout.time.found_in(row) or not self._is_header(row, line):
                    self.overlong.add(line)
                continue
            if len(row) < needed and self._layout.time.found_in(row):
                self.short.add(line)
            kept.lines.append(line)
            kept.cells.append(row[:width] + [""] * (width - len(row)))
        return kept

    def _add(self, rows: Rows) -> None:
        columns = list(zip(*rows.cells, strict=True))
        if len(self.tables) == 1:
            self._watch_twins(columns, rows.lines)
        pages = [self._read_table(number, rows, columns) for number in range(len(self.tables))]
        self.spool.append(np.concatenate(pages) if len(pages) > 1 else pages[0])

    def _read_table(self, number: int, rows: Rows, columns: Sequence[Sequence[str]]) -> Page:
        table, lines = self.tables[number], rows.lines
        stamps = table.time.cells(columns)
        days, times = self.stamps.read(stamps, lines)
        kept = days != NO_DAY
        for at in np.flatnonzero(~kept).tolist():
            row = rows.cells[at]
            has_ended = not any(row[own].strip() for own in (*table.time.parts, *table.values))
            if len(self.tables) == 1 or not has_ended:
                self._skip(row, lines[at], stamps[at])
        tags = np.zeros(len(lines), np.int32)
        if self._roles.key:
            cells = list(compress(zip(*(columns[at] for at in self._roles.key), strict=True), kept))
            tags[kept] = self._read_tags(number, cells, list(compress(lines, kept)))
            kept &= tags >= 0
        else:
            tags += self.tags.setdefault((number, ()), number)
        chosen = None if kept.all() else kept.tolist()

        def own(column: Sequence[_Cell]) -> Sequence[_Cell]:
            return column if chosen is None else tuple(compress(column, chosen))

        own_lines, tags = own(lines), tags[kept]
        page = np.empty(len(own_lines), self.spool.dtype)
        page["line"], page["tag"], page["day"], page["time"] = (
            own_lines,
            tags,
            days[kept],
            times[kept],
        )
        page["values"][:, len(table.values) :] = EMPTY
        values = dict(zip(table.values, page["values"].T, strict=False))
        for at, cells_read in values.items():
            cells_read[:] = self.columns[at].read(own(columns[at]), own_lines, tags)
        for at, quality in self.qualities.items():
            if judged := [values[of] for of in self._roles.qualities[at] if of in values]:
                bad = ~quality.read(own(columns[at]), own_lines)
                for read in judged:
                    read[bad & ((read != EMPTY) | bool(self._roles.key))] = np.nan
        return page

    def _watch_twins(self, columns: Sequence[Sequence[str]], lines: Sequence[int]) -> None:
        """Signals that each have a column of times may part at any row. A twin may end early."""
        chosen = self.tables[0].time
        for twin in self._layout.twins:
            pairs = zip(chosen.cells(columns), twin.cells(columns), lines, strict=True)
            for one, other, line in pairs:
                if other == one or not (kind_of(other) or (twin.unit and unit_of(other))):
                    continue
                if self._layout.side_by_side:
                    raise _OwnTimesError
                names = [self._names[time.columns[0]] for time in (chosen, twin)]
                cause = f"columns {listed(names)} hold different times"
                raise UnreadableError(f"{cause}; choose one with --time-column", line)

    def _read_tags(
        self, table: int, cells: Sequence[tuple[str, ...]], lines: Sequence[int]
    ) -> list[int]:
        indexes = {}
        for cell in dict.fromkeys(cells):
            key = tuple(" ".join(clean(part).split()) for part in cell)
            if not (name := key[-1]) or not self._roles.ignored_tags.isdisjoint(map(fold, key)):
                indexes[cell] = -1
                if not name:
                    self.untagged.add(lines[cells.index(cell)], cells.count(cell))
                continue
            indexes[cell] = self.tags.setdefault((table, key), len(self.tags))
            if len(self.tags) * len(self.columns) > MOST_COLUMNS:
                key_names = listed([self._names[at] for at in self._roles.key])
                raise UnreadableError(
                    f"more than {MOST_COLUMNS:,} signals by {key_names}; export fewer, "
                    "or check --tag-column and --ignore",
                    lines[cells.index(cell)],
                )
        return [indexes[cell] for cell in cells]

    def _skip(self, row: list[str], line: int, stamp: str) -> None:
        if not "".join(row).strip():
            self.empty.add(line)
        elif not self._is_header(row, line):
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
            raise UnreadableError("the columns change here; replay each part on its own", line)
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


def _without_padding(row: list[str]) -> list[str]:
    return row[: max((at + 1 for at, cell in enumerate(row) if cell), default=0)]


def scan_file(
    file: TextFile,
    layout: Layout,
    roles: Roles,
    options: ReadOptions,
    store: BinaryIO,
    progress: Progress,
) -> Scan:
    """Read the file, and again if its later rows show that earlier ones meant something else."""
    spellings = dict.fromkeys(roles.values, Spelling(options.decimal))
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

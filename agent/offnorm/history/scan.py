"""One pass over the text: every row parsed into the spool, and what was seen on the way."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress, islice
from typing import BinaryIO

import numpy as np

from offnorm.history import numbers
from offnorm.history.header import clean, fold
from offnorm.history.layout import Layout
from offnorm.history.numbers import EMPTY, NumberColumn, Spelling
from offnorm.history.options import ReadOptions
from offnorm.history.problems import Tally, UnreadableError, counted, listed, quoted
from offnorm.history.quality import QualityColumn, code_of
from offnorm.history.roles import Roles
from offnorm.history.spool import Spool
from offnorm.history.stamps import NO_DAY, StampReader, kind_of
from offnorm.history.text import MOST_COLUMNS, Rows, TextFile, pages_of_rows

Progress = Callable[[str, float], None]  # the stage, and the share of it that is done
_PAGE_CELLS = 200_000
_MOST_LOST = 0.1  # the share of rows that may be unreadable before the reading itself is in doubt
_FOOTER_ROWS = 10


class Scan:
    def __init__(
        self,
        layout: Layout,
        roles: Roles,
        store: BinaryIO,
        spellings: Mapping[int, Spelling],
        good: Mapping[int, frozenset[str] | None],
    ) -> None:
        self._layout, self._roles = layout, roles
        self._names = layout.header.names
        self._header_rows = [_without_padding(row) for row in layout.header.rows]
        self.spool = Spool(store, len(roles.values))
        self.stamps = StampReader(layout.time.unit)
        self.columns = {at: NumberColumn(spellings[at]) for at in roles.values}
        self.qualities = {at: QualityColumn(self._names[at], good[at]) for at in roles.qualities}
        self.tags: dict[tuple[str, ...], int] = {}  # by their owners, then their own name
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
                if self.spool.rows * width > 10 * (file.position + _PAGE_CELLS):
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
        lines, columns = rows.lines, list(zip(*rows.cells, strict=True))
        stamps = self._layout.time.cells(columns)
        days, times = self.stamps.read(stamps, lines)
        kept = days != NO_DAY
        self._refuse_other_times(columns, lines)
        for at in np.flatnonzero(~kept).tolist():
            self._skip(rows.cells[at], lines[at], stamps[at])
        tags = np.zeros(len(lines), np.int32)
        if self._roles.tag is not None:
            parts = (columns[at] for at in (*self._roles.owners, self._roles.tag))
            cells = list(compress(zip(*parts, strict=True), kept))
            tags[kept] = self._read_tags(cells, list(compress(lines, kept)))
            kept &= tags >= 0
        if not kept.all():
            chosen = kept.tolist()
            lines = list(compress(lines, chosen))
            columns = [tuple(compress(column, chosen)) for column in columns]
        page = np.empty(len(lines), self.spool.dtype)
        page["line"], page["tag"] = lines, tags[kept]
        page["day"], page["time"] = days[kept], times[kept]
        places = {at: place for place, at in enumerate(self.columns)}
        for at, column in self.columns.items():
            page["values"][:, places[at]] = column.read(columns[at], lines)
        for at, quality in self.qualities.items():
            bad = ~quality.read(columns[at], lines)
            for judged in self._roles.qualities[at]:
                values = page["values"][:, places[judged]]
                values[bad & ((values != EMPTY) | (self._roles.tag is not None))] = np.nan
        self.spool.append(page)

    def _refuse_other_times(self, columns: Sequence[Sequence[str]], lines: Sequence[int]) -> None:
        """Signals that each have a column of times may part at any row. A twin may end early."""
        chosen = self._layout.time.columns[0]
        for twin in self._layout.twins:
            for one, other, line in zip(columns[chosen], columns[twin], lines, strict=True):
                if other != one and kind_of(other):
                    raise UnreadableError(
                        f"columns {listed([self._names[chosen], self._names[twin]])} hold "
                        "different times; pass --time-column, and --ignore for any signal that "
                        "goes by another of them",
                        line,
                    )

    def tag_names(self) -> dict[str, int]:
        """An owner is named only where the file has several."""
        several = [len(set(part)) > 1 for part in zip(*self.tags, strict=True)]
        return {
            " ".join([*compress(key[:-1], several), key[-1]]).strip(): index
            for key, index in self.tags.items()
        }

    def _read_tags(self, cells: Sequence[tuple[str, ...]], lines: Sequence[int]) -> list[int]:
        indexes = {}
        for cell in dict.fromkeys(cells):
            key = tuple(" ".join(clean(part).split()) for part in cell)
            if not (name := key[-1]) or not self._roles.ignored_tags.isdisjoint(map(fold, key)):
                indexes[cell] = -1
                if not name:
                    self.untagged.add(lines[cells.index(cell)], cells.count(cell))
                continue
            indexes[cell] = self.tags.setdefault(key, len(self.tags))
            if len(self.tags) * len(self.columns) > MOST_COLUMNS:
                cause = f"more than {MOST_COLUMNS:,} signals; export fewer, or check --tag-column"
                raise UnreadableError(cause, lines[cells.index(cell)])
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
        at: frozenset({"true"}) if fold(layout.header.names[at]) == "good" else given
        for at in roles.qualities
    }
    while True:  # ends, because a spelling only ever gains a mark, a unit or its switch words
        scan = Scan(layout, roles, store, spellings, good)
        scan.read(file, progress)
        marks = {mark for column in scan.columns.values() for mark in column.proofs}
        settled = (
            {at: column.settle(marks, layout.separator) for at, column in scan.columns.items()},
            {at: quality.settle() for at, quality in scan.qualities.items()},
        )
        if settled == (spellings, good):
            return scan
        spellings, good = settled

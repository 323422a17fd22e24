"""Where a file keeps its times, names and data, judged from its first rows."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from offnorm.history import numbers
from offnorm.history.header import (
    TIME_NAME,
    ZONE_NAME,
    Header,
    find_column,
    fold,
    names_the_time,
    read_header,
)
from offnorm.history.options import ReadOptions, TimeUnit
from offnorm.history.problems import UnreadableError, listed, quoted
from offnorm.history.stamps import PLACE, is_number, kind_of, unit_of, without_clock
from offnorm.history.text import MOST_COLUMNS, Rows, TextFile, parse_rows

Columns = Sequence[Sequence[str]] | Mapping[int, Sequence[str]]
HEAD_LINES = 1000
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma"}  # the least likely first
_HEAD_CHARACTERS = 4_000_000
_PROBED_CELLS, _PROBED_CHARACTERS = 4000, 100_000
_SUFFIX = re.compile(r"([AP]M|UTC|GMT|(UTC|GMT)?[+-]\d\d:\d\d) *", re.IGNORECASE)
_MILLISECONDS = re.compile(r"ms|msecs?|milli(s|tm|secs?|seconds?|sekunden?)")
_WHOLE_SECONDS = re.compile(r"\d:\d\d:\d\d(?![\d.,:])")
_HINT = re.compile(r'"?sep=([^\w"])', re.IGNORECASE)


class TimeColumns(NamedTuple):
    columns: tuple[int, ...]  # one, or the date's and the clock's
    unit: TimeUnit | None = None  # where times are numbers
    suffix: int | None = None  # a column that holds their AM and PM, or their offset
    milliseconds: int | None = None  # a column that holds those

    @property
    def parts(self) -> list[int]:
        return [at for at in (*self.columns, self.suffix, self.milliseconds) if at is not None]

    def shifted(self, by: int) -> "TimeColumns":
        suffix, milliseconds = (
            None if at is None else at + by for at in (self.suffix, self.milliseconds)
        )
        return TimeColumns(tuple(at + by for at in self.columns), self.unit, suffix, milliseconds)

    def cells(self, columns: Columns) -> Sequence[str]:
        cells = self._without_suffix(columns)
        if self.milliseconds is not None:
            cells = list(map(_with_milliseconds, cells, columns[self.milliseconds]))
        if self.suffix is None:
            return cells
        return [f"{cell} {end}" for cell, end in zip(cells, columns[self.suffix], strict=True)]

    def _without_suffix(self, columns: Columns) -> Sequence[str]:
        if len(self.columns) == 1:
            return columns[self.columns[0]]
        pairs = zip(*(columns[at] for at in self.columns), strict=True)
        return [f"{without_clock(date)} {clock}" if clock.strip() else "" for date, clock in pairs]

    def found_in(self, row: Sequence[str]) -> bool:
        if len(row) <= max(self.columns):
            return False
        cell = self._without_suffix([[cell] for cell in row[: max(self.columns) + 1]])[0]
        return is_number(cell) if self.unit else kind_of(cell) in ("stamp", "date")


@dataclass(frozen=True)
class Layout:
    separator: str
    time: TimeColumns
    header: Header
    first_line: int  # of the data
    sample: list[tuple[str, ...]]  # the first cells of each column
    twins: list[TimeColumns]  # other times, which may turn out to differ from the chosen ones
    side_by_side: bool  # each of the times has its own signals


def find_layout(file: TextFile, options: ReadOptions) -> Layout:
    head = file.head(HEAD_LINES, _HEAD_CHARACTERS)
    hint = _HINT.match(head[0]) if head else None
    if hint:
        head[0] = "\n"
    separator = options.separator or (hint[1] if hint else _find_separator(head))
    rows = parse_rows(head, separator)
    if max(map(len, rows.cells), default=0) > MOST_COLUMNS:
        raise UnreadableError(f"more than {MOST_COLUMNS:,} columns; export fewer signals")
    if options.time_columns:
        choices = [_given_time(rows, options)]
    else:
        choices = _find_times(rows, options.time_unit)
    time = choices[0]
    timed = [time.found_in(row) for row in rows.cells]
    if not any(timed):
        raise UnreadableError("--time-column: that column holds no dates with times")
    start = _find_start(rows, timed, time, options.header_line)
    data = [row for row, found in zip(rows.cells[start:], timed[start:], strict=True) if found]
    width = Counter(map(len, data)).most_common(1)[0][0]
    above = Rows(rows.lines[:start], rows.cells[:start])
    header = read_header(above, width, time.columns, options.header_line)
    if max(time.columns) >= (width := len(header.names)):
        raise UnreadableError("fewer names than columns; pass --header-line", header.line)
    sample = list(zip(*((row + [""] * width)[:width] for row in data), strict=True))
    after = max(time.columns) + 1
    zones = [at for at, name in enumerate(header.names) if re.fullmatch(ZONE_NAME, name.lower())]
    for at in [after] * (after < width) + zones if not time.unit else ():
        if all(_SUFFIX.fullmatch(c) or (at in zones and PLACE.fullmatch(c)) for c in sample[at]):
            time = time._replace(suffix=at)
            after += at == after
            break
    for at, name in enumerate(map(fold, header.names)):
        # "ms" alone may be what a signal is measured in.
        named = _MILLISECONDS.fullmatch(name) and (at == after or len(name) > 2)
        if named and not time.unit and _hold_thousandths(sample[at]):
            time = time._replace(milliseconds=at)
            break
    unwanted = set(map(fold, options.ignored))
    tables = [
        table
        for table in _repeats_of(time, header, sample)
        if table == time or fold(header.names[table.columns[0]]) not in unwanted
    ]
    side_by_side = _are_tables(tables, header)
    rivals = (c for c in choices[1:] if c.columns[0] < width)
    twins = (
        tables
        if side_by_side
        else [c for c in rivals if fold(header.names[c.columns[0]]) not in unwanted]
    )
    twins = [twin for twin in twins if twin != time]
    return Layout(separator, time, header, rows.lines[start], sample, twins, side_by_side)


def _repeats_of(
    time: TimeColumns, header: Header, sample: Sequence[Sequence[str]]
) -> Iterator[TimeColumns]:
    """Each place where columns like those of the time stand, and are named like them."""

    def look(columns: TimeColumns) -> tuple[str, bool]:
        written = header.rows[0][columns.columns[0]] if header.line else ""
        cells = list(islice(filter(str.strip, sample[columns.columns[0]]), 2))  # one may be a date
        kinds = {(unit_of(cell) if time.unit else kind_of(cell)) or "" for cell in cells}
        return max(kinds, default=""), bool(TIME_NAME.search(written))

    own = look(time)
    for by in range(-min(time.parts), len(sample) - max(time.parts)):
        other = time.shifted(by)
        if not by or (look(other) == own and (own[1] or not time.unit)):
            yield other


def _are_tables(times: Sequence[TimeColumns], header: Header) -> bool:
    """Whether these head groups of columns: of one width, or each under the same name."""
    starts = [min(time.parts) for time in times]
    widths = {after - before for before, after in pairwise(starts)}
    if not widths or min(widths) <= len(times[0].parts):
        return False
    names = {header.rows[0][at] for at in starts} if header.line else set()
    last = len(header.names) - starts[-1]  # may include an empty column, after a last separator
    return len(names) == 1 or widths in ({last}, {last - 1})


def _thousandths(cell: str) -> int | None:
    found = numbers.parse(cell)
    return int(found.value) if found and found.value % 1 == 0 <= found.value < 1000 else None


def _hold_thousandths(cells: Sequence[str]) -> bool:
    return sum(_thousandths(cell) is not None for cell in cells) >= 0.9 * len(cells)


def _with_milliseconds(cell: str, written: str) -> str:
    if (count := _thousandths(written)) is None or not (clock := _WHOLE_SECONDS.search(cell)):
        return cell
    return f"{cell[: clock.end()]}.{count:03}{cell[clock.end() :]}"


def _probe(rows: Sequence[list[str]]) -> list[list[str]]:
    """Rows from the end of the sample, which are the likeliest to be data."""
    filled = [row for row in rows if sum(map(bool, row)) > 1]
    filled = filled if len(filled) > 1 else [row for row in rows if any(row)]
    count = _PROBED_CELLS // max(map(len, filled), default=1)
    return filled[-min(max(count, 5), 100) :]


def _find_separator(head: list[str]) -> str:
    """The one that sets times apart. `csv.Sniffer` is misled by titles and decimal commas."""

    count = _PROBED_CHARACTERS // max(map(len, head), default=1)
    lines = [line for line in head if line.strip('" \n' + "".join(SEPARATORS))]
    lines = lines[-min(max(count, 5), 50) :]

    def merit(separator: str) -> tuple[int, int]:
        split = [line.split(separator, MOST_COLUMNS) for line in lines if separator in line]
        cells = [[cell.strip('" \n') for cell in row] for row in split]
        timed = sum(any(kind_of(cell) or unit_of(cell) for cell in row) for row in cells)
        return timed, 0 if timed else len(split)

    return max(SEPARATORS, key=merit)


def _find_times(rows: Rows, unit: TimeUnit | None) -> list[TimeColumns]:
    """The columns that may hold the time: more than one only where they are equally likely."""
    probe = _probe(rows.cells)
    kinds: dict[str, list[int]] = {"stamp": [], "date": [], "clock": []}
    counts: dict[int, TimeUnit] = {}
    columns = [[r[at] for r in probe if at < len(r)] for at in range(max(map(len, [[], *probe])))]
    for at, cells in enumerate(columns):
        seen = Counter(kind for cell in cells if (kind := kind_of(cell)))
        named = any(TIME_NAME.search(row[at][:100]) for row in rows.cells[:50] if at < len(row))
        timed = seen.total() >= max(1, len(probe) / 4)
        if timed and (named or not at or not all(map(is_number, cells[-3:]))):
            kinds["stamp" if seen["stamp"] else seen.most_common(1)[0][0]].append(at)
        elif named or (not at and (unit or not _first_column_is_named(rows))):
            found = unit or _usual_unit(cells)
            if found and (named or found != "excel") and any(map(is_number, cells)):
                counts[at] = found
    # A time that never changes is that of the export, or a date written as its midnight.
    moving = [at for at in kinds["stamp"] if _clock_moves(columns[at])]
    dates = kinds["date"] + [at for at in kinds["stamp"] if at not in moving]
    if moving and not unit:
        return [TimeColumns((at,)) for at in moving]
    if dates and kinds["clock"] and not unit:
        return [TimeColumns((dates[0], min(kinds["clock"], key=lambda at: abs(at - dates[0]))))]
    above = rows.cells[:50]
    sure = [at for at in counts if any(at < len(r) and names_the_time(r[at]) for r in above)]
    if counts and (sure or unit or not dates):
        at = min(sure or counts)
        return [TimeColumns((at,), counts[at])]
    if dates:
        return [TimeColumns((max(dates, key=lambda at: len(set(columns[at]))),))]
    raise _no_time(rows, bool(kinds["clock"]))


def _first_column_is_named(rows: Rows) -> bool:
    """A counter may be as large as a time, so a column with another name is not taken for one."""
    above = takewhile(lambda row: not (row and is_number(row[0])), rows.cells)
    return any(row[0].strip() for row in above if sum(map(bool, row)) > 1)


def _clock_moves(cells: Sequence[str]) -> bool:
    clocks = {cell.removeprefix(without_clock(cell)) for cell in cells if kind_of(cell) == "stamp"}
    return len(clocks) > 1


def _usual_unit(cells: Sequence[str]) -> TimeUnit | None:
    units = Counter(unit_of(cell) for cell in cells if is_number(cell))
    return units.most_common(1)[0][0] if units else None


def _no_time(rows: Rows, has_clock: bool) -> UnreadableError:
    filled = [(line, row) for line, row in zip(*rows, strict=True) if "".join(row).strip()]
    if len(filled) < 2:
        return UnreadableError("the file has no rows of data")
    line, row = filled[min(len(filled) - 1, 20)]
    if has_clock:
        return UnreadableError("the times have no date; export the date too", line)
    return UnreadableError(
        f"no column holds a date and time in {listed(row)}; it must be a table with times such "
        "as 2024-03-01 12:00:00, which --separator, --time-column and --time-unit help to find",
        line,
    )


def _given_time(rows: Rows, options: ReadOptions) -> TimeColumns:
    refusals = []
    for row in sorted(rows.cells[:100], key=lambda row: -sum(map(bool, row))) or [[]]:
        names = [cell.strip() for cell in row]
        try:
            columns = tuple(find_column(names, n, "--time-column") for n in options.time_columns)
        except UnreadableError as refusal:
            refusals.append(refusal)
            continue
        cells = [row[columns[0]] for row in _probe(rows.cells) if columns[0] < len(row)]
        if len(columns) > 1:
            return TimeColumns(columns[::-1] if "clock" in map(kind_of, cells) else columns)
        if not options.time_unit and any(map(kind_of, cells)):
            return TimeColumns(columns)
        if not (unit := options.time_unit or _usual_unit(cells)):
            example = quoted(cells[-1] if cells else "")
            raise UnreadableError(
                f"--time-column: {example} is no time; for a count, pass --time-unit"
            )
        return TimeColumns(columns, unit)
    raise refusals[0]


def _find_start(rows: Rows, timed: list[bool], time: TimeColumns, header_line: int | None) -> int:
    """The first row of data. Details above the header may hold a time or a number too."""

    def has_number(row: list[str]) -> bool:
        cells = (cell for at, cell in enumerate(row) if at not in time.columns)
        return any((found := numbers.parse(cell)) and not found.unit for cell in cells)

    def is_header(row: list[str]) -> bool:
        named = max(time.columns) < len(row) and TIME_NAME.search(row[time.columns[0]][:100])
        return bool(named) and sum(map(bool, row)) > 1 and not has_number(row)

    candidates = [
        at for at, line in enumerate(rows.lines) if timed[at] and line > (header_line or 0)
    ]
    if not candidates:
        raise UnreadableError("--header-line: no data follows this line", header_line)
    if header_line:
        return candidates[0]
    first_header = next(
        (at for at, row in enumerate(rows.cells) if not timed[at] and is_header(row)), 0
    )
    below = [at for at in candidates if at > first_header]
    if below and len(candidates) - len(below) <= 5:
        candidates = below
    start = next((at for at in candidates if has_number(rows.cells[at])), candidates[-1])
    # Back over rows that are empty or all bad, as far as the header.
    for at in reversed(range(start)):
        if timed[at]:
            start = at
        elif sum(map(bool, rows.cells[at])) > 1 and not has_number(rows.cells[at]):
            break
    return start

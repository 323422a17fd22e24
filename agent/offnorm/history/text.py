"""A file's bytes as numbered rows of cells."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import chardet
import numpy as np

from offnorm.history.cells import Cells, Grid
from offnorm.history.problems import UnreadableError, quoted

LONGEST_LINE = 1_000_000  # characters
MOST_COLUMNS = 10_000
_PAGE_CHARACTERS = 400_000
_SAMPLE_BYTES = 200_000
# An export has too few letters to tell code pages apart, so others are named with --encoding.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_GARBLED = re.compile(  # no Western word
    r"[\xc0-\xff]{3}|(?=.{0,2}[\u0152-\u2122])[^\0-\x7f]{3}|[^\0-\x7f]{4}|\ufffd"
)


class Rows(NamedTuple):
    lines: list[int]  # the line on which each row starts
    cells: list[list[str]]


class TextFile:
    """A seekable file that can be read from its start any number of times."""

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._file = file
        self.size = file.seek(0, io.SEEK_END)
        if not self.size:
            raise UnreadableError("the file is empty")
        self._given = encoding is not None
        encoding = (
            encoding or chardet.detect(_sample(file), include_encodings=_ENCODINGS)["encoding"]
        )
        if not encoding:
            raise UnreadableError("an archive or another binary file; unpack it or save it as CSV")
        self.encoding = codecs.lookup(encoding).name
        self._text = io.TextIOWrapper(file, self.encoding, errors="replace")

    @property
    def position(self) -> int:
        return self._file.tell()

    def refuse_garbled(self, names: Iterable[str]) -> None:
        if self.encoding != "cp1252" or self._given:
            return
        for name in filter(_GARBLED.search, names):
            raise UnreadableError(
                f"the name {quoted(name)} is in a code page that the file does not state; pass "
                "--encoding, such as cp1251 (Cyrillic), cp1253 (Greek), cp932 or gbk"
            )

    def head(self, most_lines: int, most_characters: int) -> list[str]:
        self._rewind()
        head: list[str] = []
        for line in islice(iter(self._read, ""), most_lines):
            head.append(line if head else line.removeprefix("\ufeff"))
            if (most_characters := most_characters - len(line)) <= 0:
                break
        return head

    def pages(self, separator: str, first_line: int) -> Iterator[Grid]:
        self._rewind()
        while self._line < first_line and self._read():
            pass
        while text := self._read(_PAGE_CHARACTERS):
            text = text.removeprefix("\ufeff") if first_line == 1 else text
            if not (page := _split(text, separator, first_line)):
                lines = io.StringIO(text).readlines()
                rows = parse_rows(lines, separator, first_line, further=iter(self._read, ""))
                widths = np.array(list(map(len, rows.cells)), np.int64)
                cells = Cells.of(chain(*rows.cells, [""]))
                page = Grid(cells, np.array(rows.lines), widths.cumsum() - widths, widths)
            first_line = self._line
            yield page

    def _rewind(self) -> None:
        self._text.seek(0)
        self._line = 1  # the next to be read

    def _read(self, characters: int = 0) -> str:
        """That many, and on to the end of the line."""
        try:
            text = self._text.read(characters) + self._text.readline(LONGEST_LINE + 1)
        except UnicodeError as error:
            raise UnreadableError(f"not {self.encoding} text ({error}); pass --encoding") from None
        self._line += text.count("\n", 0, -1) + 1
        if len(text) - text.rfind("\n", 0, -1) - 1 > LONGEST_LINE:
            raise UnreadableError(f"longer than {LONGEST_LINE:,} characters", self._line - 1)
        return text


def _sample(file: BinaryIO) -> bytes:
    """The first lines that are not all ASCII, as only those show the encoding."""
    file.seek(0)
    first = block = file.read(_SAMPLE_BYTES) + file.readline(LONGEST_LINE)
    while block and block.isascii() and b"\0" not in block:
        block = file.read(_SAMPLE_BYTES) + file.readline(LONGEST_LINE)
    if b"\0" in first:
        return first
    return b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())


def _split(text: str, separator: str, first_line: int) -> Grid | None:
    """At each separator outside quotes. None where it takes `csv` to say what the quotes mean."""
    data = text.removesuffix("\n").encode() + b"\n"
    codes = np.frombuffer(data, np.uint8)
    breaks = (codes == ord(separator) % 128) | (codes == ord("\n"))
    quotes = codes == ord('"') if b'"' in data else None
    if quotes is not None:
        breaks &= ~np.logical_xor.accumulate(quotes) | (codes == ord("\n"))
    ends = np.flatnonzero(breaks)
    lasts = np.flatnonzero(codes[ends] == ord("\n"))
    starts = np.append(0, ends[:-1] + 1)
    if (spaced := codes[starts] == ord(" ")).any():
        others = np.flatnonzero(codes != ord(" "))
        starts[spaced] = others[others.searchsorted(starts[spaced])]
    if quotes is not None:
        whole = quotes[starts] & quotes[ends - 1] & (ends - starts > 1)
        if 2 * np.count_nonzero(whole) != np.count_nonzero(quotes):
            return None
        starts, ends = starts + whole, ends - whole
    if not separator.isascii() or (ends - starts).max() > csv.field_size_limit():
        return None
    widths = np.diff(lasts, prepend=-1)
    cells = Cells.within(data, np.append(starts, 0), np.append(ends, 0))
    return Grid(cells, first_line + np.arange(len(lasts)), lasts - widths + 1, widths)


def parse_rows(
    lines: list[str], separator: str, first_line: int = 1, further: Iterable[str] = ()
) -> Rows:
    """A row that is still open after the last of the lines goes on in the `further` ones."""
    reader = csv.reader(chain(lines, further), delimiter=separator, skipinitialspace=True)
    rows, line = Rows([], []), first_line
    try:
        while reader.line_num < len(lines):
            rows.cells.append(next(reader))
            rows.lines.append(line)
            start, line = line, first_line + reader.line_num
            if line - start > 1:
                _refuse_swallowed_rows(rows.cells[-1], separator, start)
    except csv.Error:
        limit = csv.field_size_limit()
        cause = f"a quote is never closed, or a cell is longer than {limit:,} characters"
        raise UnreadableError(cause, line) from None
    return rows


def _refuse_swallowed_rows(row: list[str], separator: str, line: int) -> None:
    """A remark may hold line breaks, but lines that look like rows betray a stray quote."""
    for cell in row:
        for inner in cell.split("\n")[1:]:
            parts = inner.split(separator)
            if len(parts) > 1 and any(part[:1].isdigit() for part in parts[1:]):
                raise UnreadableError("a quote is not closed, and hides the rows below it", line)

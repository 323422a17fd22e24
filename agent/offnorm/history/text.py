"""A file's bytes as numbered rows of cells."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

import chardet

from offnorm.history.problems import UnreadableError, quoted

LONGEST_LINE = 1_000_000  # characters
MOST_COLUMNS = 10_000
_PAGE_CHARACTERS = 400_000
_SAMPLE_BYTES = 200_000
# An export has too few letters to tell code pages apart, so others are named with --encoding.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_GARBLED = re.compile(r"[\xc0-\xff\u0152-\u2122]{3}|[^\0-\x7f]{4}|\ufffd")  # no Western word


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

    def lines(self) -> Iterator[str]:
        self._text.seek(0)
        number = 0
        try:
            while line := self._text.readline(LONGEST_LINE + 1):
                number += 1
                if len(line) > LONGEST_LINE:
                    raise UnreadableError(f"longer than {LONGEST_LINE:,} characters", number)
                yield line if number > 1 else line.removeprefix("\ufeff")
        except UnicodeError as error:
            raise UnreadableError(f"not {self.encoding} text ({error}); pass --encoding") from None

    def head(self, most_lines: int, most_characters: int) -> list[str]:
        head = []
        for line in self.lines():
            head.append(line)
            most_characters -= len(line)
            if len(head) == most_lines or most_characters <= 0:
                break
        return head


def _sample(file: BinaryIO) -> bytes:
    """The first lines that are not all ASCII, as only those show the encoding."""
    file.seek(0)
    first = block = file.read(_SAMPLE_BYTES) + file.readline(LONGEST_LINE)
    while block and block.isascii() and b"\0" not in block:
        block = file.read(_SAMPLE_BYTES) + file.readline(LONGEST_LINE)
    if b"\0" in first or not block:
        return first
    return b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())


def pages_of_rows(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Rows]:
    """Rows in pages of bounded size. `first_line` is the number of the first of `lines`."""
    characters = 0

    def measured() -> Iterator[str]:
        nonlocal characters
        for line in lines:
            characters += len(line)
            yield line

    reader = csv.reader(measured(), delimiter=separator, skipinitialspace=True)
    page, line = Rows([], []), first_line
    try:
        for row in reader:
            page.lines.append(line)
            page.cells.append(row)
            start, line = line, first_line + reader.line_num
            if line - start > 1:
                _refuse_swallowed_rows(row, separator, start)
            if characters >= _PAGE_CHARACTERS:
                yield page
                page, characters = Rows([], []), 0
    except csv.Error:
        limit = csv.field_size_limit()
        cause = f"a quote is never closed, or a cell is longer than {limit:,} characters"
        raise UnreadableError(cause, line) from None
    if page.lines:
        yield page


def _refuse_swallowed_rows(row: list[str], separator: str, line: int) -> None:
    """A remark may hold line breaks, but lines that look like rows betray a stray quote."""
    for cell in row:
        for inner in cell.split("\n")[1:]:
            parts = inner.split(separator)
            if len(parts) > 1 and any(part[:1].isdigit() for part in parts[1:]):
                raise UnreadableError("a quote is not closed, and hides the rows below it", line)

"""A column's cells as numbers, whichever decimal and thousands marks they use.

Nearly every number shows its own decimal mark. Only those like "1,234" do not: they are read as
decimals at first, and the file is read again if the other cells prove that wrong.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offnorm.history.cells import Cells, Ints, distinct, shapes_of, text_of, whole_numbers
from offnorm.history.problems import UnreadableError, quoted
from offnorm.history.units import converted, usual_unit

EMPTY = math.inf  # no reading at all, where NaN is a bad one
LONGEST_WORD = 100  # that is kept whole
_WORDS_KEPT = 50
_FEW_WORDS = 12
_LONGEST_NUMBER = 400
_WIDEST_SHAPE = 32
_EXACT_DIGITS = 15
_OTHER = {".": ",", ",": "."}
_BOOLEANS = {"true": 1.0, "false": 0.0, "wahr": 1.0, "falsch": 0.0}
_SWITCHES = {
    **dict.fromkeys(("on", "yes", "ein", "open", "opened"), 1.0),
    **dict.fromkeys(("off", "no", "aus", "closed"), 0.0),
}
_NUMBER = re.compile(
    r"(?P<sign>[+-]?) *(?P<digits>[.,]?\d(?:[\d.,]|[ '\u2019](?=\d{3}))*)(?P<power>[eE][+-]?\d+)?"
    r"(?P<minus>-?) ?(?P<unit>(?:[^\W\d_]|[%°])\S{0,11})?"
)
_GROUPED = re.compile(r"([1-9]\d{0,2}(?:([., '\u2019])\d{3})(?:\2\d{3})*)(?:(?!\2)([.,])(\d*))?")
_PLAIN = re.compile(r"\d*([.,]?)\d*")
_DOUBTFUL = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


class Spelling(NamedTuple):
    """How a column is written. Where it holds several tags, each has its own words."""

    decimal: str | None = None
    units: Mapping[int, str] = {}  # written after each number, by tag
    switches: frozenset[int] = frozenset()  # tags whose "on" and "off" are values, not excuses
    states: Mapping[int, Mapping[str, float]] = {}  # by tag, and then by `state_key`


@dataclass
class _Oddities:
    """One tag's cells that are more or less than a bare number."""

    others: int = 0  # no number at all
    words: Counter[str] = field(default_factory=Counter)  # the first few kinds of those
    units: Counter[str] = field(default_factory=Counter)


class _Cell(NamedTuple):
    value: float
    proof: str = ""  # the decimal mark, if the cell shows it
    doubt: str = ""  # a mark that may be either kind
    unit: str = ""
    plain: str = ""  # the number as Python would write it


@lru_cache(maxsize=1024)
def parse(cell: str, decimal: str | None = None) -> _Cell | None:
    text = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip(" \t\n\0")
    if text.lower() in _BOOLEANS:
        return _Cell(_BOOLEANS[text.lower()])
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    if len(text) > _LONGEST_NUMBER or not (match := _NUMBER.fullmatch(text)):
        return None
    digits, power, proof, doubt = match["digits"], match["power"] or "", "", ""
    if not power and (doubtful := _DOUBTFUL.fullmatch(digits)):
        doubt = doubtful[1]
        digits = digits.replace(doubt, "") if decimal == _OTHER[doubt] else digits
    elif plain := _PLAIN.fullmatch(digits):
        proof = "" if digits.endswith((".", ",")) else plain[1]
    elif grouped := _GROUPED.fullmatch(digits):
        proof = grouped[3] or _OTHER.get(grouped[2], "")
        digits = f"{grouped[1].replace(grouped[2], '')}.{grouped[4] or ''}"
    else:
        return None
    text = (match["minus"] or match["sign"]) + digits.replace(",", ".") + power
    found = _Cell(float(text), proof, doubt, match["unit"] or "", text)
    return found if math.isfinite(found.value) else None


def state_key(word: str) -> str:
    """The same in any letter case, form of Unicode or padding."""
    return unicodedata.normalize("NFKC", word).strip(" \t\0").casefold()


class NumberColumn:
    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling
        self.proofs: set[str] = set()
        self.doubts: dict[str, tuple[int, str]] = {}  # the first line and cell for each mark
        self.numbers = Counter[int]()  # by tag
        self._odd: defaultdict[int, _Oddities] = defaultdict(_Oddities)

    def words(self, tag: int = 0) -> Counter[str]:
        return self._odd[tag].words

    def is_numeric(self, tag: int = 0) -> bool:
        """A sensor fails in few words, however often; remarks are many and seldom a number."""
        numbers, odd = self.numbers[tag], self._odd[tag]
        is_known = tag in self.spelling.states
        return numbers > 0 and (is_known or numbers >= odd.others or len(odd.words) < _FEW_WORDS)

    def settle(self, file_marks: set[str], separator: str) -> Spelling:
        """The spelling to read with, now that all cells are known. `file_marks` are proven ones."""
        spelling = self.spelling
        if self.doubts and not spelling.decimal:
            usual = {"."} if separator == "," and "," not in self.doubts else set()
            marks = self.proofs & usual or self.proofs or file_marks or usual
            if len(marks) != 1:
                line, cell = min(self.doubts.values())
                raise UnreadableError(
                    f"{quoted(cell)} may hold a decimal mark or a thousands mark, and the other "
                    "numbers do not settle it; pass --decimal point or --decimal comma",
                    line,
                )
            if set(self.doubts) != marks:
                spelling = spelling._replace(decimal=min(marks))
        units, switches = dict(spelling.units), set(spelling.switches)
        for tag, odd in self._odd.items():
            if unit := usual_unit(odd.units, self.numbers[tag]):
                units.setdefault(tag, unit)
            if not self.numbers[tag] and sum(w.lower() in _SWITCHES for w in odd.words) > 1:
                switches.add(tag)
        return spelling._replace(units=units, switches=frozenset(switches))

    def read(self, cell: str, line: int, tag: int, times: int) -> float:
        """A cell that stands in this column that many `times`, first on this line."""
        if not (word := cell.strip()):
            return EMPTY
        if (states := self.spelling.states.get(tag)) and (key := state_key(word)) in states:
            return states[key]
        found = parse(word, self.spelling.decimal)
        if found is None and tag in self.spelling.switches:
            found = _Cell(_SWITCHES[word.lower()]) if word.lower() in _SWITCHES else None
        value = None
        if found:
            value = converted(found.value, found.unit, self.spelling.units.get(tag, ""))
            if found.unit:
                _count(self._odd[tag].units, found.unit, times)
        if found is None or value is None:
            odd = self._odd[tag]
            odd.others += times
            _count(odd.words, word[:LONGEST_WORD], times)
            return math.nan
        if found.proof:
            self.proofs.add(found.proof)
        elif found.doubt:
            self.doubts.setdefault(found.doubt, (line, word))
        return value


def _count(counter: Counter[str], key: str, times: int) -> None:
    if key in counter or len(counter) < _WORDS_KEPT:
        counter[key] += times


class _Shape(NamedTuple):
    """What cells have in common that differ in their digits alone. One of the first three holds,
    or else each cell is read on its own."""

    divisor: float = math.nan  # of the whole number that its digits spell
    is_float: bool = False  # as Python writes them, but for the mark
    is_empty: bool = False
    evidence: int = 0


_EVIDENCE = [("", ""), (".", ""), (",", ""), ("", "."), ("", ",")]  # as proof and doubt


@lru_cache(maxsize=1024)
def _meaning(shape: str, decimal: str | None) -> _Shape:
    if not (found := parse(shape, decimal)) or found.unit or not found.plain:
        return _Shape(is_empty=not shape)
    evidence = _EVIDENCE.index((found.proof, found.doubt))
    whole, _, fraction = found.plain.lstrip("+-").partition(".")
    digits = whole + fraction
    if digits == re.sub("[^01]", "", shape) and len(digits) <= _EXACT_DIGITS:
        return _Shape(math.copysign(10 ** len(fraction), found.value), evidence=evidence)
    is_float = shape.isascii() and found.plain == shape.replace(",", ".")
    return _Shape(is_float=is_float, evidence=evidence)


def read_by_shape(
    cells: Cells, decimal: str | None
) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
    """The bare numbers and empty cells, with NaN for all others; and each one's `_EVIDENCE`."""
    chars, cut = cells.chars(_WIDEST_SHAPE)
    shapes = shapes_of(chars)
    shapes[cut] = ord("?")
    firsts, kinds = distinct([(shapes, cut[:0])])
    meanings = [_meaning(text_of(shape).strip(" \t"), decimal) for shape in shapes[firsts]]
    divisors, are_floats, are_empty, evidence = map(np.array, zip(*meanings, strict=True))
    values = whole_numbers(chars) / divisors[kinds]
    if are_floats.any():
        chosen = are_floats[kinds]
        text = chars[chosen].tobytes().translate(bytes.maketrans(b",\xff", b". "))
        with np.errstate(over="ignore"):
            values[chosen] = np.frombuffer(text, f"S{chars.shape[1]}").astype(np.float64)
        values[np.isinf(values)] = np.nan
    if are_empty.any():
        values[are_empty[kinds]] = EMPTY
    return values, evidence.astype(np.int8)[kinds] * np.isfinite(values)


class NumberReader:
    """Reads columns with the same decimal mark together, however few rows a page has."""

    def __init__(self, columns: Sequence[NumberColumn]) -> None:
        self._columns = columns
        self._unseen = np.ones((len(columns), len(_EVIDENCE)), np.bool_)
        self._counts = np.zeros((len(columns), 0), np.int64)
        self._worded = {
            place: list(column.spelling.states)
            for place, column in enumerate(columns)
            if column.spelling.states
        }

    def read(self, cells: Cells, lines: Ints, tags: Ints) -> NDArray[np.float64]:
        """`cells` holds one column after the other, and the result has a row for each."""
        values, evidence = read_by_shape(cells, self._columns[0].spelling.decimal)
        odd, table = np.isnan(values), values.reshape(len(self._columns), -1)
        for place, worded in self._worded.items():  # a word may look like a number
            odd.reshape(table.shape)[place] |= np.isin(tags, worded)
        # A column is also shown the first cell that tells something new about its marks.
        for one in range(1, len(_EVIDENCE)):
            telling = (evidence == one).reshape(table.shape)
            places = np.flatnonzero(self._unseen[:, one] & telling.any(axis=1))
            odd.reshape(table.shape)[places, telling[places].argmax(axis=1)] = True
            self._unseen[places, one] = False
        if len(single := np.flatnonzero(odd)):
            places, rows = np.divmod(single, len(lines))
            values[single] = self._read_singly(cells[single], places, lines[rows], tags[rows])
        self._count(np.isfinite(table), tags)
        return table

    def finish(self) -> None:
        for column, counts in zip(self._columns, self._counts.tolist(), strict=True):
            column.numbers.update(dict(enumerate(counts)))

    def _count(self, numbers: NDArray[np.bool_], tags: Ints) -> None:
        if (more := int(tags.max()) + 1 - self._counts.shape[1]) > 0:
            self._counts = np.pad(self._counts, ((0, 0), (0, more)))
        self._counts += np.bincount(tags, minlength=self._counts.shape[1])
        places, rows = np.divmod(np.flatnonzero(~numbers), len(tags))
        np.subtract.at(self._counts, (places, tags[rows]), 1)

    def _read_singly(
        self, cells: Cells, places: Ints, lines: Ints, tags: Ints
    ) -> NDArray[np.float64]:
        firsts, kinds = distinct([cells.chars()], places, tags)
        facts = np.column_stack([places[firsts], lines[firsts], tags[firsts], np.bincount(kinds)])
        pairs = zip(cells[firsts].texts(), facts.tolist(), strict=True)
        return np.array([self._columns[at].read(cell, *rest) for cell, (at, *rest) in pairs])[kinds]

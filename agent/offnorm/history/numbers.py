"""A column's cells as numbers, whichever decimal and thousands marks they use.

Nearly every number shows its own decimal mark. Only those like "1,234" do not: they are read as
decimals at first, and the file is read again if the other cells prove that wrong.
"""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from offnorm.history.problems import UnreadableError, quoted
from offnorm.history.units import converted, usual_unit

EMPTY = math.inf  # no reading at all, where NaN is a bad one
_WORDS_KEPT = 50
_FEW_WORDS = 12
_LONGEST_NUMBER = 400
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
_PROOF = re.compile(
    r"^[+-]?(?![1-9]\d{0,2}[.,]\d{3}[^\S\n]*$)\d*+[.,]\d++(?:[eE][+-]?\d+)?[^\S\n]*$", re.MULTILINE
)


class Spelling(NamedTuple):
    """How a column is written. Where it holds several tags, each has its own words."""

    decimal: str | None = None
    units: Mapping[int, str] = {}  # written after each number, by tag
    switches: frozenset[int] = frozenset()  # tags whose "on" and "off" are values, not excuses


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


@lru_cache(maxsize=1024)
def parse(cell: str) -> _Cell | None:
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
    elif plain := _PLAIN.fullmatch(digits):
        proof = "" if digits.endswith((".", ",")) else plain[1]
    elif grouped := _GROUPED.fullmatch(digits):
        proof = grouped[3] or _OTHER.get(grouped[2], "")
        digits = f"{grouped[1].replace(grouped[2], '')}.{grouped[4] or ''}"
    else:
        return None
    value = float((match["minus"] or match["sign"]) + digits.replace(",", ".") + power)
    return _Cell(value, proof, doubt, match["unit"] or "") if math.isfinite(value) else None


class NumberColumn:
    def __init__(self, spelling: Spelling) -> None:
        self.spelling = spelling
        self.proofs: set[str] = set()
        self.doubts: dict[str, tuple[int, str]] = {}  # the first line and cell for each mark
        self._numbers = Counter[int]()  # by tag
        self._odd: defaultdict[int, _Oddities] = defaultdict(_Oddities)

    def words(self, tag: int = 0) -> Counter[str]:
        return self._odd[tag].words

    def is_numeric(self, tag: int = 0) -> bool:
        """A sensor fails in few words, however often; remarks are many and seldom a number."""
        numbers, odd = self._numbers[tag], self._odd[tag]
        return numbers > 0 and (numbers >= odd.others or len(odd.words) < _FEW_WORDS)

    def read(
        self, cells: Sequence[str], lines: Sequence[int], tags: NDArray[np.int32]
    ) -> NDArray[np.float64]:
        text = "\n".join(cells)
        marks = [mark for mark in _OTHER if mark in text]
        if len(marks) > 1 or "_" in text or _OTHER.get(self.spelling.decimal or "") in marks:
            values = np.full(len(cells), np.nan)
        else:
            values = _floats([c.replace(",", ".") for c in cells] if "," in marks else cells)
            if marks and marks[0] not in self.proofs:
                self._weigh(marks[0], text, cells, lines)
        odd = np.flatnonzero(~np.isfinite(values)).tolist()
        values[odd] = [
            self._read_one(cells[at], lines[at], tag) if cells[at] else EMPTY
            for at, tag in zip(odd, tags[odd].tolist(), strict=True)
        ]
        self._numbers.update(dict(enumerate(np.bincount(tags[np.isfinite(values)]).tolist())))
        return values

    def settle(self, file_marks: set[str], separator: str) -> Spelling:
        """The spelling to read with, now that all cells are known. `file_marks` are proven ones."""
        spelling = self.spelling
        if self.doubts and not spelling.decimal:
            usual = {"."} if separator == "," and "," not in self.doubts else set()
            marks = self.proofs or file_marks or usual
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
            if unit := usual_unit(odd.units, self._numbers[tag]):
                units.setdefault(tag, unit)
            if not self._numbers[tag] and sum(w.lower() in _SWITCHES for w in odd.words) > 1:
                switches.add(tag)
        return spelling._replace(units=units, switches=frozenset(switches))

    def _weigh(self, mark: str, text: str, cells: Sequence[str], lines: Sequence[int]) -> None:
        if _PROOF.search(text):
            self.proofs.add(mark)
        elif mark not in self.doubts:
            for cell, line in zip(cells, lines, strict=True):
                if mark in cell and (found := parse(cell)) and found.doubt and not found.unit:
                    self.doubts[mark] = line, cell
                    break

    def _read_one(self, cell: str, line: int, tag: int) -> float:
        if not (word := cell.strip()):
            return EMPTY
        found = parse(word)
        if found is None and tag in self.spelling.switches:
            found = _Cell(_SWITCHES[word.lower()]) if word.lower() in _SWITCHES else None
        value = None
        if found:
            grouped = found.doubt and self.spelling.decimal == _OTHER[found.doubt]
            value = float(round(found.value * 1000)) if grouped else found.value
            value = converted(value, found.unit, self.spelling.units.get(tag, ""))
            if found.unit:
                _count(self._odd[tag].units, found.unit)
        if found is None or value is None:
            odd = self._odd[tag]
            odd.others += 1
            _count(odd.words, word[:100])
            return math.nan
        if found.proof:
            self.proofs.add(found.proof)
        elif found.doubt:
            self.doubts.setdefault(found.doubt, (line, word))
        return value


def _count(counter: Counter[str], key: str) -> None:
    if key in counter or len(counter) < _WORDS_KEPT:
        counter[key] += 1


def _floats(cells: Sequence[str]) -> NDArray[np.float64]:
    """NaN for each cell that needs a closer look."""
    with suppress(ValueError):
        return np.fromiter(map(float, cells), np.float64, len(cells))
    values: list[float] = []
    remaining = map(float, [cell or "nan" for cell in cells] if "" in cells else cells)
    while len(values) < len(cells):
        try:
            values.extend(remaining)
        except ValueError:
            values.append(math.nan)
    return np.array(values)

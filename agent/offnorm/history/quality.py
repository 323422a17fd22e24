"""Columns that say whether the reading beside them can be trusted."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from offnorm.history.cells import Cells, Ints, distinct
from offnorm.history.problems import UnreadableError, listed, quoted

_MOST_CODES = 1000
# A value in alarm is a true one.
_GOOD = re.compile(r"good|(ok|gut|bon(ne)?|buen[oa]|valid|reliable|normal|(in.?|unacked.?)?alarm)$")
_BAD = re.compile(
    r"bad|uncertain|questionable|invalid|unreliable|schlecht|unsicher|mauvais|err|fail|fault|"
    r"stale|no ?data|(nok|mal[oa]|down|disabled|offline|out.?of.?service)$"
)
_OPC_GOOD = {str(code) for code in range(192, 220)}
_OPC_BAD = {str(code) for code in (*range(4, 36, 4), 64, 68, 80, 84, 88)}
_OPC_UA_BAD = range(0x4000_0000, 0xC000_0000)  # from Uncertain on


def code_of(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().lower()
    return text.removesuffix(".0").rstrip(".").strip("{} ")


@lru_cache(maxsize=4 * _MOST_CODES)
def _meaning(code: str) -> bool | None:
    """Whether a code is good, where makers agree. It may be several flags, as in "down,stale"."""
    if re.fullmatch(r"\d{10}|0x[0-9a-f]{8}", code):
        return False if int(code, 16 if "x" in code else 10) in _OPC_UA_BAD else None
    flags = [flag.strip() for flag in re.split(r"[,;|]", code.partition("}")[0])]
    if any(map(_BAD.match, flags)):
        return False
    return code in _OPC_GOOD or bool(_GOOD.match(flags[0])) or None


def speaks_of_quality(cells: Collection[str]) -> bool:
    """Whether these are a historian's verdicts, not a machine's state or a product's grade."""
    words = set(map(code_of, set(cells))) - {""}
    if "192" in words and all(word.isdecimal() and len(word) <= 3 for word in words):
        return len(words) <= 8 and all(int(word) % 4 == 0 for word in words)
    return bool(words) and 2 * sum(_meaning(word) is not None for word in words) >= len(words)


def may_be_opc(cells: Collection[str]) -> bool:
    """Also where no reading is good, or none has a code yet."""
    return set(map(code_of, set(cells))) <= {"", "0", *_OPC_BAD, *_OPC_GOOD}


class QualityColumn:
    def __init__(self, name: str, good: frozenset[str] | None) -> None:
        """Without `good`, a code of unknown meaning counts as good until `settle` knows more."""
        self.name, self.good = name, good
        self.rows = Counter[str]()  # by code
        self._lines: dict[str, int] = {}  # where each code first appears

    def read(self, cells: Cells, lines: Ints) -> NDArray[np.bool_]:
        """Which rows are good."""
        firsts, kinds = distinct([cells.chars()])
        codes = list(map(code_of, cells[firsts].texts()))
        for code, line, rows in zip(codes, lines[firsts], np.bincount(kinds), strict=True):
            self._lines.setdefault(code, int(line))
            if len(self._lines) > _MOST_CODES:
                cause = f"{quoted(self.name)} has more than {_MOST_CODES:,} different qualities"
                raise UnreadableError(f"{cause}; leave it out with --ignore", self._lines[code])
            self.rows[code] += int(rows)
        return np.array(list(map(self.is_good, codes)), np.bool_)[kinds]

    def is_good(self, code: str) -> bool:
        return not code or (_meaning(code) is not False if self.good is None else code in self.good)

    @property
    def assumed(self) -> list[str]:
        """Codes that count as good only because nothing in the file says otherwise."""
        return [] if self.good is not None else self._unknown

    @property
    def _unknown(self) -> list[str]:
        return sorted(code for code in self.rows if code and _meaning(code) is None)

    def settle(self, file_codes: Collection[str]) -> frozenset[str] | None:
        """The good codes, if reading without them went wrong. One maker wrote all `file_codes`."""
        if self.good is not None or not (unknown := self._unknown):
            return self.good
        good = frozenset(code for code in file_codes if _meaning(code))
        only_flags = 2 * self.rows[""] >= self.rows.total()  # nothing is written while all is well
        if good or only_flags or set(unknown) <= _OPC_BAD:
            return good
        # 0 is good in OPC UA and bad in classic OPC. A code that never changes tells nothing.
        if len(rivals := sorted(c for c in file_codes if c and _meaning(c) is None)) > 1:
            raise UnreadableError(
                f"{quoted(self.name)} holds the qualities {listed(rivals)}; name "
                "the good ones with --good-quality, or leave the column out with --ignore",
                max(self._lines[code] for code in unknown),
            )
        return None

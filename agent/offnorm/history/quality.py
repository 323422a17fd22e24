"""Columns that say whether the reading beside them can be trusted."""

import re
import unicodedata
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from offnorm.history.problems import UnreadableError, listed, quoted

_MOST_CODES = 1000
_GOOD = re.compile(r"good|ok$|gut$|valid$", re.IGNORECASE)
_BAD = re.compile(
    r"bad|uncertain|questionable|invalid|schlecht|unsicher|err|fail|fault|stale|no ?data|nok$",
    re.IGNORECASE,
)
_OPC_GOOD = {str(code) for code in range(192, 220)}


def code_of(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().lower().removesuffix(".0").rstrip(".")


def speaks_of_quality(cells: Collection[str]) -> bool:
    """Whether these are a historian's verdicts, not a machine's state or a product's grade."""
    words = set(map(code_of, set(cells))) - {""}
    if "192" in words and all(word.isdecimal() and len(word) <= 3 for word in words):
        return len(words) <= 8 and all(int(word) % 4 == 0 for word in words)
    known = sum(bool(_GOOD.match(word) or _BAD.match(word)) for word in words)
    return bool(words) and 2 * known >= len(words)


class QualityColumn:
    def __init__(self, name: str, good: frozenset[str] | None) -> None:
        """Without `good`, a code counts as good until `settle` knows more."""
        self.good = good
        self._name = name
        self._lines: dict[str, int] = {}  # where each code first appears

    def read(self, cells: Sequence[str], lines: Sequence[int]) -> NDArray[np.bool_]:
        """Which rows are good."""
        verdicts = {}
        for cell, line in dict(zip(reversed(cells), reversed(lines), strict=True)).items():
            code = code_of(cell)
            self._lines.setdefault(code, line)
            if len(self._lines) > _MOST_CODES:
                cause = f"{quoted(self._name)} has more than {_MOST_CODES:,} different qualities"
                raise UnreadableError(f"{cause}; leave it out with --ignore", line)
            verdicts[cell] = self._is_good(code, self.good)
        return np.array([verdicts[cell] for cell in cells], np.bool_)

    def settle(self) -> frozenset[str] | None:
        """The good codes, if reading without them went wrong."""
        codes = set(self._lines) - {""}
        if self.good is not None:
            return self.good
        good = frozenset(code for code in codes if _GOOD.match(code) or code in _OPC_GOOD)
        unknown = sorted(code for code in codes - good if not _BAD.match(code))
        if good:
            return good if unknown else None
        # 0 is good in OPC UA and bad in classic OPC. A code that never changes tells nothing.
        if len(unknown) > 1 or (unknown and "" in self._lines):
            raise UnreadableError(
                f"{quoted(self._name)} holds the qualities {listed(sorted(self._lines))}; name "
                "the good ones with --good-quality, or leave the column out with --ignore",
                max(self._lines[code] for code in unknown),
            )
        return None

    @staticmethod
    def _is_good(code: str, good: frozenset[str] | None) -> bool:
        return not code or (not _BAD.match(code) if good is None else code in good)

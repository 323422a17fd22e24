"""Column names and units, from whatever rows stand above the data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate
from typing import NamedTuple

from offnorm.history.problems import UnreadableError, listed, quoted
from offnorm.history.stamps import is_number, kind_of
from offnorm.history.text import Rows

TIME_NAME = re.compile(
    r"time|date|datum|zeit|stamp|epoch|unix|fecha|hora|heure|temps|tijd|czas|utc|"
    r"^\s*(ts?|ora|data|clock)(?![a-z0-9])[\s_\[(]*([mun]?s)?[\s\])]*$",
    re.IGNORECASE,
)
ZONE_NAME = r"time ?zone|zeitzone|fuseau horaire|zona horaria|tz|(?:utc|gmt)[ _]?offset"
_ONLY_TIME = re.compile(
    r"(unix|epoch|utc)*(t|ts|time|timestamp|datetime)?(unix|epoch|utc|int|[mun]?s)*"
)
_UNIT = re.compile(
    r"[\[(].*[\])]|-+|.?[%°º‰].{0,4}|\S{1,8}/\S{1,8}|[Dd]eg ?[CF]?|[^\x00-\x7f][CF]|"
    r"[mkMGhµμ]?(?:Wh?|VAh?|[vV][aA][rR]h?|V|Ah?|Pa|Hz|bar|g|m|s|l|L|Nm?|J|S)|"
    r"[CFK]|rpm|RPM|psi|ppm|mph|dB|min|h|pH|NTU|m[3³]|RN|"
    r"(?i:volts|amps|watts|ohms|degrees|meters|seconds|percent|unitless)"
)
_AGGREGATIONS = {"smp", "avg", "std", "max", "min", "tot", "counter", "analog", "mean"}
_UNITS_IN_NAME = re.compile(r"\[\s*([^\[\]]{1,16}?)\s*\]$|\(\s*([^()]{1,16}?)\s*\)$")
_ESCAPED_FORMULA = re.compile(r"^'(?='*\s*[=+\-@])")


class Header(NamedTuple):
    line: int | None  # None where the file has no names
    names: list[str]  # distinct, and never empty
    units: list[str]
    rows: list[list[str]]  # all that stand above the data, the names first
    details: list[list[str]]  # the same without the names, and whole


def fold(name: str) -> str:
    """A name without the case, spaces and punctuation in which its spellings differ."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def names_the_time(name: str) -> bool:
    """Stricter than TIME_NAME, which also finds "runtime"."""
    return 0 < len(folded := fold(name)) < 30 and bool(_ONLY_TIME.fullmatch(folded))


def clean(cell: str) -> str:
    return _ESCAPED_FORMULA.sub("", unicodedata.normalize("NFC", cell).strip().strip("\0"))


def without_units(name: str) -> str:
    return _UNITS_IN_NAME.sub("", name).strip()


# The spellings in which a column's name may be a signal's, the strictest first
SPELLINGS: tuple[Callable[[str], str], ...] = (str, fold, lambda name: fold(without_units(name)))


class Names:
    """Finds among many the one that a name stands for."""

    def __init__(self, names: Collection[str]) -> None:
        self._spelt = [(spell, {spell(n): n for n in names}) for spell in SPELLINGS if names]

    def find(self, name: str) -> str | None:
        return next(filter(None, (known.get(spell(name)) for spell, known in self._spelt)), None)


def find_column(names: Sequence[str], wanted: str, option: str) -> int:
    """By name in any spelling, or by position from 1."""
    if wanted in names:
        return names.index(wanted)
    if len(similar := [at for at, name in enumerate(names) if fold(name) == fold(wanted)]) == 1:
        return similar[0]
    if wanted.isdecimal() and len(wanted) < 6 and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise UnreadableError(f"{option}: no column {quoted(wanted)}; there are {listed(names)}")


def read_header(above: Rows, width: int, time_columns: Sequence[int], line: int | None) -> Header:
    """`width` is that of the data. `line` is the line of the names, if the user gave it."""
    rows = {
        number: [clean(cell) for cell in cells]
        for number, cells in zip(*above, strict=True)
        if "".join(cells).strip()
    }
    if line is not None and line not in rows:
        raise UnreadableError("--header-line: this line holds no names above the data", line)
    if line is None:
        wide_enough = [number for number, row in rows.items() if len(row) > 1]
        line = max(wide_enough, key=lambda n: (*_merit(rows[n], time_columns), n), default=None)
    if line is None:
        return Header(
            None, _distinct([""] * width, []), [""] * width, [*rows.values()], [*rows.values()]
        )
    width = len(rows[line])
    padded = {number: (row + [""] * width)[:width] for number, row in rows.items()}
    others = [row for number, row in reversed(padded.items()) if number != line]
    names = _distinct([name.removeprefix("# ") for name in rows[line]], others)
    below = [row for number, row in padded.items() if number > line]
    units = next((row for row in below if _is_unit_row(row, time_columns)), [""] * width)
    units = [u.strip("[]()- ") or _units_in(n) for u, n in zip(units, names, strict=True)]
    details = [row for number, row in rows.items() if number != line]
    return Header(line, names, units, [rows[line], *others], details)


def _merit(row: list[str], time_columns: Sequence[int]) -> tuple[bool, bool, int, int]:
    cells = [cell for at, cell in enumerate(row) if cell and at not in time_columns]
    names = {
        cell
        for cell in cells
        if not (_UNIT.fullmatch(cell) or is_number(cell) or kind_of(cell))
        and cell.lower() not in _AGGREGATIONS
    }
    labelled = any(TIME_NAME.search(row[at]) for at in time_columns if at < len(row))
    return (
        labelled and bool(names),
        bool(cells) and not row[0].startswith("#"),
        len(names),
        labelled,
    )


def _is_unit_row(row: list[str], time_columns: Sequence[int]) -> bool:
    cells = [cell for at, cell in enumerate(row) if cell and at not in time_columns]
    return bool(cells) and 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) >= len(cells)


def _units_in(name: str) -> str:
    match = _UNITS_IN_NAME.search(name)
    if not match:
        return ""
    return match[1] or (match[2] if _UNIT.fullmatch(match[2]) else "")


def _own_or_left(left: str, cell: str) -> str:
    return cell or left


def _distinct(names: list[str], other_rows: list[list[str]]) -> list[str]:
    """Equal names are told apart by another header row where one does it, or else by number."""
    groups: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        groups.setdefault(name, []).append(at)
    names = list(names)
    # A group's name may be written once, above the first of its columns.
    spread = [list(accumulate(row, _own_or_left)) for row in other_rows]
    for name, group in groups.items():
        for row in other_rows + spread if name and len(group) > 1 else ():
            if len({row[at] for at in group} - {""}) == len(group):
                for at in group:
                    names[at] = f"{row[at]} {name}"
                break
    taken, uses = set(names), Counter[str]()
    for at, written in enumerate(names):
        name = base = written or f"column {at + 1}"
        uses[base] += bool(written)
        while name in taken and (uses[base] > 1 or not written):
            name = f"{base} #{max(uses[base], 2)}"
            uses[base] += name in taken
        names[at] = name
        taken.add(name)
    return names

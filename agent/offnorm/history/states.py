"""Series whose text is a state, such as a recipe, and the number that each word is read as."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import count

import numpy as np

from offnorm.config.settings import Words
from offnorm.history.header import Header, Names
from offnorm.history.numbers import LONGEST_WORD, Spelling, parse, state_key
from offnorm.history.problems import UnreadableError, listed, quoted
from offnorm.history.roles import Roles
from offnorm.history.scan import Scan
from offnorm.history.survey import Place, places

MOST_STATES = 40  # fewer than the words that a column keeps
# What historians and spreadsheets write in place of a reading
_NO_READING = re.compile(
    r"bad( (input|data|value|quality))?|nan|null|#?n/a|#[a-z/0]+[!?]|[-?*]*|no ?data|i/o timeout|"
    r"comm fail|scan off|pt created|intf shut|unavailable|unknown"
)


class States:
    """Worked out from a first reading of the file, which took every word for a bad reading."""

    def __init__(
        self, scan: Scan, header: Header, roles: Roles, wanted: Mapping[str, Words | None]
    ) -> None:
        self.spellings = {at: column.spelling for at, column in scan.columns.items()}
        self.coded: dict[int, Words] = {}  # by slot: the words that were given numbers here
        for name, place in _named(scan, header, roles, Names(wanted)) if wanted else ():
            spelling, tag = self.spellings[place.column], place.tag
            if words := wanted[name]:
                spelling, values = _as_text(spelling, tag), _as_configured(words)
            elif codes := _codes(scan, place, name):
                self.coded[tag * scan.spool.width + place.place] = dict(codes)
                values = {state_key(word): code for word, code in codes.items()}
            else:
                continue
            self.spellings[place.column] = spelling._replace(
                states={**spelling.states, tag: values}
            )

    def __bool__(self) -> bool:
        return any(spelling.states for spelling in self.spellings.values())


def _named(scan: Scan, header: Header, roles: Roles, wanted: Names) -> Iterator[tuple[str, Place]]:
    tags = scan.tags.values()
    numeric = [at for at, column in scan.columns.items() if any(map(column.is_numeric, tags))]
    for place in places(scan, roles):
        written = header.names[place.column]
        if place.label is not None:  # which is the whole name where one column has the values
            is_sole = (numeric or list(scan.columns)) == [place.column]
            written = place.label if is_sole else f"{place.label} {written}"
        if name := wanted.find(written):
            yield name, place


def _as_text(spelling: Spelling, tag: int) -> Spelling:
    """Without what was made of its words: "12A" is no current, and "open" not always 1."""
    units = {other: unit for other, unit in spelling.units.items() if other != tag}
    return spelling._replace(units=units, switches=spelling.switches - {tag})


def _as_configured(words: Words) -> dict[str, float]:
    """As a driver reads them. A number that a word gives stays as it is, as in an export."""
    values = {"on": 1.0, "off": 0.0}
    for word, reading in words.items():
        number = parse(word)
        if not (number and number.plain and not number.unit and number.value in words.values()):
            values[state_key(word)] = math.nan if reading is None else reading
    return values


def _codes(scan: Scan, place: Place, name: str) -> dict[str, float]:
    """Numbers among the words keep their values. None are given for a measurement's excuses."""
    column = scan.columns[place.column]
    seen = column.words(place.tag)
    words = {state_key(w): w for w in reversed(seen) if not _NO_READING.fullmatch(state_key(w))}
    if not words:
        return {}
    numbers = _numbers(scan, place)
    if len(seen) + len(numbers) > MOST_STATES or max(map(len, words.values())) >= LONGEST_WORD:
        if column.is_numeric(place.tag):
            return {}
        raise UnreadableError(
            f"--condition: {quoted(name)} holds long texts or over {MOST_STATES} different ones, "
            f"such as {listed(list(seen)[:3])}, so it is no recipe or state; name another, or "
            "give it `words` in a --machine file"
        )
    free = (float(code) for code in count(1) if code not in numbers)
    return {words[word]: next(free) for word in sorted(words)}


def _numbers(scan: Scan, place: Place) -> set[float]:
    """All the different ones, or else too many for states."""
    found: set[float] = set()
    for page in scan.spool:
        values = page["values"][page["tag"] == place.tag, place.place]
        found.update(np.unique(values[np.isfinite(values)]).tolist())
        if len(found) > MOST_STATES:
            break
    return found

"""What the ordered rows hold: their span and gaps, and the range of each signal."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from offnorm.history.header import Header
from offnorm.history.problems import Tally, UnreadableError, listed
from offnorm.history.roles import Roles
from offnorm.history.scan import Scan
from offnorm.history.spool import Page, by_tag


@dataclass(frozen=True)
class Series:
    """The readings of one column, or of one tag."""

    name: str
    units: str
    slot: int  # its tag times the spool's width, plus its place among its table's values
    count: int  # of good readings
    bad: int
    min: float  # NaN where none is good
    max: float


class Place(NamedTuple):
    """Where a series would be, if it had numbers."""

    column: int
    tag: int
    place: int  # among its table's values
    label: str | None  # what the rows call it, where that is part of its name
    units: str  # that the rows give


class Survey:
    def __init__(self, scan: Scan, header: Header, roles: Roles) -> None:
        shape = (len(scan.tags), scan.spool.width)
        self._good, self._bad = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self._low, self._high = np.full(shape, np.nan), np.full(shape, np.nan)
        self.longest_gap, self.line_after_gap = 0, 0
        self.repeated = Tally()  # rows with the time of the one before
        for number, page in enumerate(scan.spool):
            if not number:
                self.first = int(page["time"][0])
                self.last = self.first - 1
            self._add_times(page)
            self._add_values(page)
        self.series: list[Series] = []
        self.without_numbers: list[str] = []
        self.bad_words = Counter[str]()
        self._name_series(scan, header, roles)

    def _add_times(self, page: Page) -> None:
        gaps = np.diff(page["time"], prepend=self.last)
        self.last = int(page["time"][-1])
        if gaps.max() > max(self.longest_gap, 1):
            self.longest_gap = int(gaps.max())
            self.line_after_gap = int(page["line"][gaps.argmax()])
        self.repeated.add_all(page["line"][gaps == 0])

    def _add_values(self, page: Page) -> None:
        order, tags, starts = by_tag(page)
        values = page["values"][order]
        finite = np.isfinite(values)
        self._good[tags] += np.add.reduceat(finite, starts, dtype=np.int64)
        self._bad[tags] += np.add.reduceat(np.isnan(values), starts, dtype=np.int64)
        values[~finite] = np.nan
        self._low[tags] = np.fmin(self._low[tags], np.fmin.reduceat(values, starts))
        self._high[tags] = np.fmax(self._high[tags], np.fmax.reduceat(values, starts))

    def _name_series(self, scan: Scan, header: Header, roles: Roles) -> None:
        tags = scan.tags.values()
        numeric = [at for at, column in scan.columns.items() if any(map(column.is_numeric, tags))]
        for at, column in scan.columns.items():
            written = header.names[at] != f"column {at + 1}" or any(map(column.words, tags))
            if at not in numeric and written:
                self.without_numbers.append(header.names[at])
        for at, tag, place, label, unit in places(scan, roles):
            if at not in numeric:
                continue
            column, name, cell = scan.columns[at], header.names[at], (tag, place)
            if label is not None:
                name = f"{label} {name}" if len(numeric) > 1 else label
            if not column.is_numeric(tag):
                self.without_numbers.append(name)
                continue
            self.bad_words += column.words(tag)
            units = header.units[at] or column.spelling.units.get(tag) or unit
            counts = int(self._good[cell]), int(self._bad[cell])
            bounds = float(self._low[cell]), float(self._high[cell])
            slot = tag * scan.spool.width + place
            self.series.append(Series(name, units, slot, *counts, *bounds))
        if not self.series:
            raise UnreadableError(f"no good number in any of {listed(self.without_numbers)}")


def places(scan: Scan, roles: Roles) -> Iterator[Place]:
    keys = {key for _, key in scan.tags}
    parts, is_labelled = _naming_parts(keys, roles), len(keys) > 1 or roles.tag_names_values
    labels = {key: " ".join(key[part] for part in parts if key[part]) for key in keys}
    ordered = sorted((table, labels[key], key, tag) for (table, key), tag in scan.tags.items())
    for table, label, key, tag in ordered:
        unit = key[roles.key.index(roles.units)] if roles.units is not None else ""
        for place, at in enumerate(scan.tables[table].values):
            yield Place(at, tag, place, label if is_labelled else None, unit)


def _naming_parts(keys: set[tuple[str, ...]], roles: Roles) -> list[int]:
    """The parts of the key that go into a name: the tag, and as few others as keep names apart."""
    parts = list(range(len(roles.key)))
    for part in reversed(parts[:-1]):
        rest = [other for other in parts if other != part]
        enough = len({tuple(key[other] for other in rest) for key in keys}) == len(keys)
        several = len({key[part] for key in keys}) > 1
        if enough and not (several and roles.key[part] in roles.always_named):
            parts = rest
    return parts

"""What the ordered rows hold: their span and gaps, and the range of each signal."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from offnorm.history.header import Header
from offnorm.history.problems import Tally, UnreadableError, listed
from offnorm.history.scan import Scan
from offnorm.history.spool import Page


@dataclass(frozen=True)
class Series:
    """The readings of one column, or of one tag."""

    name: str
    units: str
    slot: int  # its tag times the number of columns of values, plus its place among those
    count: int  # of good readings
    bad: int
    min: float
    max: float


class Survey:
    def __init__(self, scan: Scan, header: Header, tag_names_values: bool) -> None:
        shape = (max(len(scan.tags), 1), len(scan.columns))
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
        self._name_series(scan, header, tag_names_values)

    def _add_times(self, page: Page) -> None:
        gaps = np.diff(page["time"], prepend=self.last)
        self.last = int(page["time"][-1])
        if gaps.max() > max(self.longest_gap, 1):
            self.longest_gap = int(gaps.max())
            self.line_after_gap = int(page["line"][gaps.argmax()])
        if len(same := page["line"][gaps == 0]):
            self.repeated.add(same.min(), len(same))

    def _add_values(self, page: Page) -> None:
        order = np.argsort(page["tag"], kind="stable")
        tags, starts = np.unique(page["tag"][order], return_index=True)
        values = page["values"][order]
        finite = np.isfinite(values)
        self._good[tags] += np.add.reduceat(finite, starts, dtype=np.int64)
        self._bad[tags] += np.add.reduceat(np.isnan(values), starts, dtype=np.int64)
        values[~finite] = np.nan
        self._low[tags] = np.fmin(self._low[tags], np.fmin.reduceat(values, starts))
        self._high[tags] = np.fmax(self._high[tags], np.fmax.reduceat(values, starts))

    def _name_series(self, scan: Scan, header: Header, tag_names_values: bool) -> None:
        numeric = []
        for place, (at, column) in enumerate(scan.columns.items()):
            if column.is_numeric:
                numeric.append((place, header.names[at], header.units[at] or column.spelling.unit))
                self.bad_words += column.words
            elif column.words or header.names[at] != f"column {at + 1}":
                self.without_numbers.append(header.names[at])
        for tag, row in sorted(scan.tag_names().items()) or [("", 0)]:
            for place, name, units in numeric:
                if len(scan.tags) > 1 or (tag and tag_names_values):
                    name = f"{tag} {name}" if len(numeric) > 1 else tag
                if not self._good[cell := (row, place)]:
                    self.without_numbers.append(name)
                    continue
                counts = int(self._good[cell]), int(self._bad[cell])
                bounds = float(self._low[cell]), float(self._high[cell])
                slot = row * len(scan.columns) + place
                self.series.append(Series(name, units, slot, *counts, *bounds))
        if not self.series:
            raise UnreadableError(f"no good number in any of {listed(self.without_numbers)}")

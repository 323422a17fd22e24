"""A plant's export as readings in order of time, with an account of how it was read."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from offnorm.errors import InputError
from offnorm.replay import dates
from offnorm.replay.layout import Layout, find_layout
from offnorm.replay.numbers import EMPTY
from offnorm.replay.options import DateOrder, ReadOptions
from offnorm.replay.problems import Tally, UnreadableError, listed, quoted
from offnorm.replay.roles import find_roles
from offnorm.replay.scan import Progress, scan_file
from offnorm.replay.spool import Page, temporary_file
from offnorm.replay.text import TextFile
from offnorm.replay.timeline import Arrangement, drop_outlying, measure_steps, put_in_order
from offnorm.replay.zones import Zone, localize
from offnorm.times import DAY
from offnorm_drivers.block import Block

LARGEST_FILE = 16 * 2**30
_MOST_ROWS_AT_ONE_TIME = 100_000
_ORDER_IN_HEADER: dict[str, DateOrder] = {"ddmmyy": "dmy", "mmddyy": "mdy", "ttmmjj": "dmy"}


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


class History:
    def __init__(self, file: TextFile, store: BinaryIO, options: ReadOptions, progress: Progress):
        self.encoding = file.encoding
        self.layout = find_layout(file, options)
        self.roles = find_roles(self.layout, options)
        time_names = " ".join(self.layout.header.names[at] for at in self.layout.time.columns)
        self.zone = Zone(options.timezone, time_names)
        if not self.roles.values:
            raise UnreadableError("there is no column of values beside the times")
        self.scan = scan_file(file, self.layout, self.roles, options, store, progress)
        self._spool = self.scan.spool
        self.misdated, self.repeated = Tally(), Tally()
        self.arrangement = Arrangement()
        self._settle_dates(options.date_order)
        self._settle_times()
        self.rows = self._spool.rows
        self.period = measure_steps(self._spool).period
        self._survey()
        self._refuse_unnamed_tags()

    def blocks(self, machine: str, positions: Mapping[int, int]) -> Iterator[tuple[Block, int]]:
        """Pages of readings, each with the time up to which all readings have now been given.

        `positions` holds the place in the machine's signals for the slot of each series wanted.
        """
        width = len(self.roles.values)
        places = np.full((max(len(self.scan.tags), 1), width), -1, np.intp)
        places.flat[list(positions)] = list(positions.values())
        for page, until in self._whole_times():
            if self.roles.tag is not None:  # the order of tags within one time means nothing
                page = page[np.lexsort((places.max(axis=1)[page["tag"]], page["time"]))]
            signals, values = places[page["tag"]].ravel(), page["values"].ravel()
            block = Block(machine, np.repeat(page["time"], width), signals, values)
            yield block.take((signals >= 0) & (values != EMPTY)), until

    def _whole_times(self) -> Iterator[tuple[Page, int]]:
        rest = np.empty(0, self._spool.dtype)
        for page in self._spool:
            page = np.concatenate([rest, page])
            last = int(page["time"][-1])
            cut = int(np.searchsorted(page["time"], last))
            if len(page) - cut > _MOST_ROWS_AT_ONE_TIME:
                yield page[:-1], last - 1
                cut = len(page) - 1
            elif cut:
                yield page[:cut], int(page["time"][cut - 1])
            rest = page[cut:]
        yield rest, self.last

    def _settle_dates(self, given: DateOrder | None) -> None:
        days = self.scan.stamps.days
        stated = _stated_order(self.layout, days) if not given else None
        self.date_order, self.date_reason = dates.settle_order(days, given or stated)
        if stated:
            self.date_reason = "as the header says"
        found = [dates.meanings(day.text).get(self.date_order) for day in days]
        offsets = [
            self.zone.written_offset(day, when) if when else 0
            for day, when in zip(days, found, strict=True)
        ]
        self._local_days = np.array([offset is None for offset in offsets])
        self.is_local = bool(self._local_days.any())
        valid = np.array([when is not None for when in found])
        epoch = date(1970, 1, 1)
        starts = np.array([((when or epoch) - epoch).days * DAY for when in found], np.int64)
        starts -= np.array([offset or 0 for offset in offsets], np.int64)

        def add_dates(page: Page) -> Page:
            page["time"] += starts[page["day"]]
            if (dated := valid[page["day"]]).all():
                return page
            self.misdated.add(page["line"][~dated][0], (~dated).sum())
            return page[dated]

        self._spool.update(add_dates)

    def _settle_times(self) -> None:
        steps = measure_steps(self._spool)
        drop_outlying(self._spool, steps, self.arrangement)
        if steps.back > steps.forward:
            self._spool.reverse()
            self.arrangement.reversed = True
        self.rows_in_repeated_hour = (
            localize(self._spool, self.zone, self._local_days) if self.is_local else 0
        )
        put_in_order(self._spool, self.roles.tag is not None, self.arrangement)

    def _survey(self) -> None:
        """Find the span, the longest gap and the range of each series."""
        shape = (max(len(self.scan.tags), 1), len(self.roles.values))
        good, bad = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        low, high = np.full(shape, np.nan), np.full(shape, np.nan)
        self.longest_gap, self.line_after_gap = 0, 0
        self.first = self.last = int(next(iter(self._spool))["time"][0])
        for number, page in enumerate(self._spool):
            gaps = np.diff(page["time"], prepend=self.last)
            self.last = int(page["time"][-1])
            if gaps.max() > self.longest_gap:
                self.longest_gap = int(gaps.max())
                self.line_after_gap = int(page["line"][gaps.argmax()])
            skipped = int(number == 0)
            if self.roles.tag is None and len(same := page["line"][skipped:][gaps[skipped:] == 0]):
                self.repeated.add(same.min(), len(same))
            order = np.argsort(page["tag"], kind="stable")
            tags, starts = np.unique(page["tag"][order], return_index=True)
            values = page["values"][order]
            finite = np.isfinite(values)
            good[tags] += np.add.reduceat(finite, starts, dtype=np.int64)
            bad[tags] += np.add.reduceat(np.isnan(values), starts, dtype=np.int64)
            values[~finite] = np.nan
            low[tags] = np.fmin(low[tags], np.fmin.reduceat(values, starts))
            high[tags] = np.fmax(high[tags], np.fmax.reduceat(values, starts))
        self._name_series(good, bad, low, high)

    def _name_series(
        self,
        good: NDArray[np.int64],
        bad: NDArray[np.int64],
        low: NDArray[np.float64],
        high: NDArray[np.float64],
    ) -> None:
        header, columns = self.layout.header, self.scan.columns
        numeric = [at for at, column in columns.items() if column.is_numeric]
        self.series: list[Series] = []
        self.without_numbers = [
            header.names[at]
            for at, column in columns.items()
            if not column.is_numeric and (column.words or header.names[at] != f"column {at + 1}")
        ]
        self.bad_words = sum((columns[at].words for at in numeric), Counter[str]())
        places = {at: place for place, at in enumerate(columns)}
        for tag, row in sorted(self.scan.tags.items()) or [("", 0)]:
            for at in numeric:
                name = f"{tag} {header.names[at]}".lstrip() if len(numeric) > 1 or not tag else tag
                if not good[cell := (row, places[at])]:
                    self.without_numbers.append(name)
                    continue
                units = header.units[at] or columns[at].spelling.unit
                slot = row * len(columns) + places[at]
                counts, bounds = (int(good[cell]), int(bad[cell])), (low[cell], high[cell])
                self.series.append(Series(name, units, slot, *counts, *map(float, bounds)))
        if not self.series:
            raise UnreadableError(f"no good number in any of {listed(self.without_numbers)}")

    def _refuse_unnamed_tags(self) -> None:
        """Time that starts over, beside a column of changing text: sorting would blend signals."""
        found = self.arrangement
        if self.roles.tag is not None or not found.sorted or 4 * found.rows_behind < self.rows:
            return
        for at, column in self.scan.columns.items():
            if not column.is_numeric and 2 <= len(column.words) <= found.steps_back + 1:
                if found.steps_back * 20 > self.rows and not self.repeated:
                    continue
                name = quoted(self.layout.header.names[at])
                raise UnreadableError(
                    f"time starts over, and {name} holds {listed(column.words)}; if it names "
                    f"the signal or machine of each row, pass --tag-column {name}, or else "
                    f"--ignore {name}",
                    self.layout.header.line,
                )


def _stated_order(layout: Layout, days: list[dates.Day]) -> DateOrder | None:
    """A pattern such as DD/MM/YYYY above the dates, provided that they all fit it."""
    at = layout.time.columns[0]
    text = "".join(row[at] for row in layout.header.rows if at < len(row)).lower()
    letters = "".join(filter(str.isalpha, text))
    for pattern, order in _ORDER_IN_HEADER.items():
        if pattern in letters and all(order in dates.meanings(day.text) for day in days):
            return order
    return None


@contextmanager
def read_history(
    path: Path, options: ReadOptions, progress: Progress = lambda _stage, _share: None
) -> Iterator[History]:
    """The whole file is read before any of it is judged: its last row may settle its first."""
    with ExitStack() as stack:
        try:
            file: BinaryIO = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if not file.seekable():
            pipe, file = file, stack.enter_context(temporary_file())
            shutil.copyfileobj(pipe, file)
        try:
            text = TextFile(file, options.encoding)
            if text.size > LARGEST_FILE:
                raise UnreadableError(f"larger than {LARGEST_FILE >> 30} GiB; replay it in parts")
            history = History(text, stack.enter_context(temporary_file()), options, progress)
        except UnreadableError as error:
            raise InputError(f"{path}: {error}") from None
        yield history

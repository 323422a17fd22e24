"""A plant's export as readings in order of time, with an account of how it was read."""

import errno
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import date
from pathlib import Path
from typing import BinaryIO

import numpy as np
from msgspec.structs import replace

from offnorm.errors import InputError, OffnormError
from offnorm.history import dates, workbook
from offnorm.history.layout import Layout, find_layout
from offnorm.history.misreadings import (
    numbered_label,
    overlooked_label,
    refuse_misreadings,
    weigh_numbers,
)
from offnorm.history.numbered import POSSIBLE, find_numbering
from offnorm.history.numbers import EMPTY
from offnorm.history.options import NO_TAG, DateOrder, ReadOptions
from offnorm.history.problems import Tally, UnreadableError
from offnorm.history.roles import find_roles
from offnorm.history.scan import Progress, scan_file
from offnorm.history.spool import Page, temporary_file
from offnorm.history.states import States
from offnorm.history.survey import Survey
from offnorm.history.text import TextFile
from offnorm.history.timeline import Arrangement, drop_outlying, measure_steps, put_in_order
from offnorm.history.zones import Zone, check_zone, localize
from offnorm.times import DAY
from offnorm_drivers.block import Block

LARGEST_FILE = 16 * 2**30
_BATCH_CELLS = 130_000  # as much of the engine's work is the same for a block of any size
_MOST_ROWS_AT_ONE_TIME = 100_000
_ORDER_IN_HEADER: dict[str, DateOrder] = {"ddmmyy": "dmy", "mmddyy": "mdy", "ttmmjj": "dmy"}


class History:
    def __init__(
        self,
        file: TextFile,
        sheet: str | None,
        store: BinaryIO,
        options: ReadOptions,
        progress: Progress,
    ) -> None:
        """`sheet` says where in a workbook the text came from."""
        self.encoding, self.sheet = file.encoding, sheet
        self.layout = find_layout(file, options)
        labels: list[int] = []
        weights: dict[int, int] = {}
        while True:  # ends, because each round adds a column to the key
            self.roles = find_roles(self.layout, options, labels)
            if not self.roles.values:
                raise UnreadableError("there is no column of values beside the times")
            self.scan = scan_file(file, self.layout, self.roles, options, store, progress)
            self.states = States(self.scan, self.layout.header, self.roles, options.states)
            if self.states:
                self.scan = scan_file(
                    file, self.layout, self.roles, options, store, progress, self.states.spellings
                )
            self._spool = self.scan.spool
            self.zone = Zone(options.timezone, self.layout, self.scan.stamps.days)
            self.misdated = Tally()
            self.arrangement = Arrangement()
            self._settle_dates(options.date_order)
            numbering = find_numbering(self._spool)
            self._settle_times()
            if options.tag_column == NO_TAG:
                break
            label = overlooked_label(self.layout, self.roles, self.scan, self.arrangement)
            if label is None:
                weights = weigh_numbers(self.layout, self.roles, self.scan, numbering)
                label = numbered_label(self.layout, self.roles, weights)
            if label is None:
                break
            labels.append(label)
        self.doubted_labels = [at for at, weight in weights.items() if weight == POSSIBLE]
        self.rows = self._spool.rows
        self.period = measure_steps(self._spool).period
        self.survey = Survey(self.scan, self.layout.header, self.roles)
        file.refuse_garbled(series.name for series in self.survey.series)
        refuse_misreadings(self.layout, self.scan, self.arrangement, self.survey)

    def blocks(self, machine: str, positions: Mapping[int, int]) -> Iterator[tuple[Block, int]]:
        """Pages of readings, each with the time up to which all readings have now been given.

        `positions` holds the place in the machine's signals for the slot of each series wanted.
        """
        width = self._spool.width
        places = np.full((len(self.scan.tags), width), -1, np.intp)
        places.flat[list(positions)] = list(positions.values())
        for page, until in self._whole_times():
            if len(self.scan.tags) > 1:  # the order of tags within one time means nothing
                page = page[np.lexsort((places.max(axis=1)[page["tag"]], page["time"]))]
            signals, values = places[page["tag"]].ravel(), page["values"].ravel()
            block = Block(machine, np.repeat(page["time"], width), signals, values)
            yield block.take((signals >= 0) & (values != EMPTY)), until

    def _whole_times(self) -> Iterator[tuple[Page, int]]:
        rest = np.empty(0, self._spool.dtype)
        for pages in self._batches():
            page = np.concatenate([rest, *pages])
            last = int(page["time"][-1])
            cut = int(np.searchsorted(page["time"], last))
            if len(page) - cut > _MOST_ROWS_AT_ONE_TIME:
                yield page[:-1], last - 1
                cut = len(page) - 1
            elif cut:
                yield page[:cut], int(page["time"][cut - 1])
            rest = page[cut:]
        yield rest, self.survey.last

    def _batches(self) -> Iterator[list[Page]]:
        batch: list[Page] = []
        for page in self._spool:
            if sum(map(len, batch)) * self._spool.width >= _BATCH_CELLS:
                yield batch
                batch = []
            batch.append(page)
        yield batch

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
            self.misdated.add_all(page["line"][~dated])
            return page.compress(dated)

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
        if len(self.scan.tables) > 1:  # their rows have no order in common
            self._spool.sort()
        else:
            put_in_order(self._spool, bool(self.roles.key), self.arrangement)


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
    check_zone(options.timezone)
    np.empty(2**24, np.uint8)  # once glibc has freed this, it reuses smaller arrays' memory
    with ExitStack() as stack:
        try:
            file: BinaryIO = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        if not file.seekable():
            pipe, file = file, stack.enter_context(temporary_file())
            shutil.copyfileobj(pipe, file)
        try:
            sheet = None
            if workbook.is_workbook(file):
                book, file = file, stack.enter_context(temporary_file())
                sheet = workbook.convert(book, options.sheet, file)
                options = replace(options, encoding="utf-8", separator=",")
            elif options.sheet:
                raise UnreadableError("--sheet: this is no workbook")
            text = TextFile(file, options.encoding)
            if text.size > LARGEST_FILE:
                raise UnreadableError(f"larger than {LARGEST_FILE >> 30} GiB; split it into parts")
            history = History(text, sheet, stack.enter_context(temporary_file()), options, progress)
        except UnreadableError as error:
            raise InputError(f"{path}: {error}") from None
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            cause = "no room for the temporary copy of its readings"
            raise OffnormError(f"{path}: {cause}; set TMPDIR to a larger disk") from None
        yield history

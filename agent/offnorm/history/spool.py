"""Parsed rows in a temporary file, so that memory does not grow with the history."""

import os
import tempfile
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

Page = NDArray[np.void]
_SAMPLES_PER_PAGE = 32


def temporary_file() -> BinaryIO:
    """On disk: /tmp is often held in memory."""
    on_disk = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
    return tempfile.TemporaryFile(prefix="offnorm-", dir="/var/tmp" if on_disk else None)


class Spool:
    """Pages of rows, each with its `line`, `time`, `day` (see StampReader), `tag` and `values`."""

    def __init__(self, file: BinaryIO, width: int) -> None:
        self.dtype = np.dtype(
            [
                ("line", "i8"),
                ("time", "i8"),
                ("day", "i4"),
                ("tag", "i4"),
                ("values", "f8", (width,)),
            ]
        )
        self._file, self.width = file, width
        self._pages: list[tuple[int, int]] = []  # the position and number of rows of each
        self._cuts: list[NDArray[np.int32]] = []  # once sorted: where each window starts in each
        self.rows = 0
        file.seek(0)
        file.truncate()

    def append(self, page: Page) -> None:
        if len(page):
            self.rows += len(page)
            self._pages.append((self._file.seek(0, os.SEEK_END), len(page)))
            self._file.write(page.tobytes())

    def __iter__(self) -> Iterator[Page]:
        if not self._cuts:
            yield from (self._read(position, 0, count) for position, count in self._pages)
            return
        for window in range(len(self._cuts[0]) - 1):
            parts = [
                self._read(position, int(cuts[window]), int(cuts[window + 1]))
                for (position, _), cuts in zip(self._pages, self._cuts, strict=True)
                if cuts[window] < cuts[window + 1]
            ]
            if parts:
                yield _by_time(np.concatenate(parts))

    def first_times(self) -> list[int]:
        return [int(self._read(position, 0, 1)["time"][0]) for position, _ in self._pages]

    def update(self, change: Callable[[Page], Page]) -> None:
        """Replace each page in turn by one that is no longer."""
        kept = []
        for position, count in self._pages:
            if len(page := change(self._read(position, 0, count))):
                self._file.seek(position)
                self._file.write(page.tobytes())
                kept.append((position, len(page)))
        self._pages, self.rows = kept, sum(count for _, count in kept)

    def reverse(self) -> None:
        self.update(lambda page: page[::-1])
        self._pages.reverse()

    def sort(self) -> None:
        """Sort each page. Iteration then merges them, a window of time at once."""
        samples = []

        def sort_page(page: Page) -> Page:
            page = _by_time(page)
            samples.append(page["time"][:: -(-len(page) // _SAMPLES_PER_PAGE)].copy())
            return page

        self.update(sort_page)
        starts = np.unique(np.sort(np.concatenate(samples))[::_SAMPLES_PER_PAGE])
        self._cuts = [
            np.append(np.searchsorted(page["time"], starts), len(page)).astype(np.int32)
            for page in self
        ]

    def _read(self, position: int, start: int, stop: int) -> Page:
        self._file.seek(position + start * self.dtype.itemsize)
        data = bytearray(self._file.read((stop - start) * self.dtype.itemsize))
        return np.frombuffer(data, self.dtype)


def by_tag(page: Page) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """The order that groups rows by tag, those tags, and where in that order each begins."""
    counts = np.bincount(keys := page["tag"].astype(np.uint16))  # which sort in linear time
    tags = np.flatnonzero(counts)
    return keys.argsort(kind="stable"), tags, (counts.cumsum() - counts)[tags]


def _by_time(page: Page) -> Page:
    return page[np.argsort(page["time"], kind="stable")]

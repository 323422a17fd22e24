"""Readings that come at different rates, aligned as rows of means over equal spans of time."""

from dataclasses import dataclass

import numpy as np

from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal


@dataclass(frozen=True, slots=True)
class Readings:
    """Good readings of one machine, in the order taken."""

    times: Ints
    moments: Ints  # the machine's latest time at each, which a signal that lags cannot set back
    signals: Ints
    values: Floats
    running: Flags

    def __len__(self) -> int:
        return len(self.values)

    def take(self, chosen: slice | Flags | Ints) -> "Readings":
        return Readings(*(getattr(self, name)[chosen] for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Rows:
    """The last row is still open. NaN is where a signal had no reading."""

    means: Floats
    running: Flags  # throughout
    moments: Ints  # of each row's last reading
    places: Ints  # of the reading that closed each row but the last
    of_readings: Ints  # each reading's row


class Aligner(PerSignal):
    """Holds the open row."""

    sums = Column(0.0)
    counts = Column(0)
    stopped = Column(False)
    moment = Column(0)

    def add(self, readings: Readings, span: int) -> Rows:
        width, moments = len(self.sums), readings.moments
        slots = moments // span
        earlier = self.moment.max() if self.counts.any() else moments[0]
        opens = slots != np.append(earlier // span, slots[:-1])
        rows, places = opens.cumsum(), np.flatnonzero(opens)
        # Sums are made in order and go on from the open row's, so batching changes no digit.
        cells, values = rows * width + readings.signals, readings.values
        if (unknown := np.isnan(values)).any():
            cells, values = cells[~unknown], values[~unknown]
        cells = np.append(np.arange(width), cells)
        size = (len(places) + 1) * width
        sums = np.bincount(cells, np.append(self.sums, values), size).reshape(-1, width)
        counts = np.bincount(cells[width:], minlength=size).reshape(-1, width)
        counts[0] += self.counts
        stopped = np.zeros(len(counts), np.bool_)
        stopped[0] = self.stopped.any()
        stopped[rows[~readings.running]] = True
        ends = np.append(np.append(earlier, moments)[places], moments[-1])
        self.sums[:], self.counts[:] = sums[-1], counts[-1]
        self.stopped[:], self.moment[:] = stopped[-1], ends[-1]
        return Rows(
            np.where(counts, sums / np.maximum(counts, 1), np.nan), ~stopped, ends, places, rows
        )

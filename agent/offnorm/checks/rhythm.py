"""How long each signal may stay quiet, from its polling period or the gaps it has shown."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from offnorm.checks.pauses import Pauses
from offnorm.config.settings import Machine, Signal
from offnorm.times import MINUTE, SECOND

PERIODS = 5
SHORTEST_WAIT_MS = 10 * SECOND
PATIENCE_MS = 15 * MINUTE  # for a signal that has not yet shown its period
FAILING_PATIENCE_MS = 30 * SECOND  # for such a signal whose source is known to be failing
LONGEST_STRETCH_MS = 2 * MINUTE  # how far a crowded bus may stretch a polled signal's wait
# The usual gap is the 4th longest of the last 64: irregular arrival is covered, while up to
# three outages are not taken for the rhythm.
GAPS_KEPT, RANK = 64, 4
# Past the first few, one gap is kept in this time, or a burst would push out the pause before it.
THINNING_MS = 5 * SECOND


class Rhythm:
    def __init__(
        self,
        machine: Machine,
        patience_ms: int,
        usual_gaps: Mapping[str, float],
        pauses: Mapping[str, Pauses],
    ) -> None:
        self._signals = signals = machine.signals
        self._patience = patience_ms
        self._gaps = np.zeros((len(signals), GAPS_KEPT), np.float32)  # a ring per signal
        self._count = np.zeros(len(signals), np.int64)
        bounds = np.array([_bounds(signal, machine) for signal in signals]).reshape(-1, 2)
        self.shortest_wait, self._longest_wait = bounds[:, 0], bounds[:, 1]
        self._pauses: dict[int, Pauses] = {}
        for position, signal in enumerate(signals):
            self._gaps[position, -RANK * RANK :] = usual_gaps.get(
                signal.identity
            ) or usual_gaps.get(f"{signal.name}\n{signal.former_meaning}", 0)
            if np.isinf(self._longest_wait[position]):
                self._pauses[position] = deepcopy(pauses.get(signal.identity)) or Pauses()

    def observe(
        self,
        signals: NDArray[np.intp],
        starts: NDArray[np.int64],
        ends: NDArray[np.int64],
        measured: NDArray[np.bool_],
    ) -> NDArray[np.float64]:
        """Learn from gaps, sorted by signal, and give a wait that each passed or kept."""
        gaps, waits = ends - starts, self.shortest_wait[signals]
        long = gaps > waits
        learned, spaced = measured & (gaps > 0), ends // THINNING_MS != starts // THINNING_MS
        if np.count_nonzero(self._count[signals] < RANK * RANK):
            spaced[learned] |= self._places(signals[learned]) < RANK * RANK
        learned &= spaced
        for position in set(signals[long].tolist()):
            own = slice(*np.searchsorted(signals, [position, position + 1]))
            earlier = np.roll(self._gaps[position], -self._count[position])
            history = np.concatenate([earlier, gaps[own][learned[own]].astype(np.float32)])
            kept: NDArray[np.intp] = (np.cumsum(learned[own]) - learned[own])[long[own]]
            windows = sliding_window_view(history, GAPS_KEPT)
            chosen = own.start + np.flatnonzero(long[own])
            # No wait is shorter than this, so only the gaps beyond it need their own.
            least = min(PERIODS * float(history.min()), self._longest_wait[position])
            own_waits = np.full(len(chosen), least)
            if (beyond := gaps[chosen] > least).any():
                own_waits[beyond] = self._waits(
                    np.array([position]), windows[kept[beyond]], self._patience
                )
            if pauses := self._pauses.get(position):
                pauses.observe(
                    starts[chosen], ends[chosen], own_waits, partial(_irregular, windows, kept)
                )
            waits[chosen] = own_waits
        if len(signals := signals[learned]):
            place = self._places(signals)
            self._gaps[signals, place % GAPS_KEPT] = gaps[learned]
            self._count[signals] = place + 1
        return waits

    def waits(
        self, positions: NDArray[np.intp], starts: NDArray[np.int64], failing: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        """For gaps that began at `starts`."""
        patience = np.where(failing, FAILING_PATIENCE_MS, self._patience)
        waits = self._waits(positions, self._gaps[positions], patience)
        pauses = [
            self._pauses[at].wait(start) if at in self._pauses else 0
            for at, start in zip(positions.tolist(), starts.tolist(), strict=True)
        ]
        return np.maximum(waits, pauses)

    def save(self) -> tuple[dict[str, float], dict[str, Pauses]]:
        signals, usual = self._signals, _usual(self._gaps).tolist()
        return (
            {signal.identity: gap for signal, gap in zip(signals, usual, strict=True) if gap},
            {signals[at].identity: one for at, one in self._pauses.items() if one != Pauses()},
        )

    def shift(self, step: int) -> None:
        for pauses in self._pauses.values():
            pauses.shift(step)

    def _places(self, signals: NDArray[np.intp]) -> NDArray[np.int64]:
        """How many gaps its signal would have had before each of these."""
        before = self._count - signals.searchsorted(np.arange(len(self._count)))
        return np.asarray(before[signals] + np.arange(len(signals)))

    def _waits(
        self,
        positions: NDArray[np.intp],
        gaps: NDArray[np.float32],
        patience: int | NDArray[np.int64],
    ) -> NDArray[np.float64]:
        usual, longest = _usual(gaps), gaps.max(axis=1).astype(float)
        ceiling = self._longest_wait[positions]
        unknown = (usual == 0) & np.isinf(ceiling)
        wait = np.where(unknown, np.maximum(PERIODS * longest, patience), PERIODS * usual)
        return np.asarray(np.clip(wait, self.shortest_wait[positions], ceiling))


def _usual(gaps: NDArray[np.float32]) -> NDArray[np.float64]:
    """For each row. While gaps are few it is nearer the longest, and with under four it is 0."""
    rank = np.minimum(np.count_nonzero(gaps, axis=1) // RANK, RANK)
    return np.where(rank, np.sort(gaps)[np.arange(len(gaps)), -rank], 0).astype(float)


def _irregular(windows: NDArray[np.float32], rows: NDArray[np.intp], at: int) -> bool:
    window = windows[rows[at]]
    gaps = np.sort(window[window > 0])
    return len(gaps) >= RANK and bool(gaps[len(gaps) * 3 // 4] > 1.5 * gaps[len(gaps) // 4])


def _bounds(signal: Signal, machine: Machine) -> tuple[float, float]:
    if signal.formula:  # its inputs' silence is the alarm
        return np.inf, np.inf
    if signal.stale_after_ms is not None:
        return float(signal.stale_after_ms), float(signal.stale_after_ms)
    if signal.period_ms is None:
        return float(SHORTEST_WAIT_MS), np.inf
    source = machine.sources.get(signal.source)
    stall = source.stall_ms if source else 0
    shortest = float(max(SHORTEST_WAIT_MS, PERIODS * signal.period_ms, stall))
    return shortest, max(shortest, LONGEST_STRETCH_MS)

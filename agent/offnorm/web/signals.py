"""What a chart shows of a signal: its readings, or a counter's rate, which is what is judged."""

from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from offnorm.config.settings import Signal
from offnorm.times import SECOND
from offnorm_drivers.block import Block


class Caption(Struct, frozen=True, kw_only=True):
    name: str
    units: str = ""
    high: float | None = None  # fixed limits
    low: float | None = None
    judged: bool = True
    period: int | None = None
    stale_after: int | None = None
    learning: tuple[int, int] | None = None


def shown_as_rate(signal: Signal) -> bool:
    return signal.counter and signal.detect


def caption(signal: Signal, learning: tuple[int, int] | None = None) -> Caption:
    rate = shown_as_rate(signal)
    limits = None if rate else signal.limits
    return Caption(
        name=signal.name,
        units=f"{signal.units}/s" if rate else signal.units,
        high=limits.high if limits else None,
        low=limits.low if limits else None,
        judged=signal.detect,
        period=signal.period_ms,
        stale_after=signal.stale_after_ms,
        learning=learning,
    )


class Rates:
    """Replaces counters' readings with rates per second, in one block after another."""

    def __init__(self, signals: Mapping[int, Signal]) -> None:
        self._wraps = {at: s.counter_wrap for at, s in signals.items() if shown_as_rate(s)}
        self._previous: dict[int, tuple[float, float, float]] = {}

    def apply(self, block: Block) -> Block:
        if not self._wraps:
            return block
        values, keep = block.values.copy(), np.ones(len(block), np.bool_)
        good = np.where(np.isnan(values), -1, block.signals)
        for position, wrap in self._wraps.items():
            if not len(own := np.flatnonzero(good == position)):
                continue
            time, value, residue = self._previous.get(position, (np.nan, np.nan, 0.0))
            residues = np.zeros(len(own)) if block.residues is None else block.residues[own]
            elapsed = np.diff(block.times[own], prepend=time) / SECOND
            rise = np.diff(values[own], prepend=value) + np.diff(residues, prepend=residue)
            self._previous[position] = (block.times[own[-1]], values[own[-1]], residues[-1])
            if wrap:
                rise = np.where(rise < -wrap / 2, rise + wrap, rise)
            keep[own] = (rise >= 0) & (elapsed > 0)  # a reset says nothing about the rate
            values[own] = rise / np.where(elapsed > 0, elapsed, np.nan)
        return Block(block.machine, block.times[keep], block.signals[keep], values[keep])

"""What is charted of a signal: its readings, and a counter's rate too, which is what is judged."""

import math
from collections.abc import Mapping
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from offnorm.config.settings import Detection, Signal
from offnorm.signals.codes import in_words
from offnorm.signals.counters import Rates, rate_units
from offnorm.web.buckets import Counts, Floats, Piece, Positions, Samples, Times
from offnorm_drivers.block import Block


class Caption(Struct, frozen=True, kw_only=True):
    name: str
    rate: bool = False
    units: str = ""
    description: str | None = None
    limits: dict[str, float] = {}  # by their keys, such as "warn_high"
    judged: bool = True  # against a baseline
    former: bool = False  # only the buffer still knows it
    role: Literal["condition", "cycle"] | None = None  # the others can be drawn against it
    period: int | None = None
    stale_after: int | None = None


def shown_as_rate(signal: Signal) -> bool:
    return signal.counter and signal.detect


def captions(signal: Signal, detection: Detection | None = None) -> list[Caption]:
    limits, detection = signal.limits, detection or Detection()
    is_cycle, is_condition = signal.name == detection.cycle, signal.name in detection.conditions
    own = Caption(
        name=signal.name,
        units=signal.units,
        description=signal.description,
        limits=limits.levels() if limits else {},
        judged=signal.detect and not (signal.counter or is_cycle or is_condition),
        role="cycle" if is_cycle else "condition" if is_condition else None,
        period=signal.period_ms,
        stale_after=signal.stale_after_ms,
    )
    if not shown_as_rate(signal):
        return [own]
    units = rate_units(signal.units)[0]
    rate = replace(own, rate=True, units=units, limits={}, judged=not own.role)
    return [rate, own]


def worded(drawn: Piece, signal: Signal) -> Piece:
    """With what each bucket's code means, where it holds only one."""
    if not signal.codes:
        return drawn
    steady = np.where(drawn.min == drawn.max, drawn.min, np.nan).tolist()
    words = {code: in_words(signal.codes, code) for code in set(steady) if not math.isnan(code)}
    return replace(drawn, words=[words.get(code) for code in steady])


def chart_of(position: int, caption: Caption) -> int:
    return 2 * position + caption.rate


class Charts:
    """Sorts what is known of some signals, given by position, onto the charts of `chart_of`."""

    def __init__(self, signals: Mapping[int, Signal]) -> None:
        self._rates = Rates(signals, max(signals, default=0) + 1)
        self._counters = [at for at, signal in signals.items() if shown_as_rate(signal)]

    def readings(self, block: Block) -> Samples:
        times, charts, values = block.times, 2 * block.signals, block.values
        if self._counters:
            counts = block.take(np.isin(block.signals, self._counters))
            rates = self._rates.apply(counts)
            shown = ~np.isnan(rates) | np.isnan(counts.values)  # a reset is no bad reading
            times, values = np.append(times, counts.times[shown]), np.append(values, rates[shown])
            charts = np.append(charts, 2 * counts.signals[shown] + 1)
        return Samples(times, charts, values, values, np.isnan(values).view(np.int8))

    def ranges(
        self, times: Times, signals: Positions, low: Floats, high: Floats, candidates: Counts
    ) -> Samples:
        return Samples(times, 2 * signals + np.isin(signals, self._counters), low, high, candidates)

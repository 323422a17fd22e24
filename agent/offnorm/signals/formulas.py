"""The readings of the signals that are formulas over others."""

from collections.abc import Callable
from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from offnorm.config.settings import Machine
from offnorm.signals.running import LONG_AGO, Times
from offnorm.times import SECOND
from offnorm_drivers.block import Block

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
IsSilent = Callable[[int, Times], Flags]  # of a signal, at some times

LONGEST_WAIT_MS = 5 * SECOND  # for another input that is about to be read


class Latest(Struct, frozen=True):
    """The last reading of an input."""

    heard: int = LONG_AGO
    value: float = np.nan
    rate: float = np.nan
    period: int = 0  # 0 unless its last two gaps were alike
    gap: int = 0
    good_time: int = LONG_AGO  # this and the next are of the last good one
    good_value: float = np.nan


class _Series(NamedTuple):
    """An input's readings in a block, led by its last from before."""

    places: NDArray[np.intp]  # in the order of hearing; -1 for the one from before
    heard: Times
    values: Floats
    rates: Floats
    periods: Times


class Formulas:
    """A formula has a reading whenever an input has, from the latest of each.

    Inputs with one period are seldom read in the same millisecond, and a new value beside an old
    one could give a result that never was. So a reading is passed over if another is about due.
    """

    def __init__(self, machine: Machine, latest: dict[str, Latest], is_silent: IsSilent) -> None:
        from offnorm.signals.expression import Expression  # with its library, only where used

        signals = machine.signals
        self._machine, self._is_silent = machine, is_silent
        self._positions = {signal.name: at for at, signal in enumerate(signals)}
        inputs = {s.name: s.formula.inputs for s in signals if s.formula}
        self._expressions = {
            self._positions[name]: Expression(formula.text)
            for name in TopologicalSorter(inputs).static_order()
            if (formula := signals[self._positions[name]].formula)
        }
        used = {self._positions[name] for names in inputs.values() for name in names}
        self._latest = {at: latest.get(signals[at].identity, Latest()) for at in used}
        self._last_times = dict.fromkeys(self._expressions, LONG_AGO)

    def save(self) -> dict[str, Latest]:
        signals = self._machine.signals
        return {signals[at].identity: one for at, one in self._latest.items()}

    def shift(self, step: int) -> None:
        self._last_times = {at: time + step for at, time in self._last_times.items()}
        for at, one in self._latest.items():
            self._latest[at] = replace(one, heard=one.heard + step, good_time=one.good_time + step)

    def derive(self, block: Block, heard: Times) -> tuple[Block, Times]:
        """The formulas' readings that follow from these, and when each counts as heard."""
        order = np.lexsort((block.times, heard))
        times, heard = block.times[order], heard[order]
        signals, values = block.signals[order], block.values[order]
        # Readings that were heard and taken at the same time share the place of the last of them.
        ends = np.flatnonzero(np.append((np.diff(heard) != 0) | (np.diff(times) != 0), True))
        places = ends[ends.searchsorted(np.arange(len(order)))]
        series: dict[int, _Series] = {}
        derived: dict[int, tuple[NDArray[np.intp], Times, Floats]] = {}
        problems: dict[int, str] = {}
        for position, expression in self._expressions.items():
            inputs = {name: self._positions[name] for name, _ in expression.terms}
            for at in set(inputs.values()) - series.keys():
                own = signals == at
                readings = derived.get(at) or (places[own], times[own], values[own])
                series[at] = self._follow(at, heard[readings[0]], *readings)
            when = self._moments([series[at] for at in inputs.values()], heard)
            terms = {}
            for term in expression.terms:
                one = series[inputs[term.signal]]
                latest = one.places.searchsorted(when, "right") - 1
                silent = self._is_silent(inputs[term.signal], heard[when])
                terms[term] = np.where(
                    silent, np.nan, (one.rates if term.is_rate else one.values)[latest]
                )
            result = expression.evaluate(terms)
            own_times = np.maximum.accumulate(np.append(self._last_times[position], times[when]))
            self._last_times[position] = int(own_times[-1])
            derived[position] = when, own_times[1:], result
            if len(result) and np.isnan(result[-1]):
                unknown = (term for term, column in terms.items() if np.isnan(column[-1]))
                problems[position] = _why_bad(next(unknown, None))
        when, times, values = map(np.concatenate, zip(*derived.values(), strict=True))
        signals = np.repeat(list(derived), [len(one[0]) for one in derived.values()])
        return Block(block.machine, times, signals, values, None, problems), heard[when]

    def _follow(
        self, position: int, heard: Times, places: NDArray[np.intp], times: Times, values: Floats
    ) -> _Series:
        before, good = self._latest[position], ~np.isnan(values)
        good_times = np.append(before.good_time, times[good])
        good_values = np.append(before.good_value, values[good])
        rates = np.full(len(values), np.nan)
        with np.errstate(all="ignore"):
            rates[good] = SECOND * np.diff(good_values) / np.diff(good_times)
        signal = self._machine.signals[position]
        if signal.counter:  # how far it got before a wrap or a reset is not known here
            rates[rates < 0] = np.nan
        heard = np.append(before.heard, heard)
        gaps = np.append(before.gap, np.diff(heard))
        regular = abs(np.diff(gaps)) <= gaps[1:] // 10
        periods = np.where(
            regular | (signal.period_ms is not None), signal.period_ms or gaps[1:], 0
        )
        found = _Series(
            np.append(-1, places),
            heard,
            np.append(before.value, values),
            np.append(before.rate, rates),
            np.append(before.period, periods),
        )
        last = (column[-1].item() for column in (*found[1:], gaps, good_times, good_values))
        self._latest[position] = Latest(*last)
        return found

    def _moments(self, inputs: list[_Series], heard: Times) -> NDArray[np.intp]:
        """The places at which a formula over these is worked out."""
        when = np.unique(np.concatenate([one.places[1:] for one in inputs]))
        latest = [one.places.searchsorted(when, "right") - 1 for one in inputs]
        ages = heard[when] - np.array(
            [one.heard[at] for one, at in zip(inputs, latest, strict=True)]
        )
        periods = np.array([one.periods[at] for one, at in zip(inputs, latest, strict=True)])
        wait = np.minimum(periods.min(axis=0) // (2 * len(inputs)), LONGEST_WAIT_MS)
        return when.compress(~(abs(ages - periods) < wait).any(axis=0))


def _why_bad(unknown: tuple[str, bool] | None) -> str:
    if unknown is None:
        return "its formula has no value here, as in a division by zero"
    name, is_rate = unknown
    return f"there is no current {'rate' if is_rate else 'value'} of {name}"

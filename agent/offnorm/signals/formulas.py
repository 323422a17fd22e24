"""The readings of the signals that are formulas over others."""

from collections.abc import Callable, Mapping
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict
from numpy.typing import NDArray

from offnorm.config.settings import Machine
from offnorm.signals.running import LONG_AGO, Times
from offnorm.times import SECOND
from offnorm_drivers.block import ESTIMATED, Block

if TYPE_CHECKING:
    from offnorm.signals.expression import Expression, Term

Floats = NDArray[np.float64]
Places = NDArray[np.intp]  # in a block, in the order of hearing
IsSilent = Callable[[int, Times], NDArray[np.bool_]]  # of a signal, at some times

LONGEST_WAIT_MS = 5 * SECOND  # for another input that is about to be read


class Latest(Struct, frozen=True):
    """The last reading of an input."""

    heard: int = LONG_AGO
    value: float = np.nan
    rate: float = np.nan
    period: int = 0  # 0 unless it is polled, or its last two gaps were alike
    gap: int = 0
    good_time: int = LONG_AGO  # this and the next are of the last good one
    good_value: float = np.nan


class _Readings(NamedTuple):
    places: Places
    signals: NDArray[np.intp]
    times: Times
    values: Floats


class _Input(NamedTuple):
    """One signal's readings in a block, led by its last from before, whose place is -1."""

    places: Places
    heard: Times
    values: Floats
    rates: Floats
    periods: Times


class Formulas:
    """A formula has a reading whenever an input has, from the latest of each.

    Inputs with one period are seldom read in the same millisecond, and a new value beside an old
    one could give a result that never was. So a reading is passed over if another is about due.
    """

    def __init__(self, machine: Machine, saved: Mapping[str, Latest], is_silent: IsSilent) -> None:
        from offnorm.signals.expression import Expression  # with its library, only where used

        self._signals, self._is_silent = machine.signals, is_silent
        self._positions = {signal.name: at for at, signal in enumerate(self._signals)}
        formulas = {at: signal.formula for at, signal in enumerate(self._signals) if signal.formula}
        graph = {at: [self._positions[name] for name in one.inputs] for at, one in formulas.items()}
        self._inputs = {at for inputs in graph.values() for at in inputs}
        # With each stage's formulas, those signals of the stage before that are inputs of any.
        self._stages: list[tuple[NDArray[np.intp], dict[int, Expression]]] = []
        sorter = TopologicalSorter(graph)
        sorter.prepare()
        sorter.done(*(earlier := sorter.get_ready()))
        while ready := sorter.get_ready():
            inputs = np.array(sorted(self._inputs.intersection(earlier)), np.intp)
            self._stages.append((inputs, {at: Expression(formulas[at].text) for at in ready}))
            sorter.done(*(earlier := ready))
        latest = [asdict(saved.get(signal.identity, Latest())) for signal in self._signals]
        self._latest = {name: np.array([one[name] for one in latest]) for name in latest[0]}
        self._polls = np.array([signal.period_ms or 0 for signal in self._signals])
        self._counters = np.array([signal.counter for signal in self._signals])
        self._last_times = dict.fromkeys(formulas, LONG_AGO)

    def save(self) -> dict[str, Latest]:
        return {
            self._signals[at].identity: Latest(*(each[at].item() for each in self._latest.values()))
            for at in self._inputs
        }

    def shift(self, step: int) -> None:
        self._last_times = {at: time + step for at, time in self._last_times.items()}
        self._latest["heard"] += step
        self._latest["good_time"] += step

    def derive(self, block: Block, heard: Times) -> tuple[Block, Times]:
        """The formulas' readings that follow from these, and when each counts as heard."""
        order = np.lexsort((block.times, heard))
        times, heard, estimated = block.times[order], heard[order], block.has(ESTIMATED)[order]
        # Readings that were heard and taken at the same time share the place of the last of them.
        ends = np.flatnonzero(
            np.append((heard[1:] != heard[:-1]) | (times[1:] != times[:-1]), True)
        )
        places = ends[ends.searchsorted(np.arange(len(order)))]
        readings = _Readings(places, block.signals[order], times, block.values[order])
        inputs: dict[int, _Input] = {}
        derived: list[_Readings] = []
        problems: dict[int, str] = {}
        for wanted, expressions in self._stages:
            inputs |= self._follow(wanted, readings, heard, estimated)
            stage = []
            for position, expression in expressions.items():
                when, terms = self._terms(expression, inputs, heard)
                values = expression.evaluate(terms)
                own_times = np.maximum(
                    np.maximum.accumulate(times[when]), self._last_times[position]
                )
                stage.append(_Readings(when, np.full(len(when), position), own_times, values))
                if len(when):
                    self._last_times[position] = int(own_times[-1])
                    if np.isnan(values[-1]):
                        problems[position] = _why_bad(terms)
            derived.append(readings := _joined(stage))
        when, signals, times, values = _joined(derived)
        marks = None if block.marks is None else block.marks[order[when]]
        return Block(block.machine, times, signals, values, None, problems, marks), heard[when]

    def _follow(
        self, wanted: NDArray[np.intp], new: _Readings, heard: Times, estimated: NDArray[np.bool_]
    ) -> dict[int, _Input]:
        """All the `wanted` signals at once, each led by what was kept of it."""
        latest = self._latest
        kept = np.flatnonzero(
            wanted.take(wanted.searchsorted(new.signals), mode="clip") == new.signals
        )
        signals = np.append(wanted, new.signals[kept])
        order = signals.argsort(kind="stable")
        signals, leads = signals[order], np.flatnonzero(order < len(wanted))

        def column(before: NDArray[Any], rest: NDArray[Any]) -> NDArray[Any]:
            return np.concatenate((before, rest[kept]))[order]

        places = column(np.full(len(wanted), -1), new.places)
        heard = column(latest["heard"][wanted], heard[new.places])
        values = column(latest["value"][wanted], new.values)
        gaps = _steps(heard)
        gaps[leads] = latest["gap"][wanted]
        regular = abs(_steps(gaps)) <= gaps // 10
        periods = np.where(self._polls[signals] > 0, self._polls[signals], gaps * regular)
        rows, timed = np.arange(len(order)), (places < 0) | ~estimated[places]
        good = np.maximum.accumulate(rows * ((places < 0) | (timed & ~np.isnan(values))))
        good_times = column(latest["good_time"][wanted], new.times)[good]
        good_values = column(latest["good_value"][wanted], new.values)[good]
        with np.errstate(all="ignore"):
            rates = SECOND * _steps(good_values) / _steps(good_times)
        rates[self._counters[signals] & (rates < 0)] = np.nan  # a wrap or a reset
        rates[leads], periods[leads] = latest["rate"][wanted], latest["period"][wanted]
        rates = rates[np.maximum.accumulate(rows * timed)]  # it holds through estimated times

        stops = np.append(leads[1:], len(order))
        columns = heard, values, rates, periods, gaps, good_times, good_values
        for kept_column, now in zip(latest.values(), columns, strict=True):
            kept_column[wanted] = now[stops - 1]
        return {
            at: _Input(places[a:b], heard[a:b], values[a:b], rates[a:b], periods[a:b])
            for at, a, b in zip(wanted.tolist(), leads.tolist(), stops.tolist(), strict=True)
        }

    def _terms(
        self, expression: "Expression", inputs: Mapping[int, _Input], heard: Times
    ) -> tuple[Places, dict["Term", Floats]]:
        """The places at which it is worked out, and what each of its terms is there."""
        own = {term: inputs[self._positions[term.signal]] for term in expression.terms}
        columns = {term: one.rates if term.is_rate else one.values for term, one in own.items()}
        if len({one.places.tobytes() for one in own.values()}) == 1:  # read together, as by a poll
            when = own[expression.terms[0]].places[1:]
            return when, {term: column[1:] for term, column in columns.items()}
        when = np.flatnonzero(np.bincount(np.concatenate([one.places[1:] for one in own.values()])))
        latest = {term: one.places.searchsorted(when, "right") - 1 for term, one in own.items()}
        ages = heard[when] - np.array([one.heard[latest[term]] for term, one in own.items()])
        periods = np.array([one.periods[latest[term]] for term, one in own.items()])
        wait = np.minimum(periods.min(axis=0) // (2 * len(own)), LONGEST_WAIT_MS)
        chosen = ~(abs(ages - periods) < wait).any(axis=0)
        terms = {}
        for term, column in columns.items():
            silent = self._is_silent(self._positions[term.signal], heard[when[chosen]])
            terms[term] = np.where(silent, np.nan, column[latest[term][chosen]])
        return when[chosen], terms


def _steps(column: NDArray[Any]) -> NDArray[Any]:
    steps: NDArray[Any] = column - np.concatenate((column[:1], column[:-1]))
    return steps


def _joined(parts: list[_Readings]) -> _Readings:
    return _Readings(*map(np.concatenate, zip(*parts, strict=True)))


def _why_bad(terms: Mapping["Term", Floats]) -> str:
    for term, column in terms.items():
        if np.isnan(column[-1]):
            return f"there is no current {'rate' if term.is_rate else 'value'} of {term.signal}"
    return "its formula has no value here, as in a division by zero"

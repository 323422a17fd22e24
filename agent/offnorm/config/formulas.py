"""Signals that are formulas, checked against the rest of their machine."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from offnorm.config.settings import Formula, Signal, meaning_of
from offnorm_drivers.keys import values
from offnorm_drivers.keys.problems import suggest
from offnorm_drivers.keys.table import Table


def formula(value: object) -> Formula:
    from offnorm.signals.expression import Expression  # with its library, only where used

    text = values.prose(value)
    expression = Expression(text)
    inputs = dict.fromkeys(term.signal for term in expression.terms)
    return Formula(text=text, inputs=tuple(inputs), is_yes_or_no=expression.is_yes_or_no)


def no_such_signal(name: str, tables: Table, remedy: str) -> str:
    """For a name that is not among the signals which were read from `tables`."""
    if name in tables:
        return f"{values.show(name)} has enabled = false; enable it, or do without it here"
    return f"{values.show(name)} is not a signal of this machine; {remedy}"


def link_formulas(signals: Sequence[Signal], tables: Table, live: bool) -> tuple[Signal, ...]:
    """Gives each formula the meaning and the period that follow from its inputs.

    A replay takes signals from its file too, so there a formula may name any column.
    """
    by_name = {signal.name: signal for signal in signals}
    formulas = {signal.name: signal.formula for signal in signals if signal.formula}
    graph = {name: formula.inputs for name, formula in formulas.items()}
    for name, inputs in graph.items():
        for unknown in (one for one in inputs if live and one not in by_name):
            odd = (one for one in by_name if unknown in one and one in formulas[name].text)
            quoted = next((f"write '\"{one}\"' for that one" for one in odd), None)
            remedy = quoted or suggest(unknown, [one for one in by_name if one != name])
            tables.table(name).report("formula", no_such_signal(unknown, tables, remedy))
    try:
        order = [name for name in TopologicalSorter(graph).static_order() if name in graph]
    except CycleError as error:
        loop = error.args[1][::-1]
        message = f"is a loop, as {' needs '.join(loop)}; let one of them name another signal"
        tables.table(loop[0]).report("formula", message)
        return tuple(signals)
    for name in order:
        by_name[name] = _linked(
            by_name[name], [by_name[one] for one in graph[name] if one in by_name]
        )
    return tuple(by_name.values())


def _linked(signal: Signal, inputs: list[Signal]) -> Signal:
    from offnorm.signals.expression import Expression

    assert signal.formula
    parts: list[object] = [signal.counter, Expression(signal.formula.text).meaning]
    periods = [one.period_ms for one in inputs if one.period_ms]
    return replace(
        signal,
        meaning=meaning_of([*parts, *(one.meaning for one in inputs)]),
        period_ms=min(periods, default=None),
    )

"""The machine that a file is replayed as, and the series that feeds each of its signals."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter
from typing import NamedTuple

from msgspec.structs import replace

from offnorm.config.settings import MOST_CONDITIONS, Machine, Sensitivity, Signal, Words
from offnorm.errors import InputError
from offnorm.history.header import SPELLINGS, Names
from offnorm.history.problems import listed, quoted
from offnorm.history.survey import Series, Survey
from offnorm.history.units import differ
from offnorm_drivers.keys.problems import suggest


class Match(NamedTuple):
    machine: Machine
    series: list[Series]  # one for each signal but the formulas, which come last
    missing: list[str]  # configured signals that the file lacks
    unused: list[str]  # series that the machine has no signal for


def states_of(machine: Machine) -> dict[str, Words | None]:
    """For `ReadOptions`."""
    return {signal.name: signal.words for signal in machine.signals if signal.words}


def machine_from_file(name: str, series: Sequence[Series], words: Mapping[int, Words]) -> Match:
    """`words` are by slot."""
    signals = tuple(Signal(name=s.name, units=s.units, words=words.get(s.slot)) for s in series)
    return Match(Machine(name=name, signals=signals), list(series), [], [])


def match_machine(machine: Machine, survey: Survey) -> Match:
    """Exact names come first, then those that differ in case, punctuation or a unit."""
    free, found = {one.name: one for one in survey.series}, {}
    span = survey.last - survey.first
    declared = {signal.name for signal in machine.signals}
    inputs = {s.name: s.formula.inputs for s in machine.signals if s.formula}
    columns = dict.fromkeys(
        name for names in inputs.values() for name in names if name not in declared
    )
    machine = replace(machine, signals=(*machine.signals, *(Signal(name=name) for name in columns)))
    for spell in SPELLINGS:
        by_spelling: dict[str, list[str]] = {}
        for name in free:
            by_spelling.setdefault(spell(name), []).append(name)
        for signal in machine.signals:
            if signal.name in found or not (names := by_spelling.pop(spell(signal.name), None)):
                continue
            if len(names) > 1:
                raise InputError(
                    f"{listed(names)} all match the signal {quoted(signal.name)}; "
                    "leave out the others with --ignore"
                )
            found[signal.name] = free.pop(names[0])
    if unknown := [name for name in columns if name not in found]:
        _refuse_text(unknown[0], survey)
        raise InputError(
            f"a formula of {machine.name} names {listed(unknown)}, which is neither one of its "
            "signals nor a column of numbers; correct the formula"
        )
    if not found:
        raise InputError(
            f"no column matches a signal of {machine.name}: the file has {listed(free)}, "
            f"and the machine has {listed([signal.name for signal in machine.signals])}"
        )
    derived: set[str] = set()  # the rest are read from a column of their own, if they have one
    for name in TopologicalSorter(inputs).static_order():
        if name in inputs and all(one in found or one in derived for one in inputs[name]):
            derived.add(name)
    available = derived.union(found)
    detection = machine.detection
    needed = dict.fromkeys(detection.conditions, ("conditions", "is a condition of {}"))
    if detection.cycle:
        needed[detection.cycle] = "cycle", "begins the cycles of {}"
    if detection.running:
        needed[detection.running.signal] = "running", "tells when {} is running"
    for name, (key, role) in needed.items():
        if name not in available:
            _refuse_text(name, survey)
            raise InputError(
                f"no column of numbers matches {quoted(name)}, which {role.format(machine.name)}; "
                f"export it too, or remove detection.{key}"
            )
    read = [
        replace(signal, formula=None, period_ms=_period(signal, found[signal.name], span))
        for signal in machine.signals
        if signal.name in found and signal.name not in derived
    ]
    for signal in read:
        if differ((own := found[signal.name]).units, signal.units):
            raise InputError(
                f"{quoted(own.name)} is in {own.units}, but {signal.name} is in {signal.units}; "
                f"export it in {signal.units}, or leave it out with --ignore"
            )
    polled = all(signal.period_ms for signal in read)
    formulas = [
        s if polled else replace(s, period_ms=None) for s in machine.signals if s.name in derived
    ]
    missing = [signal.name for signal in machine.signals if signal.name not in available]
    chosen = [found[signal.name] for signal in read]
    return Match(replace(machine, signals=(*read, *formulas)), chosen, missing, list(free))


def _refuse_text(name: str, survey: Survey) -> None:
    """For a signal that is needed and missing, though the file has something of its name."""
    if found := Names(survey.without_numbers).find(name):
        raise InputError(
            f"{quoted(found)} holds no numbers; if it holds states, list them as they are written "
            "under its signal in a machine file, as in words = { idle = 0, running = 1 }"
        )


def _period(signal: Signal, series: Series, span: int) -> int | None:
    """The poll's, if the file has about every poll. Otherwise it is observed."""
    covered = (series.count + series.bad) * (signal.period_ms or 0)
    return signal.period_ms if abs(covered - span) <= span / 5 else None


def explained(
    machine: Machine, survey: Survey, conditions: Sequence[str], cycle: str | None
) -> Machine:
    """With the conditions and the cycle of the command line in place of its own."""

    def signal_named(option: str, given: str) -> str:
        names = [signal.name for signal in machine.signals]
        for spell in SPELLINGS:
            if len(found := [name for name in names if spell(name) == spell(given)]) == 1:
                return found[0]
        _refuse_text(given, survey)
        raise InputError(f"{option}: {quoted(given)} is not a signal; {suggest(given, names)}")

    named = tuple(dict.fromkeys(signal_named("--condition", name) for name in conditions))
    if len(named) > MOST_CONDITIONS:
        raise InputError(f"--condition: give at most the {MOST_CONDITIONS} that matter most")
    detection = replace(
        machine.detection,
        conditions=named or machine.detection.conditions,
        cycle=signal_named("--cycle", cycle) if cycle else machine.detection.cycle,
    )
    return replace(machine, detection=detection)


def tuned(machine: Machine, learn_ms: int | None, sensitivity: Sensitivity | None) -> Machine:
    if learn_ms is not None:
        machine = replace(machine, detection=replace(machine.detection, learn_ms=learn_ms))
    if sensitivity:
        signals = tuple(replace(signal, sensitivity=sensitivity) for signal in machine.signals)
        machine = replace(machine, signals=signals)
    return machine

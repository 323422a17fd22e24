"""The machine that a file is replayed as, and the series that feeds each of its signals."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from offnorm.config.settings import Machine, Sensitivity, Signal
from offnorm.errors import InputError
from offnorm.history.header import fold, without_units
from offnorm.history.problems import listed, quoted
from offnorm.history.survey import Series

_SPELLINGS: tuple[Callable[[str], str], ...] = (str, fold, lambda name: fold(without_units(name)))


class Match(NamedTuple):
    machine: Machine
    series: list[Series]  # one for each signal
    missing: list[str]  # configured signals that the file lacks
    unused: list[str]  # series that the machine has no signal for


def machine_from_file(name: str, series: Sequence[Series]) -> Match:
    signals = tuple(Signal(name=one.name, units=one.units) for one in series)
    return Match(Machine(name=name, signals=signals), list(series), [], [])


def match_machine(machine: Machine, series: Sequence[Series]) -> Match:
    """Exact names come first, then those that differ in case, punctuation or a unit."""
    free, found = {one.name: one for one in series}, {}
    for spell in _SPELLINGS:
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
    if not found:
        raise InputError(
            f"no column matches a signal of {machine.name}: the file has {listed(free)}, "
            f"and the machine has {listed([signal.name for signal in machine.signals])}"
        )
    if (running := machine.detection.running) and running.signal not in found:
        raise InputError(
            f"no column of numbers matches {quoted(running.signal)}, which tells when "
            f"{machine.name} is running; export it too, or remove detection.running"
        )
    # The file's period is not the poll's, so it is observed.
    signals = tuple(replace(s, period_ms=None) for s in machine.signals if s.name in found)
    missing = [signal.name for signal in machine.signals if signal.name not in found]
    chosen = [found[signal.name] for signal in signals]
    return Match(replace(machine, signals=signals), chosen, missing, list(free))


def tuned(machine: Machine, learn_ms: int | None, sensitivity: Sensitivity | None) -> Machine:
    if learn_ms is not None:
        machine = replace(machine, detection=replace(machine.detection, learn_ms=learn_ms))
    if sensitivity:
        signals = tuple(replace(signal, sensitivity=sensitivity) for signal in machine.signals)
        machine = replace(machine, signals=signals)
    return machine

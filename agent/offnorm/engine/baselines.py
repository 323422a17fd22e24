"""Which baselines a saved machine holds, and which of them its present settings can use."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from offnorm.config.settings import Machine
from offnorm.times import DAY

SET_ASIDE_MS = 30 * DAY  # how long those that an edit dropped can be brought back


class Baseline(Struct, frozen=True):
    meaning: str
    stored_as: str  # the meaning under which the learned checks know it
    since: int | None = None  # when its learning began; None as version 0.1.0 saved it
    ready: bool = True


Baselines = Mapping[str, Baseline]  # by signal


def usable(baselines: Baselines, machine: Machine) -> dict[str, Baseline]:
    return {
        signal.name: replace(found, meaning=signal.meaning, since=found.since or 0)
        for signal in machine.signals
        if signal.detect and (found := baselines.get(signal.name))
        if found.meaning in (signal.meaning, signal.former_meaning)
    }


def dropped(baselines: Baselines, machine: Machine | None) -> list[str]:
    kept = usable(baselines, machine) if machine else {}
    # Version 0.1.0 did not say which signals it left undetected.
    undetected = {signal.name for signal in machine.signals if not signal.detect} if machine else ()
    return [
        name
        for name, baseline in baselines.items()
        if name not in kept and (baseline.since is not None or name not in undetected)
    ]


def completed(baselines: Baselines, machine: Machine, now: int) -> dict[str, Baseline]:
    """With a new one for each signal that has to learn."""
    new = {s.name: Baseline(s.meaning, s.meaning, now, False) for s in machine.signals if s.detect}
    return new | usable(baselines, machine)


def as_stored(machine: Machine, baselines: Baselines) -> Machine:
    signals = (
        replace(signal, meaning=found.stored_as)
        if (found := baselines.get(signal.name)) and found.stored_as != signal.meaning
        else signal
        for signal in machine.signals
    )
    return replace(machine, signals=tuple(signals))

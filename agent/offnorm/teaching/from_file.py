"""`relearn --from`: a plant's export, read as `replay` reads it."""

from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from offnorm.alarms.orders import Lesson
from offnorm.config.settings import Machine
from offnorm.errors import InputError
from offnorm.history.history import History
from offnorm.history.matching import match_machine
from offnorm.replay import Replay
from offnorm.store.history import AlarmHistory
from offnorm.teaching.lesson import learn
from offnorm.teaching.stretches import in_alarm, on_record


def learn_from_file(
    file: History, name: str, data_dir: Path, machine: Machine, signals: Collection[str]
) -> Lesson:
    try:
        match = match_machine(machine, file.survey)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    with AlarmHistory(data_dir) as history:
        left_out = on_record(history, machine, signals)
    # The file may be from before the gateway, so it is held against today's limits and codes too.
    fixed = tuple(replace(signal, detect=False) for signal in match.machine.signals)
    unlearned = match._replace(machine=replace(match.machine, signals=fixed))
    if any(signal.limits or signal.codes for signal in fixed):
        left_out += in_alarm(Replay(file, unlearned, None).alarms(), machine, signals)
    return learn(match.machine, Replay(file, unlearned, None).readings(), left_out, signals, name)

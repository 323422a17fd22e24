"""What is kept of a machine's checks between runs."""

from typing import NamedTuple

import msgspec

from offnorm.checks.code import SavedCode
from offnorm.checks.false_stop import SavedStop
from offnorm.checks.forgotten_order import SavedRunning
from offnorm.checks.limit_watch import SavedLimits
from offnorm.checks.run_signs import SavedSigns
from offnorm.checks.silence import SavedSilence
from offnorm.engine.baselines import Baseline
from offnorm.engine.waiting import SavedWaiting
from offnorm.signals.formulas import Latest
from offnorm.signals.running import SavedRun


class SavedMachine(NamedTuple):
    stages: bytes
    learned: bytes  # nearly all of its size


class SavedStages(msgspec.Struct, frozen=True):
    """Each stage's own state, by field name, so that a new field loses nothing."""

    time: int | None = None
    baselines: dict[str, Baseline] = {}
    formulas: dict[str, Latest] = {}
    run: SavedRun | None = None
    limits: SavedLimits = msgspec.field(default_factory=SavedLimits)
    codes: dict[str, SavedCode] = {}
    silence: SavedSilence = SavedSilence()
    stop: SavedStop = msgspec.field(default_factory=SavedStop)
    signs: SavedSigns = SavedSigns()
    out_of_service: SavedRunning = msgspec.field(default_factory=SavedRunning)
    waiting: SavedWaiting = SavedWaiting()


def encode_stages(stages: SavedStages) -> bytes:
    return msgspec.msgpack.encode(stages)


def decode_stages(data: bytes) -> SavedStages:
    """Raises ValueError if it is damaged."""
    try:
        stages = msgspec.msgpack.decode(data, type=SavedStages)
        if stages.time is None:  # version 0.1.0 saved only silence's fields, at the top
            silence = msgspec.msgpack.decode(data, type=SavedSilence)
            identities = (identity.rpartition("\n") for identity in silence.usual_gaps)
            baselines = {name: Baseline(meaning, meaning) for name, _, meaning in identities}
            return SavedStages(baselines=baselines, silence=silence)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    return stages

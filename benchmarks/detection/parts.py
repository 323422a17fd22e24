"""The parts of the detector, and how to do without each."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np

from offnorm.checks.anomaly.margins import SHARES

Changes = dict[str, object]  # by name within offnorm.checks
NEVER = np.inf


def shares(spike: float = 1, level: float = 1, step: float = 1, roughness: float = 1) -> Changes:
    """Each test's margin, so many times as wide."""
    return {"anomaly.margins.SHARES": SHARES * [spike, level, step, roughness]}


WITHOUT: dict[str, Changes] = {
    "MGTree's proposal": {"anomaly.confirmation.is_proposed": lambda means: True},
    "WTM's step test": shares(step=NEVER),
    "WTM's smoothness": {"anomaly.margins.SWING_POWER": 0},
    "Spike test": shares(spike=NEVER),
    "Level test": shares(level=NEVER),
    "Roughness test": shares(roughness=NEVER),
    "Coarser scales": {"anomaly.check.LONGEST_MS": 0},
    "Load": {f"expected.relations.LEAST_{name}": NEVER for name in ("SAMPLES", "UNDECLARED")},
    "Time of day": {"expected.daily.PATTERN": NEVER},
    "Growth": {"anomaly.margins.MOST_GROWTH": 1},
    "Youth": {"anomaly.margins.YOUTH": 0},
    "Chances": {"anomaly.margins.CHANCES": 0},
    "Floor for spiky signals": {"anomaly.margins.SPIKINESS": 0},
    "Not learning faults": {"firsts.may_be_the_weekend": lambda *times: True},
    "Waiting for a like load": {
        "anomaly.episode.LOAD_CALM_MS": 0,
        "anomaly.episode.LOAD_CALM_SHARE": 0,
        "anomaly.episode.SLIGHT_CALM_MS": 0,
        "anomaly.episode.LONGEST_WAITS_MS": (0, 0),
    },
    "Longer calm after a relapse": {"anomaly.episode.RELAPSE": 0},
}


@contextmanager
def changed(changes: Changes) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(np.errstate(invalid="ignore"))  # an endless margin on a flat signal
        for name, value in changes.items():
            stack.enter_context(patch(f"offnorm.checks.{name}", value))
        yield

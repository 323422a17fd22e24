"""The gateway's health as the uplink knows it."""

import time
from collections import Counter
from typing import get_args

from msgspec.structs import replace

from offnorm.status import SignalState, Vitals

GOOD_FOR_S = 120.0
_NONE_YET = Vitals(
    version="",
    config_hash="",
    degraded=True,
    signals={},
    shelved={},
    queued_events=0,
    lost_events=0,
)


def count_signals(vitals: Vitals) -> dict[SignalState, int]:
    total: Counter[SignalState] = Counter()
    for counts in vitals.signals.values():
        total.update(counts)
    return {state: total[state] for state in get_args(SignalState)}


def unwatched(
    vitals: Vitals, machine: str, out_of_service: bool = False
) -> dict[SignalState, int] | None:
    """Stopped signals are left out, or a machine that cycles would fill the link.

    Those with no baseline count as learning all the same, or a standby would pass for watched.
    """
    if (counts := vitals.signals.get(machine)) is None:
        return None
    if out_of_service:  # in words that a consumer knows even if it does not know that state
        return {"learning": 0, "stale": sum(counts.values()), "bad": 0}
    learning = counts.get("learning", 0) + vitals.unlearned.get(machine, 0)
    return {"learning": learning, "stale": counts.get("stale", 0), "bad": counts.get("bad", 0)}


def unknown(vitals: Vitals) -> Vitals:
    """What can be said of a gateway that has gone quiet: every signal is stale."""
    signals: dict[str, dict[SignalState, int]] = {
        machine: {"stale": sum(counts.values())} for machine, counts in vitals.signals.items()
    }
    return replace(vitals, degraded=True, signals=signals, unlearned={})


class LatestVitals:
    """Good news expires, so that a live uplink cannot vouch for a hung engine."""

    def __init__(self) -> None:
        self.set(_NONE_YET)

    def set(self, vitals: Vitals) -> None:
        self._latest = vitals, time.monotonic()

    def get(self) -> Vitals:
        vitals, since = self._latest
        return vitals if time.monotonic() - since < GOOD_FOR_S else unknown(vitals)

"""A machine that is out of service and yet runs, as when nobody has put it back."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from offnorm.alarms.findings import Change, Finding
from offnorm.times import DAY, HOUR, rough_duration

Floats = NDArray[np.float64]

KEY = "running"
IN_A_DAY_MS, IN_ALL_MS = HOUR, 8 * HOUR  # of running, so that test runs pass
RESTED_MS = HOUR
AT_REST = 0.1  # of the most that a signal usually reads
UNKNOWN_WEIGHT = 1 / 24  # of readings that no baseline can tell from a machine at rest


class SavedRunning(Struct):
    """Lengths of time, which no step of the clock affects."""

    day: int = 0  # since the first run that `lately` counts
    lately: float = 0
    in_all: float = 0
    rested: int = 0


def likeness(values: Floats, low: Floats, high: Floats) -> float:
    """How far these show that a machine with no running signal runs. NaN is unknown."""
    known = ~np.isnan(values + low + high)
    if not known.any():
        return UNKNOWN_WEIGHT * bool(np.nan_to_num(values).any())
    margin = high - low  # an overhaul changes things
    usual = (values >= low - margin) & (values <= high + margin)
    usual &= np.abs(values) > AT_REST * np.maximum(high, -low)  # its stops may be usual too
    return float(2 * usual.sum() > known.sum())


class ForgottenOrder:
    def __init__(self, machine: str, standing: bool, saved: SavedRunning, now: int) -> None:
        self._machine, self._standing, self._time = machine, standing, now
        self._seen = replace(saved)

    def save(self) -> SavedRunning:
        return replace(self._seen)

    def advance(self, now: int, running: float) -> list[Finding]:
        """`running` is from 0 to 1, and holds for the time since the last call."""
        seen, elapsed, self._time = self._seen, now - self._time, now
        seen.day += elapsed * bool(seen.lately)
        if seen.day > DAY:
            seen.day, seen.lately = 0, 0
        seen.lately += running * elapsed
        seen.in_all += running * elapsed
        seen.rested = 0 if running else seen.rested + elapsed
        if self._standing and seen.rested >= RESTED_MS:
            seen.day, seen.lately = 0, 0
            return [self._finding("cleared", now, "has stopped again, and is still out of service")]
        long = seen.lately >= IN_A_DAY_MS or seen.in_all >= IN_ALL_MS
        if self._standing or not (running and long):
            return []
        text = (
            f"is out of service, so nothing is watched, yet it seems to have run for "
            f"{rough_duration(round(seen.in_all / running))}; if the work is over, "
            f"give `offnorm in-service {self._machine}`"
        )
        return [self._finding("raised", now, text)]

    def shift(self, step: int) -> None:
        self._time += step

    def _finding(self, change: Change, now: int, text: str) -> Finding:
        self._standing = change == "raised"
        message = f"{self._machine} {text}."
        return Finding(
            change=change, kind="out_of_service", key=KEY, at=now, since=now, message=message
        )

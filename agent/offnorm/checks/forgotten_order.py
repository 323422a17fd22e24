"""A machine that is out of service and yet runs, or may, as when nobody has put it back."""

from collections.abc import Sequence
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from offnorm.alarms.findings import Change, Finding
from offnorm.alarms.wording import NAMES_SHOWN
from offnorm.checks.run_signs import Sign
from offnorm.times import DAY, HOUR, format_duration, rough_duration

KEY = "running"
IN_A_DAY_MS, IN_ALL_MS = HOUR, 8 * HOUR  # of running, so that test runs pass
ON_MS = 8 * HOUR  # in all, since power is often back a shift before the work is over
RESTED_MS = HOUR
UNSURE_MS = 28 * DAY  # longer than most overhauls
_SIGNS = get_args(Sign)


class SavedRunning(Struct):
    """Lengths of time, which no step of the clock affects."""

    day: int = 0  # since the first run that `lately` counts
    lately: float = 0
    in_all: float = 0
    on: int = 0
    rested: int = 0
    unsure: int = 0
    told: Sign = "rests"  # while no alarm stands


class ForgottenOrder:
    def __init__(self, machine: str, standing: bool, saved: SavedRunning, now: int) -> None:
        self._machine, self._time = machine, now
        self._seen = replace(saved)
        if standing != (saved.told != "rests"):  # the book was committed later, before a crash
            self._seen.told = "unsure" if standing else "rests"

    def save(self) -> SavedRunning:
        return replace(self._seen)

    def advance(self, now: int, sign: Sign) -> list[Finding]:
        """`sign` holds for the time since the last call."""
        seen, elapsed, self._time = self._seen, now - self._time, now
        seen.day += elapsed * bool(seen.lately)
        if seen.day > DAY:
            seen.day, seen.lately = 0, 0
        seen.lately += elapsed * (sign == "runs")
        seen.in_all += elapsed * (sign == "runs")
        seen.on += elapsed * (sign == "on")
        seen.unsure += elapsed * (sign == "unsure")
        seen.rested = seen.rested + elapsed if sign == "rests" else 0
        remedy = f"if the work is over, give `offnorm in-service {self._machine}`"
        if seen.rested >= RESTED_MS and seen.told != "rests":
            seen.day, seen.lately, seen.on, seen.unsure = 0, 0, 0, 0
            text = "is at rest, and still out of service"
        elif _SIGNS.index(sign) <= _SIGNS.index(seen.told):
            return []
        elif sign == "runs" and (seen.lately >= IN_A_DAY_MS or seen.in_all >= IN_ALL_MS):
            text = (
                "is out of service, so nothing is watched, yet it seems to have run for "
                f"{rough_duration(round(seen.in_all))}; {remedy}"
            )
        elif sign == "on" and seen.on >= ON_MS:
            text = (
                f"is still out of service, and for {rough_duration(seen.on)} readings that were "
                f"near 0 or silent have been up, as when it is switched on; {remedy}"
            )
        elif sign == "unsure" and seen.unsure >= UNSURE_MS:
            text = (
                f"is still out of service, and for {rough_duration(seen.unsure)} its readings "
                f"have not shown whether it is in use; {remedy}, or else repeat the order"
            )
        else:
            return []
        seen.told = sign
        change: Change = "cleared" if sign == "rests" else "raised"
        message = f"{self._machine} {text}."
        return [
            Finding(
                change=change, kind="out_of_service", key=KEY, at=now, since=now, message=message
            )
        ]

    def shift(self, step: int) -> None:
        self._time += step


def safeguard(witnesses: Sequence[str], has_running: bool) -> str:
    """In words. `witnesses` are what would show the machine running."""
    run = f"{format_duration(IN_A_DAY_MS)} in a day with " + " or ".join(witnesses[:NAMES_SHOWN])
    on = f"{format_duration(ON_MS)} in which readings that were near 0 are up"
    causes = [run] * bool(witnesses) + [on] * (not has_running)
    doubt = "" if witnesses else "No signal proves whether it runs; set `running` for that. "
    return (
        f"{doubt}In case the order is forgotten, an alarm comes after {', or '.join(causes)}, and "
        f"a reminder after {format_duration(UNSURE_MS)} of readings that cannot tell."
    )

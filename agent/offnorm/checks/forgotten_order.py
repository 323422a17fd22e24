"""A machine that is out of service and yet runs, or may, as when nobody has put it back."""

from msgspec import Struct
from msgspec.structs import replace

from offnorm.alarms.findings import Change, Finding
from offnorm.checks.run_signs import Sign
from offnorm.times import DAY, HOUR, rough_duration

KEY = "running"
IN_A_DAY_MS, IN_ALL_MS = HOUR, 8 * HOUR  # of running, so that test runs pass
RESTED_MS = HOUR
UNSURE_MS = 28 * DAY  # longer than most overhauls


class SavedRunning(Struct):
    """Lengths of time, which no step of the clock affects."""

    day: int = 0  # since the first run that `lately` counts
    lately: float = 0
    in_all: float = 0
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
        seen.unsure += elapsed * (sign == "unsure")
        seen.rested = seen.rested + elapsed if sign == "rests" else 0
        remedy = f"if the work is over, give `offnorm in-service {self._machine}`"
        if sign == seen.told:
            return []
        if seen.rested >= RESTED_MS:
            seen.day, seen.lately, seen.unsure = 0, 0, 0
            text = "is at rest, and still out of service"
        elif sign == "runs" and (seen.lately >= IN_A_DAY_MS or seen.in_all >= IN_ALL_MS):
            text = (
                "is out of service, so nothing is watched, yet it seems to have run for "
                f"{rough_duration(round(seen.in_all))}; {remedy}"
            )
        elif sign == "unsure" and seen.told == "rests" and seen.unsure >= UNSURE_MS:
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

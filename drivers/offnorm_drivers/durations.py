"""Durations as text. Everywhere else they are whole milliseconds."""

import re

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}
_DURATION = re.compile(r"\s*([0-9]{1,12}(?:\.[0-9]+)?)\s*(ms|s|m|h|d)\s*", re.IGNORECASE)


def parse_duration(text: str) -> int:
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError(
            f'"{text}" is not a duration; write a number and ms, s, m, h or d, such as "10s"'
        )
    return round(float(match[1]) * _UNITS[match[2].lower()])


def format_duration(ms: int) -> str:
    """Exact, in the largest unit that divides it: the inverse of `parse_duration`."""
    unit = next(unit for unit, size in _UNITS.items() if ms % size == 0) if ms else "s"
    return f"{ms // _UNITS[unit]}{unit}"


def rough_duration(ms: int) -> str:
    """Rounded for reading, in the largest unit of which there are at least two."""
    unit = next((unit for unit, size in _UNITS.items() if ms >= 2 * size), "ms")
    return f"{round(ms / _UNITS[unit])}{unit}"

"""Time cells, split into a time of day and a date whose meaning is settled later.

Rows that differ only in their minutes and seconds are parsed once, which makes this quick.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from offnorm.history.cells import FILLER, Cells, Chars, Ints, distinct, shapes_of, whole_numbers
from offnorm.history.dates import Day, is_date_word, meanings
from offnorm.history.numbers import read_by_shape
from offnorm.history.options import TimeUnit
from offnorm.history.problems import UnreadableError
from offnorm.times import DAY, HOUR, MINUTE, SECOND

MOST_DATES = 50_000
NO_DAY = -1
Stamps = tuple[Ints, Ints]
Join = Callable[[Mapping[int, Sequence[str]]], Sequence[str]]
Kind = Literal["stamp", "date", "clock"]

_READING = re.compile(r"-?\d{1,7}([.,]\d+)?")  # most cells that are tried are one
_CLOCK = re.compile(r"(?<!\d)(\d\d?):(\d\d?)(?::(\d\d?(?:[.,]\d+|:\d{3})?))?")
_SECONDS = re.compile(r"\d\d(\D\d{1,9})?")
_COMPACT_CLOCK = re.compile(r"(?:^\s*\d{8}[T_ -]?|\d[T ])(\d\d)(\d\d)(\d\d)(?!\d)")
_DOTTED_CLOCK = re.compile(r"\d[T _-](\d\d?)[.h-](\d\d)(?:[.-](\d\d))?(?=[.,]\d+$|\s*\D*$)")
_MERIDIEM = re.compile(r"(?<![a-z])([ap])\.? ?m\b\.?", re.IGNORECASE)
_OFFSET = re.compile(r"(?:^|\s)(?:UTC|GMT)?([+-]\d\d?(?::?\d\d)?)(?=\s|$)")
_ZONE_NAME = re.compile(r"\b(?:[Zz]|[A-Z]{2,4}[TZ]|UTC)\b")
PLACE = re.compile(r"\b[A-Z][a-z]+(?:/[A-Z][A-Za-z_-]+){1,2}")  # Europe/Berlin
_TOWN = re.compile(r"\s[A-Z][A-Za-z_-]+\s*$")
_ASIDE = re.compile(r"\[.*\]|\(.*\)|[\0']")
_LONGEST_CELL = 100
_BLANK = 0xFE  # is never part of UTF-8

_UNIT_MS: dict[TimeUnit, float] = {"s": SECOND, "ms": 1, "us": 1e-3, "ns": 1e-6, "excel": DAY}
_EXCEL_EPOCH = 25569 * DAY
_PLAUSIBLE = range(10 * 365 * DAY, 130 * 365 * DAY)  # 1980 to 2100
_POSSIBLE = range(-70 * 365 * DAY, 230 * 365 * DAY)


class _Frame(NamedTuple):
    """All of a time cell but the clock's digits."""

    date: str
    zone: str
    meridiem: int | None  # the hour at which the half-day starts


def kind_of(cell: str) -> Kind | None:
    if not (split := _split(cell)):
        return None
    frame, _, has_clock = split
    if not frame.date:
        return "clock" if has_clock else None
    return "stamp" if has_clock else "date"


def unit_of(cell: str) -> TimeUnit | None:
    """The unit in which a number is a time of our era."""
    number = _number(cell)
    for unit in _UNIT_MS:
        if _PLAUSIBLE.start <= _since_epoch(number, unit) < _PLAUSIBLE.stop:
            return unit
    return None


def is_number(cell: str) -> bool:
    return bool(np.isfinite(_number(cell)))


@lru_cache(maxsize=4096)
def without_clock(cell: str) -> str:
    """Some databases write a date as its midnight, beside a column with the real time."""
    return _CLOCK.split(cell, 1)[0]


def _split(cell: str) -> tuple[_Frame, int, bool] | None:
    if len(cell) > _LONGEST_CELL or _READING.fullmatch(cell):
        return None
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell)
    if len(parts := _CLOCK.split(_with_colons(cell), 1)) == 1:
        frame = _frame(cell, "")
        return (frame, 0, False) if frame else None
    head, hours, minutes, seconds, tail = parts
    if not (frame := _frame(head, tail)):
        return None
    hour, minute = int(hours), int(minutes)
    second = float(seconds.replace(",", ".").replace(":", ".")) if seconds else 0
    if frame.meridiem is not None and hour <= 12:
        hour = hour % 12 + frame.meridiem
    clock = hour * HOUR + minute * MINUTE + round(second * SECOND)
    return (frame, clock, True) if minute < 60 and second < 61 and clock <= DAY else None


def _other_clock(cell: str) -> re.Match[str] | None:
    """One without colons, after a date."""
    if cell.count(":") > 1:
        return None
    match = _COMPACT_CLOCK.search(cell) or _DOTTED_CLOCK.search(cell)
    return match if match and meanings(cell[: match.start(1)]) else None


def _with_colons(cell: str) -> str:
    if not (match := _other_clock(cell)):
        return cell
    return f"{cell[: match.start(1)]} {':'.join(match.groups('00'))}{cell[match.end() :]}"


@lru_cache(maxsize=4096)
def _frame(head: str, tail: str) -> _Frame | None:
    place = PLACE.search(tail)
    head, tail = _ASIDE.sub(" ", head), _ASIDE.sub(" ", PLACE.sub(" ", tail))
    meridiem = None
    if match := _MERIDIEM.search(tail):
        meridiem, tail = 12 * (match[1] in "pP"), tail.replace(match[0], " ")
    zone = ""
    if match := _OFFSET.search(tail):
        zone, tail = match[1], tail.replace(match[0], " ")
    if (match := _ZONE_NAME.search(tail)) and not is_date_word(match[0]):
        zone, tail = zone or match[0].upper(), tail.replace(match[0], " ")
    if zone and (match := _TOWN.search(tail)) and not is_date_word(match[0].strip()):
        tail = tail[: match.start()]  # the offset has said all that its name could
    date = f"{head} {tail}".strip(" \t\n,_-:")
    return (
        _Frame(date, zone or (place[0] if place else ""), meridiem)
        if not date or meanings(date)
        else None
    )


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def _since_epoch(number: float, unit: TimeUnit) -> float:
    return number * _UNIT_MS[unit] - (_EXCEL_EPOCH if unit == "excel" else 0)


class StampReader:
    """Gives each row an index into `days`, or NO_DAY, and the milliseconds since that day began."""

    def __init__(self, unit: TimeUnit | None) -> None:
        self._unit = unit
        self._known: dict[tuple[str, str], int] = {}
        self.days = [Day("1970-01-01", "" if unit == "excel" else "Z", 1)] if unit else []

    def read(self, parts: Mapping[int, Cells], clock: int, join: Join, lines: Ints) -> Stamps:
        """`join` makes whole times of the columns in `parts`, of which `clock` has the hours."""
        if self._unit:
            return _read_numbers(parts[clock], self._unit)
        written = {at: cells.chars() for at, cells in parts.items()}
        within_hour = _take_minutes(written[clock][0])
        firsts, kinds = distinct(list(written.values()))
        texts = {at: cells[firsts].texts() for at, cells in parts.items()}
        pairs = zip(join(texts), lines[firsts].tolist(), strict=True)
        indexes, clocks = np.array([self._read_one(*pair) for pair in pairs], np.int64).T
        indexes, clocks = indexes[kinds], (clocks - within_hour[firsts])[kinds] + within_hour
        self._count(indexes, clocks)
        return indexes, clocks

    def _read_one(self, cell: str, line: int) -> tuple[int, int]:
        if not (split := _split(cell)) or not split[0].date:
            return NO_DAY, 0
        key = split[0][:2]
        return self._known[key] if key in self._known else self._add_day(key, line), split[1]

    def _add_day(self, key: tuple[str, str], line: int) -> int:
        if len(self.days) == MOST_DATES:
            raise UnreadableError(f"more than {MOST_DATES:,} different dates", line)
        self._known[key] = len(self.days)
        self.days.append(Day(*key, line))
        return self._known[key]

    def _count(self, indexes: Ints, clocks: Ints) -> None:
        starts = np.flatnonzero(np.diff(indexes, prepend=NO_DAY - 1))
        extremes = (pick.reduceat(clocks, starts) for pick in (np.minimum, np.maximum))
        runs = np.column_stack([indexes[starts], np.diff(starts, append=len(clocks)), *extremes])
        for index, rows, earliest, latest in runs[runs[:, 0] != NO_DAY].tolist():
            day = self.days[index]
            day.rows += rows
            day.earliest, day.latest = min(day.earliest, earliest), max(day.latest, latest)


def _take_minutes(chars: Chars) -> Ints:
    """The milliseconds past the hour, which are then blanked, where a clock is plain."""
    shapes, within_hour = shapes_of(chars), np.zeros(len(chars), np.int64)
    firsts, kinds = distinct([(shapes, within_hour[:0])])
    clocks: dict[tuple[int, ...], list[int]] = {}
    for kind, first in enumerate(chars[firsts]):
        if places := _places_in(first.tobytes().rstrip(FILLER).decode("latin-1")):
            clocks.setdefault(places, []).append(kind)
    for (hour, minute, second, end), alike in clocks.items():
        rows = np.flatnonzero(np.isin(kinds, alike))
        own = chars[rows]
        hours, minutes = (whole_numbers(own[:, at : at + 2]) for at in (hour, minute))
        seconds = whole_numbers(own[:, second:end]) / 10 ** max(end - second - 3, 0)
        rows = rows[usual := (hours < 24) & (minutes < 60) & (seconds < 60)]
        within_hour[rows] = (minutes * MINUTE + np.rint(seconds * SECOND))[usual]
        chars[rows, minute:end] = _BLANK
    return within_hour


def _places_in(cell: str) -> tuple[int, ...]:
    """Where the hour, minutes and seconds begin, and where those end."""
    clock = _other_clock(cell) or _CLOCK.search(cell)
    if not clock or len(clock[2]) < 2 or not _SECONDS.fullmatch(clock[3] or "00"):
        return ()
    return clock.start(1), clock.start(2), max(clock.start(3), clock.end(2)), clock.end()


def _read_numbers(cells: Cells, unit: TimeUnit) -> Stamps:
    numbers = read_by_shape(cells, None)[0]
    odd = ~np.isfinite(numbers)
    numbers[odd] = list(map(_number, cells[odd].texts()))
    times = numbers * _UNIT_MS[unit] + _since_epoch(0, unit)
    valid = (times >= _POSSIBLE.start) & (times < _POSSIBLE.stop)
    times[~valid] = 0
    if unit == "excel":
        # A day number is cut to a few decimals, so a whole second comes out slightly off.
        marks = np.isin(cells.chars()[0], list(b".,"))
        decimals = (cells.ends - cells.starts - 1 - marks.argmax(axis=1)) * marks.any(axis=1)
        seconds = np.rint(times / SECOND) * SECOND
        times = np.where(abs(times - seconds) <= DAY * 0.1**decimals, seconds, times)
    return np.where(valid, 0, NO_DAY), np.rint(times).astype(np.int64)

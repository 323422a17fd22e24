"""Wall-clock times to UTC, also across a change of the clocks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from offnorm.errors import InputError
from offnorm.history.dates import Day
from offnorm.history.header import ZONE_NAME
from offnorm.history.layout import Layout
from offnorm.history.problems import UnreadableError, quoted
from offnorm.history.spool import Page, Spool
from offnorm.history.stamps import PLACE
from offnorm.history.text import MOST_COLUMNS
from offnorm.times import DAY, MINUTE, SECOND
from offnorm_drivers.zones import find_zone, fixed_offset

_EPOCH = datetime(1970, 1, 1)
_SLOT = 15 * MINUTE  # clocks change on the quarter hour
_IN_NAME = re.compile(r"(?<![a-z])(?:UTC|GMT)(?: ?[+-]\d\d?(?::?\d\d)?)?(?![a-z])", re.IGNORECASE)
_ABBREVIATION = re.compile(
    r"(?<![A-Za-z])(?:(?:[ACEMP]|AK|NZ|A[CEW])[SD]T|[CEW]ES?T|MES?Z|[BIJK]ST|MSK|SGT|HKT)(?![A-Za-z])"
)
_IN_DETAILS = re.compile(
    rf"(?:\b(?:{ZONE_NAME})[\t:=]+|\btime(?:stamp)?s (?:are )?in (?=UTC|GMT))\s*([^\t]+)",
    re.IGNORECASE,
)


def check_zone(given: str | None) -> None:
    if given is not None and not find_zone(given):
        raise InputError(
            f"--timezone: {quoted(given)} is not a zone; write Europe/Berlin, UTC or +01:00"
        )


def _stated_zone(layout: Layout, days: Sequence[Day]) -> str | None:
    """The place that the times name, the zone in their column's name, or that in the details."""
    if places := [day.zone for day in days if PLACE.fullmatch(day.zone)]:
        return places[0]
    name = " ".join(layout.header.names[at] for at in layout.time.columns)
    for pattern in (PLACE, _IN_NAME):
        if (match := pattern.search(name)) and find_zone(match[0]):
            return match[0]
    for row in layout.header.details:
        if match := _IN_DETAILS.search("\t".join(row)):
            zone = PLACE.search(match[1]) or _IN_NAME.fullmatch(match[1].strip(" .)"))
            return zone[0] if zone else match[1].strip()
    return match[0] if (match := _ABBREVIATION.search(name)) else None


class Zone:
    """The zone of times without an offset: the one given, the file's, or this computer's."""

    def __init__(self, given: str | None, layout: Layout, days: Sequence[Day]) -> None:
        self._given = given is not None
        self._name = given or _stated_zone(layout, days)
        self._zone = find_zone(self._name or "")  # as in datetime, None is the local zone
        self.description = "this computer's zone (--timezone names another)"
        if self._name:
            self.description = f"{self._name}, as {'given' if given else 'the file says'}"

    def written_offset(self, day: Day, when: date) -> int | None:
        """The offset that a row's own zone stands for, or None where it is to be read as local."""
        if day.zone in ("", self._name) and fixed_offset(day.zone) is None:
            if self._name and not self._zone:
                raise _unknown_zone(self._name, day.line if day.zone else None)
            return None
        if (offset := fixed_offset(day.zone)) is not None:
            return offset
        for month in (1, 7):
            moment = datetime(when.year, month, 1, tzinfo=UTC).astimezone(self._zone)
            if moment.tzname() == day.zone:
                return round((moment.utcoffset() or timedelta()).total_seconds()) * SECOND
        if self._given and day.zone[0].isalpha():
            return None
        raise _unknown_zone(day.zone, day.line)

    def offsets(self, walls: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Those before and after a change. They differ where a time is repeated or left out."""
        slots, places = np.unique(walls // _SLOT * _SLOT, return_inverse=True)
        table = np.array([[self._offset(s, 0), self._offset(s, 1)] for s in slots.tolist()])
        return table[places, 0], table[places, 1]

    def _offset(self, wall: int, fold: int) -> int:
        moment = (_EPOCH + timedelta(milliseconds=wall)).replace(tzinfo=self._zone, fold=fold)
        return wall - round(moment.timestamp()) * SECOND

    def name_at(self, time: int) -> str:
        return datetime.fromtimestamp(time // SECOND, UTC).astimezone(self._zone).tzname() or ""


def _unknown_zone(name: str, line: int | None) -> UnreadableError:
    cause = f"the zone {quoted(name)} is unknown or means several places"
    return UnreadableError(f"{cause}; pass one such as --timezone Europe/Berlin", line)


def _cells(rows: Page) -> NDArray[np.int64]:
    """Tells rows apart, also those of one line with a time for each signal."""
    return np.asarray(rows["line"] * MOST_COLUMNS + rows["tag"])


def localize(spool: Spool, zone: Zone, local_days: NDArray[np.bool_]) -> int:
    """Turn local times into UTC. Gives the number of rows in an hour that the clocks repeat."""
    repeated: dict[tuple[int, int], list[tuple[int, int, int]]] = defaultdict(list)
    first = min(int(page["time"].min()) for page in spool)

    def as_if_before_the_change(page: Page) -> Page:
        if not (local := local_days[page["day"]]).any():
            return page
        rows = page[local]
        before, after = zone.offsets(rows["time"])
        _refuse_skipped_times(rows[before < after], zone)
        twice = before > after
        for line, wall, tag, shift in zip(
            _cells(rows)[twice].tolist(),
            *(rows[field][twice].tolist() for field in ("time", "tag")),
            (before - after)[twice].tolist(),
            strict=True,
        ):
            # A repeated hour may end at midnight, or begin there, but never spans it.
            repeated[tag, wall // DAY].append((line, wall, shift))
        page["time"][local] -= before
        return page

    spool.update(as_if_before_the_change)
    later = dict(row for rows in repeated.values() for row in _second_pass(rows, first))
    if later:
        lines = np.array(list(later))

        def delay(page: Page) -> Page:
            chosen = np.isin(_cells(page), lines)
            shifts = [later[line] for line in _cells(page)[chosen].tolist()]
            page["time"][chosen] += np.array(shifts, np.int64)
            return page

        spool.update(delay)
    return sum(map(len, repeated.values()))


def _refuse_skipped_times(rows: Page, zone: Zone) -> None:
    if not len(rows):
        return
    # A logger may stamp the very moment of the change by the old clock.
    before, after = zone.offsets(rows["time"] - 1)
    if len(rows := rows[before < after]):
        moment = _EPOCH + timedelta(milliseconds=int(rows["time"][0]))
        raise UnreadableError(
            f"{moment} never happened in {zone.description}, as the clocks went forward; "
            "pass the logger's zone, such as --timezone UTC or --timezone +01:00",
            int(rows["line"][0]),
        )


def _second_pass(rows: list[tuple[int, int, int]], first: int) -> list[tuple[int, int]]:
    """The line and delay of each row that was written after the clocks went back."""
    walls = [wall for _, wall, _ in rows]
    steps_back = [
        (earlier - later, at)
        for at, (earlier, later) in enumerate(pairwise(walls), 1)
        if earlier - later > MINUTE
    ]
    if len(steps_back) == 1:
        return [(line, shift) for line, _, shift in rows[steps_back[0][1] :]]
    if 3 * len(set(walls)) <= 2 * len(walls):  # hourly rows, or rows sorted by their local time
        seen: set[int] = set()
        second = []
        for line, wall, shift in rows:
            if wall in seen:
                second.append((line, shift))
            seen.add(wall)
        return second
    # One pass only: a file that begins with it runs on unbroken if it was the second.
    return [(line, shift) for line, _, shift in rows] if min(walls) == first else []

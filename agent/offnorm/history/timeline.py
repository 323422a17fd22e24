"""Puts rows in the order in which they are judged, and says what that took."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from offnorm.history.problems import Tally
from offnorm.history.spool import Page, Spool, by_tag
from offnorm.history.text import MOST_COLUMNS
from offnorm.times import DAY

_FAR_PERIODS = 10
_FEW = 0.01  # of all rows
_MANY_STEPS_BACK = 0.05
_MOST_HOLES = 10_000


@dataclass
class Steps:
    """How each tag's time moves from one of its rows to the next."""

    forward: int = 0
    back: int = 0
    period: int = 0  # the usual step, or 0 where time never moves
    rows_by_day: Counter[int] = field(default_factory=Counter)


@dataclass
class Arrangement:
    reversed: bool = False
    sorted: bool = False
    outlying: Tally = field(default_factory=Tally)  # skipped
    wild: Tally = field(default_factory=Tally)  # judged at the time of the row before
    late: Tally = field(default_factory=Tally)  # judged at the latest time so far
    steps_back: int = 0
    restarts: int = 0  # steps back within one tag
    rows_behind: int = 0  # whether or not the file was then sorted


def measure_steps(spool: Spool) -> Steps:
    steps, sizes = Steps(), Counter[int]()
    latest, seen = np.zeros(MOST_COLUMNS, np.int64), np.zeros(MOST_COLUMNS, np.bool_)
    for page in spool:
        order, tags, starts = by_tag(page)
        times = page["time"][order]
        moves = np.diff(times, prepend=0)
        moves[starts] = np.where(seen[tags], times[starts] - latest[tags], 0)
        latest[tags], seen[tags] = times[np.append(starts[1:], 0) - 1], True
        steps.forward += int((moves > 0).sum())
        steps.back += int((moves < 0).sum())
        if len(moves := np.sort(np.abs(moves[moves != 0]))):
            sizes[int(moves[(len(moves) - 1) // 2])] += len(moves)
        days, counts = np.unique(times // DAY, return_counts=True)
        steps.rows_by_day.update(dict(zip(days.tolist(), counts.tolist(), strict=True)))
    remaining = sizes.total() / 2
    for steps.period in sorted(sizes):
        if (remaining := remaining - sizes[steps.period]) <= 0:
            break
    return steps


def drop_outlying(spool: Spool, steps: Steps, found: Arrangement) -> None:
    """A few rows dated far from all others, as by a clock that was reset, have no place in time."""
    days = sorted(steps.rows_by_day)
    counts = np.cumsum([steps.rows_by_day[day] for day in days])
    total = int(counts[-1])
    few = max(1, _FEW * total) if total > 3 else 0
    core = np.searchsorted(counts, [few, total - few - 1], side="right")
    span = days[core[1]] - days[core[0]]
    first, last = days[0], days[-1]
    for at in range(len(days) - 1):
        gap, before = days[at + 1] - days[at], int(counts[at])
        rows = min(before, total - before)
        far = max(2, 100 * steps.period / DAY, 0 if rows == 1 else max(30, span))
        if rows <= few and gap > far:
            if before == rows:
                first = days[at + 1]
            else:
                last = min(last, days[at])

    def inside(page: Page) -> Page:
        outside = (page["time"] // DAY < first) | (page["time"] // DAY > last)
        found.outlying.add_all(page["line"][outside])
        return page.compress(~outside)

    if (first, last) != (days[0], days[-1]):
        spool.update(inside)


def put_in_order(spool: Spool, tagged: bool, found: Arrangement) -> None:
    """Sort a file whose rows are out of place; keep the order of a log whose clock misbehaved."""
    steps = measure_steps(spool)
    found.restarts, far = steps.back, _FAR_PERIODS * steps.period
    displaced = _is_displaced(spool, far, found)
    scattered = steps.back > max(2, _MANY_STEPS_BACK * spool.rows)
    if scattered or displaced or (tagged and not steps.back and _steps_back_anywhere(spool)):
        spool.sort()
        found.sorted = True
        return
    tamed = _tamed_times(spool, far)
    latest = np.iinfo(np.int64).min

    def hold(page: Page) -> Page:
        nonlocal latest
        times = next(tamed)
        held = np.maximum.accumulate(np.maximum(times, latest))
        wild = times != page["time"]
        found.wild.add_all(page["line"][wild])
        found.late.add_all(page["line"][(held > times) & ~wild])
        page["time"], latest = held, int(held[-1])
        return page

    if steps.back:
        spool.update(hold)


def _steps_back_anywhere(spool: Spool) -> bool:
    latest = np.iinfo(np.int64).min
    for page in spool:
        if page["time"][0] < latest or (np.diff(page["time"]) < 0).any():
            return True
        latest = page["time"][-1]
    return False


def _tamed_times(spool: Spool, far: int) -> Iterator[NDArray[np.int64]]:
    """Each page's times, with one that leaps away and straight back replaced by the one before."""
    starts = spool.first_times()
    previous = starts[0]
    for page, following in zip(spool, [*starts[1:], None], strict=True):
        times = page["time"]
        before = np.append(previous, times[:-1])
        after = np.append(times[1:], times[-1] if following is None else following)
        leaps = (times > after + far) | (times < before - far)
        tamed = np.where(leaps & (after >= before) & (after - before <= far), before, times)
        previous = int(tamed[-1])
        yield tamed


def _is_displaced(spool: Spool, far: int, found: Arrangement) -> bool:
    """Whether time steps back to where no rows are yet, or for most of a day and many rows.

    A clock that is set back covers the same time twice. Parts joined in the wrong order do not.
    """
    hole_starts: list[int] = []
    hole_ends: list[int] = []
    displaced, longest_lag = False, 0
    first = previous = latest = spool.first_times()[0]
    for times in _tamed_times(spool, far):
        held = np.maximum.accumulate(np.append(latest, times))
        if len(hole_starts) < _MOST_HOLES:
            holes = np.flatnonzero(np.diff(held) > far)
            hole_starts += held[holes].tolist()
            hole_ends += held[holes + 1].tolist()
        moves = np.diff(times, prepend=previous)
        for time in times[moves < -far].tolist():
            at = bisect_right(hole_starts, time - 1) - 1
            displaced |= time <= first or (at >= 0 and time < hole_ends[at])
        displaced |= bool((times < first).any())
        found.steps_back += int((moves < 0).sum())
        found.rows_behind += int((times < held[1:]).sum())
        longest_lag = max(longest_lag, int((held[1:] - times).max()))
        previous, latest = int(times[-1]), int(held[-1])
    return displaced or (longest_lag > max(DAY / 2, far) and 10 * found.rows_behind > spool.rows)

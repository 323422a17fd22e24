"""Whether a column of whole numbers tells series apart, by its rows alone and whatever its name."""

import numpy as np
from numpy.typing import NDArray

from offnorm.history.spool import Spool

Floats = NDArray[np.float64]

_SAMPLE = 1000  # rows
_FEWEST_TURNS = 8  # to see a pattern in
_NEARLY_ALL = 0.9
_JITTER = 0.2  # of a period

# How far the rows speak for it. From SHOWN on it does, and at LIKELY the user is asked.
SHOWN = 2  # the times leave no doubt
LIKELY = 1  # a step or a heartbeat could look the same
POSSIBLE = 0  # its numbers take turns, but no other signal takes notice
UNLIKELY = -1  # and some of them are rare, as in noise


def find_numbering(spool: Spool) -> dict[int, int]:
    """By place among the table's values. The rows must still be in the file's order."""
    page = np.empty(0, spool.dtype)
    for more in spool:
        if len(page := np.concatenate([page, more[:_SAMPLE]])) >= _SAMPLE:
            break
    page = page[page["tag"] == page["tag"][0]]
    if (np.diff(page["time"]) < 0).sum() > _FEWEST_TURNS:  # not a mere clock that was set back
        page = page[page["time"].argsort(kind="stable")]
    values = np.where(np.isfinite(page["values"]), page["values"], np.nan)
    whole = [at for at, own in enumerate(values.T) if _are_whole(own)]
    found = {}
    for at in whole:
        known = ~np.isnan(values[:, at])
        times, numbers = page["time"][known].astype(float), values[known, at]
        kinds, counts = np.unique(numbers, return_counts=True)
        if np.count_nonzero(np.diff(numbers)) < _FEWEST_TURNS or 3 * len(kinds) > len(numbers):
            continue
        is_switch, steps = kinds[-1] == 1, np.diff(times)
        beats = _keep_own_beats(times, numbers)
        if beats and not (is_switch or _is_steady(steps, np.median(steps))):
            found[at] = SHOWN
        elif beats or _come_at_random(numbers, counts):
            sawtooth = is_switch or (
                kinds[0] != 1 and len(kinds) > 2 and not np.diff(kinds, 2).any()
            )
            others = np.delete(values[known], at, axis=1)
            followed = (beats or not is_switch) and _have_own_levels(others, numbers)
            if followed or (beats and not sawtooth):
                found[at] = LIKELY
            else:
                found[at] = POSSIBLE if 4 * counts.min() >= counts.max() else UNLIKELY
    return found | dict.fromkeys(_starting_over(spool, whole) if whole else [], SHOWN)


def _are_whole(values: Floats) -> bool:
    whole = (values == values.round()) & (values >= 0)
    return bool(whole.mean() >= _NEARLY_ALL and (whole | np.isnan(values)).all())


def _starting_over(spool: Spool, places: list[int]) -> list[int]:
    """Those that change where time starts over, and seldom elsewhere."""
    changes = np.zeros((2, len(places)), np.int64)  # where time goes on, and where it goes back
    steps, lengths, span, last = np.zeros(2, np.int64), np.zeros(2), [], None
    for page in spool:
        rows = np.column_stack([page["time"], page["values"][:, places]])
        span += [rows[:, 0].min(), rows[:, 0].max()]
        with np.errstate(invalid="ignore"):  # an empty cell
            moves, last = (
                np.diff(rows, axis=0, prepend=rows[:1] if last is None else last),
                rows[-1:],
            )
        changed = np.isfinite(moves[:, 1:]) & (moves[:, 1:] != 0)
        for way, own in enumerate([moves[:, 0] > 0, moves[:, 0] < 0]):
            changes[way] += changed[own].sum(axis=0)
            steps[way] += own.sum()
            lengths[way] += np.abs(moves[own, 0]).sum()
    on, back = np.argsort(-steps)  # the newest may be first
    # Parts that were joined in the wrong order also start over, but cover no time twice.
    if lengths[on] < 1.5 * np.ptp(span) or not 0 < 4 * steps[back] <= steps[on]:
        return []
    fitting = (changes[back] >= _NEARLY_ALL * steps[back]) & (changes[on] < changes[back])
    return [at for at, fits in zip(places, fitting, strict=True) if fits]


def _is_steady(steps: Floats, periods: Floats | np.float64) -> bool:
    return bool((np.abs(steps - periods) <= _JITTER * periods).mean() >= _NEARLY_ALL)


def _keep_own_beats(times: Floats, numbers: Floats) -> bool:
    """Whether each number comes at its own period, unbroken by others' rows, as no state does."""
    steps, periods = list[float](), list[float]()
    for number in set(numbers.tolist()):
        if len(rows := np.flatnonzero(numbers == number)) > 2:
            own = np.diff(times[rows])
            steps += own[np.diff(rows) > 1].tolist()
            periods += [float(np.median(own))] * (len(steps) - len(periods))
    return len(steps) >= _FEWEST_TURNS and _is_steady(np.array(steps), np.array(periods))


def _come_at_random(numbers: Floats, counts: NDArray[np.intp]) -> bool:
    """A state or a measurement stays, or stays near, more often than by chance."""
    chance, moves = 1 - ((counts / len(numbers)) ** 2).sum(), np.abs(np.diff(numbers))
    far = np.abs(numbers[:, None] - numbers).mean()
    return bool(chance >= 0.2 and (moves > 0).mean() >= 0.8 * chance and moves.mean() >= 0.7 * far)


def _have_own_levels(others: Floats, numbers: Floats) -> bool:
    """Whether a signal is far steadier within each number than from row to row."""
    order = numbers.argsort(kind="stable")
    within = np.diff(others[order], axis=0)[np.diff(numbers[order]) == 0]
    own, blended = (
        np.nan_to_num(np.abs(d)).mean(axis=0) for d in (within, np.diff(others, axis=0))
    )
    return bool(((own > 0) & (3 * own < blended)).any())

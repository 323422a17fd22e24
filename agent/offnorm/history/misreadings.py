"""Files that read without error, but whose times betray that they mean something else."""

import re

from offnorm.history.header import fold
from offnorm.history.layout import Layout
from offnorm.history.numbered import LIKELY, POSSIBLE, SHOWN
from offnorm.history.options import NO_TAG
from offnorm.history.problems import UnreadableError, quoted
from offnorm.history.roles import (
    REMARK,
    Roles,
    changes,
    goes_round,
    is_value_name,
    may_name_series,
    takes_turns,
    tells_apart,
)
from offnorm.history.scan import Scan
from offnorm.history.survey import Survey
from offnorm.history.timeline import Arrangement
from offnorm.times import HOUR

_FEWEST_ROWS = 10  # to see a pattern in
_GOES_ROUND = re.compile(
    r".*(heartbeat|watchdog|alive|lifebit|count(er)?|step(no)?|hour|minute|second|month)|index"
)


def _starts_over(order: Arrangement, rows: int) -> bool:
    return 4 * order.rows_behind >= rows and 20 * order.steps_back <= max(rows, 40)


def refuse_misreadings(layout: Layout, scan: Scan, order: Arrangement, survey: Survey) -> None:
    rows, days = scan.spool.rows, scan.stamps.days
    if len(scan.tags) > 1 or rows < _FEWEST_ROWS or layout.time.unit:
        return
    earliest, latest = min(day.earliest for day in days), max(day.latest for day in days)
    if _starts_over(order, rows) and earliest // HOUR == 1 and latest // HOUR == 12:
        cause = "the hours run from 1 to 12 and start over, with no AM or PM"
        raise UnreadableError(f"{cause}; export times in 24 hours", layout.first_line)
    if latest == 0 and 4 * survey.repeated.count > 3 * rows:
        raise UnreadableError(
            "many rows share each date, and no time of day was found; pass --time-column twice, "
            "for the date and for a time such as 12:30:00",
            survey.repeated.line,
        )


def overlooked_label(layout: Layout, roles: Roles, scan: Scan, order: Arrangement) -> int | None:
    """A column with an odd name that turns out to tell series apart, which must not be blended."""
    names, rows = layout.header.names, scan.spool.rows
    if rows < _FEWEST_ROWS or len(scan.columns) + len(roles.unused) < 2 or len(scan.tables) > 1:
        return None
    fresh_starts = order.restarts if 4 * order.rows_behind >= rows else 0
    tags = scan.tags.values()
    numeric = [at for at, column in scan.columns.items() if any(map(column.is_numeric, tags))]
    value = numeric[0] if len(numeric) == 1 and is_value_name(names[numeric[0]]) else None
    times = layout.time.cells(layout.sample)
    for at in roles.unused if fresh_starts and _starts_over(order, rows) else ():
        cells = layout.sample[at]
        numbered = all(map(str.isdecimal, cells)) and not REMARK.search(names[at])
        if numbered and changes(cells) < len(set(cells)) <= fresh_starts + 1:
            return at
    for at, column in scan.columns.items():
        if at in roles.states:
            continue
        cells = layout.sample[at]
        in_blocks = changes(cells) < len(set(cells))
        if at in numeric:
            # As many different numbers as there are rows to a time: they number the machines.
            few = len(set(cells)) * len(set(times)) <= 1.1 * len(times)
            if few and all(map(str.isdecimal, cells)) and tells_apart(cells, times):
                return at
            # With times of their own, such a name tells that from a state or a step.
            blocks = (
                in_blocks and 0 < fresh_starts >= len(set(cells)) - 1 and _starts_over(order, rows)
            )
            if may_name_series(names[at]) and (blocks or goes_round(list(filter(None, cells)))):
                return at
            continue
        held = {word for tag in tags for word in column.words(tag)}
        if len(held) < 2 or "" in cells or REMARK.search(names[at]):
            continue
        # A key stands before its value, and a remark or a state after it.
        leads = value is not None and at < value and 2 * len(set(cells)) <= len(cells)
        if leads or takes_turns(cells) or (in_blocks and len(held) <= fresh_starts + 1):
            return at
    return None


def weigh_numbers(
    layout: Layout, roles: Roles, scan: Scan, numbering: dict[int, int]
) -> dict[int, int]:
    """By column, how far its rows and the names together say that its numbers are labels."""
    names, values = layout.header.names, roles.values
    if len(scan.tables) > 1 or len(values) < 2:
        return {}
    # "value" does not say what it holds, so something else must.
    is_long = len(values) == 2 and any(is_value_name(names[at]) for at in values)
    weights = {}
    for place, weight in numbering.items():
        name = names[at := values[place]]
        if at in roles.states:
            continue
        if layout.header.units[at] or is_value_name(name) or REMARK.search(name):
            continue
        weight += may_name_series(name) + (is_long and (not place or weight > POSSIBLE))
        if weight >= SHOWN or not _GOES_ROUND.fullmatch(fold(name)):
            weights[at] = weight
    return weights


def numbered_label(layout: Layout, roles: Roles, weights: dict[int, int]) -> int | None:
    """Refuses to guess where the numbers could as well be a signal."""
    at = max(weights, key=weights.__getitem__, default=None)
    if at is None or weights[at] < LIKELY:
        return None
    if weights[at] >= SHOWN:
        return at
    name = quoted(layout.header.names[at])
    other = f"--ignore {name}" if roles.key else f"--tag-column {NO_TAG}"
    raise UnreadableError(
        f"the numbers in {name} take turns row by row; pass --tag-column {name} if they tell "
        f"machines or channels apart, or else {other}",
        layout.first_line,
    )

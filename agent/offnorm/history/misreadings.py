"""Files that read without error, but whose times betray that they mean something else."""

import re
from collections.abc import Collection
from itertools import pairwise

from offnorm.history.layout import Layout
from offnorm.history.problems import UnreadableError, listed, quoted
from offnorm.history.roles import is_value_name, tells_apart
from offnorm.history.scan import Scan
from offnorm.history.survey import Survey
from offnorm.history.timeline import Arrangement
from offnorm.times import HOUR

_FEWEST_ROWS = 10  # to see a pattern in
_STATE = re.compile("stat|mode|shift|label|day|batch|recipe", re.IGNORECASE)


def refuse_misreadings(layout: Layout, scan: Scan, order: Arrangement, survey: Survey) -> None:
    rows, days = scan.spool.rows, scan.stamps.days
    if scan.tags or rows < _FEWEST_ROWS:
        return
    starts_over = 4 * order.rows_behind >= rows and 20 * order.steps_back <= max(rows, 40)
    _refuse_unnamed_tags(layout, scan, order.steps_back if starts_over and order.sorted else 0)
    if layout.time.unit:
        return
    earliest, latest = min(day.earliest for day in days), max(day.latest for day in days)
    if starts_over and earliest // HOUR == 1 and latest // HOUR == 12:
        cause = "the hours run from 1 to 12 and start over, with no AM or PM"
        raise UnreadableError(f"{cause}; export times in 24 hours", layout.first_line)
    if latest == 0 and 4 * survey.repeated.count > 3 * rows:
        raise UnreadableError(
            "many rows share each date, and no time of day was found; pass --time-column twice, "
            "for the date and for a time such as 12:30:00",
            survey.repeated.line,
        )


def _refuse_unnamed_tags(layout: Layout, scan: Scan, fresh_starts: int) -> None:
    """Several signals must not be blended into one because their tag column has an odd name."""
    names = layout.header.names
    numeric = [at for at, column in scan.columns.items() if column.is_numeric]
    value = numeric[0] if len(numeric) == 1 and is_value_name(names[numeric[0]]) else None
    times = layout.time.cells(layout.sample)
    for at, column in scan.columns.items():
        cells = layout.sample[at]
        if column.is_numeric:
            # As many different numbers as there are rows to a time: they number the machines.
            held: Collection[str] = sorted(set(cells))
            is_tag = (
                len(held) * len(set(times)) <= 1.1 * len(times)
                and all(map(str.isdecimal, held))
                and tells_apart(cells, times)
            )
        else:
            held = column.words
            repeats = "" not in cells and 2 * len(set(cells)) <= len(cells)
            taking_turns = sum(one != other for one, other in pairwise(cells)) >= 0.7 * len(cells)
            # A key stands before its value, and a remark or a state after it.
            is_key = value is not None and at < value and not _STATE.search(names[at])
            is_tag = len(held) > 1 and (
                len(held) <= fresh_starts + 1
                or (value is not None and repeats and (taking_turns or is_key))
            )
        if is_tag and len(scan.columns) > 1:
            name = quoted(names[at])
            raise UnreadableError(
                f"{name} holds {listed(held)}; if it names the signal or machine of "
                f"each row, pass --tag-column {name}, or else --ignore {name}",
                layout.header.line,
            )

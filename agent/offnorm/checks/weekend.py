"""A machine that was learned on working days is surprised once by its first weekend."""

from offnorm.times import DAY, HOUR

FIRST_WEEK_MS = 9 * DAY
SHORTEST_MS, LONGEST_MS = 18 * HOUR, 4 * DAY
_SATURDAY = 2  # days after the Thursday on which time began


def may_be_the_weekend(age: int, since: int, until: int) -> bool:
    """Whether an alarm that ended by itself, at this age of its signal, is to be learned."""
    day = ((since + until) // 2 / DAY - _SATURDAY) % 7
    near = day < 2.5 or day > 6  # in any zone, and where Friday is free
    return age <= FIRST_WEEK_MS and near and SHORTEST_MS <= until - since <= LONGEST_MS

"""How an alarm system is performing, by the measures of ISA-18.2."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Kind
from offnorm.times import DAY, MINUTE, format_time, parse_time

WORST_LISTED = 10
CHATTER_RAISES, CHATTER_MS = 3, 10 * MINUTE
STANDING_MS = DAY


class Offender(Struct, frozen=True):
    machine: str
    signal: str | None  # the first out
    kind: Kind
    alarms: int


class Summary(Struct, frozen=True, kw_only=True):
    since: str
    alarms: int
    per_day: dict[str, int]  # by date in UTC
    worst: list[Offender]
    chattering: list[Offender]  # with the most raises inside one short span
    standing: list[Alarm]


def summarise(alarms: Sequence[Alarm], since: int, now: int) -> Summary:
    real = [alarm for alarm in alarms if alarm.kind != "test"]
    raises: defaultdict[tuple[str, str | None, Kind], list[int]] = defaultdict(list)
    per_day = Counter({_date(day * DAY): 0 for day in range(since // DAY, now // DAY + 1)})
    for alarm in real:
        if (raised := parse_time(alarm.raised)) >= since:
            first_out = alarm.signals[0].name if alarm.signals else None
            raises[alarm.machine, first_out, alarm.kind].append(raised)
            per_day[_date(raised)] += 1
    totals = [Offender(*origin, len(times)) for origin, times in raises.items()]
    bursts = [Offender(*origin, _largest_burst(times)) for origin, times in raises.items()]
    return Summary(
        since=format_time(since),
        alarms=per_day.total(),
        per_day=dict(sorted(per_day.items())),
        worst=_most_first(totals)[:WORST_LISTED],
        chattering=_most_first([burst for burst in bursts if burst.alarms >= CHATTER_RAISES]),
        standing=[a for a in real if not a.cleared and now - parse_time(a.raised) >= STANDING_MS],
    )


def _date(time: int) -> str:
    return format_time(time).partition("T")[0]


def _most_first(offenders: list[Offender]) -> list[Offender]:
    return sorted(offenders, key=lambda offender: -offender.alarms)


def _largest_burst(times: list[int]) -> int:
    times.sort()
    return max(bisect_right(times, time + CHATTER_MS) - index for index, time in enumerate(times))

"""How an alarm system is performing, by the measures of ISA-18.2."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from offnorm.alarms.events import Alarm, HeldAlarm
from offnorm.alarms.figures import Figures, Line, added, by_machine, most_first
from offnorm.alarms.findings import Kind
from offnorm.config.settings import SEVERITIES, Severity
from offnorm.times import DAY, MINUTE, format_time, parse_time

MONTH_MS = 30 * DAY
WORST_LISTED = 10
CHATTER_RAISES, CHATTER_MS = 3, 10 * MINUTE
FLOOD_RAISES, FLOOD_MS = 10, 10 * MINUTE
STANDING_MS = DAY

Origin = tuple[str, str | None, Kind]  # machine, first out and kind


class Offender(Struct, frozen=True):
    machine: str
    signal: str | None  # the first out
    kind: Kind
    alarms: int


class Rate(Struct, frozen=True):
    measure: str
    value: float
    guidance: float  # the most that ISA-18.2 advises for one operator
    met: bool


class Summary(Struct, frozen=True, kw_only=True):
    since: str
    alarms: int
    per_day: dict[str, int]  # by date in UTC
    worst: list[Offender]
    chattering: list[Offender]  # with the most raises inside one short span
    standing: list[Alarm]
    total: Line
    machines: list[Line]
    signals: list[Line]
    rates: list[Rate]


class Census:
    """Takes alarms one at a time, so that a long history is never held in memory."""

    def __init__(self, alarms: Iterable[Alarm], since: int, now: int) -> None:
        self._since, self._now = since, now
        self.raises: defaultdict[Origin, list[int]] = defaultdict(list)
        self._counts: defaultdict[Origin, Counter[str]] = defaultdict(Counter)
        self._severities, self._announced = Counter[Severity](), list[int]()
        for alarm in alarms:
            if alarm.kind != "test":
                self._add(alarm)

    def figures(self, watching_since: int | None) -> Figures:
        """Rates are over the time for which the gateway has been there, and at least a day."""
        times = sorted(self._announced)
        began = min([self._since if watching_since is None else watching_since, *times[:1]])
        periods = Counter(time // FLOOD_MS for time in times)
        return Figures(
            time=format_time(self._now),
            span_ms=min(max(self._now - began, DAY), self._now - self._since),
            lines=tuple(sorted(map(self._line, self._counts), key=most_first)),
            severities=dict(self._severities),
            peak=_largest_burst(times, FLOOD_MS),
            floods=sum(count > FLOOD_RAISES for count in periods.values()),
        )

    def _add(self, alarm: Alarm) -> None:
        origin = alarm.machine, alarm.signals[0].name if alarm.signals else None, alarm.kind
        raised, counts = parse_time(alarm.raised), self._counts[origin]
        ended = parse_time(alarm.cleared) if alarm.cleared else self._now
        counts["standing_ms"] += max(0, min(ended, self._now) - max(raised, self._since))
        counts["stale"] += _is_stale(alarm, self._now)
        if raised >= self._since:
            self.raises[origin].append(raised)
            counts[alarm.verdict or "unjudged"] += 1
            if not isinstance(alarm, HeldAlarm) or alarm.announced:  # the rest loaded no operator
                self._severities[alarm.severity] += 1
                self._announced.append(raised)

    def _line(self, origin: Origin) -> Line:
        counts, raises = self._counts[origin], self.raises.get(origin, [])
        return Line(
            machine=origin[0],
            signal=origin[1],
            kind=origin[2],
            alarms=len(raises),
            standing_ms=counts["standing_ms"],
            real=counts["real"],
            false=counts["false"],
            chattering=int(_largest_burst(raises, CHATTER_MS) >= CHATTER_RAISES),
            stale=counts["stale"],
        )


def summarise(
    alarms: Sequence[Alarm], since: int, now: int, watching_since: int | None = None
) -> Summary:
    census = Census(alarms, since, now)
    figures, raises = census.figures(watching_since), census.raises
    per_day = Counter({_date(day * DAY): 0 for day in range(since // DAY, now // DAY + 1)})
    per_day.update(_date(time) for times in raises.values() for time in times)
    totals = [Offender(*origin, len(times)) for origin, times in raises.items()]
    bursts = [Offender(*origin, _largest_burst(own, CHATTER_MS)) for origin, own in raises.items()]
    return Summary(
        since=format_time(since),
        alarms=per_day.total(),
        per_day=dict(sorted(per_day.items())),
        worst=_most_first(totals)[:WORST_LISTED],
        chattering=_most_first([burst for burst in bursts if burst.alarms >= CHATTER_RAISES]),
        standing=[alarm for alarm in alarms if alarm.kind != "test" and _is_stale(alarm, now)],
        total=added(figures.lines),
        machines=by_machine(figures.lines),
        signals=list(figures.lines),
        rates=rates([figures]),
    )


def rates(gateways: Sequence[Figures]) -> list[Rate]:
    """As if one operator had all their alarms. Peaks and floods are each gateway's own."""
    total = added(line for figures in gateways for line in figures.lines)
    spans = [(figures, max(figures.span_ms, 1)) for figures in gateways]
    daily = sum(sum(figures.severities.values()) * DAY / span for figures, span in spans)
    flooded = sum(figures.floods * FLOOD_MS / span for figures, span in spans)
    critical = sum(figures.severities.get(SEVERITIES[-1], 0) for figures in gateways)
    announced = sum(sum(figures.severities.values()) for figures in gateways)
    measures = (
        ("alarms a day", daily, 150),
        ("most alarms in 10 minutes", max((f.peak for f in gateways), default=0), FLOOD_RAISES),
        ("% of the time in flood", 100 * min(flooded, 1), 1),
        ("chattering signals", total.chattering, 0),
        ("stale alarms", total.stale, 4),
        ("% of alarms that are critical", 100 * critical / max(announced, 1), 5),
    )
    return [Rate(name, round(value, 2), most, value <= most) for name, value, most in measures]


def _is_stale(alarm: Alarm, now: int) -> bool:
    return not alarm.cleared and now - parse_time(alarm.raised) >= STANDING_MS


def _date(time: int) -> str:
    return format_time(time).partition("T")[0]


def _most_first(offenders: list[Offender]) -> list[Offender]:
    return sorted(offenders, key=lambda offender: -offender.alarms)


def _largest_burst(times: list[int], span_ms: int) -> int:
    times.sort()
    return max((bisect_right(times, t + span_ms) - at for at, t in enumerate(times)), default=0)

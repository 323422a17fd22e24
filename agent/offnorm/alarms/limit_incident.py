"""Limits that are passed together, or one after the other by one signal, are one alarm."""

from collections.abc import Mapping

from msgspec.structs import replace

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import Evidence, Finding
from offnorm.alarms.priority import Priorities
from offnorm.alarms.wording import name_list
from offnorm.config.settings import SEVERITIES
from offnorm.times import SECOND, parse_time

TOGETHER_MS = 10 * SECOND
EXPLAINED = 5  # limits whose readings go into the evidence

Passed = Mapping[str, Finding]  # each limit's latest, by key; one that is back says "cleared"


def limit_key(signal: str, level: str) -> str:
    """`level` is its key in the config, such as "warn_high"."""
    return f"{signal}:{level}"


def standing(limits: Passed) -> list[Finding]:
    return [limit for limit in limits.values() if limit.change != "cleared"]


def escalates(limits: Passed, finding: Finding) -> bool:
    """Whether it is of a signal that is already beyond a limit on that side."""
    return any(_side(limit) == _side(finding) for limit in standing(limits))


def came_with(limits: Passed, finding: Finding) -> bool:
    others = standing(limits)
    if any(_name(limit) == _name(finding) for limit in others):
        return False  # from high to low is another fault
    return any(abs(limit.since - finding.since) <= TOGETHER_MS for limit in others)


def lone_limit(alarm: Alarm, key: str, evidence: Evidence) -> Finding:
    """Version 0.1.0 kept an alarm for each limit."""
    return Finding(
        change="raised",
        kind="limit",
        key=key,
        at=parse_time(alarm.raised),
        since=parse_time(alarm.since),
        message=alarm.message,
        signals=alarm.signals,
        evidence=evidence,
    )


def as_one(limits: Passed, priorities: Priorities) -> Finding:
    """The limits that stand, first out first. Once all are back, all that it ever had."""
    first = min(limits.values(), key=lambda limit: limit.since)
    now = standing(limits)
    by_side: dict[tuple[str, str], Finding] = {}
    for limit in sorted(now or limits.values(), key=lambda limit: limit.since):
        # A signal stands by its outer limit, and has ended by its inner one.
        if _side(limit) not in by_side or _is_warning(limit) != bool(now):
            by_side[_side(limit)] = limit
    shown = list(by_side.values())
    worst = max(shown, key=lambda limit: SEVERITIES.index(priorities.severity(limit)))
    explained = list({limit.key: limit for limit in [*shown[:EXPLAINED], worst]}.values())
    return replace(
        shown[0],
        at=min(limit.at for limit in shown),
        since=first.since,
        message=_sentence(_name(first), shown, worst) if now else _ending(first, shown),
        signals=tuple(limit.signals[0] for limit in shown),
        evidence=_merged([limit.evidence for limit in explained]),
        fixed_severity=priorities.severity(worst),
    )


def _sentence(first_out: str, shown: list[Finding], worst: Finding) -> str:
    lead = shown[0]
    if _name(lead) != first_out:
        text = f"First out was {first_out}, which is back within its limit. {lead.message}"
    else:
        text = f"First out: {lead.message}" if shown[1:] else lead.message
    if worst is not lead:
        text += f" {worst.message}"
    if rest := [_name(limit) for limit in shown[1:] if limit is not worst]:
        text += f" Also beyond a limit: {name_list(rest)}."
    return text


def _ending(first: Finding, shown: list[Finding]) -> str:
    last = max(reversed(shown), key=lambda limit: limit.at)
    if len(shown) == 1:
        return last.message
    return f"{last.message} That was the last of {len(shown)} limits; first out was {_name(first)}."


def _merged(evidences: list[Evidence]) -> Evidence:
    merged: Evidence = {}
    for evidence in evidences:
        for key, part in evidence.items():
            earlier = merged.get(key, type(part)())
            merged[key] = earlier | part if isinstance(part, dict) else earlier + part
    return merged


def _name(limit: Finding) -> str:
    return limit.key.rpartition(":")[0]


def _side(limit: Finding) -> tuple[str, str]:
    return _name(limit), limit.key.rpartition(":")[2].removeprefix("warn_")


def _is_warning(limit: Finding) -> bool:
    return limit.key.rpartition(":")[2].startswith("warn_")

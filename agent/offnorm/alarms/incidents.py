"""Signals that go wrong together become one incident, raised once and cleared once."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from msgspec import Struct, to_builtins
from msgspec.structs import replace
from numpy.typing import NDArray

from offnorm.alarms.findings import Change, Evidence, Finding, Kind, SignalValue
from offnorm.alarms.measure import Measure
from offnorm.times import DAY, HOUR, format_time

LULL_MS, LULL_READINGS = 8 * HOUR, 72  # with no news, before a sudden fault is another incident
ANNOUNCE = 8  # readings that news waits for more, doubling with each update up to a day
MOST_TRACED, MOST_EXPLAINED = 3, 50  # signals in the evidence
MATERIAL = 1.6  # times as far out, or as little, for new words

ADVICE: dict[Kind, str] = {
    "anomaly": "Check the machine, and accept the alarm if the change is meant.",
    "drift": "Check for wear or fouling, and accept the alarm if the change is meant.",
    "stuck": "Check the sensor and its wiring.",
}
RECOVERY: dict[Kind, str] = {
    "anomaly": "back to normal",
    "drift": "back near the level of the first two weeks",
    "stuck": "changing again",
}


class Rank(IntEnum):
    """The highest opens the message: the pace of a machine's cycles moves all that is in them."""

    SIGNAL = 0
    PACE = 1
    HALT = 2


class Member(Struct, frozen=True, kw_only=True):
    """One track's part in an incident, as its check explained it."""

    kind: Kind  # a stuck signal may be part of an anomaly
    signal: SignalValue
    since: int
    summary: str  # a sentence
    reason: str  # what was measured, and against what
    trace: list[float] = []
    measured: float | None = None  # and the bounds that it was held against
    low: float | None = None
    high: float | None = None
    measure: Measure | None = None
    load: dict[str, float] = {}
    gist: tuple[str, float] = ("", 1)  # how it is out, and how far
    advice: str | None = None
    rank: Rank = Rank.SIGNAL
    raised: int = 0
    standing: bool = True


@dataclass(frozen=True, slots=True)
class News:
    """A track went out, is still out in another way, or came back."""

    place: int  # of the reading that settled it
    kind: Kind
    track: str
    period: float
    member: Member | None = None  # None when it is back
    value: float | None = None  # at which it is back
    sudden: bool = False
    fresh: bool = True  # False for new words about the same fault
    ending: str = ""  # in place of the usual words


class Incident(Struct):
    kind: Kind
    key: str
    since: int
    members: dict[str, Member]
    latest_news: int = 0
    announce_at: int | None = None
    updates: int = 0


class Incidents(Struct):
    raised: int = 0
    standing: list[Incident] = []

    def tracks(self, kind: Kind) -> set[str]:
        members = (pair for incident in self.standing for pair in incident.members.items())
        return {name for name, member in members if member.standing and member.kind == kind}

    def members(self, kind: Kind, key: str) -> dict[str, Member]:
        found = (one.members for one in self.standing if (one.kind, one.key) == (kind, key))
        return {name: member for name, member in next(found, {}).items() if member.standing}

    def follow(
        self, news: Sequence[News], times: NDArray[np.int64], moments: NDArray[np.int64]
    ) -> list[Finding]:
        """Take in the news of some readings, and announce what falls due on the way."""
        findings = []
        for one in sorted(news, key=lambda one: one.place):
            findings += self._announce(times[: one.place], moments[: one.place])
            time, moment = int(times[one.place]), int(moments[one.place])
            if one.member is None:
                findings += self._release(one, time, moment)
            elif not (one.kind == "stuck" and one.track in self.tracks("anomaly")):  # one fault
                findings += self._add(one, replace(one.member, raised=time), moment)
        return findings + self._announce(times, moments)

    def clock_went_back(self, moment: int) -> None:
        for incident in self.standing:
            if incident.announce_at is not None:
                incident.announce_at = min(incident.announce_at, moment + DAY)

    def drop(
        self, names: Collection[str], kinds: Collection[Kind], time: int, how: str
    ) -> list[Finding]:
        """Let go of tracks for a reason other than their readings."""
        for incident in self.standing:
            for name, member in incident.members.items():
                if name in names and member.kind in kinds:
                    incident.members[name] = replace(member, standing=False)
                    incident.announce_at = 0
        return [_finding(incident, "cleared", time, how) for incident in self._take_ended()]

    def _add(self, news: News, member: Member, moment: int) -> list[Finding]:
        if not (incident := self._joined_by(news, moment)):
            if not news.fresh:
                return []
            self.raised += 1
            incident = Incident(
                news.kind, str(self.raised), member.since, {news.track: member}, moment
            )
            self.standing.append(incident)
            return [_finding(incident, "raised", member.raised)]
        if news.fresh:
            incident.latest_news = moment
        highest = max((one.rank for one in incident.members.values() if one.standing), default=0)
        if earlier := incident.members.get(news.track):
            member = replace(member, since=earlier.since, raised=earlier.raised)
            (how, far), (then, before) = member.gist, earlier.gist
            is_alike = how == then and before / MATERIAL <= far <= before * MATERIAL
            if earlier.standing and (is_alike or member.rank < highest):
                incident.members[news.track] = replace(member, gist=earlier.gist)
                return []
        if member.rank > highest:
            incident.announce_at = moment + 1
        incident.members[news.track] = member
        _plan_update(incident, moment, news.period)
        return []

    def _joined_by(self, news: News, moment: int) -> Incident | None:
        """A sudden fault after a lull is an incident of its own."""
        own = [one for one in self.standing if one.kind == news.kind]
        if news.kind == "stuck":  # such as a valve that a fault has driven to its end
            for one in reversed(self.standing):
                if one.kind == "anomaly" and abs(moment - one.latest_news) <= DAY:
                    return one
        lull = max(LULL_MS * (news.kind == "anomaly"), LULL_READINGS * news.period)
        if not own or (news.sudden and min(abs(moment - one.latest_news) for one in own) > lull):
            return None
        holding = [one for one in own if (was := one.members.get(news.track)) and was.standing]
        return (holding or own)[-1]

    def _release(self, news: News, time: int, moment: int) -> list[Finding]:
        for incident in self.standing:
            if (member := incident.members.get(news.track)) and member.kind == news.kind:
                signal = replace(member.signal, value=news.value)
                incident.members[news.track] = replace(member, signal=signal, standing=False)
                _plan_update(incident, moment, news.period)
        return [_finding(one, "cleared", time, news.ending) for one in self._take_ended()]

    def _announce(self, times: NDArray[np.int64], moments: NDArray[np.int64]) -> list[Finding]:
        findings = []
        for incident in self.standing if len(moments) else ():
            if (due := incident.announce_at) is None:
                continue
            if (place := int(moments.searchsorted(due))) < len(moments):
                incident.announce_at = None
                incident.updates += 1
                findings.append(_finding(incident, "updated", int(times[place])))
        return sorted(findings, key=lambda finding: finding.at)

    def _take_ended(self) -> list[Incident]:
        ended = [i for i in self.standing if not any(m.standing for m in i.members.values())]
        self.standing = [incident for incident in self.standing if incident not in ended]
        return ended


def _plan_update(incident: Incident, moment: int, period: float) -> None:
    if incident.announce_at is None:
        wait = ANNOUNCE * 2 ** min(incident.updates, 30) * period
        incident.announce_at = moment + max(1, round(min(wait, DAY)))


def _finding(incident: Incident, change: Change, time: int, ending: str = "") -> Finding:
    members = sorted(incident.members.values(), key=lambda member: member.since)
    told = [member for member in members if member.standing] or members[:]
    signals = list({member.signal.name: member.signal for member in reversed(told)}.values())
    signals.sort(key=lambda signal: [member.signal for member in told].index(signal))
    if change != "cleared":
        told.sort(key=lambda member: -member.rank)
    first = told[0]
    others = [signal.name for signal in signals if signal.name != first.signal.name]
    company = others[0] if len(others) == 1 else f"{len(others)} other signals"
    if change == "cleared":
        subject = f"{first.signal.name} and {company} are" if others else f"{first.signal.name} is"
        message = f"{subject} {ending or RECOVERY[incident.kind]}."
    else:
        order = "was followed by" if first.since == min(m.since for m in told) else "came with"
        also = f" It {order} {company}." if others else ""
        message = f"{first.summary}{also} {first.advice or ADVICE[first.kind]}"
    traced = _first_and_latest(told, MOST_TRACED)
    evidence: Evidence = {
        "reasons": [member.reason for member in traced],
        "trace": {member.signal.name: member.trace for member in traced},
        "onsets": [_onset(member) for member in _first_and_latest(members, MOST_EXPLAINED)],
    }
    return Finding(
        change=change,
        kind=incident.kind,
        key=incident.key,
        at=time,
        since=min(incident.since, members[0].since),
        message=message,
        signals=tuple(signals),
        evidence=evidence,
    )


def _first_and_latest(members: list[Member], most: int) -> list[Member]:
    return members if len(members) <= most else [*members[: most - 1], members[-1]]


def _onset(member: Member) -> Evidence:
    return {
        "name": member.signal.name,
        "since": format_time(member.since),
        "raised": format_time(member.raised),
        "reason": member.reason,
        "value": member.measured,
        "low": member.low,
        "high": member.high,
        "measure": to_builtins(member.measure),
        "load": member.load,
        "standing": member.standing,
    }

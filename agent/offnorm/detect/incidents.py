"""Signals that go wrong together become one incident, raised once and cleared once."""

from msgspec import Struct

from offnorm.alarms.findings import Change, Evidence, Finding, Kind, SignalValue

GATHER = 72  # readings after the latest news, within which any other signal is the same incident
ANNOUNCE = 8  # readings that news waits for more, doubling with each of the first updates
MOST_UPDATES = 20
MOST_EXPLAINED = 3  # signals with a reason and a trace in the evidence

ADVICE: dict[Kind, str] = {
    "anomaly": "check the machine, and relearn if the change is meant",
    "drift": "check for wear or fouling, and relearn if the change is meant",
    "stuck": "check the sensor and its wiring",
}
RECOVERY: dict[Kind, str] = {
    "anomaly": "back to normal",
    "drift": "back near the level of the first two weeks",
    "stuck": "changing again",
}


class Moment(Struct, frozen=True):
    time: int
    clock: int  # never goes back
    period: float  # of the signal being judged


class Member(Struct):
    signal: SignalValue
    since: int
    summary: str  # follows the signal's name in the message
    reasons: list[str]
    trace: list[float]
    standing: bool = True


class Incident(Struct):
    kind: Kind
    key: str
    since: int
    members: dict[str, Member]
    gathers_until: float = 0
    announce_at: float | None = None
    updates: int = 0


class Incidents(Struct):
    raised: int = 0
    standing: list[Incident] = []

    def holds(self, kind: Kind, name: str) -> bool:
        return any(
            incident.kind == kind and name in incident.members and incident.members[name].standing
            for incident in self.standing
        )

    def prolong(self, kind: Kind, now: Moment) -> bool:
        """Keep the latest incident gathering, if it still is."""
        latest = self._latest(kind)
        if latest is None or now.clock > latest.gathers_until:
            return False
        latest.gathers_until = max(latest.gathers_until, now.clock + GATHER * now.period)
        return True

    def add(self, kind: Kind, member: Member, now: Moment, *, sudden: bool) -> list[Finding]:
        """A sudden fault after a lull is a new incident. Anything else joins the latest."""
        latest, gathering = self._latest(kind), self.prolong(kind, now)
        if latest is None or (not gathering and (sudden or latest.updates >= MOST_UPDATES)):
            self.raised += 1
            incident = Incident(kind, str(self.raised), member.since, {member.signal.name: member})
            incident.gathers_until = now.clock + GATHER * now.period
            self.standing.append(incident)
            return [finding_of(incident, "raised", now.time)]
        if earlier := latest.members.get(member.signal.name):
            member.since = earlier.since
        latest.members[member.signal.name] = member
        latest.gathers_until = max(latest.gathers_until, now.clock + GATHER * now.period)
        if latest.announce_at is None and latest.updates < MOST_UPDATES:
            latest.announce_at = now.clock + ANNOUNCE * 2 ** min(latest.updates, 3) * now.period
        return []

    def announce(self, time: int, clock: int) -> list[Finding]:
        findings = []
        for incident in self.standing:
            if incident.announce_at is not None and clock >= incident.announce_at:
                incident.announce_at = None
                incident.updates += 1
                findings.append(finding_of(incident, "updated", time))
        return findings

    def release(self, kind: Kind, name: str, value: float, time: int) -> list[Finding]:
        for incident in self.standing:
            if incident.kind == kind and (member := incident.members.get(name)):
                signal = member.signal
                member.signal = SignalValue(name, value, signal.expected, signal.units)
                member.standing = False
        return [finding_of(incident, "cleared", time) for incident in self._take_ended()]

    def drop(self, names: set[str], time: int) -> list[Finding]:
        """Let go of signals whose baselines are gone."""
        for incident in self.standing:
            for name in names & incident.members.keys():
                incident.members[name].standing = False
        return [
            finding_of(incident, "cleared", time, "being learned afresh")
            for incident in self._take_ended()
        ]

    def _latest(self, kind: Kind) -> Incident | None:
        return next((found for found in reversed(self.standing) if found.kind == kind), None)

    def _take_ended(self) -> list[Incident]:
        ended = [i for i in self.standing if not any(m.standing for m in i.members.values())]
        self.standing = [incident for incident in self.standing if incident not in ended]
        return ended


def finding_of(incident: Incident, change: Change, time: int, ending: str = "") -> Finding:
    members = sorted(incident.members.values(), key=lambda member: member.since)
    first, others = members[0], len(members) - 1
    company = members[1].signal.name if others == 1 else f"{others} other signals"
    evidence: Evidence = {}
    if change == "cleared":
        subject = f"{first.signal.name} and {company} are" if others else f"{first.signal.name} is"
        message = f"{subject} {ending or RECOVERY[incident.kind]}."
    else:
        also = f", and {company} followed" if others else ""
        message = f"{first.signal.name} {first.summary}{also}; {ADVICE[incident.kind]}."
    # The first out, and the latest to join, which is what an update is about.
    explained = members if len(members) <= MOST_EXPLAINED else [*members[:2], members[-1]]
    evidence["reasons"] = [reason for member in explained for reason in member.reasons]
    evidence["trace"] = {member.signal.name: member.trace for member in explained}
    return Finding(
        change=change,
        kind=incident.kind,
        key=incident.key,
        at=time,
        since=min(incident.since, first.since),
        message=message,
        signals=tuple(member.signal for member in members),
        evidence=evidence,
    )

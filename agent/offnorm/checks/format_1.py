"""Baselines of format 1, converted so that an upgraded gateway goes on watching.

The range of each signal's readings and of their level carries over, with what the checks for
stuck and drift had learned, and the alarms that stood. The other tests learn while those watch.
"""

import msgspec
import numpy as np
from msgspec import Struct

from offnorm.alarms.findings import Kind, SignalValue
from offnorm.alarms.incidents import Incident, Member
from offnorm.checks.anomaly.baseline import LEAST_LEARNED
from offnorm.checks.anomaly.episode import Episode
from offnorm.checks.anomaly.ranges import widths
from offnorm.checks.anomaly.scales import KEPT, WINDOW, Test
from offnorm.checks.anomaly.views import Way
from offnorm.checks.learned import Learned
from offnorm.signals.arrays import Array, Ints
from offnorm.signals.counters import rate_units
from offnorm.times import SECOND

RECORD_BYTES = 6768
# A range is (highest, -lowest) for each of nine views.
_FIELDS = {
    "last_time": ("<i8", 8),
    "values": (("<f8", (40,)), 40),
    "still": ("<i8", 1376),
    "watching": ("|b1", 1384),
    "learned_ms": ("<i8", 1392),
    "readings": ("<i8", 1400),
    "changes": ("<i8", 1408),
    "segments": ("<i8", 1496),
    "noise_sum": ("<f8", 1520),
    "longest_still": ("<f8", 1528),
    "rest": ("<f8", 1536),
    "period": ("<f8", 1544),
    "resolution": ("<f8", 4056),
    "usual": (("<f8", (2, 9)), 4504),
    "stuck_after": ("<f8", 4936),
    "origin": ("<f8", 4944),
    "reference": (("<f4", (2, 14)), 6584),
    "reference_age": ("<i8", 6696),
    "reference_noise": ("<f8", 6704),
    "week": (("<f4", (14,)), 6712),
}  # type and offset
_READING, _LEVEL, _ROUGHNESS = 0, 4, 6
_WIDER = 1.25  # a median of five readings against one of nine
_ROUGHER = 1.5


class _Member(Struct):
    signal: SignalValue
    since: int
    summary: str
    reasons: list[str]
    trace: list[float]
    standing: bool = True


class _Incident(Struct):
    kind: Kind
    key: str
    since: int
    members: dict[str, _Member]


class _Incidents(Struct):
    raised: int = 0
    standing: list[_Incident] = []


class _Conditions(Struct):
    incidents: _Incidents


class _Header(Struct):
    signals: list[tuple[str, str, bool]]  # each one's name, meaning, and whether it is a counter
    conditions: _Conditions


def convert(header: memoryview, body: memoryview, checks: Learned) -> None:
    try:
        found = msgspec.msgpack.decode(header, type=_Header)
    except msgspec.DecodeError as error:
        raise ValueError(f"the saved baselines are damaged: {error}") from error
    if len(body) != len(found.signals) * RECORD_BYTES:
        raise ValueError("the saved baselines are damaged: their length is wrong")
    names, formats, offsets = zip(*((n, *field) for n, field in _FIELDS.items()), strict=True)
    layout = {"names": names, "formats": formats, "offsets": offsets, "itemsize": RECORD_BYTES}
    records: Array = np.frombuffer(body, np.dtype(layout))  # type: ignore[call-overload]
    places = {(name, meaning): at for at, (name, meaning, _) in enumerate(found.signals)}
    rows = {
        at: place
        for at, track in enumerate(checks.tracks)
        if track.signal.detect
        and (place := places.get((track.name, track.signal.meaning))) is not None
        and np.isfinite(records["usual"][place, 0, _LEVEL])
    }
    if rows:
        _convert_records(records[list(rows.values())], np.array(list(rows)), checks)
    _convert_incidents(
        found.conditions.incidents, {checks.tracks[at].name: at for at in rows}, checks
    )


def _convert_records(old: Array, own: Ints, checks: Learned) -> None:
    tracks = [checks.tracks[at] for at in own]
    # Every rate was per second.
    factor = np.array([rate_units(t.signal.units)[1] / SECOND if t.is_rate else 1 for t in tracks])
    usual = old["usual"] * factor[:, None, None]
    noise = old["noise_sum"] / np.maximum(old["segments"], 1) * factor / 2
    baseline = checks.anomalies.own
    baseline.ladder.deepen(1)
    pace, ranges = baseline.pace, baseline.ladder.ranges[0]
    pace.readings[own], pace.last_time[own] = old["readings"], old["last_time"]
    pace.age[own] = np.where(old["watching"], old["readings"] * old["period"], old["learned_ms"])
    pace.period[own], pace.patience[own] = old["period"], 3 * old["period"]
    pace.finest[own, 0], pace.changes[own, 0] = old["resolution"] * factor, old["changes"]
    baseline.ladder.scales[0].values[own] = old["values"][:, -KEPT:] * factor[:, None]
    baseline.ready[own], baseline.noise[own] = old["watching"], noise
    baseline.block_began[own] = baseline.term_began[own] = np.array([pace.age, pace.readings]).T[
        own
    ]
    baseline.rescale(own)

    level = usual[..., _LEVEL] + (_WIDER - 1) * noise[:, None] * 2
    records = np.column_stack([usual[..., _READING], level, np.full((len(own), 2), -np.inf)])
    records[:, Test.ROUGH] = _ROUGHER * usual[:, 0, _ROUGHNESS]
    ranges.terms[own, 0], ranges.typical[own] = records, widths(records) / _WIDER
    ranges.seen[own] = np.maximum(old["readings"], LEAST_LEARNED)[:, None] * [1, 1, 0, 1]
    checks.anomalies.set_bounds(Way.OWN, own[old["watching"]], checks.steps())

    stuck = checks.stuck
    stuck.last[own], stuck.rest[own] = old["values"][:, -1] * factor, old["rest"] * factor
    stuck.still[own], stuck.longest[own] = old["still"], old["longest_still"]
    stuck.still_since[own] = old["last_time"] - (old["still"] - 1) * old["period"]
    stuck.readings[own], stuck.changes[own] = old["readings"], old["changes"]
    stuck.limit[own] = np.where(old["watching"], old["stuck_after"], np.inf)

    frame, weeks = checks.frame, checks.drift.own
    frame.settle(baseline.ladder.scales[0].values)
    origin, unit = (column[own, None] for column in (frame.origin, frame.unit))
    shift = old["origin"][:, None] * factor[:, None] - origin
    weeks.week[own] = (old["week"] * factor[:, None] + shift) / unit
    for week in range(2):
        weeks.reference[own, week] = (old["reference"][:, week] * factor[:, None] + shift) / unit
    weeks.age[own] = old["reference_age"]
    weeks.least[own] = (
        np.fmax(old["reference_noise"] * factor, baseline.resolution()[own]) / unit[:, 0]
    )


def _convert_incidents(old: _Incidents, positions: dict[str, int], checks: Learned) -> None:
    incidents = checks.schedule.incidents
    incidents.raised = old.raised
    for incident in old.standing:
        members = {
            name: Member(
                kind=incident.kind,
                signal=member.signal,
                since=member.since,
                raised=member.since,
                summary=f"{name} {member.summary}.",
                reason=" ".join(member.reasons),
                trace=member.trace,
                measured=member.signal.value,
            )
            for name, member in incident.members.items()
            if member.standing and name in positions
        }
        if members:
            incidents.standing.append(
                Incident(incident.kind, incident.key, incident.since, members)
            )
        for name, member in members.items():
            at, signal = positions[name], member.signal
            if incident.kind == "anomaly":
                period = float(checks.anomalies.own.pace.period[at])
                lasting = 1 << Test.HIGH | 1 << Test.LOW | 1 << Test.ROUGH
                episode = Episode(member.since, period, WINDOW, confirmed={0: lasting})
                checks.anomalies.episodes.standing[name] = episode
            elif incident.kind == "stuck":
                checks.stuck.frozen[at], checks.stuck.frozen_since[at] = 1, member.since
            else:
                shift = abs((signal.value or 0) - (signal.expected or 0))
                checks.drift.crossed[at] = max(
                    shift / checks.frame.unit[at], checks.drift.own.least[at]
                )

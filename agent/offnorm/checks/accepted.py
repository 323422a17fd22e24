"""What an operator's "this is normal too" allows, worked out from a signal's latest readings.

It is kept beside the baselines and never in them, so that it can be undone and widens no margin.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from offnorm.alarms.findings import Kind
from offnorm.checks.anomaly.baseline import Baseline
from offnorm.checks.anomaly.episode import Episode
from offnorm.checks.anomaly.scales import WINDOW, Test
from offnorm.checks.anomaly.views import KEYS, SPIKES, Way
from offnorm.checks.expected.model import LEAST_SPREAD
from offnorm.checks.learned import Learned
from offnorm.signals.arrays import Floats, share_of

SLACK = 1.2  # times what was seen, as a few readings tell a change only roughly
NOISIER = 2.0  # times the usual move between readings, for a change of the noise
NOISE_REACH = 4.0  # moves, from the level to the furthest that noise goes
LEAST_LOAD = 0.25  # of its swing: with less expected of a signal, a share of that says nothing


class Acceptance(Struct):
    incident: tuple[Kind, str]
    kind: Kind
    track: str
    records: list[list[list[float]]] = []  # added to the baselines': by way, scale and test
    at_load: tuple[float, float] = (0, 0)  # in its units, and as a share of what is expected
    reach: float = 0  # how far it may have moved, in its units
    drift: tuple[float, ...] = ()
    rest: tuple[float, ...] = ()  # of a stuck signal: the value that it may keep, and the last one


def accept(checks: Learned, incident: tuple[Kind, str], kind: Kind, signal: int) -> Acceptance:
    found = Acceptance(incident, kind, checks.tracks[signal].name)
    if kind == "drift":
        _accept_drift(found, checks, signal)
    elif kind == "stuck":
        found.rest = checks.stuck.last.item(signal), checks.stuck.rest.item(signal)
        checks.stuck.rest[signal] = found.rest[0]
    elif checks.anomalies.own.ladder.scales:
        episode = checks.anomalies.episodes.standing.get(found.track) or Episode(0, 1, 1)
        _accept_anomaly(found, checks, signal, episode)
    return found


def apply(checks: Learned, accepted: Sequence[tuple[int, Acceptance]]) -> None:
    """Takes all that stand, each with its signal."""
    shifts: dict[int, list[Floats]] = {}
    records: list[dict[int, Floats]] = [{} for _ in Way]
    relations, daily = checks.relations, checks.daily
    relations.accepted[:], relations.changed[:], daily.leeway[:] = 0, False, 0
    for signal, one in accepted:
        if one.drift:
            shifts.setdefault(signal, []).append(np.array(one.drift))
        daily.leeway[signal] = max(daily.leeway[signal], one.reach)
        for own, added in zip(records, one.records, strict=False):
            own[signal] = _larger(own.get(signal), np.array(added).reshape(-1, len(Test)))
        if one.kind == "anomaly":
            # Either way, since the first weeks may be learned at either level.
            reach = np.array([1, 1, 0, 0, 1]) * one.reach / checks.frame.unit[signal]
            shifts.setdefault(signal, []).extend([reach, -reach])
            side = relations.accepted[signal, int(one.at_load[0] > 0)]
            side[:], relations.changed[signal] = np.maximum(side, np.abs(one.at_load)), True
    checks.drift.accepted = shifts
    for baseline, own in zip(checks.anomalies.baselines, records, strict=True):
        baseline.accepted, baseline.frozen = own, relations.changed


def _accept_drift(found: Acceptance, checks: Learned, signal: int) -> None:
    """The levels were learned on the way. The step back, at a repair, was not."""
    found.drift = tuple(checks.drift.change(signal).tolist())
    own, left = np.nan_to_num(SLACK * np.abs(found.drift[:2]) * checks.frame.unit[signal]).tolist()
    least_spread = LEAST_SPREAD * float(checks.relations.usual_spreads()[signal])
    found.reach = max(own, left)
    found.records = [[[0, 0, 0, 0, step, step]] for step in (found.reach, left / least_spread)]


def _accept_anomaly(found: Acceptance, checks: Learned, signal: int, episode: Episode) -> None:
    own, count = checks.anomalies.own, episode.readings + 1
    records = _records(own, signal)
    high, low = records[0, Test.HIGH], -records[0, Test.LOW]
    level = share_of(_latest(own, signal)[-min(count, 3 * WINDOW) :], 0.5)
    offset, share = found.at_load = _at_load(checks, signal, episode)
    shifts = [0, level - (high + low) / 2, offset, np.copysign(share * max(high, -low), offset)]
    if (step := episode.step) and step.key < KEYS and not step.undone:
        shifts.append(step.offset / SLACK)
    up, down = np.nanmax(shifts), -np.nanmin(shifts)
    found.reach = float(np.nan_to_num(SLACK * max(up, down) + (high - low) / 2))

    added = [_noisier(baseline, signal, count) for baseline in checks.anomalies.baselines]
    moved = SLACK * np.array([up, down, up, down, up + down, up + down])
    added[Way.OWN] += moved
    added[Way.OWN][0, Test.ROUGH] -= moved[Test.ROUGH]  # one move leaves their median as it is
    if not any(tests & ~SPIKES for tests in episode.confirmed.values()):
        seen = [np.maximum(one.open[signal], one.waiting[signal]) for one in own.ladder.ranges]
        spikes = SLACK * (np.array(seen) - records) * (np.arange(len(Test)) < Test.HIGH)
        added[Way.OWN] = np.fmax(added[Way.OWN], spikes)
    found.records = [one.tolist() for one in added]


def _at_load(checks: Learned, signal: int, episode: Episode) -> tuple[float, float]:
    """One load cannot tell whether a change grows with the load, so both are allowed."""
    relations = checks.relations
    if episode.lately:  # it may be idle by now, and show nothing
        offset, expected = sorted(episode.lately)[len(episode.lately) // 2]
    else:
        level = share_of(_latest(checks.anomalies.load, signal)[-episode.readings - 1 :], 0.5)
        offset, expected = level * relations.spread[signal], relations.expected[signal]
    if np.isnan(offset):
        return 0, 0
    loaded = abs(expected) > LEAST_LOAD * relations.swings()[signal]
    return float(SLACK * offset), float(SLACK * abs(offset / expected)) if loaded else 0


def _noisier(baseline: Baseline, signal: int, count: int) -> Floats:
    """What a change of the noise, or a swing, adds to the records of each scale."""
    ladder, records = baseline.ladder, _records(baseline, signal)
    if not len(records):
        return records
    moves = np.abs(np.diff(_latest(baseline, signal)))[-max(count, WINDOW) :]
    moves = np.sort(moves[~np.isnan(moves)])[:-1]  # the largest may be the step to a new level
    move, usual = moves.mean() if len(moves) else 0, baseline.noise[signal]
    more = SLACK * (move - usual) if move > NOISIER * usual else 0
    added = np.outer(
        more * NOISE_REACH / np.sqrt(ladder.sizes[:, signal].clip(1)), np.ones(len(Test))
    )
    added[1:, Test.ROUGH] = more * NOISE_REACH / 2
    swings = np.array([share_of(scale.moves[signal], 0.5) for scale in ladder.scales])
    swung = np.nan_to_num(SLACK * (swings - records[:, Test.ROUGH]))
    return np.asarray(np.maximum(added, np.maximum.accumulate(swung)[:, None]))


def _records(baseline: Baseline, signal: int) -> Floats:
    """By scale and test, without what was accepted earlier; NaN where there is none."""
    records = np.array([one.records(signal) for one in baseline.ladder.ranges]).reshape(
        -1, len(Test)
    )
    return np.where(np.isinf(records), np.nan, records)


def _latest(baseline: Baseline, signal: int) -> Floats:
    ladder = baseline.ladder
    return ladder.means_at(None, 0, signal, 0) if ladder.scales else np.full(1, np.nan)


def _larger(earlier: Floats | None, later: Floats) -> Floats:
    """The last scale of each holds for those beyond it."""
    if earlier is None or not len(earlier):
        return later
    scales = np.arange(max(len(earlier), len(later)))
    return np.asarray(np.maximum(*(one.take(scales, 0, mode="clip") for one in (earlier, later))))

"""Which signal broke a relation that nobody declared."""

from collections.abc import Callable
from functools import cache

import numpy as np

from offnorm.checks.anomaly.scales import WINDOW, Test
from offnorm.checks.anomaly.scene import Scene
from offnorm.checks.anomaly.sighting import Sighting
from offnorm.checks.anomaly.views import Way
from offnorm.signals.arrays import Floats, share_of

WITNESSES = 12  # the most relations that are heard besides those of the suspects
CHANCE = 2  # spreads that they are off by together, whichever signal is wrong
LOOSE = 0.1, 55  # the spread of a relation counts within these times its signal's noise
FEW = 3  # samples, which say nothing of where a signal is at home


def culprit(seen: Sighting, partners: list[int], scene: Scene, place: int) -> Sighting:
    """A fault upsets each relation that its signal is part of, and its own the most."""
    level = cache(lambda signal: _level(seen, signal, place))
    partners = [] if seen.test == Test.ROUGH else partners
    others = [_suspect(seen, at, level(at), place) for at in partners]
    if len(suspects := [seen, *filter(None, others)]) == 1:
        return seen
    looseness = scene.relations.looseness(scene.baselines[Way.OWN].noise)
    loose = looseness[[one.signal for one in suspects]]
    left = _left_without(suspects, level, scene, place)
    guilt = np.abs([one.measured for one in suspects]) / loose.clip(*LOOSE) / (CHANCE + left)
    for at, one in enumerate(suspects):
        actual, error = one.view.actual(one.element, one.signal), level(one.signal) * one.spread()
        guilt[at] *= strangeness(scene.relations.sampled(one.signal), actual, error)
    return suspects[int(guilt.argmax())]


def strangeness(samples: Floats, actual: float, error: float) -> float:
    """Under 1 for a signal at a level of its own, as a set speed is, that is expected at none."""
    distances = np.abs(samples - [[actual - error], [actual]])
    as_expected, as_it_is = (distances <= abs(error) / 3).sum(axis=1) + FEW
    return float(np.sqrt(as_expected / as_it_is))


def _left_without(
    suspects: list[Sighting], level: Callable[[int], float], scene: Scene, place: int
) -> Floats:
    """How far the other relations would still be off, if each suspect read as is expected."""
    seen, signals = suspects[0], np.array([one.signal for one in suspects])
    assert seen.view.residuals
    spreads = seen.view.residuals.spread[seen.view.residuals.rows[seen.element]]
    errors = np.nan_to_num([level(at) for at in signals.tolist()] * spreads[signals])
    moves = scene.relations.knock_on(scene.inputs_at(place), signals, -errors)
    moves = np.nan_to_num(moves / spreads)
    most = np.abs(moves).max(axis=0)
    most[signals] = np.inf
    heard = np.argsort(-most, kind="stable")[: min((most > 1).sum(), len(signals) + WITNESSES)]
    left = np.nan_to_num([level(at) for at in heard.tolist()]) - moves[:, heard]
    return np.asarray(np.abs(left * (heard != signals[:, None])).sum(axis=1))


def _level(seen: Sighting, signal: int, place: int) -> float:
    means = seen.view.baseline.ladder.means_at(seen.view.look, seen.scale, signal, place)
    return float(share_of(means[-WINDOW:], 0.5))


def _suspect(seen: Sighting, partner: int, level: float, place: int) -> Sighting | None:
    """Its record is enough, as a bound has been passed in the relation that they share."""
    view, scale = seen.view, seen.scale
    part, known = view.look.until(0, partner, place)
    test = Test.HIGH if level > 0 else Test.LOW
    record = view.baseline.records_at(scale, np.array([partner]))[0, test]
    bound = view.baseline.ladder.ranges[scale].bounds[partner, test]
    if not (known and np.isfinite(bound) and abs(level) > record):
        return None
    element, blamed = part.start + known - 1, bool(abs(level) <= bound)
    return Sighting(view, partner, scale, element, test, level, blamed=blamed)

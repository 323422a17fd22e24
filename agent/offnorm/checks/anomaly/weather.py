"""What the weather does when an alarm begins and while it stands."""

from collections.abc import Sequence

import numpy as np

from offnorm.checks.anomaly.scales import KEPT
from offnorm.checks.anomaly.scene import Scene
from offnorm.checks.anomaly.views import Way
from offnorm.checks.expected.lags import LAGS_MS
from offnorm.checks.expected.samples import FIRST_WEEK_MS
from offnorm.checks.spell import Spell, Tie
from offnorm.signals.arrays import Flags, share_of
from offnorm.times import DAY, HOUR

ROAMING = 1.25  # times the range of one day, that a signal like the weather has covered
LATELY_MS, LATELY_MEANS = 3 * HOUR, 4
RARE, ORDINARY = 0.08, 0.3  # of an input's samples, which lie as far out


def roams(scene: Scene, signal: int) -> bool:
    own = scene.baselines[Way.OWN]
    return bool(own.pace.age[signal] >= FIRST_WEEK_MS and own.doubt[signal] >= ROAMING)


def ties_at(scene: Scene, names: Sequence[str], signal: int, place: int) -> dict[str, Tie]:
    """To the other main inputs that roam, and have just been at a rare extreme that is new
    to this signal."""
    ties = {}
    for at in scene.relations.main.tolist():
        if at == signal or not roams(scene, at):
            continue
        for side in (1, -1):
            rare = is_rare(scene, at, side, furthest(scene, at, side, place, LATELY_MS))
            if rare and is_new_to(scene, signal, at, side, place):
                ordinary = share_of(side * scene.relations.sampled(at), 1 - ORDINARY)
                ties[names[at]] = Tie(side, float(ordinary))
    return ties


def furthest(scene: Scene, signal: int, side: int, place: int, within_ms: float) -> float:
    """The largest of its latest means times the side."""
    scale, span = scene.baselines[Way.OWN].ladder.nearest(signal, within_ms / LATELY_MEANS)
    count = int(np.clip(within_ms / max(span, 1), 1, KEPT))
    return float((side * scene.recent(signal, place, scale)[-count:]).max())


def is_rare(scene: Scene, signal: int, side: int, reached: float) -> bool:
    samples = side * scene.relations.sampled(signal)
    return bool((samples < reached).sum() > (1 - RARE) * len(samples))


def is_new_to(scene: Scene, signal: int, weather: int, side: int, place: int) -> bool:
    """A season needs weather that a signal has not yet been healthy in. A fault may show only in
    rare weather too, as when a cooler has lost its reserve."""
    scale, span = scene.baselines[Way.OWN].ladder.nearest(weather, HOUR)
    means, ages = scene.recent(weather, place, scale), span * np.arange(KEPT)[::-1]
    slowest = np.average(means, weights=np.exp(-ages / LAGS_MS[-1]))
    reached = np.array([side * (side * means[ages < DAY]).max(), slowest])
    error = (scene.inputs_at(place) - scene.expected_at(place)).item(signal)
    return not scene.relations.refute(signal, error, weather, side, reached)


def follow_spell(
    spell: Spell, scene: Scene, names: Sequence[str], signal: int, place: int, standing: Flags
) -> None:
    row, main = scene.inputs_at(place), scene.relations.main
    usual = scene.expected_at(place)[signal] if spell.usual is None else spell.usual
    offset = float(row[signal] - usual)
    if not np.isnan(offset + row[[at for at in main if names[at] in spell.ties]].sum()):
        healthy = {names[at]: row.item(at) for at in main[~standing[main]]}
        spell.look(offset, healthy, scene.spans(signal).item(0))

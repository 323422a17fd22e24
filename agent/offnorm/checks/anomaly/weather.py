"""What the weather does when an alarm begins and while it stands."""

from collections.abc import Sequence

import numpy as np

from offnorm.checks.anomaly.scales import KEPT
from offnorm.checks.anomaly.scene import Scene
from offnorm.checks.anomaly.views import Way
from offnorm.checks.expected.samples import FIRST_WEEK_MS
from offnorm.checks.spell import Spell, Tie
from offnorm.signals.arrays import Flags, share_of
from offnorm.times import HOUR

ROAMING = 1.25  # times the range of one day, that a signal like the weather has covered
LATELY_MS, LATELY_MEANS = 3 * HOUR, 4
RARE, ORDINARY = 0.08, 0.3  # of an input's samples, which lie as far out


def roams(scene: Scene, signal: int) -> bool:
    own = scene.baselines[Way.OWN]
    return bool(own.pace.age[signal] >= FIRST_WEEK_MS and own.doubt[signal] >= ROAMING)


def ties_at(scene: Scene, names: Sequence[str], signal: int, place: int) -> dict[str, Tie]:
    """To the other main inputs that roam, and have just been at a rare extreme."""
    ties = {}
    for at in scene.relations.main.tolist():
        if at == signal or not roams(scene, at):
            continue
        spans, samples = scene.spans(at), scene.relations.sampled(at)
        scale = int(np.abs(spans - LATELY_MS / LATELY_MEANS).argmin())
        count = int(np.clip(LATELY_MS / max(spans[scale], 1), 1, KEPT))
        lately = scene.recent(at, place, scale)[-count:]
        for side in (1, -1):
            if (side * samples < (side * lately).max()).sum() > (1 - RARE) * len(samples):
                ties[names[at]] = Tie(side, float(share_of(side * samples, 1 - ORDINARY)))
    return ties


def follow_spell(
    spell: Spell, scene: Scene, names: Sequence[str], signal: int, place: int, standing: Flags
) -> None:
    row, main = scene.inputs_at(place), scene.relations.main
    usual = scene.expected_at(place)[signal] if spell.usual is None else spell.usual
    offset = float(row[signal] - usual)
    if not np.isnan(offset + row[[at for at in main if names[at] in spell.ties]].sum()):
        healthy = {names[at]: row.item(at) for at in main[~standing[main]]}
        spell.look(offset, healthy, scene.spans(signal).item(0))

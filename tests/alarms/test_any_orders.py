"""Orders of every kind at random, among faults, restarts and edits."""

import random
from collections import Counter

import numpy as np
import pytest

from offnorm.config.settings import Codes, Limits
from offnorm.times import MINUTE
from offnorm_drivers.block import Block
from tests.alarms.rig import Rig, learning, machine, signal

WELL = (50, 50, 0)
NAMES = ("a", "b", "code")


def plant(high=100, conditions=()):
    limits = Limits(high=high, warn_high=80)
    signals = [signal(name, limits=limits, stale_after_ms=MINUTE) for name in NAMES[:2]]
    signals.append(signal("code", codes=Codes(), detect=False, stale_after_ms=MINUTE))
    detection = learning(200, conditions=conditions)
    return [machine(*signals, name=name, detection=detection) for name in ("m", "twin")]


class Operator:
    def __init__(self, seed):
        self.rig, self.random = Rig(*plant()), random.Random(seed)
        self.noise = np.random.default_rng(seed)

    def run(self, seconds, levels):
        rig = self.rig
        for name, own in ("m", levels), ("twin", WELL):
            rows = own + self.noise.normal(size=(seconds, 3)) * [1, 1, 0]
            rig.engine.ingest(Block.from_rows(name, rig.now + 1000 * np.arange(seconds), rows))
        rig.jump(seconds)

    def act(self):
        rig, choice = self.rig, self.random.choice
        alarm = choice([*rig.alarms][-6:] or ["none"])
        signals = choice([(), ("a",), ("b", "code")])
        choice(
            [
                lambda: rig.order("accept", alarm=alarm),
                lambda: rig.order("accept", alarm=choice([*rig.alarms, "none"]), undo=True),
                lambda: rig.order("ack", alarm=alarm, verdict=choice([None, "real", "false"])),
                lambda: rig.order(
                    "shelve", signals=signals, duration_ms=MINUTE, limits=not signals
                ),
                lambda: rig.order("unshelve", signals=signals),
                lambda: rig.order("relearn", signals=signals, like=choice([None, "twin"])),
                lambda: rig.order(choice(["out-of-service", "in-service", "in-service"])),
                lambda: rig.restart(choice([0, 5])),
                lambda: rig.configure(*plant(choice([100, 110]), choice([(), ("b",)]))),
                lambda: rig.step_clock(choice([-3_600_000, 86_400_000])),
            ]
        )()

    def told(self):
        """The alarms that a consumer of the events has standing."""
        standing = {}
        for event in self.rig.events:
            assert (event.alarm in standing) != (event.event == "raised") or event.by, event
            if event.event == "raised":
                standing[event.alarm] = event.kind
            elif event.event == "cleared":
                del standing[event.alarm]
        return standing


@pytest.mark.parametrize("seed", range(3))
def test_upstream_agrees_with_the_state_and_no_fault_goes_untold(seed):
    operator = Operator(seed)
    rig, choice = operator.rig, operator.random.choice
    operator.run(250, WELL)
    for _ in range(60):
        levels = [choice([50, 50, 65, 90, 120, np.nan]) for _ in "ab"] + [choice([0, 0, 7])]
        operator.run(choice([2, 20, 70]), levels)
        operator.act()
        operator.run(15, levels)
        state, told = rig.state(), operator.told()
        assert {one for one in told if one.startswith("m-")} == {a.alarm for a in state.alarms}
        if not (state.out_of_service or state.shelf):
            shown = {(a.kind, s.name) for a in state.alarms if not a.shelved for s in a.signals}
            kinds = zip(("limit", "limit", "code"), NAMES, levels, (80, 80, 0), strict=True)
            faults = {(kind, name) for kind, name, level, most in kinds if level > most}
            assert {one for one in faults if one[1] not in state.shelved_signals} <= shown
    rig.order("in-service")
    rig.order("relearn")
    operator.run(100, WELL)
    assert [one for one in operator.told() if one.startswith("m-")] == []
    assert set(Counter(event.id for event in rig.events).values()) == {1}

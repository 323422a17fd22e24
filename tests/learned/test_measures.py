"""The values that an alarm carries for a picture give the figure that it says was judged."""

import numpy as np
import pytest

from offnorm.config.settings import Signal
from offnorm.times import MINUTE
from tests.learned.rig import Watch, judge, noise
from tests.learned.test_invariance import EVENTFUL, eventful
from tests.learned.test_load import press


def rougher(hold):
    """Its level swings widely, and it starts to hunt with this many readings in each move."""
    minutes = np.arange(5 * 1440)
    hunting = (minutes >= 6283) * (minutes // hold % 2 - 0.5)
    return (9 * np.sin(minutes / 71) + hunting)[:, None] + 0.05 * noise(len(minutes))


def turned():
    rows = noise(2000) + 295
    rows[1500:] += 40
    return judge(rows % 360, signals=[Signal(name="heading", wraps_at=360)])


CASES = {
    "taken to this load": lambda: Watch(EVENTFUL).feed(eventful(0)),
    "moves between readings": lambda: judge(rougher(1), MINUTE, 4320),
    "swings within": lambda: judge(rougher(3), MINUTE, 4320),
    "readings": turned,
    "peak": lambda: judge(press(peak=0.8), 1000, 15_000, ["pressure", "shots"], cycle="shots"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_last_values_give_a_figure_outside_the_bounds(case):
    events = [one for one in CASES[case]() if one.kind != "stuck"]
    onsets = [onset for one in events for onset in one.evidence["onsets"] if onset["measure"]]
    assert any(case in str(onset["measure"]) for onset in onsets)
    for onset in onsets:
        values, last = onset["measure"]["values"], onset["measure"]["last"]
        assert np.median(values[-last:]) == pytest.approx(onset["value"], abs=np.ptp(values) / 50)
        assert not onset["low"] <= onset["value"] <= onset["high"]

"""What an alarm says, and that it stays true."""

import re

import msgspec
import numpy as np
import pytest

from offnorm.config.settings import Signal
from offnorm.times import DAY, MINUTE, SECOND
from tests.learned.rig import Watch, block, judge, machine, names, noise, raised, row_of
from tests.learned.test_load import press


def test_an_alarm_explains_itself():
    rows = noise(2000)
    rows[1500:] += 20
    (found,) = judge(rows, units="bar")
    (signal,), at = found.signals, row_of(found.time)
    assert signal.value == pytest.approx(rows[at, 0])
    assert signal.expected == pytest.approx(50, abs=1)
    assert row_of(found.since) == 1500
    assert re.match(
        r"s0 jumped to [\d.]+ bar, past its bound of [\d.]+, where about", found.message
    )
    assert "MGTree singled out" in found.evidence["reasons"][0]
    assert found.evidence["trace"]["s0"] == pytest.approx(rows[: at + 1, 0][-20:])
    assert len(msgspec.json.encode(found)) < 1600


@pytest.mark.parametrize("seed", range(4))
def test_the_bound_that_is_quoted_is_the_one_that_decides(seed):
    def events(size):
        rows = 3 + 0.1 * (noise(1500, seed=seed) - 50)
        rows[1100:] = size
        return judge(rows)

    (onset,) = events(9)[0].evidence["onsets"]
    assert 3.2 < onset["high"] < 4.5
    assert f"past its bound of {onset['high']:.2g}"[:-1] in events(9)[0].message
    assert row_of(events(onset["high"] + 0.01)[0].time) == row_of(events(9)[0].time)


def test_signals_are_in_the_order_of_their_onsets_and_each_is_past_its_bound():
    rows = noise(3000, 3)
    rows[2000:, 2] += (np.arange(1000) * 0.08).clip(0, 25)  # it moves first, and is confirmed last
    rows[2060:, 0] += 40
    rows[2070:, 1] -= 40
    last = judge(rows, MINUTE, 1440)[-1]
    onsets = last.evidence["onsets"]
    assert names(last) == [onset["name"] for onset in onsets] == ["s2", "s0", "s1"]
    assert all(not onset["low"] <= onset["value"] <= onset["high"] for onset in onsets)


def test_the_words_follow_what_still_stands():
    rows = noise(20_000, 2)
    rows[3000:3060, 0] -= 30
    rows[3001:, 1] += 15
    rows[9000:, 1] += 12 * (np.arange(11_000) / 3000).clip(0, 1)
    events = judge(rows, MINUTE, 1440)
    assert len(raised(events)) == 1
    assert names(events[0]) == ["s0"]
    assert names(events[-1]) == ["s1"]
    assert events[-1].message.startswith("s1 ")
    assert events[-1].signals[0].value > 70
    assert len(events) < 8


def test_the_observer_is_shown_the_range():
    rows, seen = noise(2000, 2), []
    rows[1500:, 0] += 20
    watch = Watch(machine(2, learn=1000 * SECOND), observer=seen.append)
    watch.feed(block(rows))
    low, high, proposed = (
        np.concatenate([getattr(one, name) for one in seen])
        for name in ("low", "high", "candidate")
    )
    assert np.isnan(low[:2000]).all()
    assert (low[2010:] < high[2010:]).all()
    assert (rows.ravel() > high)[3000::2].all()
    assert proposed.sum() == 1
    low, high = low[-2:], high[-2:]
    assert ((low > 40) & (low < 48) & (high > 52) & (high < 60)).all()


def test_a_slow_counter_is_described_by_the_hour():
    rises = np.random.default_rng(0).normal(6, 0.2, 3000)
    rises[2500:] *= 2
    (found,) = judge(rises.cumsum()[:, None], MINUTE, DAY // MINUTE, counter=True, units="m3")
    assert re.search(r" [67]\d\d m3/h", found.message)
    assert (found.signals[0].units, round(found.signals[0].value, 1)) == ("m3/s", 0.2)


def test_a_change_in_the_pace_of_cycles_is_told_first_and_at_once():
    seconds, rng = np.arange(0, 30 * 3600, 3), np.random.default_rng(0)
    lengths = 540 * rng.normal(1, 0.2, len(seconds)) / np.where(seconds < 26 * 3600, 1, 5)
    phase = (3 / lengths).cumsum() % 1
    pressure = np.interp(phase, [0, 0.4, 1], [6.5, 7.5, 6.5]) + rng.normal(0, 0.01, len(phase))
    rows = np.column_stack([phase < 0.4, pressure])
    first, *later = judge(rows, 3 * SECOND, 28_800, ["loaded", "pressure"], cycle="loaded")
    assert first.message.startswith("pressure ")
    paced = [one for one in later if "loaded" in names(one)]
    assert row_of(paced[0].time, MINUTE) - 26 * 60 < 10
    assert len(paced) < 3
    for event in paced:
        assert re.match(
            r"The (length of a cycle|rate of cycles) of loaded .* pressure", event.message
        )
        assert "of loaded" in event.evidence["reasons"][0]


def test_a_mean_of_cycles_is_said_to_last_for_cycles():
    rows = np.column_stack([noise(40_000)[:, 0], np.arange(40_000) // 10])
    rows[30_000:, 0] += 0.6
    events = judge(rows, learn_rows=25_000, signals=["force", "shots"], cycle="shots")
    assert any(re.match(r"The .* has been about \S+ for \d+ cycles", e.message) for e in events)


@pytest.mark.parametrize(("counter", "cooling"), [(False, 0), (True, 0), (False, 6)])
def test_a_jam_is_told_as_no_cycle(counter, cooling):
    rows = press(cooling=cooling)
    rows = np.vstack([rows, rows[-1:].repeat(4000, axis=0)])
    signals = ["pressure", Signal(name="shots", counter=counter)]
    found = judge(rows, learn_rows=15_000, signals=signals, cycle="shots")[-1]
    assert re.match(r"No cycle of shots has come for over \d+\w\. .*jammed", found.message)
    assert "wiring" not in found.message


def test_a_stuck_value_is_given_exactly():
    rows = noise(3000).round(2) + 12_300
    rows[2000:] = 12_350.25
    assert "has stayed at exactly 12350.25 for" in judge(rows)[0].message

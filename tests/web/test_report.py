import math

import numpy as np
import pytest

from offnorm.config.settings import Signal
from offnorm.times import DAY, HOUR, SECOND
from offnorm.web import closeups
from offnorm.web.incidents import MAX_INCIDENTS
from offnorm.web.report import Report
from offnorm_drivers.block import Block
from tests.web.history import START, event, judged, machine

MONTH = 30 * DAY // SECOND
PAGE = 100_000


def pages(values):
    for start in range(0, len(values), PAGE):
        rows = values[start : start + PAGE]
        yield Block.from_rows("pump", START + (start + np.arange(len(rows))) * SECOND, rows)


@pytest.mark.parametrize("last", [START + 30 * DAY, None])
def test_a_month_at_one_hertz_is_small_keeps_its_spike_and_has_detail_at_the_alarm(last, tmp_path):
    values = np.random.default_rng(1).normal(50, 1, (MONTH, 1)).round(2)
    values[777_777] = -40
    fault = 15 * PAGE + 10  # so the lead-up is in the page before
    raised = START + fault * SECOND
    report = Report(machine("flow"), START, last)
    for block in pages(values):
        report.add_readings(block)
        report.observe(judged(block, 45, 55))
        report.add_events([event(raised)] if raised in block.times else [])
    report.write(tmp_path / "report.html", "month", [])

    assert (tmp_path / "report.html").stat().st_size < 500_000
    data = report.data("month", [])
    overview, *_, finest = data.pieces
    assert (min(overview.min), max(overview.max)) == (-40, values.max())
    assert sum(overview.candidates) == data.candidates == ((values < 45) | (values > 55)).sum()
    assert list(finest.max) == list(finest.min) == values[fault - 200 : fault + 200, 0].tolist()
    assert set(finest.high) == {55}
    assert (data.readings, data.until) == (MONTH, START + (MONTH - 1) * SECOND)


def test_a_flood_of_alarms_is_counted_in_full_and_kept_in_part(monkeypatch):
    monkeypatch.setattr(closeups, "MAX_CLOSEUPS", 10)
    report = Report(machine("flow"), START, None)
    report.add_readings(next(pages(np.zeros((PAGE, 1)))))
    count = MAX_INCIDENTS + 500
    report.add_events([event(START + n * 30 * SECOND, alarm=f"a{n}") for n in range(count)])
    data = report.data("flood", [])
    assert sum(row[2] for row in data.tally) == count
    assert len(data.incidents) == MAX_INCIDENTS
    assert len(data.pieces) <= 1 + 11


def test_an_alarm_keeps_what_raised_it_and_gains_the_signals_that_join():
    report = Report(machine("flow", "head"), START, START + HOUR)
    later = {"reasons": ["first", "second"], "trace": {"flow": [2], "head": [3]}}
    report.add_events(
        [
            event(START + 1000, evidence={"reasons": ["first"], "trace": {"flow": [1]}}),
            event(START + 2000, "updated", signal="head", evidence=later),
            event(START + 3000, "cleared", message="back to normal"),
        ]
    )
    (incident,) = report.data("", []).incidents
    assert [signal.name for signal in incident.signals] == ["flow", "head"]
    assert incident.message == "flow is higher than expected"
    assert incident.evidence == later | {"trace": {"flow": [1], "head": [3]}}
    assert incident.cleared == START + 3000


def test_learning_lasts_until_there_is_something_to_expect():
    signals = "early", "late", "never", Signal(name="off", detect=False)
    report = Report(machine(*signals, learn_ms=HOUR), START, START + 3 * HOUR)
    block = Block.from_rows("pump", START + np.arange(181) * 60_000, np.ones((181, 4)))
    report.add_readings(block)
    report.observe(judged(block.take(block.signals == 0), 0, 2))
    report.observe(
        judged(block.take((block.signals == 1) & (block.times >= START + 2 * HOUR)), 0, 2)
    )
    report.observe(judged(block.take(block.signals == 2), math.nan, math.nan))
    assert [signal.learning for signal in report.data("", []).signals] == [
        (START, START + HOUR),
        (START, START + 2 * HOUR),
        (START, START + 3 * HOUR),
        None,
    ]

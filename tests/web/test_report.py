import math

import numpy as np

from offnorm.config.settings import Signal
from offnorm.times import DAY, HOUR, SECOND
from offnorm.web.incidents import MAX_INCIDENTS
from offnorm.web.report import Account, Report
from offnorm_drivers.block import Block
from tests.web.history import START, event, judged, machine, onset, values

MONTH = 30 * DAY // SECOND
PAGE = 100_000
ACCOUNT = Account("pump.csv", 0)


def pages(values):
    for start in range(0, len(values), PAGE):
        rows = values[start : start + PAGE]
        yield Block.from_rows("pump", START + (start + np.arange(len(rows))) * SECOND, rows)


def test_a_month_at_one_hertz_is_small_keeps_its_spike_and_has_detail_at_the_alarm(tmp_path):
    readings = np.random.default_rng(1).normal(50, 1, (MONTH, 1)).round(2)
    readings[777_777] = -40
    fault = 15 * PAGE + 10  # so the lead-up is in the page before
    raised = START + fault * SECOND
    report = Report(machine("flow"), START, START + 30 * DAY)
    for block in pages(readings):
        report.add_readings(block)
        report.observe(judged(block, 45, 55))
        report.add_events([event(raised)] if raised in block.times else [])
    report.write(tmp_path / "report.html", ACCOUNT)

    assert (tmp_path / "report.html").stat().st_size < 500_000
    (trace,) = report.data(ACCOUNT).traces
    drawn, near = trace.piece, abs(trace.piece.first - raised) <= 100 * SECOND
    assert (min(drawn.min), max(drawn.max)) == (-40, readings.max())
    assert sum(drawn.candidates) == ((readings < 45) | (readings > 55)).sum()
    assert (
        list(drawn.max[near])
        == list(drawn.min[near])
        == list(readings[fault - 100 : fault + 101, 0])
    )
    assert set(drawn.high) == {55}
    assert sum(drawn.good) == trace.judged == MONTH


def test_a_flood_of_one_kind_costs_another_neither_its_place_nor_its_detail():
    report = Report(machine("flow"), START, START + 10 * PAGE * SECOND)
    report.add_readings(next(pages(np.zeros((PAGE, 1)))))
    count, raised = MAX_INCIDENTS + 500, START + 90_000 * SECOND
    for kind in ("no_data", "limit"):
        report.add_events(
            event(START + n * 30 * SECOND, alarm=f"{kind}{n}", kind=kind) for n in range(count)
        )
    report.add_events([event(raised)])
    data = report.data(ACCOUNT)
    assert sum(row[-1] for row in data.tally) == 2 * count + 1
    assert (len(data.incidents), data.incidents[-1].kind) == (2 * MAX_INCIDENTS + 1, "anomaly")
    drawn = data.traces[0].piece
    assert set(drawn.good[abs(drawn.first - raised) < 100 * SECOND]) == {1}
    assert len(drawn.first) < PAGE / 5


def spells(*events):
    report = Report(machine("flow", "head"), START, START + HOUR)
    report.add_events(events)
    (incident,) = report.data(ACCOUNT).incidents
    return [
        (part.name, *(time - START for time in (part.since, part.raised, part.ended)), part.bound)
        for part in incident.parts
    ]


def test_each_signal_has_the_times_and_the_bound_that_the_check_gave():
    flow = onset("flow", START + 10, START + 50)
    head = onset("head", START + 5, START + 70, value=40)
    again = onset("flow", START + 85, START + 90, high=58)
    stages = {
        50: [flow],
        70: [head, flow],
        80: [head, flow | {"standing": False}],
        90: [head, again],
    }
    events = [
        event(START + at, "updated" if at > 50 else "raised", evidence={"onsets": onsets})
        for at, onsets in stages.items()
    ]
    assert spells(*events, event(START + 99, "cleared")) == [
        ("flow", 10, 50, 80, 55),
        ("head", 5, 70, 99, 45),
        ("flow", 85, 90, 99, 58),
    ]


def test_a_signal_may_be_out_in_two_ways_and_return_under_its_first_onset():
    peak, hold = (onset("flow", START + at, START + at + 5) for at in (10, 20))
    stages = {50: [peak, hold], 60: [peak | {"standing": False}, hold], 70: [peak, hold]}
    events = [
        event(START + at, "updated" if at > 50 else "raised", evidence={"onsets": onsets})
        for at, onsets in stages.items()
    ]
    times = [spell[1:4] for spell in spells(*events, event(START + 99, "cleared"))]
    assert times == [(10, 15, 60), (20, 25, 99), (70, 70, 99)]


def test_a_review_opens_where_the_alarm_was_fullest_however_many_updates_follow():
    report = Report(machine("flow", "head"), START, START + HOUR)
    spread = event(START + 2, "updated", signals=values("flow", "head"), message="both")
    later = [event(START + at, "updated", signal="head") for at in range(3, 30)]
    report.add_events([event(START + 1), spread, *later])
    (incident,) = report.data(ACCOUNT).incidents
    assert incident.message == incident.stages[incident.shown].message == "both"
    assert [stage.time - START for stage in incident.stages] == [1, 2, *range(20, 30)]


def test_without_onsets_a_signal_is_marked_while_the_events_name_it():
    assert spells(
        event(START + 30_000, kind="no_data"),
        event(START + 40_000, "updated", kind="no_data", signals=values("flow", "head")),
        event(START + 50_000, "updated", kind="no_data"),
        event(START + 90_000, "cleared", kind="no_data"),
    ) == [("flow", 10_000, 30_000, 90_000, None), ("head", 40_000, 40_000, 50_000, None)]


def test_learning_lasts_until_there_is_something_to_expect():
    signals = "early", "late", "never", Signal(name="off", detect=False)
    report = Report(machine(*signals, learn_ms=HOUR), START, START + 3 * HOUR)
    block = Block.from_rows("pump", START + np.arange(181) * 60_000, np.ones((181, 4)))
    report.add_readings(block)
    report.observe(judged(block.take((block.signals == 0) & (block.times >= START + HOUR)), 0, 2))
    report.observe(
        judged(block.take((block.signals == 1) & (block.times >= START + 2 * HOUR)), 0, 2)
    )
    report.observe(judged(block.take(block.signals == 2), math.nan, math.nan))
    traces = report.data(ACCOUNT).traces
    assert [trace.judged for trace in traces] == [121, 61, 0, 0]
    assert [trace.learning for trace in traces] == [
        (START, START + HOUR),
        (START, START + 2 * HOUR),
        (START, START + 3 * HOUR),
        None,
    ]

"""The live page on a data folder with a past: renamed things, changed limits, aged readings."""

from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from offnorm.config.settings import Signal, Storage
from offnorm.times import DAY, HOUR, MINUTE, format_time, parse_time
from offnorm.web.incidents import MAX_INCIDENTS
from offnorm_drivers.block import Block
from tests.support.daemon import Daemon
from tests.support.waiting import wait_until
from tests.web.history import event, machine, onset, values
from tests.web.looking import (
    chart,
    drawn,
    has_colour,
    labels,
    position_of,
    scrolls_sideways,
    span_of,
    tint_at,
)
from tests.web.serving import modbus_machine, store, store_alarms, web

NOW = parse_time("2026-01-08T13:47:00Z")
URL = "modbus-tcp://127.0.0.1:1"


def ago(days):
    return NOW - round(days * DAY)


def alarm(name, raised, *updates, lasts=HOUR, **fields):
    events = [event(raised, alarm=name, message=name, **fields)]
    for minutes, changes in enumerate(updates, 1):
        events += [event(raised + minutes * 10 * MINUTE, "updated", name, **fields | changes)]
    return events + ([event(raised + lasts, "cleared", name, **fields)] if lasts else [])


def silent(*names):
    return {"signals": values(*names, value=None, expected=None), "kind": "no_data"}


def limit(name, level, units=""):
    signals = values(name, value=level + 1, expected=level, units=units)
    return {"kind": "limit", "severity": "critical", "signals": signals}


SPREAD = {
    "message": "flow rose, and head followed",
    "severity": "critical",
    "action": "Stop the pump.",
    "signals": values("flow", "head"),
    "evidence": {
        "onsets": [onset("flow", ago(5), ago(5)), onset("head", *[ago(5) + 9 * MINUTE] * 2)]
    },
}
ALARMS = [
    alarm("aged", ago(20)),
    *(alarm(f"many{n}", ago(10) + n // 7 * 1000, lasts=1) for n in range(70)),
    alarm("renamed", ago(9), signal="old_flow"),
    alarm("removed", ago(8), machine="mill", signal="load"),
    alarm("in-bar", ago(7.5), **limit("head", 2, "bar")),
    alarm("mixing", ago(7), machine="mixer", signal="torque"),
    alarm("spread", ago(5), SPREAD),
    alarm("critical", ago(3) + 10 * MINUTE, lasts=20 * MINUTE, **limit("flow", 48)),
    alarm("advisory", ago(3) + 15 * MINUTE),
    alarm("quiet", ago(1), silent("head"), lasts=None, **silent("flow", "head")),
]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    pump = modbus_machine(URL, {"flow": "high = 71", "head": "units = 'kPa'"})
    machines = {
        "pump": pump,
        "mixer": modbus_machine(f"{URL}0", {"torque": "high = 900\nwarn_high = 800"}),
    }
    gateway = Daemon(tmp_path_factory.mktemp("past"), machines)
    bar, kilopascal = (Signal(name="head", units=units) for units in ("bar", "kPa"))
    aged = Block.from_rows("pump", np.arange(ago(21), ago(19), MINUTE), np.ones((2880, 1)))
    store(gateway.data_dir, machine("flow"), [aged])
    store(gateway.data_dir, machine("flow"), [], storage=Storage(keep_ms=-1))
    for settings, since, until, row in [
        (machine("old_flow", bar), 13, 7, [11, 3]),
        (machine("load", name="mill"), 13, 7, [22]),
        (machine("flow", kilopascal), 7, 0, [50, 300]),
        (machine("torque", name="mixer"), 13, 12, [33]),
        (machine("torque", name="mixer"), 11, 0, [33]),
    ]:
        times = np.arange(ago(since), ago(until), MINUTE)
        block = Block.from_rows(settings.name, times, np.tile(np.float64(row), (len(times), 1)))
        store(gateway.data_dir, settings, [block])
    store_alarms(gateway.data_dir, ALARMS)
    with web(gateway.config, now=NOW) as url:
        yield url


def levels(figure):
    wait_until(lambda: any(least is not None for _, least, _ in drawn(figure)), "readings")
    return {least for _, least, _ in drawn(figure)} - {None}


def hatched(figure):
    return {text for text in labels(figure) if text.startswith("no ")}


def test_an_old_alarm_has_its_own_readings_or_says_that_they_are_gone(url, visit):
    page = visit(url)
    for name, signal, level in [
        ("renamed", "old_flow", 11),
        ("removed", "load", 22),
        ("in-bar", "head (bar)", 3),
    ]:
        page.goto(f"{url}#alarm={name}")
        expect(page.locator("figcaption > b").first).to_have_text(signal)
        assert levels(chart(page, signal)) == {level}
    page.goto(f"{url}#alarm=aged")
    expect(page.locator(".remark")).to_contain_text("These readings are no longer kept")
    since, until = span_of(flow := chart(page, "flow"))
    assert since < ago(20) < until < ago(19.9)
    texts = labels(flow)
    assert texts["no longer kept"][1] < texts["high limit 71 ↑"][0]


def test_an_alarm_is_shown_as_it_came_to_be(url, visit):
    page = visit(f"{url}#alarm=spread", width=360)
    expect(page.locator(".explanation")).to_contain_text("head followedAction: Stop the pump.")
    tints = lambda: [tint_at(chart(page, s), ago(5) + MINUTE) for s in ("flow", "head")]  # noqa: E731
    wait_until(lambda: tints() == ["warm", None], "each signal's own time")
    assert not scrolls_sideways(page)
    page.goto(f"{url}#alarm=quiet")
    expect(page.locator(".names")).to_have_text("Signals: head")


def test_a_click_opens_what_is_seen_against_the_limit_that_it_crossed(url, visit):
    page = visit(f"{url}#machine=pump&span={format_time(ago(3))}_{format_time(ago(3) + HOUR)}")
    flow, both = chart(page, "flow"), ago(3) + 20 * MINUTE
    wait_until(lambda: tint_at(flow, both) == "warm", "the critical alarm")
    flow.locator(".u-over").click(position=position_of(flow, both))
    expect(page.locator(".explanation h3")).to_have_text("critical")
    assert [text for text in labels(flow) if "limit" in text] == ["limit then 48"]


def test_the_charts_return_to_now(url, visit):
    page = visit(f"{url}#alarm=spread")
    remark = page.locator(".remark")
    for leave in (
        page.get_by_role("button", name="Close"),
        page.locator(".machine-row", has_text="mixer"),
    ):
        expect(remark).to_contain_text("The past, not updating")
        leave.click()
        expect(remark).to_be_empty()
        assert span_of(page.locator(".chart").first)[1] >= NOW
        page.go_back()
    page.get_by_role("button", name="Back to now").click()
    expect(remark).to_be_empty()
    page.get_by_role("button", name="Earlier").click()
    expect(remark).to_contain_text("The past")
    page.get_by_role("button", name="Later").click()
    expect(page.get_by_role("button", name="1 h")).to_have_attribute("aria-current", "true")


def test_a_search_and_a_days_bar_lead_to_another_machine(url, visit):
    page = visit(f"{url}#machine=pump")
    page.get_by_role("searchbox").fill("TORQ")
    assert levels(chart(page, "torque")) == {33}
    page.goto(f"{url}#alarm=spread")
    page.locator(f".bar[data-day='{ago(8) // DAY * DAY}']").click()
    expect(page.locator(".alarm-list .alarm", has_text="removed")).to_be_visible()
    expect(page.locator(".explanation")).to_have_count(0)
    expect(page.locator(".alarm-list .alarm", has_text="spread")).to_have_count(0)


@pytest.mark.parametrize("width", [360, 1300])
@pytest.mark.parametrize("gap", [0, 6 * MINUTE])
def test_two_limits_off_the_scale_are_named_side_by_side(url, visit, width, gap):
    span = "_".join(format_time(ago(12) + gap - before) for before in (HOUR, 0))
    torque = chart(visit(f"{url}#machine=mixer&span={span}", width=width), "torque")
    levels(torque)
    texts = labels(torque)
    assert {"high limit 900 ↑", "high warning 800 ↑"} <= set(texts)
    named = [texts[text] for text in texts if text.startswith(("high", "no "))]
    assert len(named) == 2 + (gap > 0 and width > 1000)
    assert all(first[1] < second[0] for first, second in pairwise(sorted(named)))


def test_the_whole_journal_can_be_read_and_the_place_in_it_is_kept(url, visit):
    page = visit(url)
    entries, older = page.locator(".entry"), page.get_by_role("button", name="Older entries")
    expect(older).to_be_visible()
    newest = entries.count()
    older.click()
    page.reload()
    expect(entries.last).to_contain_text("aged")
    assert newest + entries.count() == sum(map(len, ALARMS))
    entries.last.focus()
    with page.expect_response("**/api/charts*"):
        page.clock.fast_forward(5000)
    expect(entries.last).to_be_focused()
    expect(entries.last).to_be_in_viewport()


def test_readings_that_a_full_buffer_dropped_are_no_longer_kept(tmp_path, visit):
    """They are within `keep`, and no daemon runs to say how much the buffer holds."""
    gateway = Daemon(tmp_path, {"pump": modbus_machine(URL, {"flow": ""})})
    times, random = np.arange(ago(3), ago(0), 2000), np.random.default_rng(0)
    hours = (Block.from_rows("pump", t, random.random((len(t), 1))) for t in np.split(times, 72))
    store(gateway.data_dir, machine("flow"), hours, storage=Storage(max_bytes=256 * 1024))
    store_alarms(gateway.data_dir, [alarm("dropped", ago(2.5)), alarm("kept", ago(0.05))])
    with web(gateway.config, now=NOW) as url:
        page = visit(f"{url}#alarm=dropped")
        expect(page.locator(".remark")).to_contain_text("These readings are no longer kept")
        assert "no longer kept" in labels(chart(page, "flow"))
        page.goto(f"{url}#alarm=kept")
        levels(chart(page, "flow"))
        expect(page.locator(".remark")).not_to_contain_text("no longer kept")
        for days, texts in [
            ((2.2, 2.1), {"no longer kept"}),  # with no alarm in it
            ((20, 19), {"no readings"}),  # before there were any
            ((4, 2), {"no readings", "no longer kept"}),
        ]:
            page.goto(f"{url}#machine=pump&span={'_'.join(format_time(ago(d)) for d in days)}")
            wait_until(lambda texts=texts: hatched(chart(page, "flow")) == texts, f"{texts}")


def test_a_crowded_span_says_what_is_left_out_and_one_kind_hides_no_other(tmp_path, visit):
    gateway, day = (
        Daemon(tmp_path, {"pump": modbus_machine(URL, {"flow": ""})}),
        ago(2) // DAY * DAY,
    )
    store(gateway.data_dir, machine("flow"), [])
    crowd = [
        alarm(f"limit{n}", day + 9 * HOUR + n * 10_000, lasts=5000, **limit("flow", 48))
        for n in range(MAX_INCIDENTS + 7)
    ]
    store_alarms(gateway.data_dir, [alarm("lone", day + HOUR), *crowd])
    with web(gateway.config, now=NOW) as url:
        page = visit(f"{url}#machine=pump&day={format_time(day)}_{format_time(day + DAY)}")
        expect(page.locator(".remark")).to_contain_text("The 7 oldest alarms")
        expect(page.locator(".unlisted")).to_contain_text("The 7 oldest")
        expect(page.locator(".alarm-list .alarm").first).to_contain_text("lone")
        assert has_colour(chart(page, "flow"))
        twice = "button => [button.click(), button.click()]"  # before the server can answer
        page.get_by_role("button", name="Zoom in").evaluate(twice)
        expect(page.locator(".remark")).not_to_contain_text("oldest")

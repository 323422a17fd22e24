import re
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from offnorm.config.settings import Limits, Signal
from offnorm.times import DAY, HOUR, MINUTE, SECOND, format_time, parse_time
from offnorm.web.report import Account, Report
from offnorm_drivers.block import Block
from tests.support.daemon import offnorm
from tests.support.waiting import wait_until
from tests.web.history import MARKUP, START, event, judged, machine, onset, values
from tests.web.looking import (
    band_at,
    chart,
    drawn,
    has_colour,
    labels,
    point_at,
    position_of,
    scrolls_sideways,
    span_of,
    tint_at,
)

RAISED = START + DAY + 23 * HOUR
ONSET, CLOCKS_GO_BACK = parse_time("2025-10-25T14:00:00Z"), parse_time("2025-10-26T01:00:00Z")
LONG_NAME = "Plant.Line.Pump." * 6
EVIDENCE = {
    "reasons": ["20 readings in a row were above the range."],
    "trace": {"flow": [50, None, 51, 61.5]},
    "tree_votes": {"flow": 7},
}


def written(report, folder, title="pump.csv", notes=()):
    report.write(folder / "report.html", Account(title, 1, notes))
    return (folder / "report.html").as_uri()


def replayed(folder, lines, *options):
    history, report = folder / "pump.csv", folder / "report.html"
    history.write_text("\n".join(lines))
    offnorm("replay", history, "--report", report, *options)
    return report.as_uri()


def steady(signals, rows, period=SECOND, start=START):
    report = Report(machine(*signals), start, start + (rows - 1) * period)
    times = start + np.arange(rows) * period
    report.add_readings(Block.from_rows("pump", times, np.ones((rows, len(signals)))))
    return report


@pytest.fixture(scope="module")
def four_days(tmp_path_factory):
    """A spike in head at a quarter of the way, an alarm on flow, and a gap at three quarters."""
    times = START + np.arange(4 * DAY // SECOND) * SECOND
    read = np.random.default_rng(2).uniform(49, 51, (len(times), 2)).round(1)
    read[times == START + DAY, 0] = 99
    read[(times >= RAISED - 20 * SECOND) & (times < RAISED + 60 * SECOND), 1] = 61.5
    present = abs(times - (START + 3 * DAY)) > 2 * HOUR
    block = Block.from_rows("pump", times[present], read[present])
    flow = Signal(name="flow", units="l/s", limits=Limits(high=70))
    report = Report(machine("head", flow), START, int(times[-1]))
    report.add_readings(block)
    report.observe(judged(block, 45, 55))
    raised = event(RAISED, evidence=EVIDENCE, action="Check the valve.")
    report.add_events([raised, event(RAISED + 70 * SECOND, "cleared")])
    return written(report, tmp_path_factory.mktemp("report"), notes=["2 rows skipped"])


def test_the_overview_shows_spike_gap_and_range_with_colour_only_for_the_alarm(four_days, visit):
    page = visit(four_days)
    expect(page.locator(".answers")).to_contain_text("1 alarm in 4 days")
    expect(page.locator(".notes")).to_contain_text("2 rows skipped")
    expect(page.locator(".notice")).to_have_count(0)
    head = chart(page, "head")
    expect(point_at(head, 0.75)).to_contain_text(
        "3 Mar 2025 21:59:59 to 4 Mar 2025 02:00:01  no readings"
    )
    expect(head.locator(".grain")).to_contain_text("lowest and highest of up to")
    expect(point_at(head, 0.1)).to_contain_text("49 to 51  expected 45 to 55")
    near_the_spike = [point_at(head, 0.25 + n / 1000).inner_text() for n in range(-3, 4)]
    assert any("49 to 99" in text for text in near_the_spike)
    assert has_colour(chart(page, "flow"))
    assert not has_colour(head)


def test_choosing_an_alarm_explains_it_and_zooms_to_single_readings(four_days, visit):
    page = visit(four_days)
    page.locator("button.alarm").click()
    why = page.locator(".explanation")
    for text in (
        "flow is higher than expected",
        "Action: Check the valve.",
        "Began2 Mar 2025 22:59:40",
        "Observed61.5 l/sExpected50.25 l/s",
        "20 readings in a row were above the range.",
        "tree votesflow: 7",
    ):
        expect(why).to_contain_text(text)
    assert len(why.locator("polyline").get_attribute("points").split()) == 3
    expect(page.locator(".span")).to_have_text("2 Mar 2025 22:58:55 to 23:00:45")
    expect(point_at(chart(page, "flow"), 0.5)).to_contain_text("22:59:50  61.5  expected 45 to 55")
    page.get_by_role("button", name="Close").click()
    expect(why).to_have_count(0)
    plot = chart(page, "flow").locator(".u-over")
    plot.click(position={"x": plot.bounding_box()["width"] * (RAISED - START) / (4 * DAY), "y": 30})
    page.get_by_role("button", name="Close").click()
    expect(page.locator(".span")).to_have_text("1 Mar 2025 00:00:00 to 4 Mar 2025 23:59:59")


def test_days_are_the_readers_and_dragging_zooms(four_days, visit):
    page = visit(four_days, zone="Asia/Kolkata")
    page.get_by_role("button", name="3 Mar 2025: 1 alarm").click()
    span = page.locator(".span")
    expect(span).to_have_text("3 Mar 2025 00:00:00 to 4 Mar 2025 00:00:00")
    plot = chart(page, "head").locator(".u-over")
    width = plot.bounding_box()["width"]
    start, end = ({"x": width * hour / 24, "y": 30} for hour in (6.5, 12.5))
    plot.drag_to(plot, source_position=start, target_position=end)
    expect(span).to_contain_text("3 Mar 2025 06:")
    expect(span).to_contain_text(" to 12:")
    plot.dblclick()
    expect(span).to_contain_text("1 Mar 2025 05:30:00")


def test_a_double_click_on_an_alarm_goes_back(four_days, visit):
    page = visit(f"{four_days}#span=2025-03-02T22:50Z_2025-03-02T23:10Z")
    flow = chart(page, "flow")
    flow.locator(".u-over").dblclick(position=position_of(flow, RAISED + 30_000), delay=40)
    page.clock.run_for(1000)
    expect(page.locator(".span")).to_contain_text("1 Mar 2025 00:00:00 to 4 Mar")
    expect(page.locator(".explanation")).to_have_count(0)


def test_on_a_phone_the_onset_and_the_names_stay_in_view(four_days, visit):
    page = visit(four_days, width=360, has_touch=True)
    page.locator("button.alarm").tap()
    expect(page.locator(".explanation")).to_be_in_viewport()
    flow = chart(page, "flow")
    wait_until(lambda: 300 < flow.locator("canvas").bounding_box()["width"] < 360)
    for _ in range(3):
        page.get_by_role("button", name="Zoom in").tap()
    since, until = span_of(flow)
    assert since < RAISED - 20 * SECOND < until <= since + 5 * SECOND
    flow.locator(".u-over").tap(position={"x": 10, "y": 30})
    name, readout = (flow.locator(part).bounding_box() for part in ("figcaption", ".readout"))
    assert readout["y"] >= name["y"] + name["height"]
    assert not scrolls_sideways(page)


def test_every_drawn_point_agrees_with_the_readings(tmp_path, visit):
    random = np.random.default_rng(5)
    times = START + np.cumsum(random.integers(500, 1500, 200_000))
    read = random.normal(50, 1, len(times)).round()
    faults = np.sort(random.integers(0, len(times), 12))
    for fault in faults:
        read[fault : fault + random.integers(1, 300)] -= 30
    report = Report(machine("flow"), int(times[0]), int(times[-1]))
    report.add_readings(Block.from_rows("pump", times, read[:, None]))
    report.add_events(event(int(times[fault]), alarm=f"a{fault}") for fault in faults)
    page = visit(url := written(report, tmp_path))
    for fault, width in zip(faults, np.geomspace(20 * SECOND, 4 * DAY, 12), strict=True):
        span = (format_time(int(times[fault] + side * width)) for side in (-1, 1))
        page.goto(f"{url}#span={'_'.join(span)}")
        when, least, most = map(np.array, zip(*drawn(chart(page, "flow")), strict=True))
        places = np.searchsorted(times, when)
        assert (times[places] == when).all()
        # Each reading between two points is inside both, and each extreme is a reading beside it.
        for at, (start, end) in enumerate(pairwise(places)):
            between = read[start : end + (end > start + 1)]
            assert least[at] <= between.min() <= between.max() <= most[at]
            assert {least[at], most[at]} <= set(read[places[max(at - 1, 0)] : end + 1])


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Over three days and a change of the clocks: a spreading anomaly, a dead sensor and limits."""
    start, names = parse_time("2025-10-25T00:00:00Z"), [f"s{n}" for n in range(23)]
    report = steady([LONG_NAME, *names], 3 * 1440, MINUTE, start)
    onsets = [
        onset(name, ONSET + n * 20 * MINUTE, ONSET + (n * 20 + 5) * MINUTE, 1, low=0.2, high=0.6)
        for n, name in enumerate(names[:13])
    ]
    onsets[0]["load"] = {"speed": 2400}
    for count in (1, 13):
        fields = {
            "signals": values(*names[:count], units=""),
            "evidence": {"onsets": onsets[:count]},
        }
        raised = parse_time(onsets[count - 1]["raised"])
        fields |= {"message": f"{count} signals rose", "since": format_time(ONSET)}
        report.add_events([event(raised, "updated" if count > 1 else "raised", **fields)])
    silence = {"alarm": "dead", "kind": "no_data", "severity": "warning"}
    for hours, what, silent in [(5, "raised", 1), (10, "updated", 23), (11, "updated", 1)]:
        signals = values(*names[::-1][:silent], value=None, expected=None)
        report.add_events([event(start + hours * HOUR, what, signals=signals, **silence)])
    fine = values(LONG_NAME, value=50.000319, expected=49.999996)
    for n in range(30):
        raised = CLOCKS_GO_BACK + n * HOUR - 40 * MINUTE
        limit = {"alarm": f"limit{n}", "kind": "limit", "severity": "critical", "signals": fine}
        report.add_events([event(raised, **limit), event(raised + 95 * MINUTE, "cleared", **limit)])
    return written(report, tmp_path_factory.mktemp("busy"))


def test_an_incident_shows_each_signals_reason_time_and_bound(busy, visit):
    page = visit(f"{busy}#alarm=a1")
    expect(page.locator(".reason")).to_have_text([f"s{n} rose." for n in range(13)])
    first = page.locator(".signal").first
    expect(first).to_contain_text(
        "Began25 Oct 2025 14:00:00Observed1Allowed0.2 to 0.6Loadspeed 2400"
    )
    assert "bound when raised 0.6" in labels(chart(page, "s0"))
    twenty_minutes = [position_of(chart(page, "s0"), ONSET + n * MINUTE)["x"] for n in (0, 20)]
    assert np.diff(twenty_minutes) > 200
    assert [tint_at(chart(page, s), ONSET + 12 * MINUTE) for s in ("s0", "s1")] == ["blue", None]
    page.get_by_label("as it stood").select_option(index=0)
    page.reload()
    expect(page.locator(".explanation h3")).to_have_text("1 signals rose")


def test_the_band_follows_the_load_before_an_alarm_and_in_it(tmp_path, visit):
    minutes, noise = np.arange(5 * 1440), np.random.default_rng(4).normal(0, 0.2, 5 * 1440)
    speed = (50 + 20 * np.sin(minutes / 4) + 9 * np.sin(minutes / 37)).round(2)
    current = (2 * speed + noise + 8 * (minutes >= 6000)).round(2)
    times = (START + minutes * MINUTE).tolist()
    rows = (f"{format_time(t)},{a},{b}" for t, a, b in zip(times, speed, current, strict=True))
    options = "--learn", "3d", "--condition", "speed"
    page = visit(replayed(tmp_path, ["time,speed,current", *rows], *options))
    page.locator("button.alarm").first.click()
    expect(page.locator(".signal")).to_contain_text("Loadspeed")
    for at in (5982, 5990, 5997, 6008, 6016):
        low, high = band_at(chart(page, "current"), times[at])
        assert 2 * speed[at] - 8 < low < 2 * speed[at] < high < 2 * speed[at] + 8
        assert (current[at] > high) == (at >= 6000)


def test_an_update_may_name_an_earlier_onset_and_other_bounds(tmp_path, visit):
    report = steady(["a", "b", Signal(name="c", units="l/s")], 600)
    later, earlier = onset("c", START + 9000, START + 10_000), onset("b", START, START + 20_000)
    for name, onsets in (
        ("raised", [later]),
        ("updated", [earlier, later | {"value": 70, "high": 52}]),
    ):
        report.add_events(
            [event(START + 10_000 * len(onsets), name, signal="c", evidence={"onsets": onsets})]
        )
    page = visit(f"{written(report, tmp_path)}#alarm=a1")
    expect(page.locator("figcaption b")).to_have_text(["b", "c", "a"])
    expect(page.locator(".signal").last).to_contain_text("45 to 52 l/sWhen raised61.5, past 55")
    assert "bound when raised 55" in labels(chart(page, "c"))


def test_each_signal_is_marked_for_its_own_silence(busy, visit):
    page = visit(f"{busy}#find=s2")
    during, after = ONSET - 3.5 * HOUR, ONSET - HOUR
    assert [tint_at(chart(page, "s21"), time) for time in (during, after)] == ["warm", None]
    assert tint_at(chart(page, "s22"), after) == "warm"


@pytest.mark.parametrize("width", [360, 1300])
def test_long_names_close_values_and_a_change_of_the_clocks_are_readable(busy, visit, width):
    page = visit(f"{busy}#alarm=limit0", width=width)
    page.get_by_label("Time zone").select_option("Europe/Berlin")
    why = page.locator(".explanation")
    expect(why).to_contain_text("Raised26 Oct 2025 02:20:00 +02:00")
    expect(why).to_contain_text("Cleared26 Oct 2025 02:55:00 +01:00, after 95 min")
    for figure in ("50.000319 l/s", "49.999996 l/s"):
        box = why.get_by_text(figure).bounding_box()
        assert box["x"] + box["width"] < width
    assert not scrolls_sideways(page)


def test_the_list_follows_the_kind_the_day_and_next_and_the_address_keeps_all(busy, visit):
    page = visit(f"{busy}#alarm=a1")
    rows, current = page.locator("button.alarm"), page.locator(".alarm[aria-current=true]")
    expect(page.locator(".kind")).to_have_text(["30 limit", "1 anomaly", "1 no data"])
    page.get_by_role("button", name="26 Oct 2025: 24 alarms").click()
    expect(rows).to_have_count(24)
    expect(page.locator(".explanation")).to_have_count(0)
    rows.first.click()
    page.get_by_role("button", name="Next", exact=True).focus()
    for _ in range(12):
        page.keyboard.press("Enter")
    expect(current).to_contain_text("12:20:00")
    expect(current).to_be_in_viewport()
    page.go_back()
    page.reload()
    expect(current).to_contain_text("11:20:00")
    expect(rows).to_have_count(24)
    page.get_by_role("button", name="Clear", exact=True).click()
    page.get_by_role("button", name="1 anomaly").click()
    expect(rows).to_have_text([re.compile("13 signals rose")])


def test_printing_leaves_nothing_out(busy, visit):
    page = visit(busy)
    page.set_viewport_size({"width": 718, "height": 900})  # A4 within its margins
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".chart")).to_have_count(24)
    expect(page.locator(".judged li:visible")).to_have_count(24)
    overflows = "n => n.scrollHeight > n.clientHeight + 1 || n.scrollWidth > n.clientWidth"
    cut = f"nodes => nodes.filter({overflows})"
    assert page.locator(".rows, .plot").evaluate_all(cut) == []


def test_a_limit_on_a_counter_is_drawn_with_the_count(tmp_path, visit):
    (settings := tmp_path / "pump.toml").write_text("[signals.hours]\ncounter = true\nhigh = 40")
    lines = [f"{format_time(START + n * HOUR)},{n}" for n in range(50)]
    page = visit(replayed(tmp_path, ["time,hours", *lines], "--machine", settings))
    page.locator("button.alarm").click()
    count = page.locator(".chart").filter(has_not_text="rate")
    assert "high limit 40" in labels(count)
    assert (START + 41 * HOUR, 41, 41) in drawn(count)
    assert has_colour(count)


def test_codes_are_in_words_and_a_warning_that_escalates_is_one_critical_alarm(tmp_path, visit):
    (settings := tmp_path / "pump.toml").write_text(
        '[signals.fault]\ncodes = { 0 = "no fault", 2310 = "overcurrent" }\nok = [0]\n'
        '[signals.shake]\nwarn_high = 4.5\nhigh = 7.1\ndescription = "Drive end"'
    )
    shake = np.repeat([2, 5, 9, 5, 2], 20)
    lines = [f"{format_time(START + n * MINUTE)},{2310 * (n > 50)},{shake[n]}" for n in range(100)]
    page = visit(replayed(tmp_path, ["time,fault,shake", *lines], "--machine", settings))
    expect(point_at(chart(page, "fault"), 0.8)).to_contain_text("overcurrent (code 2310)")
    assert "overcurrent (code 2310)" in labels(chart(page, "fault"))
    page.locator(".alarm", has_text="critical · limit").click()
    expect(page.locator(".who")).to_contain_text("Drive end")
    expect(page.locator(".signal")).not_to_contain_text("Joined")
    assert {"high warning 4.5", "high limit 7.1"} <= set(labels(chart(page, "shake")))


def test_the_top_says_what_was_left_out_and_a_final_outage_is_drawn(tmp_path, visit):
    lines = [f"{format_time(START + n * HOUR)},{n % 7 if n < 72 else ''},ok" for n in range(241)]
    page = visit(replayed(tmp_path, ["time,flow,note", *lines, *["total,1,"] * 6]))
    for text in ("1 alarm in 10 days", "Skipped 6 rows", 'for want of numbers: "note"'):
        expect(page.get_by_text(text)).to_be_in_viewport()
    expect(page.locator(".answers")).to_contain_text(re.compile(r"(6\d|70)% of the time in alarm"))
    expect(point_at(chart(page, "flow"), 0.9)).to_contain_text("no readings")


def test_a_pump_that_seldom_runs_is_shown_as_not_judged(tmp_path, visit):
    settings = (
        '[detection]\nrunning = { signal = "speed", above = 9 }\n[signals.speed]\n[signals.flow]'
    )
    (tmp_path / "pump.toml").write_text(settings)
    lines = [
        f"{format_time(START + n * MINUTE)},{1400 * (n % 1440 < 120)},{n % 7}" for n in range(4320)
    ]
    page = visit(
        replayed(tmp_path, ["time,speed,flow", *lines], "--machine", tmp_path / "pump.toml")
    )
    expect(page.locator(".judged")).to_contain_text("flow: never judged")


def test_markup_stays_text(tmp_path, visit):
    report = steady([Signal(name=MARKUP, units=MARKUP), "constructor"], 100)
    evidence = {"reasons": [MARKUP], "trace": {MARKUP: [1, 2]}, MARKUP: MARKUP}
    report.add_events([event(START + 50_000, signal=MARKUP, action=MARKUP, evidence=evidence)])
    title = f"</title>$data{MARKUP}"
    page = visit(written(report, tmp_path, title, [MARKUP]), width=360)
    page.locator("button.alarm").click()
    expect(page.locator("h1")).to_have_text(title)
    for place in (".notes li", ".reasons li", ".who b", "figcaption b"):
        expect(page.locator(place).first).to_have_text(MARKUP)
    assert (page.title(), page.locator("img").count()) == (title, 0)
    assert not scrolls_sideways(page)


def test_no_alarms_do_not_pass_for_health_when_learning_never_ended(tmp_path, visit):
    lines = [f"{format_time(START + n * SECOND)},{n % 7}" for n in range(2)]
    page = visit(replayed(tmp_path, ["timestamp,flow", *lines]))
    expect(page.locator(".notice")).to_contain_text("learning")
    expect(chart(page, "flow")).to_be_visible()
    expect(page.locator(".list")).to_contain_text("would have raised none")


def test_a_thousand_signals_come_a_page_at_a_time_with_the_alarmed_first(tmp_path, visit):
    report = steady([f"tag-{n}" for n in range(1000)], 30)
    report.add_events([event(START + 25_000, signal="tag-900")])
    page = visit(written(report, tmp_path))
    names = page.locator("figcaption > b")
    expect(names).to_have_text(["tag-900", *(f"tag-{n}" for n in range(19))])
    page.get_by_role("button", name="Next signals").click()
    expect(names.first).to_have_text("tag-19")
    page.get_by_role("searchbox").fill("TAG-999")
    expect(names).to_have_text(["tag-999"])


def test_a_time_of_slower_polling_is_no_outage(tmp_path, visit):
    seconds = np.r_[0:1800:60, 2400:3000:60, 3000:4000]
    report = Report(machine("flow"), START, START + 3999 * SECOND)
    report.add_readings(Block.from_rows("pump", START + seconds * SECOND, np.ones((1040, 1))))
    points = drawn(chart(visit(written(report, tmp_path)), "flow"))
    assert [time - START for time, least, _ in points if least is None] == [1_740_000, 2_400_000]

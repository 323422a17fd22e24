import numpy as np
import pytest
from playwright.sync_api import expect

from offnorm.config.settings import Limits, Signal
from offnorm.times import DAY, HOUR, SECOND, format_time
from offnorm.web.report import Report
from offnorm_drivers.block import Block
from tests.support.daemon import offnorm
from tests.support.waiting import wait_until
from tests.web.history import MARKUP, START, event, judged, machine
from tests.web.looking import chart, has_colour, point_at, scrolls_sideways

RAISED = START + DAY + 23 * HOUR
EVIDENCE = {
    "reasons": ["20 readings in a row were above the range."],
    "trace": {"flow": [50, None, 51, 61.5]},
    "tree_votes": {"flow": 7},
}


def written(report, folder, title="pump.csv", notes=()):
    report.write(folder / "report.html", title, list(notes))
    return (folder / "report.html").as_uri()


def steady(signals, rows):
    report = Report(machine(*signals), START, START + (rows - 1) * SECOND)
    times = START + np.arange(rows) * SECOND
    report.add_readings(Block.from_rows("pump", times, np.ones((rows, len(signals)))))
    return report


@pytest.fixture(scope="module")
def four_days(tmp_path_factory):
    """A spike in head at a quarter of the way, an alarm on flow, and a gap at three quarters."""
    times = START + np.arange(4 * DAY // SECOND) * SECOND
    values = np.random.default_rng(2).uniform(49, 51, (len(times), 2)).round(1)
    values[times == START + DAY, 0] = 99
    values[(times >= RAISED - 20 * SECOND) & (times < RAISED + 60 * SECOND), 1] = 61.5
    present = abs(times - (START + 3 * DAY)) > 2 * HOUR
    block = Block.from_rows("pump", times[present], values[present])
    flow = Signal(name="flow", units="l/s", limits=Limits(high=70))
    report = Report(machine("head", flow), START, int(times[-1]))
    report.add_readings(block)
    report.observe(judged(block, 45, 55))
    raised = event(RAISED, evidence=EVIDENCE, action="Check the valve.")
    report.add_events([raised, event(RAISED + 70 * SECOND, "cleared")])
    return written(report, tmp_path_factory.mktemp("report"), notes=["2 rows skipped"])


def test_the_overview_shows_spike_gap_and_range_with_colour_only_for_the_alarm(four_days, visit):
    page = visit(four_days)
    expect(page.locator(".tile").first).to_have_text("1alarm in 4 days")
    expect(page.locator(".notes")).to_contain_text("2 rows skipped")
    expect(page.locator(".notice")).to_have_count(0)
    head = chart(page, "head")
    expect(point_at(head, 0.75)).to_contain_text("No readings, 3 Mar 2025 21:59:59 to 4 Mar")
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
        "61.5 l/s50.25 l/s",
        "20 readings in a row were above the range.",
        "tree votesflow: 7",
    ):
        expect(why).to_contain_text(text)
    assert len(why.locator("polyline").get_attribute("points").split()) == 3
    expect(page.locator(".span")).to_have_text("2 Mar 2025 22:58:00 to 23:02:50")
    expect(point_at(chart(page, "flow"), 0.5)).to_contain_text("23:00:25  61.5  expected 45 to 55")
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


def test_it_fits_a_phone(four_days, visit):
    page = visit(four_days, width=360)
    page.locator("button.alarm").click()
    expect(page.locator(".explanation")).to_be_in_viewport()
    wait_until(lambda: 300 < chart(page, "flow").locator("canvas").bounding_box()["width"] < 360)
    assert not scrolls_sideways(page)


def test_markup_stays_text(tmp_path, visit):
    report = steady([Signal(name=MARKUP, units=MARKUP), "constructor"], 100)
    evidence = {"reasons": [MARKUP], "trace": {MARKUP: [1, 2]}, MARKUP: MARKUP}
    report.add_events([event(START + 50_000, signal=MARKUP, action=MARKUP, evidence=evidence)])
    title = f"</title>$data{MARKUP}"
    page = visit(written(report, tmp_path, title, [MARKUP]), width=360)
    page.locator("button.alarm").click()
    expect(page.locator("h1")).to_have_text(title)
    for place in (".notes li", ".explanation li", ".explanation td", "figcaption b"):
        expect(page.locator(place).first).to_have_text(MARKUP)
    assert (page.title(), page.locator("img").count()) == (title, 0)
    assert not scrolls_sideways(page)


@pytest.mark.parametrize("rows", [2, 600])
def test_no_alarms_do_not_pass_for_health_when_learning_never_ended(rows, tmp_path, visit):
    history, report = tmp_path / "pump.csv", tmp_path / "report.html"
    lines = [f"{format_time(START + n * SECOND)},{n % 7}" for n in range(rows)]
    history.write_text("\n".join(["timestamp,flow", *lines]))
    offnorm("replay", history, "--report", report)
    page = visit(report.as_uri())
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

"""Real alarms of each sort, on both pages: what was judged is drawn against what it crossed."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from offnorm.daemon.bands import Bands
from offnorm.times import DAY, MINUTE, parse_time
from offnorm.web.report import Account, Report
from tests.learned.rig import Watch, block, machine, noise
from tests.support.daemon import Daemon
from tests.support.waiting import wait_until
from tests.web.looking import band_at, chart, dashed_levels, drawn, scrolls_sideways, thick_levels
from tests.web.serving import modbus_machine, store, store_alarms, web

START = parse_time("2026-01-04T00:00:00Z")
MINUTES = np.arange(5 * 1440)
FAULT, NOISE = MINUTES >= 6283, noise(len(MINUTES), seed=3)[:, 0] - 50
SPEED = 50 + 20 * np.sin(MINUTES / 4) + 9 * np.sin(MINUTES / 37)
SHOT = np.array([3, 70, 140, 80, 15, 3])[MINUTES % 6]
SHOTS = np.cumsum(np.where(FAULT, 1 / 9, 1 / 6)) // 1

# What the picture is of, the readings, and any settings
SORTS = {
    "step": ("readings", {"x": 50 + 20 * np.sin(MINUTES / 100) + NOISE / 20 + 8 * FAULT}, {}),
    "mean": ("means over", {"x": 50 + NOISE + 1.5 * FAULT}, {}),
    "swing": ("moves", {"x": 9 * np.sin(MINUTES / 71) + NOISE / 20 + FAULT * (MINUTES % 2)}, {}),
    "load": (
        "taken to this load",
        {"x": 2 * SPEED + NOISE / 5 + 8 * FAULT, "speed": SPEED},
        {"conditions": ("speed",)},
    ),
    "peak": (
        "the peak of x",
        {"x": SHOT - 30 * FAULT * (SHOT > 99) + NOISE, "shots": MINUTES // 6},
        {"cycle": "shots"},
    ),
    "length": ("cycle", {"x": SHOTS}, {"cycle": "x"}),
    "share": (
        "share of each cycle",
        {"x": 1.0 * (2 + (NOISE[MINUTES // 10] > 0) + 5 * FAULT > MINUTES % 10)},
        {"cycle": "x"},
    ),
    "rate": ("readings", {"x": np.cumsum(20 + NOISE - 12 * FAULT)}, {"counter": True}),
    "angle": ("readings", {"x": (345 + NOISE + 40 * FAULT) % 360}, {"wraps_at": 360}),
}


@pytest.fixture(scope="module", params=SORTS)
def sort(request):
    words, columns, settings = SORTS[request.param]
    rig = machine(list(columns), 3 * DAY, **settings)
    readings, judged = block(np.column_stack([*columns.values()]), MINUTE, START), []
    events = Watch(rig, START, judged.append).feed(readings)
    return request.param, words, rig, readings, judged, events[:1]


@pytest.fixture(params=["report", "live"])
def url(request, sort, tmp_path):
    _, _, rig, readings, judged, events = sort
    if request.param == "report":
        report = Report(rig, START, int(readings.times[-1]))
        report.add_readings(readings)
        for one in judged:
            report.observe(one)
        report.add_events(events)
        report.write(tmp_path / "report.html", Account("rig.csv", len(MINUTES)))
        yield (tmp_path / "report.html").as_uri()
        return
    signals = modbus_machine(
        "modbus-tcp://127.0.0.1:1", {s.name: "counter = true" * s.counter for s in rig.signals}
    )
    if cycle := rig.detection.cycle:
        signals += f'[detection]\ncycle = "{cycle}"\n'
    gateway = Daemon(tmp_path, {"rig": signals})
    bands = Bands()
    for one in judged:
        bands.add(one)
    store(gateway.data_dir, rig, [readings], [bands.take()])
    store_alarms(gateway.data_dir, [events])
    with web(gateway.config, now=START + 6 * DAY) as url:
        yield url


def test_the_figure_lies_past_a_drawn_bound_and_no_band_holds_the_reading(sort, url, visit):
    name, words, *_, (event,) = sort
    onset, raised = event.evidence["onsets"][0], parse_time(event.time)
    bound = onset["high"] if onset["value"] > onset["high"] else onset["low"]
    page = visit(f"{url}#alarm={event.alarm}", width=360)
    picture, figure = page.locator(".picture"), chart(page, "x").first
    expect(picture).to_contain_text(words)
    shown = [float(text) for text in picture.locator("text").all_text_contents()]
    turned = np.mod([onset["value"], bound], 360 if name == "angle" else np.inf)
    assert shown == pytest.approx(turned * (3600 if name == "rate" else 1), rel=0.01)
    said = [float(number) for number in re.findall(r"-?\d+\.?\d*", onset["reason"])[-2:]]
    assert shown == pytest.approx(said, rel=0.01)
    expect(figure.locator("figcaption")).to_contain_text("/h" * (name == "rate"))
    allowed, bar = (picture.locator(part).bounding_box() for part in ("rect", "path.judged"))
    assert not allowed["y"] < bar["y"] + bar["height"] / 2 < allowed["y"] + allowed["height"]
    assert not scrolls_sideways(page)

    reading = wait_until(lambda: [at[1] for at in drawn(figure) if at[0] == raised], "readings")[0]
    low, high = band_at(figure, raised)
    assert low is None or not low <= reading <= high
    expect(figure.locator(".grain")).to_contain_text(words)
    assert (low is None) == ("no band" in figure.inner_text() or name in ("length", "share"))

    levels = dashed_levels(figure, parse_time(onset["measure"]["time"]))
    if name == "swing":
        assert np.ptp(levels) == pytest.approx(bound)
    else:
        assert levels == pytest.approx([bound])
    if name == "mean":
        assert band_at(figure, drawn(figure)[0][0]) == (None, None)
        *_, before, latest = onset["measure"]["values"]
        turn = raised - onset["measure"]["mean_ms"]
        heard = [value for at, value, _ in drawn(figure) if turn < at <= raised]
        assert np.mean(heard) == pytest.approx(latest, abs=0.01)
        steps = [at for side in (-1, 1) for at in thick_levels(figure, turn + side * MINUTE)]
        assert steps == pytest.approx([before, latest])
    if name in ("length", "share"):
        cycles = [least for at, least, _ in drawn(figure) if at <= raised][-5:]
        assert cycles == pytest.approx(onset["measure"]["values"][-5:], rel=0.01)
    if name == "load":
        later = raised + 2 * MINUTE
        (moved,), speed = dashed_levels(figure, later), SPEED[(later - START) // MINUTE]
        assert bound < 2 * speed < moved < 2 * speed + 12

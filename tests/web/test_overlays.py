"""A press whose force follows its speed and its cycle, until the peak of the cycle grows."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from offnorm.times import SECOND
from offnorm.web.report import Account, Report
from offnorm_drivers.block import Block
from tests.support.daemon import Daemon
from tests.web.history import START, event, machine
from tests.web.looking import chart, scrolls_sideways
from tests.web.serving import modbus_machine, store, store_alarms, web

CYCLE, FAULT = 20, 59_000  # seconds
SECONDS = np.arange(60_000)
TIMES = START + SECONDS * SECOND
SPEED = 10.0 + SECONDS // 7 % 5
FORCE = SPEED + 100 * (SECONDS % CYCLE == 5) * (1 + (SECONDS >= FAULT))
BLOCK = Block.from_rows("pump", TIMES, np.column_stack([FORCE, SPEED, SECONDS // CYCLE]))
PRESS = machine("force", "speed", "shots", conditions=("speed",), cycle="shots")
ALARM = event(int(TIMES[FAULT + 20]), signal="force")

_STROKES = """async figure => {
  const strokes = [];
  const { Path2D: original } = window;
  const plot = window.plots.findLast((plot) => figure.contains(plot.root));
  window.Path2D = class extends original {
    constructor(text) {
      super(text);
      const places = text?.match?.(/[\\d.]+ [\\d.]+/g).map((place) => place.split(" "));
      const value = (place, axis) => Math.round(plot.posToVal(Number(place), axis, true));
      const points = places?.map(([x, y]) => [value(x, "x"), value(y, "y")]);
      if (points) strokes.push([plot.ctx.strokeStyle === "#1668c9", points]);
    }
  };
  plot.redraw();
  await null;
  window.Path2D = original;
  return strokes;
}"""


@pytest.fixture(params=["report", "live"])
def url(request, tmp_path):
    if request.param == "report":
        report = Report(PRESS, int(TIMES[0]), int(TIMES[-1]))
        report.add_readings(BLOCK)
        report.add_events([ALARM])
        report.write(tmp_path / "report.html", Account("press.csv", len(TIMES)))
        yield (tmp_path / "report.html").as_uri()
        return
    signals = modbus_machine("modbus-tcp://127.0.0.1:1", {s.name: "" for s in PRESS.signals})
    detection = '[detection]\nconditions = ["speed"]\ncycle = "shots"\n'
    gateway = Daemon(tmp_path, {"pump": detection + signals})
    store(gateway.data_dir, PRESS, [BLOCK])
    store_alarms(gateway.data_dir, [[ALARM]])
    with web(gateway.config, now=TIMES[-1]) as url:
        yield url


def strokes(page, choice, remark):
    page.get_by_label("Draw against").select_option(label=choice)
    expect(chart(page, "force").locator(".grain")).to_contain_text(remark)
    return chart(page, "force").evaluate(_STROKES)


def test_cycles_and_loads_are_drawn_from_real_readings_with_the_fault_apart(url, visit):
    page = visit(f"{url}#alarm=a1", width=360)
    expect(chart(page, "force")).to_be_visible()
    page.evaluate("""() => {
      window.plots = [];
      const construct = (Original, args) => plots[plots.push(new Original(...args)) - 1];
      uPlot = new Proxy(uPlot, { construct });
    }""")
    cycles = strokes(page, "Cycles overlaid", "cycles: the latest")
    assert {tuple(x for x, _ in points) for _, points in cycles} == {tuple(range(CYCLE))}
    assert {(alarmed, points[5][1] // 100) for alarmed, points in cycles} == {(False, 1), (True, 2)}
    dots = strokes(page, "Against speed", re.compile(r"^[1-9].* readings"))
    assert {force - speed for _, [(speed, force)] in dots} == {0, 100, 200}
    assert all(alarmed for alarmed, [(_, force)] in dots if force > 200)
    assert not scrolls_sideways(page)

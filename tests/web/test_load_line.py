"""The load at which an alarm was raised, as both pages word it."""

import numpy as np
import pytest
from playwright.sync_api import expect

from offnorm.config.load import load_gateway
from offnorm.times import HOUR, MINUTE
from offnorm.web.report import Account, Report
from offnorm_drivers.block import Block
from tests.support.daemon import Daemon
from tests.web.history import MARKUP, START, event, onset
from tests.web.serving import store, store_alarms, web

OVEN = f"""
[sources.air]
url = "mqtt://127.0.0.1:1"
[signals]
flow = {{ topic = "flow" }}
speed = {{ topic = "speed", units = "rpm" }}
energy = {{ topic = "energy", units = "kWh", counter = true }}
recipe = {{ topic = "recipe", words = {{ white = 1, '{MARKUP}' = 2 }} }}
"""
TIMES = START + MINUTE * np.arange(60)
BLOCK = Block.from_rows("pump", TIMES, np.tile([50.0, 1625.5, 7, 2], (60, 1)))
RAISED, LOAD = START + 30 * MINUTE, {"speed": 1625.5, "energy": 40, "recipe": 2}
ALARM = event(RAISED, evidence={"onsets": [onset("flow", RAISED - MINUTE, RAISED, load=LOAD)]})


@pytest.fixture(params=["report", "live", "live, after a change of units"])
def url(request, tmp_path):
    gateway = Daemon(tmp_path, {"pump": OVEN})
    (oven,) = load_gateway(gateway.config).machines
    if request.param == "report":
        report = Report(oven, START, int(TIMES[-1]))
        report.add_readings(BLOCK)
        report.add_events([ALARM])
        report.write(tmp_path / "report.html", Account("oven.csv", len(TIMES)))
        yield (tmp_path / "report.html").as_uri()
        return
    store(gateway.data_dir, oven, [BLOCK])
    store_alarms(gateway.data_dir, [[ALARM]])
    if request.param != "live":
        gateway.write_machine("pump", OVEN.replace("rpm", "Hz"))
        later = Block.from_rows("pump", TIMES + HOUR, np.ones((60, 4)))
        store(gateway.data_dir, load_gateway(gateway.config).machines[0], [later])
    with web(gateway.config, now=START + 2 * HOUR) as url:
        yield url


def test_it_has_the_units_and_the_words_of_each_condition(url, visit):
    page = visit(f"{url}#alarm=a1")
    expect(page.locator(".signal")).to_contain_text(
        f"Loadspeed 1625.5 rpm, energy 40 kW, recipe {MARKUP} (2)"
    )

from urllib.parse import urlsplit

import numpy as np
from playwright.sync_api import expect

from offnorm.store.state import StateStore
from offnorm.times import DAY, MINUTE
from offnorm_drivers.block import Block
from offnorm_drivers.simulator.machines import FAN, SimulatedMachine
from offnorm_drivers.simulator.server import Server
from tests.support.daemon import Daemon
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import free_port, wait_until
from tests.web.history import MARKUP, START, machine
from tests.web.looking import chart, has_colour, point_at, scrolls_sideways
from tests.web.serving import modbus_machine, store, web

QUICK_COMMITS = '[storage]\ncommit_every = "1s"\n'


def refreshing_until(page, condition, what):
    """Skips the page's waits between refreshes."""

    def refreshed():
        page.clock.fast_forward(2500)
        page.wait_for_timeout(150)
        return condition()

    wait_until(refreshed, what, timeout=60)


def soon_says(page, selector, text):
    refreshing_until(
        page, lambda: text in " ".join(page.locator(selector).all_text_contents()), text
    )


def test_the_page_follows_a_gateway_through_an_alarm_a_shelf_a_reload_and_its_death(
    tmp_path, visit
):
    fan = SimulatedMachine(FAN, seed=1)
    signals = {"speed": f"units = '{MARKUP}'", "current": "", "vibration": "high = 4.5"}
    with Server({1: fan.unit}) as plc:
        machines = {
            "fan": modbus_machine(plc.url, signals),
            "mixer": modbus_machine(f"modbus-tcp://127.0.0.1:{free_port()}", {"torque": ""}),
        }
        with Daemon(tmp_path, machines, QUICK_COMMITS) as daemon, web(daemon.config) as url:
            page = visit(url)
            page.locator(".machine-row", has_text="mixer").click()
            soon_says(page, ".machine .attention", "plc: ")
            page.locator(".machine-row", has_text="fan").click()
            soon_says(page, ".machine", "3 learning")
            expect(chart(page, "speed").locator("figcaption")).to_contain_text(MARKUP)
            expect(page.locator(".banner")).to_be_hidden()
            assert not has_colour(chart(page, "vibration"))

            fan.inject("vibration", 5)
            soon_says(page, ".active", "critical · limit")
            refreshing_until(page, lambda: has_colour(chart(page, "vibration")), "the alarm's mark")
            page.locator(".active .critical").first.click()
            expect(page.locator(".explanation")).to_contain_text("Readings in a row above")
            expect(page.locator(".explanation")).to_contain_text("still active")
            expect(page.locator("figcaption > b").first).to_have_text("vibration")
            expect(page.locator(".bar i.critical")).to_have_count(1)
            alarm = page.locator(".explanation code").inner_text()
            daemon.run("ack", alarm, "--verdict", "false")
            daemon.run("out-of-service", "mixer", "--reason", "overhaul")
            daemon.run("shelve", "fan", "speed", "--for", "1h", "--reason", "tuning")
            soon_says(page, ".machine", "speed is shelved, limits too, until")
            expect(page.locator(".active")).to_contain_text("found false")
            expect(page.locator(".explanation")).to_contain_text("Verdictfound false")
            expect(page.locator(".machine-row", has_text="mixer")).to_contain_text("Out of service")
            expect(page.locator(".tile.warning", has_text="out of service")).to_be_visible()
            page.get_by_role("button", name="Close").click()

            daemon.run("shelve", "fan", "--for", "2h", "--reason", MARKUP)
            soon_says(page, ".machine-row", "Shelved until")
            expect(page.locator(".journal")).to_contain_text(MARKUP)
            assert page.locator("img").count() == 0
            page.set_viewport_size({"width": 360, "height": 700})
            assert not scrolls_sideways(page)

            daemon.write_machine("fan", modbus_machine(plc.url, signals | {"spare": ""}))
            soon_says(page, ".notice", "The daemon runs another config than is on disk")
            daemon.reload()
            soon_says(page, "figcaption > b", "spare")

            place = page.url
            daemon.kill()
            soon_says(page, ".banner", "The daemon is down")
            expect(page.locator(".banner")).to_be_in_viewport()
            expect(page.locator(".active")).to_contain_text("critical · limit")
            expect(page.locator(".machine-row", has_text="fan")).to_contain_text("unknown")
            assert page.title().startswith("The daemon is down")
            daemon.start()
            refreshing_until(page, page.locator(".banner").is_hidden, "the daemon's return")
            assert page.url == place
            expect(page.locator(".machine h3")).to_have_text("fan")


def test_an_alarm_under_a_shelf_is_in_the_journal_and_a_new_one_comes_forward(tmp_path, visit):
    """Also, the broker takes the gateway's login but no message."""
    fan = SimulatedMachine(FAN, seed=1)
    spares = "".join(f"[signals.s{n}]\naddress = 0\n" for n in range(39))
    last = "[signals.vibration]\naddress = 4\ntype = 'float32'\nhigh = 4.5\n"
    with Server({1: fan.unit}) as plc, Mosquitto(tmp_path, acl="topic read #\n") as broker:
        machines = {"fan": modbus_machine(plc.url, {}) + spares + last}
        gateway = f'{QUICK_COMMITS}[uplink]\nurl = "{broker.url}"\n'
        with Daemon(tmp_path, machines, gateway) as daemon, web(daemon.config) as url:
            page = visit(url)
            soon_says(page, ".tile.warning", "unwell")
            expect(page.locator("h1")).to_have_text("hall-a: degraded")
            assert page.title().startswith("degraded")
            expect(page.locator("figcaption > b").first).to_have_text("s0")

            daemon.run("shelve", "fan", "--for", "2h", "--limits", "--reason", "test")
            fan.inject("vibration", 5)
            soon_says(page, ".chart:first-child", "vibration")
            fan.repair()
            soon_says(page, ".journal", "cleared under a shelf")
            page.locator(".entry", has_text="raised under a shelf").click()
            expect(page.locator(".reasons")).to_contain_text("above")
            assert float(page.locator(".signal dd b").inner_text()) > 4.5
            lead_up = page.locator(".picture").get_attribute("title").split(", ")
            assert float(lead_up[0]) < 4.5 < float(lead_up[-1])


def test_two_weeks_arrive_in_portions_and_a_lost_server_is_announced(tmp_path, visit):
    gateway = Daemon(tmp_path, {"pump": modbus_machine("modbus-tcp://127.0.0.1:1", {"flow": ""})})
    now = START
    times = np.arange(now - 13 * DAY, now, MINUTE)
    values = np.where(abs(times - (now - 7 * DAY)) < DAY, 70.0, 50.0)
    store(gateway.data_dir, machine("flow"), [Block.from_rows("pump", times, values[:, None])])
    StateStore(gateway.data_dir).close()
    with web(gateway.config, now=now) as url:
        page = visit(url)
        flow = chart(page, "flow")
        expect(flow).to_be_visible()
        page.get_by_role("button", name="14 d", exact=True).click()
        wait_until(lambda: point_at(flow, 0.97).locator("b").all_inner_texts() == ["50"])
        expect(point_at(flow, 0.5).locator("b")).to_have_text("70")
        expect(point_at(flow, 0.03)).to_contain_text("no readings")
    soon_says(page, ".banner", "This page is out of date")
    with web(gateway.config, urlsplit(url).port) as url:
        soon_says(page, ".banner", "new at each start")
        page.goto(url)
        soon_says(page, ".banner", "The daemon is down")
        page.route("**/api/overview*", lambda route: None)  # a link that swallows requests
        soon_says(page, ".banner", "This page is out of date")

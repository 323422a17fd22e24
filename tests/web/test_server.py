import json
from contextlib import closing
from http.client import HTTPConnection
from threading import Thread

import numpy as np
import pytest
from msgspec.structs import replace

from offnorm.store.state import StateStore
from offnorm.web.live import LiveView
from offnorm.web.server import WebServer
from offnorm_drivers.block import Block
from tests.support.daemon import Daemon, offnorm
from tests.web.history import START, event, machine, record
from tests.web.serving import modbus_machine, store

CHARTS = f"/api/charts?machine=pump&since={START}&until={START + 1000}"


@pytest.fixture
def gateway(tmp_path):
    """Its daemon is never started."""
    pump = modbus_machine("modbus-tcp://127.0.0.1:1", {"flow": "high = 70"})
    return Daemon(tmp_path, {"pump": pump})


@pytest.fixture
def server(gateway):
    with WebServer(LiveView(gateway.config), 0) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def request(server, path, method="GET", token=None, **headers):
    path = f"/{server.token if token is None else token}{path}"
    with closing(HTTPConnection(*server.server_address, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def store_one_reading(gateway):
    block = Block.from_rows("pump", np.array([START]), np.array([[5.0]]))
    store(gateway.data_dir, machine("flow"), [block])


def test_it_answers_only_gets_addressed_to_loopback_from_its_own_page(server):
    assert server.server_address[0] == "127.0.0.1"
    for host in ("localhost", "LOCALHOST:9000", "127.0.0.1:8765", "[::1]:80"):
        assert request(server, "/", Host=host)[0] == 200
    for host in ("plant.example", "localhost.plant.example", "127.0.0.1.example:8765", ""):
        assert request(server, "/", Host=host)[0] == 403
        assert request(server, "/api/overview", Host=host)[0] == 403
    assert request(server, "/api/overview", **{"Sec-Fetch-Site": "cross-site"})[0] == 403
    for method in ("POST", "PUT", "DELETE"):
        assert request(server, "/api/overview", method)[0] == 501
    assert request(server, "/../gateway.toml")[0] == 404
    policy = request(server, "/")[2]["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    assert "unsafe" not in policy


def test_it_answers_nothing_without_its_token_which_is_never_logged(gateway, server, caplog):
    caplog.set_level("DEBUG")
    for token, path in [("", ""), ("api", "/overview"), (server.token[:-1], "/api/overview")]:
        status, text, _ = request(server, path, token=token)
        assert (status, text.startswith("open the address")) == (403, True)
    assert request(server, "")[2]["Location"] == f"/{server.token}/"
    assert "GET /TOKEN" in caplog.text
    with WebServer(LiveView(gateway.config), 0) as second:
        assert second.token != server.token


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("&signal=flow", "give step once"),
        ("&signal=flow&step=1e3", "step must be a whole number"),
        ("&signal=flow&step=0", "1 to 5000 steps"),
        ("&signal=flwo&step=1", 'pump has no signal "flwo"'),
        ("&step=1" + "&signal=flow" * 23, "1 to 22 signals"),
    ],
)
def test_a_bad_question_is_told_the_cause(gateway, server, query, cause):
    store_one_reading(gateway)
    status, text, _ = request(server, CHARTS + query)
    assert status == 400
    assert cause in text


def test_before_the_first_run_it_explains_and_creates_nothing(gateway, server):
    overview = json.loads(request(server, "/api/overview")[1])
    assert "not running" in overview["down"]
    assert "state.db does not exist yet" in overview["notices"][0]
    assert [each["name"] for each in overview["machines"]] == ["pump"]
    status, text, _ = request(server, f"{CHARTS}&signal=flow&step=1")
    assert (status, "readings.db does not exist yet" in text) == (503, True)
    assert not gateway.data_dir.exists()


def test_a_broken_machine_file_costs_only_the_limits(gateway):
    store_one_reading(gateway)
    assert LiveView(gateway.config).captions("pump")[0].limits == {"high": 70}
    gateway.write_machine("pump", "[signals")
    view = LiveView(gateway.config)
    overview = view.overview(None)
    assert "pump.toml" in overview.notices[0]
    assert [each.name for each in overview.machines] == ["pump"]
    assert view.captions("pump")[0].limits == {}
    assert view.charts("pump", START, START + 1000, 1, ["flow"]).pieces[0][1].max == [5]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("/api/signals?machine=fan", '"former":false'),
        ("/api/find?text=belt", '["fan"]'),
        (f"{CHARTS.replace('pump', 'fan')}&step=1&signal=belt", '"pieces"'),
    ],
)
def test_the_first_question_after_an_edit_sees_it(gateway, server, question, answer):
    block = Block.from_rows("fan", np.array([START]), np.array([[5.0]]))
    store(gateway.data_dir, machine("flow", name="fan"), [block])
    signals = {"flow": "", "belt": ""}
    gateway.write_machine("fan", modbus_machine("modbus-tcp://127.0.0.1:2", signals))
    assert answer in request(server, question)[1]


def test_a_port_in_use_names_the_option(gateway, server):
    done = offnorm("web", "--config", gateway.config, "--port", server.server_port, check=False)
    assert done.returncode == 1
    assert "choose another with --port" in done.stderr


def test_chatter_under_a_shelf_comes_in_pages_with_nothing_lost(gateway):
    raises = [event(START + n // 3 * 1000, alarm=f"a{n}") for n in range(500)]
    gateway.data_dir.mkdir()
    with closing(StateStore(gateway.data_dir)) as state:
        state.commit(alarms=[replace(record([one]), shelved=True) for one in raises])
    view, pages, until = LiveView(gateway.config), [], START * 2
    while until:
        journal = view.overview(None, until).journal
        pages.append([entry.alarm for entry in journal.entries])
        until = journal.older
    assert max(map(len, pages)) <= 200
    assert [alarm for page in pages for alarm in page] == [one.alarm for one in raises[::-1]]

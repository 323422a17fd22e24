import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from offnorm import demo
from tests.e2e.plant import story
from tests.support.daemon import offnorm
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import free_port

CHECKOUT = Path(__file__).parents[2]


def test_the_demo_sends_one_alarm_to_a_broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        heard = broker.record("offnorm/#")
        output = offnorm("demo", "--broker", broker.url).stdout
        assert story(heard.json("+/+/+/event")) == [("anomaly", "raised"), ("anomaly", "cleared")]
        assert "MGTree" in heard.json("+/+/+/event")[0]["evidence"]["reasons"][0]
    assert "vibration is" in output
    assert not re.search("MGTree|WTM|median", output)
    kept, sent = re.search(r"gateway: ([\d,]+)\nMessages sent upstream: (\d+)", output).groups()
    assert int(kept.replace(",", "")) > 20 * int(sent)


def test_the_tally_accounts_for_an_update_that_was_not_shown():
    status = SimpleNamespace(counts={"readings_stored": 9}, uplink=None)
    events = [SimpleNamespace(event=name) for name in ("raised", "updated", "cleared")]
    assert "upstream: 1 raised, 1 updated, 1 cleared" in demo._tally(status, events)


def test_the_demo_says_when_the_broker_cannot_be_reached():
    done = offnorm("demo", "--broker", f"mqtt://127.0.0.1:{free_port()}", check=False)
    assert (done.returncode, "refused" in done.stderr) == (1, True)


@pytest.mark.timeout(400)
def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True)

    run(sys.executable, "-m", "build", "--outdir", tmp_path, CHECKOUT)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-compile", wheel)
    output = run(tmp_path / "env/bin/offnorm", "demo").stdout
    assert re.search(r"RAISED anomaly on pump-1.*CLEARED anomaly on pump-1", output, re.DOTALL)

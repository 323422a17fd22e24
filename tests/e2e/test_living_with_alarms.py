"""The commands of the manual's page, as printed there, against real Mosquitto."""

import json
import re
import shlex

from offnorm_drivers.simulator.machines import PUMP, SimulatedMachine
from offnorm_drivers.simulator.server import Server
from tests.e2e.plant import learning_machine, states, uplink, wait_polls, wait_watching
from tests.support.daemon import Daemon, offnorm
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.contract import DOCS, check_messages, validator

PAGE = (DOCS / "living-with-alarms.md").read_text()
HOURS = '[signals.hours]\nformula = "speed * 0 + 4000"\ndetect = false\nwarn_high = 5000\n'


class Reader:
    def __init__(self, daemon, broker, folder):
        self.daemon, self.broker, self.folder = daemon, broker, folder
        self.heard = broker.record("offnorm/+/+/+", "offnorm/+/status", "offnorm/+/result")

    def follow(self, start, *more, alarm="", at_desk=False):
        """Runs the page's first command that starts so."""
        line = re.search(rf"offnorm ({re.escape(start)}[^`>\n]*)", PAGE)[1]
        line = re.sub(r"pump-1-\w+-6", alarm, line)
        words = shlex.split(line.replace("mqtts://scada.example", self.broker.url))
        if at_desk:
            words += ["--broker", self.broker.url, "--gateway", "hall-a"]
        elif "--broker" not in words:
            words += ["--config", self.daemon.config]
        return offnorm(*words, *more, cwd=self.folder).stdout

    def events(self, name):
        events = {event["id"]: event for event in self.heard.json("offnorm/hall-a/pump-1/event")}
        return [event for event in events.values() if event["event"] == name]

    def wait_for(self, name, count):
        return wait_until(lambda: self.events(name)[count - 1 :], f"{count} {name}", 90)[0]

    def state(self, machine="pump-1"):
        return self.heard.json(f"offnorm/hall-a/{machine}/state")[-1]


def test_a_false_alarm_an_overhaul_a_review_and_a_replacement(tmp_path):
    pump = SimulatedMachine(PUMP, seed=1)
    with Mosquitto(tmp_path) as broker, Server({1: pump.unit}, "tcp") as plc:
        machines = {"pump-1": learning_machine(plc.url, pump) + HOURS}
        old = Daemon(tmp_path / "old", machines, uplink(broker.url) + "accept_orders = true\n")
        reader = Reader(old, broker, tmp_path)
        with old:
            a_false_alarm(reader, pump)
            an_overhaul(reader, pump)
            a_review(reader)
            reader.follow("backup")
            old.run("test-alarm", "pump-1")
            reader.wait_for("raised", 2)
            old.stop()
        reader.daemon = Daemon(tmp_path / "new", {})
        a_replacement(reader, pump)
        for message in reader.heard.messages:
            validator(message.topic.rpartition("/")[2]).validate(json.loads(message.payload))


def a_false_alarm(reader, pump):
    wait_watching(reader.daemon)
    wait_polls(pump, 150)
    pump.inject("vibration", 1.5)
    alarm = reader.wait_for("raised", 1)["alarm"]
    assert check_messages(reader.heard.messages) == {"event", "state", "status"}  # also as 0.1.0's
    assert alarm in reader.follow("alarms --active")
    assert len(reader.follow("export", alarm=alarm).splitlines()) > 150
    reader.follow("ack", alarm=alarm, at_desk=True)
    assert "normal too" in reader.follow("accept", alarm=alarm, at_desk=True)
    assert reader.wait_for("cleared", 1)["verdict"] == "false"
    wait_polls(pump, 100)
    pump.repair()
    reader.follow("shelve", at_desk=True)
    wait_until(lambda: "hours" in reader.state()["shelved_signals"])
    wait_polls(pump, 100)
    assert len(reader.events("raised")) == 1


def an_overhaul(reader, pump):
    reader.follow("out-of-service", at_desk=True)
    reader.daemon.kill()
    reader.daemon.start()
    pump.inject("vibration", 50)
    wait_polls(pump, 50)
    assert reader.state()["unwatched"]["stale"] == len(PUMP) + 1
    assert "pump-1 is out of service" in offnorm("fleet", "--broker", reader.broker.url).stdout
    pump.repair()
    wait_polls(pump, 10)
    reader.follow("in-service")
    answer = reader.follow("relearn pump-1 --last", at_desk=True)
    assert "is watching" in answer
    assert "out of service, and are left out" in answer
    assert set(states(reader.daemon).values()) == {"watching"}
    assert len(reader.events("raised")) == 1


def a_review(reader):
    wait_until(
        lambda: [line["false"] for line in reader.state("_gateway")["month"]["lines"]] == [1]
    )
    assert re.search(r"hall-a +pump-1 +vibration .* 100% of 1", reader.follow("fleet --summary"))
    assert re.search(r"pump-1 +vibration .* 100% of 1", reader.follow("alarms --summary"))
    assert "New impeller" in reader.follow("alarms --journal")


def a_replacement(reader, pump):
    reader.follow("restore")
    with reader.daemon as new:
        assert "learning" not in states(new).values()
        assert (
            reader.wait_for("cleared", 2)["kind"] == "test"
        )  # which the old gateway left standing
        wait_polls(pump, 50)
        pump.inject("vibration", 10)
        assert reader.wait_for("raised", 3)["kind"] == "anomaly"
        assert new.json("status")["alarms"] == []
    sent = [(event["id"], event["seq"]) for event in reader.heard.json("offnorm/+/pump-1/event")]
    assert len({seq for _, seq in sent}) == len({name for name, _ in sent}) == len(set(sent))

"""The installed daemon, from a Modbus register to a control room that speaks JSON and Sparkplug."""

import json
from contextlib import ExitStack

from offnorm_drivers.simulator.machines import PUMP, SimulatedMachine
from offnorm_drivers.simulator.server import Server
from tests.e2e.plant import modbus_source
from tests.support.daemon import Daemon, offnorm
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import EVENTS, STATUS, latest
from tests.uplink.contract import check_messages, example
from tests.uplink.tahu import Host

STATE, ORDER, RESULT = "offnorm/hall-a/pump/state", "offnorm/hall-a/order", "offnorm/hall-a/result"
UPLINK = """
[uplink]
url = "{url}"
username = "hall-a"
password_file = "{password}"
accept_orders = true
[uplink.sparkplug]
group = "plant-1"
primary_host = "scada-1"
"""


def test_the_life_of_an_alarm_across_a_broker_restart_and_a_daemon_restart(tmp_path, tahu):
    pump = SimulatedMachine(PUMP, seed=1)
    password = tmp_path / "password"
    password.write_text("secret")
    password.chmod(0o600)
    with ExitStack() as stack:
        mosquitto = stack.enter_context(
            Mosquitto(
                tmp_path,
                persistence=True,
                acl=example("acl"),
                passwords={"hall-a": "secret", "scada": "secret"},
                config="queue_qos0_messages true",  # so that the host misses nothing on a restart
            )
        )
        scada, host = mosquitto.record("offnorm/#", lasting=True), Host(mosquitto, tahu)
        mosquitto.publish("spBv1.0/STATE/scada-1", {"online": True, "timestamp": 1}, retain=True)
        plc = stack.enter_context(Server({1: pump.unit}, "tcp"))
        machine = modbus_source(plc.url, poll="100ms") + (
            '[signals.speed]\naddress = 0\ntype = "float32"\nhigh = 1600\ndetect = false\n'
        )
        uplink = UPLINK.format(url=mosquitto.url, password=password)
        daemon = stack.enter_context(Daemon(tmp_path, {"pump": machine}, uplink))

        def events():
            return list({event["id"]: event for event in scada.json(EVENTS)}.values())

        def both_show(story, active, acknowledged=False, shelved=False):
            def in_json():
                state = latest(scada, STATE)
                flags = [(bool(a["acknowledged"]), a["shelved"]) for a in state.get("alarms", ())]
                told = [event["event"] for event in events()]
                wanted = (story, len(story), [(acknowledged, shelved)] * active)
                return (told, state.get("seq"), flags) == wanted

            def in_sparkplug():
                tags = host.tags("pump")
                names = ("Active", "Acknowledged", "Shelved")
                return [tags.get(f"Alarms/limit/{name}") for name in names]

            wait_until(in_json, f"{story} in JSON")
            wait_until(lambda: in_sparkplug() == [active, acknowledged, shelved], "Sparkplug")

        def order(**fields):
            answered = len(scada.json(RESULT))
            scada.publish(ORDER, {"by": "ana", **fields})
            return wait_until(lambda: scada.json(RESULT)[answered:], "the answer")[0]

        both_show([], active=False)
        pump.inject("speed", 300)
        both_show(story := ["raised"], active=True)
        alarm = events()[0]["alarm"]
        assert host.tags("pump")["Alarms/limit/Id"] == alarm

        mosquitto.stop()
        wait_until(lambda: not daemon.status().uplink.connected, "the outage")
        daemon.run("ack", alarm)
        mosquitto.start()
        both_show(story := [*story, "acknowledged"], active=True, acknowledged=True)
        assert host.heard("NBIRTH")[-1].values["bdSeq"] == 1
        assert any(h.historical for h in host.heard("DDATA") if "Event Seq" in h.values)

        shelve = {"action": "shelve", "machine": "pump", "duration_ms": 3_600_000, "limits": True}
        assert order(id="1", reason="New bearing", **shelve)["ok"]
        both_show(story := [*story, "shelved"], active=True, acknowledged=True, shelved=True)
        assert (events()[-1]["by"], events()[-1]["reason"]) == ("ana", "New bearing")
        wait_until(lambda: "pump" in latest(scada)["shelved"], "the shelf in the heartbeat")

        daemon.kill()
        wait_until(lambda: latest(scada)["reason"] == "lost" and not host.tags(), "the wills")
        daemon.start()
        both_show(story, active=True, acknowledged=True, shelved=True)
        wait_until(lambda: latest(scada)["online"], "the heartbeat")
        login = ["--username", "scada", "--password-file", password]
        report = json.loads(offnorm("fleet", "--broker", mosquitto.url, "--json", *login).stdout)
        (listed,) = report["gateways"]
        assert (listed["online"], listed["problems"]) == (True, [])
        assert [a["alarm"] for a in listed["alarms"]] == [alarm]

        assert order(id="2", action="unshelve", machine="pump")["ok"]
        both_show(story := [*story, "unshelved"], active=True, acknowledged=True)
        assert order(id="1", **shelve)["repeated"]
        assert not order(id="3", action="ack", alarm="no-such")["ok"]

        pump.repair()
        both_show([*story, "cleared"], active=False)
        daemon.stop()
        wait_until(lambda: latest(scada)["reason"] == "stopped" and not host.tags(), "the goodbye")

        assert [event["id"] for event in events()] == [event.id for event in daemon.committed()]
        assert {event["alarm"] for event in events()} == {alarm}
        assert not any(status["twins"] for status in scada.json(STATUS))
        assert check_messages(scada.messages) == {"event", "state", "status", "order", "result"}
        host.check_rules()

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm.alarms.events import OutOfService, Shelf
from offnorm.config.settings import Sparkplug
from offnorm.store.state import StateStore
from offnorm.times import parse_time
from offnorm.uplink.sparkplug import picture
from offnorm.uplink.sparkplug.node import EdgeNode
from offnorm.uplink.vitals import LatestVitals
from offnorm_drivers.sparkplug import codec
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import TIME, alarm, now, retained

PLANT = Sparkplug(group="plant-1")
HOSTED = Sparkplug(group="plant-1", primary_host="scada")
HOST_STATE = "spBv1.0/STATE/scada"


def born(mosquitto, gateways, host, **broker):
    gateway = gateways(mosquitto.broker(**broker), sparkplug=PLANT).start()
    host.wait_for("DBIRTH", 2)
    return gateway


def test_births_declare_current_values_and_a_stop_is_a_death(mosquitto, gateways, host):
    gateway = gateways(mosquitto.broker(), sparkplug=PLANT)
    gateway.set_state("pump-1", alarm())
    gateway.start()
    host.wait_for("DBIRTH", 2)
    assert [(heard.kind, heard.device) for heard in host.heard()[:3]] == [
        ("NBIRTH", None),
        ("DBIRTH", "pump-1"),
        ("DBIRTH", "fan-2"),
    ]
    node, pump = host.tags(), host.tags("pump-1")
    assert (node["bdSeq"], node["Node Control/Rebirth"]) == (0, False)
    assert not any("alias" in metric for metric in host.heard()[0].payload["metrics"])
    assert (node["Alarms/Active"], node["Signals/watching"]) == (1, 4)
    assert node["Properties/Version"] == "1.2.3"
    assert (pump["Alarms/limit/Active"], pump["Alarms/limit/Id"]) == (True, "a1")
    assert (pump["Alarms/limit/Since"], pump["Alarms/drift/Since"]) == (parse_time(TIME), None)
    assert pump["Alarms/Severity"] == "critical"
    gateway.stop()
    host.wait_for("NDEATH", 2)  # its own, and the will, which it may not cancel
    assert [death.values for death in host.heard("NDEATH")] == [{"bdSeq": 0}] * 2
    assert not retained(mosquitto, "spBv1.0/#")
    host.check_rules()


def test_every_change_is_sent_alone_and_seq_wraps(mosquitto, gateways, host):
    gateway = born(mosquitto, gateways, host)
    for _ in range(70):
        gateway.set_state("pump-1", alarm())
        gateway.set_state("pump-1")
    host.wait_for("DDATA", 140)
    data = host.heard("DDATA")
    assert [heard.values["Alarms/limit/Active"] for heard in data] == [True, False] * 70
    assert not any(name.startswith("Signals") for heard in data for name in heard.values)
    assert len(host.heard()) > 256
    host.check_rules()


def test_codes_maintenance_and_unseen_alarms_show(mosquitto, gateways, host):
    gateway = born(mosquitto, gateways, host)
    shelves = {"hours": Shelf(until=TIME, limits=True, by="ana", reason="")}
    gateway.set_state(
        "pump-1", alarm(kind="code"), shelved_signals=shelves, unacknowledged=(alarm(),)
    )
    gateway.set_state("fan-2", out_of_service=OutOfService(since=TIME, by="ana", reason=""))
    wait_until(
        lambda: host.tags("fan-2")["Out Of Service"] and host.tags()["Health/Out Of Service"]
    )
    pump = host.tags("pump-1")
    assert (pump["Alarms/code/Active"], pump["Alarms/limit/Active"]) == (True, False)
    assert (pump["Shelved"], pump["Shelved Signals"]) == (False, "hours")
    assert pump["Alarms/Cleared Unacknowledged"] == 1
    host.check_rules()


def test_shelves_and_health_show(mosquitto, gateways, host):
    gateway = born(mosquitto, gateways, host)
    shelf = Shelf(until=TIME, limits=True, by="ana", reason="")
    gateway.set_state("pump-1", alarm(shelved=True), shelf=shelf)
    gateway.set_state("_gateway", alarm("_gateway", kind="gateway"))
    gateway.set_vitals(signals={"pump-1": {"watching": 3}, "fan-2": {"watching": 1, "bad": 1}})
    wait_until(lambda: host.tags("fan-2")["Signals/bad"] == 1)
    pump = host.tags("pump-1")
    assert (pump["Shelved Until"], pump["Alarms/limit/Shelved"]) == (parse_time(TIME), True)
    assert (pump["Alarms/Active"], host.tags()["Alarms/gateway/Active"]) == (0, True)
    assert not any(heard.device == "_gateway" for heard in host.heard())


def test_each_connection_has_the_next_bdseq_in_its_will_and_birth(mosquitto, link, gateways, host):
    born(mosquitto, gateways, host, port=link.port)
    for count in (1, 2):
        link.cut()
        assert host.wait_for("NDEATH", count).values["bdSeq"] == count - 1
        assert host.wait_for("NBIRTH", count + 1).values["bdSeq"] == count
    host.check_rules()


def test_bdseq_wraps_after_255(tmp_path, tahu):
    node = EdgeNode("hall-a", PLANT, LatestVitals(), now, StateStore(tmp_path))
    wills = [node.will().payload for _ in range(257)]
    assert [tahu.decode(will)["metrics"][0]["value"] for will in wills[-2:]] == [255, 0]


def test_rebirth_repeats_every_birth_with_the_same_bdseq(mosquitto, gateways, host):
    host.ask_for_rebirth(retain=True)
    gateway = born(mosquitto, gateways, host)
    mosquitto.publish("spBv1.0/plant-1/NCMD/hall-a", b"\xff\xff\xff", b"{}")
    wait_until(lambda: gateway.count("sparkplug_messages_refused") == 3)
    assert len(host.heard("NBIRTH")) == 1
    host.ask_for_rebirth()
    host.wait_for("DBIRTH", 4)
    assert [birth.values["bdSeq"] for birth in host.heard("NBIRTH")] == [0, 0]
    assert not host.heard("NDEATH")
    host.check_rules()


def test_a_lost_machine_dies_after_its_alarm_and_is_born_again(mosquitto, gateways, host):
    gateway = born(mosquitto, gateways, host)
    gateway.set_vitals(signals={"pump-1": {"stale": 3}, "fan-2": {"watching": 1, "stale": 1}})
    gateway.set_state("fan-2", alarm("fan-2", kind="no_data"))
    gateway.set_state("pump-1", alarm(kind="no_data"))
    assert host.wait_for("DDEATH").device == "pump-1"
    assert host.heard("DDATA")[-1].values["Alarms/no_data/Active"] is True
    wait_until(lambda: host.tags()["Health/Lost Machines"] == 1)
    gateway.set_vitals(signals={"pump-1": {"watching": 3}, "fan-2": {"watching": 2}})
    gateway.set_state("pump-1")
    assert host.wait_for("DBIRTH", 3).device == "pump-1"
    assert len(host.heard("DDEATH")) == 1
    host.check_rules()


def test_added_and_removed_machines(mosquitto, gateways, host):
    gateway = born(mosquitto, gateways, host)
    gateway.set_state("press-3")
    gateway.uplink.remove_machine("fan-2")
    assert host.wait_for("DDEATH").device == "fan-2"
    assert host.heard("DBIRTH")[-1].device == "press-3"
    host.check_rules()


def test_the_primary_host_is_awaited_and_what_it_missed_is_historical(mosquitto, gateways, host):
    def announce(online, timestamp):
        mosquitto.publish(HOST_STATE, {"online": online, "timestamp": timestamp}, retain=True)

    announce(False, 5)
    gateway = gateways(mosquitto.broker(), sparkplug=HOSTED).start()
    wait_until(lambda: 'waiting for the primary host "scada"' in gateway.problems())
    assert not host.heard()
    announce(True, 100)
    host.wait_for("DBIRTH", 2)
    wait_until(lambda: gateway.problems() == "")

    announce(False, 99)
    mosquitto.publish(HOST_STATE, "OFFLINE")
    wait_until(lambda: gateway.count("sparkplug_messages_refused"))
    gateway.set_state("fan-2", alarm("fan-2"))
    host.wait_for("DDATA")
    assert not host.heard("NDEATH")

    announce(False, 100)
    host.wait_for("NDEATH")
    gateway.set_state("pump-1", alarm())
    gateway.set_state("pump-1")
    gateway.emit()
    gateway.wait_drained()  # the JSON side does not wait for the host
    announce(True, 200)
    assert host.wait_for("NBIRTH", 2).values["bdSeq"] == 1
    host.wait_for("DDATA", 3)
    replayed = [heard for heard in host.heard("DDATA") if heard.historical]
    assert [heard.values["Alarms/limit/Active"] for heard in replayed] == [True, False]
    assert host.tags("pump-1")["Alarms/limit/Active"] is False
    host.check_rules()


def test_history_is_bounded_and_its_loss_counted(mosquitto, gateways, host, monkeypatch):
    monkeypatch.setattr(picture, "KEPT_CHANGES", 10)
    gateway = gateways(mosquitto.broker(), sparkplug=PLANT)
    for n in range(50):
        gateway.set_state("pump-1", alarm(alarm=f"a{n}"))
    gateway.start()
    assert host.wait_for("DDATA", 10).values == {"Alarms/limit/Id": "a49"}
    assert gateway.count("sparkplug_changes_dropped") >= 40


@given(st.binary())
def test_no_bytes_break_the_command_decoder(payload):
    assert codec.asks_for_rebirth(payload) is False


def test_protobuf_is_needed_only_with_sparkplug():
    program = """
import sys
from types import SimpleNamespace
sys.modules["google.protobuf"] = None
from offnorm.config.settings import Sparkplug, UplinkSettings
from offnorm.errors import InputError
from offnorm.uplink.uplink import Uplink
from offnorm_drivers.broker.settings import Broker
for sparkplug in None, Sparkplug(group="plant-1"):
    settings = UplinkSettings(broker=Broker(host="127.0.0.1"), sparkplug=sparkplug)
    try:
        Uplink("hall-a", settings, SimpleNamespace(outbox=None), None, int, "one")
        print("made")
    except InputError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    plain, refused = done.stdout.splitlines()
    assert plain == "made"
    assert "offnorm[sparkplug]" in refused


def test_bdseq_survives_a_restart(mosquitto, gateways, host):
    for count in (1, 2):
        gateway = gateways(mosquitto.broker(), "data", sparkplug=PLANT).start()
        assert host.wait_for("NBIRTH", count).values["bdSeq"] == count - 1
        gateway.stop()


@pytest.mark.parametrize(("version", "named"), [("5", "over 1500"), ("3.1.1", "after each birth")])
def test_births_over_the_brokers_limit_are_named_and_not_repeated(
    tmp_path, gateways, version, named
):
    with Mosquitto(tmp_path, config="max_packet_size 1500") as mosquitto:
        heard = mosquitto.record("spBv1.0/+/NDEATH/+")
        gateway = gateways(mosquitto.broker(version=version), sparkplug=PLANT).start()
        wait_until(lambda: named in gateway.problems())
        gateway.emit()
        gateway.wait_drained()
        assert len(heard.messages) <= (0 if version == "5" else 3)


def test_each_connection_can_have_the_client_id_that_a_broker_requires(tmp_path, gateways):
    with Mosquitto(tmp_path, config="clientid_prefixes plant-") as mosquitto:
        sparkplug = Sparkplug(group="plant-1", client_id="plant-edge")
        gateways(mosquitto.broker(client_id="plant-7"), sparkplug=sparkplug).start()
        wait_until(lambda: all(f" as plant-{n} " in mosquitto.log() for n in ("7", "edge")))

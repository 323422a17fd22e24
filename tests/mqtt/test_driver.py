import json
import sysconfig
import tracemalloc
from pathlib import Path

import paho.mqtt.client as paho
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from offnorm_drivers.mqtt import listener
from tests.mqtt.feeds import NOW, feed, point
from tests.mqtt.running import LOG_SUBSCRIPTIONS, Running, wait_subscribed
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until


@pytest.fixture
def run():
    started = []
    yield lambda *feeds, **options: started.append(Running(feeds, **options)) or started[-1]
    for running in started:
        running.driver.stop()


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path, config=LOG_SUBSCRIPTIONS) as broker:
        yield broker


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_machines_share_a_connection_and_get_their_own_readings(mosquitto, run, version):
    broker = mosquitto.broker(version=version)
    mosquitto.publish("t", {"x": 99, "y": 99}, retain=True)
    running = run(
        feed(point("x"), point(topic="bare"), broker=broker),
        feed(point("y"), broker=broker, machine="fan"),
    )
    wait_subscribed(mosquitto, 2)
    mosquitto.publish("t", {"x": 1, "y": 2}, retain=True)  # live for those already listening
    mosquitto.publish("bare", "3")
    wait_until(lambda: (running.values(), running.values("fan")) == ([1, 3], [2]))
    health = running.health()
    assert (health.machine, health.source, health.problem) == ("pump", "radio", None)
    assert health.warnings == ()
    counts = {name: count for name, count in health.counts.items() if count}
    assert counts == {"messages": 3, "readings": 2, "retained": 1, "connects": 1}
    assert mosquitto.log().count(" as hall-a-in") == 1


def test_one_broker_under_two_settings_does_not_evict_itself(mosquitto, run):
    other = feed(point(), broker=mosquitto.broker(keepalive_s=30), machine="fan")
    running = run(feed(point(), broker=mosquitto.broker()), other)
    wait_subscribed(mosquitto, 2)
    mosquitto.publish("t", "1")
    wait_until(lambda: running.values() and running.values("fan"))
    assert [health.counts["connects"] for health in running.driver.health()] == [1, 1]


def test_readings_resume_after_each_of_20_restarts(mosquitto, run, monkeypatch):
    monkeypatch.setattr(listener, "MAX_RETRY_S", 0.05)
    running = run(feed(point(), broker=mosquitto.broker()))
    for restarts in range(21):
        wait_subscribed(mosquitto, restarts + 1)
        mosquitto.publish("t", str(restarts))
        wait_until(lambda: running.values()[-1:] == [restarts])  # noqa: B023
        mosquitto.stop()
        wait_until(lambda: running.health().problem)
        assert running.driver.alive()
        mosquitto.start()
    assert running.values() == list(range(21))


def test_a_burst_arrives_whole_in_order_and_in_few_blocks(tmp_path, run):
    with Mosquitto(tmp_path, persistence=True, config=LOG_SUBSCRIPTIONS) as mosquitto:
        running = run(feed(point("v"), broker=mosquitto.broker()))
        wait_subscribed(mosquitto)
        mosquitto.pour("t", b"".join(b'{"v": %d}\n' % n for n in range(10_000)))
        wait_until(lambda: len(running.values()) == 10_000)
    assert running.values() == list(range(10_000))
    assert len(running.blocks) < 1000


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_huge_message_is_counted_without_being_held(mosquitto, run, version):
    running = run(feed(point(), broker=mosquitto.broker(version=version)))
    wait_subscribed(mosquitto)
    (huge := mosquitto.directory / "huge").write_bytes(b"1" * 20_000_000)
    tracemalloc.start()
    try:
        mosquitto.publish_file("t", huge)
        mosquitto.pour("t", b"2\n")
        wait_until(running.values)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5_000_000
    assert running.values() == [2]
    assert (running.health().counts["too_large"], running.health().counts["connects"]) == (1, 1)


def test_message_properties_are_stepped_over(mosquitto, run):
    running = run(feed(point(), broker=mosquitto.broker()))
    wait_subscribed(mosquitto)
    sender = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
    sender.connect("127.0.0.1", mosquitto.port)
    for size in 1, 200, 20_000:
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("note", "7" * size)
        sender.publish("t", str(size), properties=properties)
    wait_until(lambda: sender.loop(0.01) or running.values() == [1, 200, 20_000])
    sender.disconnect()
    assert running.values() == [1, 200, 20_000]


def allow_subscribing(path, topics):
    """Mosquitto's acl_file never refuses a SUBSCRIBE, but its dynamic security plugin does."""
    acls = [{"acltype": "subscribeLiteral", "topic": topic, "allow": True} for topic in topics]
    rules = {
        "defaultACLAccess": {"publishClientSend": True, "publishClientReceive": True},
        "roles": [{"rolename": "reader", "acls": acls}],
        "groups": [{"groupname": "all", "roles": [{"rolename": "reader"}]}],
        "anonymousGroup": "all",
    }
    path.write_text(json.dumps(rules))
    libraries = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"))
    return f"plugin {libraries}/mosquitto_dynamic_security.so\nplugin_opt_config_file {path}"


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_denied_subscription_shows_until_it_is_allowed(tmp_path, run, version, caplog):
    rules = tmp_path / "rules.json"
    with Mosquitto(tmp_path, config=allow_subscribing(rules, ["t"])) as mosquitto:
        broker, secret = mosquitto.broker(version=version), point(topic="secret")
        running = run(feed(secret, broker=broker), feed(point(), secret, broker=broker))
        wait_until(lambda: 'denied the subscription to "secret"' in str(running.health().problem))
        partly = running.driver.health()[1]
        assert (partly.problem, partly.warnings) == (None, (running.health().problem,))
        allow_subscribing(rules, ["t", "secret"])
        mosquitto.restart()
        wait_until(lambda: running.health().problem is None)
    assert caplog.text.count("denied") == 1


def test_health_says_why_a_signal_gets_no_readings(tmp_path, run, monkeypatch):
    with Mosquitto(tmp_path, acl="topic t", config=LOG_SUBSCRIPTIONS) as mosquitto:
        points = [point("v"), point("typo"), point("v", time_field="at"), point(topic="hidden")]
        running = run(feed(*points, broker=mosquitto.broker()))
        wait_subscribed(mosquitto, 2)
        mosquitto.publish("hidden", "1")
        mosquitto.publish("t", {"v": 1, "at": NOW + 3_600_000})
        wait_until(running.values)
        missing, future = running.health().warnings
        assert missing.startswith('"t" field "typo": the payload has no such field')
        assert "in the future" in future
        monkeypatch.setattr(listener, "PATIENCE_S", 0)
        assert running.health().warnings[-1].startswith('"hidden": nothing has arrived yet')


def test_stop_hands_over_what_was_gathered(mosquitto, run, monkeypatch):
    monkeypatch.setattr(listener, "GATHER_S", 3600)
    running = run(feed(point(), broker=mosquitto.broker()))
    wait_subscribed(mosquitto)
    mosquitto.publish("t", "1")
    wait_until(lambda: running.health().counts["readings"])
    assert running.values() == []
    running.driver.stop()
    assert running.values() == [1]

import json
import subprocess

import pytest

from offnorm.uplink.schemas import PAYLOADS, schema
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import STATUS, ids
from tests.uplink.contract import example, validator


@pytest.mark.parametrize("name", PAYLOADS)
def test_the_published_schema_is_current_and_fits_the_example(name):
    current = json.loads(json.dumps(schema(name)))
    assert validator(name).schema == current, "python -m offnorm.uplink.schemas docs/schemas"
    validator(name).validate(json.loads(example(name)))


@pytest.mark.parametrize(
    "change", [{"event": "exploded"}, {"time": "yesterday"}, {"seq": "7"}, {"schema": 2}]
)
def test_the_event_schema_refuses_what_is_wrong(change):
    assert not validator("event").is_valid(json.loads(example("event")) | change)


def test_the_documented_acl_confines_a_gateway(tmp_path, gateways):
    (tmp_path / "password").write_text("secret")
    with Mosquitto(tmp_path, acl=example("acl"), passwords={"hall-a": "secret"}) as mosquitto:
        scada = mosquitto.record("#")
        broker = mosquitto.broker(username="hall-a", password_file=tmp_path / "password")
        misnamed = gateways(broker, name="hall-b").start()
        misnamed.emit()
        wait_until(lambda: len(misnamed.uplink.status().problems) == 5)
        assert "offnorm/hall-b/pump-1/event: not authorized" in misnamed.problems()
        assert len(misnamed.outbox) == 1
        others = ["offnorm/hall-a/order", "offnorm/hall-b/order", "spBv1.0/STATE/scada-1"]
        for topic in others:
            assert "Not authorized" in publish_as_gateway(mosquitto, topic)
        assert scada.messages == []

        own = gateways(broker).start()
        sent = own.emit()
        wait_until(lambda: ids(scada) == sent and scada.json(STATUS))
        gateways(broker, instance="two").start()
        wait_until(lambda: "also named" in own.problems())


def publish_as_gateway(mosquitto, topic):
    broker = ["-h", "127.0.0.1", "-p", str(mosquitto.port), "-u", "hall-a", "-P", "secret"]
    command = ["mosquitto_pub", *broker, "-V", "5", "-q", "1", "-t", topic, "-m", "x"]
    return subprocess.run(command, capture_output=True, text=True, timeout=30).stderr

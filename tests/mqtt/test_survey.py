import json
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given

from offnorm_drivers.broker.client import Message
from offnorm_drivers.mqtt import survey as survey_module
from offnorm_drivers.mqtt.survey import probe_feed, survey
from tests.mqtt.feeds import NOW, feed, point, read
from tests.mqtt.test_intake import PAYLOADS
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until


def surveyed(*messages):
    surveyor = survey_module._Surveyor(["#"])
    for topic, payload in messages:
        surveyor.message(None, Message(topic, payload))
    return surveyor


def test_a_survey_lists_topics_fields_and_samples(mosquitto):
    document = {"at": NOW, "rms": {"x": "1.5"}, "axes": [True], "note": "\x1b[2J"}
    mosquitto.publish("a/json", document, retain=True)
    mosquitto.publish("a/bare", "21.5", retain=True)
    mosquitto.publish("a/cut", "{", retain=True)
    mosquitto.publish("b", "1", retain=True)
    found = survey(mosquitto.broker(), ["a/#"], seconds=1.5)
    bare, cut, whole = found.topics
    assert found.problem is None
    assert (bare.topic, bare.retained, bare.messages, bare.sample) == ("a/bare", True, 0, "21.5")
    assert [(seen.field, seen.value) for seen in bare.fields] == [(None, 21.5)]
    assert "not JSON" in cut.problem
    assert [(seen.field, seen.value, seen.text, seen.is_time) for seen in whole.fields] == [
        ("at", NOW, str(NOW), True),
        ("rms.x", 1.5, "1.5", False),
        ("axes[0]", 1, "true", False),
        ("note", None, "\\x1b[2J", False),
    ]


def test_a_broker_that_is_down_ends_the_survey_at_once(tmp_path):
    found = survey(Mosquitto(tmp_path).broker(), seconds=3600)
    assert (found.problem, found.topics) == ("the broker is unreachable: connection refused", [])


def test_fields_add_up_within_bounds():
    wide = json.dumps(list(range(survey_module.MAX_FIELDS + 1))).encode()
    many = [(str(n), b"1") for n in range(survey_module.MAX_TOPICS)]
    surveyor = surveyed(("t", b'{"a": 1}'), ("t", b'{"b": 2}'), ("wide", wide), *many)
    assert [seen.field for seen in surveyor.seen["t"].fields] == ["a", "b"]
    assert len(surveyor.seen["wide"].fields) == survey_module.MAX_FIELDS
    assert "only the first" in surveyor.seen["wide"].problem
    assert surveyor.left_out == 2


@given(PAYLOADS)
def test_a_field_that_is_shown_gives_the_value_shown(payload):
    topic = surveyed(("t", payload)).seen["t"]
    assert topic.sample.isprintable()
    for seen in topic.fields:
        if seen.config and "time_field" not in seen.config:
            assert read([point(**seen.config)], payload)[0].values[0] == float(seen.value)


def test_probing_explains_each_signal(mosquitto):
    mosquitto.publish("t", {"v": 2**63 + 1, "bad": None}, retain=True)
    points = [point("v"), point("bad"), point(topic="silent")]
    probed = probe_feed(feed(*points, broker=mosquitto.broker()), seconds=1.5)
    assert probed.values == {0: 2**63 + 1}
    assert "retained" in probed.notes[0]
    assert probed.problems == {
        1: "the sensor sent null, NaN or an infinite value",
        2: 'nothing arrived on "silent" in 1.5 s',
    }


def test_probing_ends_once_every_signal_has_a_reading(mosquitto):
    with ThreadPoolExecutor() as pool:
        probing = pool.submit(probe_feed, feed(point(scale=2), broker=mosquitto.broker()), 60)
        wait_until(lambda: mosquitto.publish("t", "4") or probing.done())
    assert (probing.result().values, probing.result().notes) == ({0: 8}, {})

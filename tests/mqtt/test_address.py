import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm_drivers.broker.address import broker_url, check_topic, parse_broker_url
from offnorm_drivers.broker.settings import Broker


@pytest.mark.parametrize(
    ("url", "broker"),
    [
        ("mqtt://scada", Broker(host="scada")),
        (" MQTTS://Scada/ ", Broker(host="scada", port=8883, tls=True)),
        ("mqtt://hall%40a@[::1]:1884", Broker(host="::1", port=1884, username="hall@a")),
    ],
)
def test_urls(url, broker):
    assert parse_broker_url(url) == broker


@pytest.mark.parametrize(
    "url",
    [
        "",
        "scada:1883",
        "ws://a",
        "mqtt://",
        "mqtt://a:0",
        "mqtt://a:x",
        "mqtt://a/b",
        "mqtt://a..b",
    ],
)
def test_a_wrong_url_gets_an_example(url):
    with pytest.raises(ValueError, match='write "mqtt://host:1883"'):
        parse_broker_url(url)


@pytest.mark.parametrize(
    "url",
    [
        "mqtt://me:hunter2@host",
        "mqtt://me:hunter2/#?@host",
        "me:hunter2@host",
        "mqtt://me:hunter2",
        "mqtt://host?password=hunter2",
    ],
)
def test_a_password_is_refused_and_not_repeated(url):
    with pytest.raises(ValueError, match="URL") as refused:
        parse_broker_url(url)
    assert "hunter2" not in str(refused.value)


@given(st.sampled_from(["mqtt://", "mqtts://"]), st.text("ab1.:[]@/%é -"))
def test_any_url_is_refused_or_survives_a_round_trip(scheme, rest):
    try:
        broker = parse_broker_url(scheme + rest)
    except ValueError:
        return
    again = parse_broker_url(broker_url(broker))
    assert (again.host, again.port, again.tls) == (broker.host, broker.port, broker.tls)


@pytest.mark.parametrize("topic", ["", "a/+", "a/#", "a\0b", "$share/g/a", "x" * 70_000], ids=len)
def test_a_signal_needs_exactly_one_valid_topic(topic):
    with pytest.raises(ValueError, match="topic"):
        check_topic(topic)


def test_reading_an_address_does_not_import_paho():
    code = "import sys, offnorm_drivers.broker.address; sys.exit('paho' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

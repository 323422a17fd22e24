"""Brokers that are set up in unusual ways, or send what a strict reader would reject."""

import contextlib
import random
import socket
import time

import pytest

from offnorm_drivers.broker.connection import Message
from offnorm_drivers.broker.settings import Broker
from tests.mqtt.feeds import feed, point
from tests.mqtt.handlers import Scripted
from tests.mqtt.running import Running
from tests.mqtt.test_connection import first_problem
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until

ACCEPTED = b"\x20\x03\x00\x00\x00"


class RetainedWill(Scripted):
    def will(self):
        return Message("status", b"lost", 1, retain=True)


def packet(header, body):
    assert len(body) < 128
    return bytes([header, len(body)]) + body


def text(value):
    return len(value).to_bytes(2) + value


@contextlib.contextmanager
def played_broker(connect, handler, connack=ACCEPTED, **settings):
    """The connection, and the broker's end of its socket."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        port = listener.getsockname()[1]
        link = connect(Broker(host="127.0.0.1", port=port, **settings), handler)
        with listener.accept()[0] as stream:
            stream.settimeout(30)
            stream.recv(1000)
            stream.sendall(connack)
            wait_until(lambda: link.connected)
            yield link, stream


@pytest.mark.parametrize(
    "properties",
    [
        b"\x26" + text("\ufeffkey".encode()) + text(b"value"),
        b"\x26" + text(b"\x00") + text(b"\xff\xfe"),
        b"\x03" + text(b"a") + b"\x03" + text(b"b"),
        b"\x7f\x01",
    ],
)
def test_no_property_stops_a_connection_or_a_message(connect, properties):
    handler, section = Scripted(), bytes([len(properties)]) + properties
    with played_broker(connect, handler, packet(0x20, b"\0\0" + section)) as (link, stream):
        stream.sendall(packet(0x33, text(b"order") + b"\x00\x07" + section + b"do it"))
        assert stream.recv(100) == b"\x40\x02\x00\x07"
        handler.outgoing.append(Message("event", b"x", 1))
        ticket = stream.recv(100)[9:11]
        stream.sendall(packet(0x40, ticket + b"\xee" + section))
        assert wait_until(lambda: handler.receipts) == ["reason code 0xee"]
        assert handler.messages == [Message("order", b"do it", 1, retain=True, ticket=7)]
        assert link.connects == 1


@pytest.mark.parametrize("granted_s", [0, 60])
def test_sensors_are_read_from_a_broker_that_caps_the_session_and_the_qos(granted_s):
    def connect(broker, _):
        drivers.append(Running([feed(point(), broker=broker)]))
        stack.callback(drivers[0].driver.stop)
        return drivers[0].driver._listeners[0].connection

    drivers, connack = [], packet(0x20, b"\0\0\x07\x24\0\x11" + granted_s.to_bytes(4))
    with contextlib.ExitStack() as stack, played_broker(connect, None, connack) as (link, stream):
        stream.sendall(packet(0x90, stream.recv(100)[2:4] + b"\0\0"))
        stream.sendall(packet(0x30, text(b"t") + b"\x007"))
        assert wait_until(drivers[0].values) == [7]
        assert (drivers[0].health().problem, link.connects) == (None, 1)


def test_no_packet_but_a_disconnect_ends_a_connection(connect):
    handler, chance = Scripted(), random.Random(1)
    headers = [header for header in range(16, 256) if header >> 4 != 14]
    junk = [packet(header, chance.randbytes(chance.randrange(9))) for header in headers * 10]
    with played_broker(connect, handler) as (link, stream):
        stream.sendall(b"".join(junk) + packet(0x30, text(b"end") + b"\0"))
        wait_until(lambda: Message("end", b"") in handler.messages)
        assert (link.connected, link.connects) == (True, 1)


def test_a_receipt_may_wait_behind_a_packet_that_takes_longer_than_the_keepalive(connect):
    handler = Scripted()
    handler.outgoing.append(Message("event", b"x", 1))
    with played_broker(connect, handler, keepalive_s=1) as (_, stream):
        ticket = stream.recv(100)[9:11]
        for byte in packet(0x30, text(b"slow") + bytes(18)):
            stream.sendall(bytes([byte]))
            time.sleep(0.1)
        stream.sendall(packet(0x40, ticket))
        assert wait_until(lambda: handler.receipts) == [None]


def test_an_unannounced_size_limit_is_a_refusal_and_a_huge_packet_limit_is_none(tmp_path, connect):
    handler = Scripted()
    handler.outgoing += [Message("event", bytes(size), 1) for size in (3000, 10)]
    config = "message_size_limit 2048\nmax_packet_size 268435456"
    with Mosquitto(tmp_path, config=config) as mosquitto:
        link = connect(mosquitto.broker(), handler)
        wait_until(lambda: len(handler.receipts) == 2)
        assert (handler.receipts, link.connects) == (["packet too large", None], 1)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize(
    ("config", "named"), [("retain_available false", "retained"), ("max_qos 0", "QoS 1")]
)
def test_what_a_broker_lacks_is_named(tmp_path, connect, version, config, named):
    with Mosquitto(tmp_path, config=config) as mosquitto:
        assert named in first_problem(connect(mosquitto.broker(version=version), RetainedWill()))


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_required_client_id_is_pointed_to_and_can_be_set(tmp_path, connect, version):
    with Mosquitto(tmp_path, config="clientid_prefixes plant-") as mosquitto:
        assert "client_id" in first_problem(connect(mosquitto.broker(version=version)))
        link = connect(mosquitto.broker(version=version, client_id="plant-7"))
        wait_until(lambda: link.connected)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_lasting_session_gets_what_was_sent_in_its_absence(mosquitto, connect, version):
    handler = Scripted("sensor")
    handler.session_expiry_s = 60
    first = connect(mosquitto.broker(version=version), handler)
    wait_until(lambda: handler.subscriptions)
    first.stop()
    mosquitto.publish("sensor", "1")
    connect(mosquitto.broker(version=version), handler)
    assert wait_until(lambda: handler.messages) == [Message("sensor", b"1", 1, ticket=1)]

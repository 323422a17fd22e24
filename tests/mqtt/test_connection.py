import logging
import socket
import threading

import pytest

from offnorm_drivers.broker import connection, session
from offnorm_drivers.broker.connection import CONNECTING, Connection, Handler, Message
from offnorm_drivers.broker.settings import Broker
from tests.mqtt.handlers import Scripted
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until


def first_problem(link):
    return wait_until(lambda: (problem := link.problem) != CONNECTING and problem, "a problem")


@pytest.mark.parametrize("version", ["5", "3.1.1"])
@pytest.mark.parametrize("qos", [0, 1])
def test_messages_go_out_and_come_back_in_order(mosquitto, connect, version, qos):
    handler = Scripted("echo/#")
    sent = [Message("echo/é", str(n).encode() * n, qos) for n in range(200)]
    handler.outgoing += sent
    connect(mosquitto.broker(version=version), handler)
    wait_until(lambda: len(handler.messages) == 200)
    assert [Message(*message[:4]) for message in handler.messages] == sent
    assert handler.subscriptions == [("echo/#", None)]
    wait_until(lambda: handler.receipts == [None] * 200 * qos)


def test_a_broker_that_is_down_at_boot_is_logged_once_and_found_later(tmp_path, connect, caplog):
    caplog.set_level(logging.INFO)
    mosquitto = Mosquitto(tmp_path)
    handler = Scripted()
    link = connect(mosquitto.broker(), handler)
    assert first_problem(link) == "the broker is unreachable: connection refused"
    wait_until(lambda: link._failures > 3)
    assert link.alive()
    assert handler.wills == 0
    with mosquitto:
        wait_until(lambda: len(caplog.records) == 2)
        assert link.connected
        assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]


def test_retries_back_off_with_jitter_up_to_a_limit():
    link = Connection(Broker(host="127.0.0.1"), "gateway", Handler(), max_retry_s=30)
    assert link._retry_delay() <= connection.FIRST_RETRY_S
    link._failures = 100_000
    delays = {link._retry_delay() for _ in range(50)}
    assert len(delays) == 50
    assert all(15 <= delay <= 30 for delay in delays)


def test_each_connection_has_its_own_will_and_a_goodbye_cancels_it(mosquitto, connect):
    heard = mosquitto.record("#")
    with Link(mosquitto.port) as network:
        link = connect(mosquitto.broker(port=network.port), Scripted())
        for count in (1, 2):
            wait_until(lambda count=count: link.connects == count)
            network.cut()
        wait_until(lambda: link.connects == 3)
        link.stop()
        wait_until(lambda: network.idle)
    mosquitto.publish("end", "end")
    wait_until(lambda: heard.payloads("end"))
    assert heard.payloads() == [b"1", b"2", b"bye", b"end"]


def test_leaving_says_goodbye_and_connects_again(mosquitto, connect):
    class Leaver(Scripted):
        def tick(self, session):
            if self.wills == 1:
                session.leave()

    heard = mosquitto.record("#")
    link = connect(mosquitto.broker(), Leaver())
    wait_until(lambda: link.connects == 2 and heard.payloads())
    assert heard.payloads() == [b"bye"]


def test_missing_receipts_end_the_session_and_nothing_is_sent_again(mosquitto, connect):
    heard = mosquitto.record("event")
    handler = Scripted()
    with Link(mosquitto.port) as network:
        network.drop_pubacks = True
        handler.outgoing.append(Message("event", b"first", 1))
        link = connect(mosquitto.broker(port=network.port, keepalive_s=2), handler)
        wait_until(lambda: handler.losses)
        network.heal()
        handler.outgoing.append(Message("event", b"second", 1))
        wait_until(lambda: handler.receipts and len(heard.messages) >= 2)
        link.stop()
    assert heard.payloads() == [b"first", b"second"]
    assert network.pubacks_dropped == 1


def test_a_link_that_swallows_packets_is_noticed(mosquitto, connect):
    with Link(mosquitto.port) as network:
        link = connect(mosquitto.broker(port=network.port, keepalive_s=1))
        wait_until(lambda: link.connected)
        network.swallow()
        assert first_problem(link) == "the broker stopped answering"
        assert link.alive()
        network.heal()
        wait_until(lambda: link.connected)


def test_stop_returns_with_a_message_unacknowledged_and_leaves_the_will(mosquitto, connect):
    heard = mosquitto.record("will")
    with Link(mosquitto.port) as network:
        link = connect(mosquitto.broker(port=network.port), Scripted())
        wait_until(lambda: link.connected)
        network.drop_pubacks = True
        link.stop()
        wait_until(lambda: heard.payloads() == [b"1"])


def test_the_brokers_receive_maximum_is_kept(tmp_path, connect):
    handler = Scripted()
    handler.outgoing += [Message("event", b"x", 1)] * 10
    with Mosquitto(tmp_path, config="max_inflight_messages 3") as mosquitto:
        with Link(mosquitto.port) as network:
            network.drop_pubacks = True
            connect(mosquitto.broker(port=network.port), handler)
            wait_until(lambda: network.pubacks_dropped == 3)
        assert len(handler.outgoing) == 7


def test_a_denied_publish_is_a_refusal_and_having_no_subscriber_is_not(tmp_path, connect):
    handler = Scripted()
    handler.outgoing += [Message("denied", b"x", 1), Message("allowed", b"x", 1)]
    with Mosquitto(tmp_path, acl="topic allowed\ntopic will") as mosquitto:
        connect(mosquitto.broker(), handler)
        wait_until(lambda: len(handler.receipts) == 2)
    assert handler.receipts == ["not authorized", None]


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_the_password_is_read_at_each_attempt_and_never_shown(tmp_path, connect, caplog, version):
    caplog.set_level(logging.DEBUG)
    secret = tmp_path / "password"
    with Mosquitto(tmp_path, passwords={"hall-a": "right wörd"}) as mosquitto:
        link = connect(mosquitto.broker(username="hall-a", password_file=secret, version=version))
        assert f"cannot read the password file {secret}" in first_problem(link)
        secret.write_text("wrong wörd\n")
        wait_until(lambda: 'refused the login of "hall-a"' in link.problem)
        secret.write_text("right wörd\r\n")
        wait_until(lambda: link.connected)
    assert "wörd" not in caplog.text


@pytest.mark.parametrize(("version", "level"), [("5", 5), ("3.1.1", 4)])
def test_an_older_protocol_is_never_fallen_back_to(connect, version, level):
    with socket.create_server(("127.0.0.1", 0)) as old_broker:
        old_broker.settimeout(30)
        link = connect(Broker(host="127.0.0.1", port=old_broker.getsockname()[1], version=version))
        for _ in range(3):
            with old_broker.accept()[0] as client:
                assert b"MQTT" + bytes([level]) in client.recv(1000)
                client.sendall(b"\x20\x02\x00\x01")
        assert f"MQTT {version}" in link.problem


def test_a_port_that_never_answers_is_given_up(connect, monkeypatch):
    monkeypatch.setattr(session, "CONNECT_TIMEOUT_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        link = connect(Broker(host="127.0.0.1", port=silent.getsockname()[1]))
        assert "no MQTT broker answers" in first_problem(link)


def test_two_clients_with_one_id_are_pointed_out(mosquitto, connect):
    twins = [connect(mosquitto.broker(), client_id="twin") for _ in range(2)]
    for link in twins:
        assert 'the id "twin"' in wait_until(link.warnings)[0]


def test_an_eviction_that_the_broker_explains_is_named(connect):
    with socket.create_server(("127.0.0.1", 0)) as broker:
        broker.settimeout(30)
        link = connect(Broker(host="127.0.0.1", port=broker.getsockname()[1]))
        with broker.accept()[0] as client:
            client.recv(1000)
            client.sendall(b"\x20\x03\x00\x00\x00" + b"\xe0\x02\x8e\x00")
            assert first_problem(link) == 'evicted by another client with the id "gateway"'


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_hook_that_raises_is_neither_alive_nor_connected(mosquitto, connect):
    class Broken(Handler):
        def tick(self, session):
            raise RuntimeError("a bug")

    link = connect(mosquitto.broker(), Broken())
    wait_until(lambda: not link.alive())
    assert link.problem == "the MQTT worker has crashed"


def test_a_hook_that_hangs_is_not_alive_and_does_not_hang_stop(mosquitto, connect, monkeypatch):
    monkeypatch.setattr(connection, "HUNG_AFTER_S", 0.2)
    monkeypatch.setattr(connection, "GOODBYE_S", 0)
    release = threading.Event()

    class Hung(Handler):
        def tick(self, session):
            release.wait(60)

    link = connect(mosquitto.broker(), Hung())
    wait_until(lambda: link.connected and not link.alive())
    link.stop()
    assert link._thread.is_alive()
    release.set()


def test_slow_dns_is_alive_and_connects_to_nothing_after_stop(mosquitto, connect, monkeypatch):
    monkeypatch.setattr(connection, "HUNG_AFTER_S", 0)
    asked, release, resolve = threading.Event(), threading.Event(), socket.getaddrinfo

    def slowly(*query):
        asked.set()
        release.wait(60)
        return resolve(*query)

    monkeypatch.setattr(socket, "getaddrinfo", slowly)
    handler = Scripted()
    link = connect(mosquitto.broker(), handler)
    wait_until(asked.is_set)
    assert link.alive()
    link.stop()
    release.set()
    wait_until(lambda: not link.alive())
    assert handler.wills == 0
    assert "as gateway" not in mosquitto.log()

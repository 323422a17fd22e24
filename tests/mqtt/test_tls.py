import subprocess
import time
from codecs import BOM_UTF8

import pytest

from tests.mqtt.handlers import Scripted
from tests.mqtt.test_connection import first_problem
from tests.support.certificates import Authority
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until


@pytest.fixture
def authority(tmp_path):
    return Authority(tmp_path)


def test_a_private_ca_and_a_client_certificate_carry_messages(tmp_path, authority, connect):
    handler = Scripted("big")
    with Mosquitto(tmp_path, tls=authority, require_certificate=True) as mosquitto:
        link = connect(mosquitto.broker(**authority.issue("gateway")._asdict()), handler)
        wait_until(lambda: handler.subscriptions)
        mosquitto.publish("big", b"x" * 100_000, b"y")
        wait_until(lambda: len(handler.messages) == 2)
        assert [message.payload for message in handler.messages] == [b"x" * 100_000, b"y"]
        assert link.warnings() == ()


def test_an_unknown_ca_is_refused_unless_verification_is_turned_off(tmp_path, authority, connect):
    with Mosquitto(tmp_path, tls=authority) as mosquitto:
        for ca_file in None, Authority(tmp_path, "other").ca_file:
            assert "set ca_file" in first_problem(connect(mosquitto.broker(ca_file=ca_file)))
        link = connect(mosquitto.broker(ca_file=None, verify=False))
        wait_until(lambda: link.connected)
        assert link.warnings() == ("the broker's certificate is not verified",)


def test_a_certificate_for_another_host_is_refused(tmp_path, authority, connect):
    identity = authority.issue("broker", hosts="DNS:scada.example")
    with Mosquitto(tmp_path, tls=authority, identity=identity) as mosquitto:
        assert "as the certificate names it" in first_problem(connect(mosquitto.broker()))


def test_a_missing_or_foreign_client_certificate_is_named(tmp_path, authority, connect):
    foreign = Authority(tmp_path, "other").issue("gateway")._asdict()
    with Mosquitto(tmp_path, tls=authority, require_certificate=True) as mosquitto:
        for files in {}, foreign:
            assert "client certificate" in first_problem(connect(mosquitto.broker(**files)))


def test_the_wrong_scheme_for_a_port_is_named(tmp_path, authority, connect):
    with Mosquitto(tmp_path, tls=authority) as mosquitto:
        assert "mqtts://" in first_problem(connect(mosquitto.broker(tls=False)))
        assert "speaks TLS" in first_problem(connect(mosquitto.broker(port=mosquitto.open_port)))


def test_files_that_cannot_be_used_are_named(tmp_path, authority, connect):
    one, other = authority.issue("one"), authority.issue("other")
    unstarted = Mosquitto(tmp_path, tls=authority)
    for files, expected in [
        ({"ca_file": tmp_path / "absent"}, "absent: No such file"),
        ({"ca_file": one.key_file}, "holds no PEM certificate"),
        ({"cert_file": one.cert_file, "key_file": other.key_file}, "belong together"),
    ]:
        assert expected in first_problem(connect(unstarted.broker(**files)))


def test_each_certificate_warns_as_its_end_comes_near(tmp_path, connect, monkeypatch):
    authority = Authority(tmp_path, days=100)
    identity, own = authority.issue("broker", days=60), authority.issue("gateway", days=10)
    with Mosquitto(tmp_path, tls=authority, identity=identity) as mosquitto:
        link = connect(mosquitto.broker(**own._asdict()))
        wait_until(lambda: link.connected)
        [warning] = link.warnings()
        assert warning.startswith(f"the client certificate {own.cert_file} expires on 20")
    later = time.time() + 80 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert [warning.split(" on ")[0] for warning in link.warnings()] == [
        f"the client certificate {own.cert_file} expired",
        "the broker's certificate expired",
        f"the CA certificate {authority.ca_file} expires",
    ]


def test_the_issuing_ca_is_enough_without_its_root(tmp_path, authority, connect):
    issuing = Authority(tmp_path, "issuing", parent=authority)
    sibling = Authority(tmp_path, "sibling", parent=authority)
    with Mosquitto(tmp_path, tls=issuing) as mosquitto:
        link = connect(mosquitto.broker())
        wait_until(lambda: link.connected)
        assert "not trusted" in first_problem(connect(mosquitto.broker(ca_file=sibling.ca_file)))


@pytest.mark.parametrize(
    ("head", "options"), [(BOM_UTF8, []), (b"", ["-addtrust", "clientAuth"]), (b"", ["-text"])]
)
def test_any_certificate_file_that_openssl_reads_connects_and_has_its_end_watched(
    tmp_path, authority, connect, head, options
):
    own = authority.issue("gateway", days=10)
    saved = subprocess.check_output(["openssl", "x509", "-in", own.cert_file, *options])
    own.cert_file.write_bytes(head + saved.replace(b"\n", b"\r\n"))
    with Mosquitto(tmp_path, tls=authority, require_certificate=True) as mosquitto:
        link = connect(mosquitto.broker(**own._asdict()))
        wait_until(lambda: link.connected)
        assert "expires" in link.warnings()[0]

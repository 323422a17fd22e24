import json
import signal
import subprocess

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from offnorm.config.settings import Template
from offnorm.fleet.view import Fleet
from offnorm.fleet.watcher import Watcher
from offnorm.times import HOUR, MINUTE, parse_time
from offnorm.uplink.payloads import Heartbeat, PublishedState
from tests.support.certificates import Authority
from tests.support.daemon import OFFNORM, offnorm
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import STATUS, TIME, alarm, latest, retained

NOW = parse_time(TIME)
BEAT = Heartbeat(
    gateway="hall-a",
    online=True,
    time=TIME,
    started=TIME,
    instance="one",
    period_ms=MINUTE,
    version="1.2.3",
    config_hash="c0ffee",
    degraded=False,
    machines=0,
    signals={"watching": 4},
    shelved={},
    queued_events=0,
    lost_events=0,
)


def beat(**changes):
    return msgspec.json.encode(replace(BEAT, **changes))


def only(fleet, now=NOW):
    (gateway,) = fleet.report(now, []).gateways
    return gateway


def fleet_json(mosquitto, *options):
    return json.loads(offnorm("fleet", "--broker", mosquitto.url, "--json", *options).stdout)


def test_every_gateway_is_listed_online_or_not(mosquitto, link, gateways):
    running = gateways(mosquitto.broker())
    running.set_state("pump-1", alarm(message="High\x1b[2J."))
    running.set_vitals(shelved={"fan-2": TIME})
    running.start()
    stopped = gateways(mosquitto.broker(), name="hall-b").start()
    lost = gateways(mosquitto.broker(port=link.port), name="hall-c")
    lost.set_state("fan-2", alarm("fan-2"))
    lost.start()
    wait_until(lambda: len(retained(mosquitto)) == 12)
    stopped.stop()
    link.close()
    wait_until(lambda: b"lost" in retained(mosquitto)["offnorm/hall-c/status"].split(b'"'))
    mosquitto.publish("offnorm/printer/status", "online", retain=True)
    mosquitto.publish("offnorm/hall-d/status", beat(), retain=True)  # names another gateway
    mosquitto.publish("offnorm/hall-a/x/state", '{"alarms": 3}', retain=True)

    report = fleet_json(mosquitto)
    assert [
        (gateway["gateway"], gateway["state"], gateway["unwatched"], len(gateway["alarms"]))
        for gateway in report["gateways"]
    ] == [("hall-a", "online", 1, 1), ("hall-b", "stopped", 5, 0), ("hall-c", "lost", 5, 1)]
    assert (report["foreign_messages"], report["problems"]) == (3, [])

    text = offnorm("fleet", "--broker", mosquitto.url).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "hall-a online 1.2.3 c0ffee 5 1 learning 1 0" in lines
    assert "hall-c offline (lost) 1.2.3 c0ffee 5 all 1" in lines
    assert f"hall-a: fan-2 is shelved until {TIME}" in lines
    assert "(last known)" in text
    assert "High\\x1b[2J." in text


def test_a_shared_name_shows_from_the_retained_topics(mosquitto, gateways):
    scada = mosquitto.record(STATUS)
    twins = [gateways(mosquitto.broker(), instance=name).start() for name in ("one", "two")]
    wait_until(lambda: all(twin.problems() for twin in twins) and latest(scada)["twins"])
    (gateway,) = fleet_json(mosquitto)["gateways"]
    assert gateway["name_clash"]
    assert "share this name" in gateway["problems"][0]


def test_a_machine_that_only_a_replaced_gateway_watched_is_pointed_out(mosquitto, gateways):
    gateways(mosquitto.broker(), instance="old", machines=("pump-1", "press-3")).start().stop()
    gateways(mosquitto.broker(), instance="new").start()
    wait_until(lambda: sum(b'"new"' in payload for payload in retained(mosquitto).values()) == 4)
    (gateway,) = fleet_json(mosquitto)["gateways"]
    (problem,) = gateway["problems"]
    assert "the state of press-3 is left from another installation" in problem


def test_retained_states_that_the_broker_dropped_are_asked_for_again(mosquitto, gateways):
    class Overflowing(Watcher):
        dropped = 0

        def message(self, session, message):
            if message.topic.endswith("/state") and self.dropped < 3:
                self.dropped += 1
            else:
                super().message(session, message)

    gateway = gateways(mosquitto.broker())
    gateway.set_state("pump-1", alarm())
    gateway.start()
    wait_until(lambda: len(retained(mosquitto)) == 4)
    watcher = Overflowing(mosquitto.broker())
    watcher.connection.start()
    wait_until(lambda: watcher.settled)
    (listed,) = watcher.report().gateways
    watcher.connection.stop()
    assert (len(listed.alarms), listed.problems) == (1, [])


def test_seeing_nothing_is_said(mosquitto):
    said = offnorm("fleet", "--broker", mosquitto.url, "--client-id", "desk-7").stdout
    assert "no gateways are seen" in said
    assert "retained messages to wildcard subscriptions" in said
    assert " as desk-7 " in mosquitto.log()


def test_live_follows_changes_and_says_when_the_broker_is_lost(mosquitto, gateways):
    gateway = gateways(mosquitto.broker()).start().wait_connected()
    command = [OFFNORM, "fleet", "--broker", mosquitto.url, "--live", "--json"]
    command[:0] = "env", "--default-signal=INT"  # which a shell ignores for a job in the background
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            reports = map(json.loads, process.stdout)
            assert next(reports)["gateways"][0]["alarms"] == []
            gateway.set_state("pump-1", alarm())
            assert next(reports)["gateways"][0]["alarms"][0]["alarm"] == "a1"
            mosquitto.stop()
            assert any("out of date" in "".join(report["problems"]) for report in reports)
            process.send_signal(signal.SIGINT)
            assert (process.wait(30), process.stderr.read()) == (0, b"")
        finally:
            process.kill()


def test_tls_and_login(tmp_path, gateways):
    authority = Authority(tmp_path)
    cert_file, key_file = authority.issue("client")
    password = tmp_path / "password"
    password.write_text("secret\n")
    options = {"passwords": {"ana": "secret"}, "tls": authority, "require_certificate": True}
    with Mosquitto(tmp_path, **options) as mosquitto:
        login = {"username": "ana", "password_file": password}
        gateways(mosquitto.broker(cert_file=cert_file, key_file=key_file, **login)).start()
        wait_until(lambda: len(retained(mosquitto)) == 4)
        tls = ["--ca-file", authority.ca_file, "--cert-file", cert_file, "--key-file", key_file]
        report = fleet_json(mosquitto, *tls, "--username", "ana", "--password-file", password)
        assert report["gateways"][0]["online"]
        for arguments, cause in ([], "not trusted"), (tls, "refused the login"):
            done = offnorm("fleet", "--broker", mosquitto.url, *arguments, check=False)
            assert (done.returncode, done.stdout) == (1, "")
            assert cause in done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["127.0.0.1:1"], "mqtt://"), (["mqtt://127.0.0.1:1", "--no-verify"], "mqtts://")],
)
def test_bad_usage(arguments, cause):
    done = offnorm("fleet", "--broker", *arguments, check=False)
    assert done.returncode == 2
    assert cause in done.stderr


def test_an_old_heartbeat_is_not_health():
    fleet = Fleet()
    fleet.hear(STATUS, beat(), True, NOW + HOUR)
    gateway = only(fleet, NOW + HOUR)
    assert (gateway.state, gateway.online, gateway.unwatched) == ("stale", False, 4)


def test_a_heartbeat_heard_live_needs_no_right_clock():
    fleet = Fleet()
    fleet.hear(STATUS, beat(time="1970-01-01T00:00:09.000Z"), False, NOW)
    assert only(fleet, NOW + 2 * MINUTE).state == "online"
    assert only(fleet, NOW + 4 * MINUTE).state == "stale"


def test_a_stored_heartbeat_from_the_future_is_doubted():
    fleet = Fleet()
    fleet.hear(STATUS, beat(), True, NOW - HOUR)
    assert "clock is ahead" in only(fleet, NOW - HOUR).problems[0]


def test_gateways_that_take_turns_clash_and_a_replacement_does_not():
    fleet = Fleet()
    fleet.hear(STATUS, beat(), True, NOW)
    for _ in range(2):
        fleet.hear(STATUS, beat(instance="two"), False, NOW)
    assert not only(fleet).name_clash
    fleet.hear(STATUS, beat(), False, NOW)
    assert only(fleet).name_clash
    fleet.hear(STATUS, beat(), False, NOW + 4 * MINUTE)
    assert not only(fleet, NOW + 4 * MINUTE).name_clash


def test_missing_parts_are_named_and_deleted_gateways_vanish():
    fleet, topic = Fleet(), "offnorm/hall-a/pump-1/state"
    state = PublishedState(
        gateway="hall-a", machine="pump-1", seq=1, alarms=(alarm(),), instance="one", unwatched=None
    )
    fleet.hear(topic, msgspec.json.encode(state), True, NOW)
    assert (only(fleet).state, len(only(fleet).alarms)) == ("unknown", 1)
    fleet.hear(STATUS, beat(machines=1), True, NOW)
    assert "no state for 1 of its machines" in only(fleet).problems[0]
    fleet.hear(topic, b"", False, NOW)
    fleet.hear(STATUS, b"", False, NOW)
    assert len(fleet) == 0


def test_it_shows_who_runs_which_template_and_what_cleared_unseen(mosquitto):
    for gateway, version in ("hall-a", "aaaa"), ("hall-b", "bbbb"), ("hall-c", "aaaa"):
        state = PublishedState(
            gateway=gateway,
            machine="pump-1",
            seq=1,
            alarms=(),
            instance="one",
            unwatched=None,
            template=Template("pump", version),
            unacknowledged=(replace(alarm(), cleared=TIME),) * (gateway == "hall-b"),
        )
        mosquitto.publish(f"offnorm/{gateway}/status", beat(gateway=gateway), retain=True)
        mosquitto.publish(
            f"offnorm/{gateway}/pump-1/state", msgspec.json.encode(state), retain=True
        )
    printed = offnorm("fleet", "--broker", mosquitto.url).stdout
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    assert {"pump aaaa 2 hall-a and hall-c", "pump bbbb 1 hall-b"} <= set(lines)
    assert "Active alarms: 0" in printed
    assert f"hall-b: {alarm().alarm} cleared at {TIME}, and nobody has acknowledged" in printed


ODD = st.none() | st.integers() | st.text() | st.sampled_from(["0001-01-01", "9999-12-31T23:59"])
NEARLY_BEATS = st.dictionaries(st.sampled_from(Heartbeat.__struct_fields__), ODD, max_size=2).map(
    lambda changes: json.dumps(json.loads(beat()) | changes).encode()
)


@given(st.binary(min_size=1) | NEARLY_BEATS, st.booleans())
def test_any_status_is_either_taken_or_counted(payload, stored):
    fleet = Fleet()
    fleet.hear(STATUS, payload, stored, NOW)
    report = fleet.report(NOW, [])
    assert len(report.gateways) + report.foreign_messages == 1

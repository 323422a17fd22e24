"""The installed daemon, with sensors that repeat themselves, fall silent or die."""

import contextlib
import time

import pytest

from offnorm.store.buffer import BufferReader
from tests.mqtt.running import LOG_SUBSCRIPTIONS
from tests.mqtt.test_sparkplug_source import Edge, P, metric
from tests.support.daemon import Daemon
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.tahu import Tahu


def now():
    return time.time_ns() // 1_000_000


def story(daemon, machine):
    return [(e["kind"], e["event"]) for e in daemon.printed() if e["machine"] == machine]


def stored(daemon, machine):
    with BufferReader(daemon.data_dir) as buffer:
        return [value for block in buffer.blocks(machine) for value in block.values.tolist()]


def test_a_restart_neither_repeats_a_reading_nor_loses_one(tmp_path):
    with Mosquitto(tmp_path, config=LOG_SUBSCRIPTIONS) as broker:
        head = f'[sources.air]\nurl = "{broker.url}"\n[signals.x]\ntopic = "{{machine}}"\n'
        timed = head + 'field = "v"\ntime_field = "at"\nstale_after = "2s"\n'
        machines = {"dead": timed, "reset": timed, "door": head + 'high = 0.5\ndelay = "0s"\n'}
        with Daemon(tmp_path, machines) as daemon:
            wait_until(lambda: broker.log().count(": offnorm-hall-a") == 3)
            broker.publish("dead", last := {"v": 1, "at": now()})
            broker.publish("reset", {"v": 1, "at": 12})
            wait_until(lambda: story(daemon, "reset"))
            wait_until(lambda: story(daemon, "dead")[-1:] == [("no_data", "raised")])
            assert "clock says 1970-01-01" in daemon.run("alarms", "--active").stdout
            daemon.stop()
            before = story(daemon, "dead")
            broker.publish("dead", last)
            broker.publish("door", "1")
            daemon.start()
            wait_until(lambda: story(daemon, "door") == [("limit", "raised")])
            daemon.stop()
    assert (story(daemon, "dead"), stored(daemon, "dead")) == (before, [1])


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_kills_neither_lose_nor_repeat_a_message(tmp_path, version):
    def readings():
        return daemon.status().machines[0].sources[0].counts["readings"]

    with Mosquitto(tmp_path, config=LOG_SUBSCRIPTIONS) as broker, Link(broker.port) as link:
        machine = f'[sources.air]\nurl = "{link.url}"\nversion = "{version}"\n'
        with Daemon(tmp_path, {"m": machine + '[signals.x]\ntopic = "x"\n'}) as daemon:
            wait_until(lambda: ": offnorm-hall-a" in broker.log())
            broker.publish("x", *map(str, range(100)))  # more than the broker's window on 3.1.1
            wait_until(lambda: readings() == 100)
            link.swallow_up = True  # and with it the receipts
            broker.publish("x", *map(str, range(100, 110)))
            wait_until(lambda: readings() == 110)
            daemon.kill()
            link.cut()
            link.heal()
            broker.publish("x", "110")
            daemon.start()
            wait_until(readings)
            daemon.kill()
            daemon.start().stop()
    assert stored(daemon, "m") == list(range(111))


def test_a_retained_value_that_changed_while_it_was_down_is_news_also_after_a_reboot(tmp_path):
    with Mosquitto(tmp_path, config=LOG_SUBSCRIPTIONS) as broker:
        sensor = broker.record()
        sensor.publish("door", "2", retain=True)
        machine = f'[sources.air]\nurl = "{broker.url}"\n[signals.x]\ntopic = "door"\nok = [0]\n'
        with Daemon(tmp_path, {"door": machine}) as daemon:
            wait_until(lambda: ": offnorm-hall-a" in broker.log())
            wait_until(lambda: daemon.status().machines[0].sources[0].counts.get("retained") == 1)
            daemon.stop()
            daemon.reboot()
            sensor.publish("door", "1", retain=True, qos=0)
            daemon.start()
            wait_until(lambda: story(daemon, "door") == [("code", "raised")])
            daemon.kill()
            daemon.start()
            wait_until(lambda: broker.log().count(": offnorm-hall-a") == 3)
            daemon.stop()
    assert stored(daemon, "door") == [1]


def test_sparkplug_history_is_stored_but_raises_nothing_and_a_death_is_named(tmp_path):
    with Mosquitto(tmp_path) as broker, contextlib.closing(Tahu()) as tahu:
        commands = broker.record("spBv1.0/plant/NCMD/edge")
        edge = Edge(tahu, commands.publish, now)
        machine = f'[sources.air]\nurl = "{broker.url}"\nrequest_rebirth = true\n[signals.p]\n'
        machine += 'node = "plant/edge"\ndevice = "{machine}"\nmetric = "P"\nhigh = 9\n'
        with Daemon(tmp_path, {"pump": machine + 'stale_after = "3s"\n'}) as daemon:
            wait_until(commands.payloads, "the request for a rebirth")
            edge.be_born(P)
            ages = 30_000, 20_000, 10_000
            edge.say(
                "DDATA", *(metric(2, 99, timestamp=now() - a, isHistorical=True) for a in ages)
            )
            edge.say("NDEATH", metric("bdSeq", 1, "Int64"))
            wait_until(lambda: any("is offline" in e["message"] for e in daemon.printed()))
            daemon.stop()
    assert {kind for kind, _ in story(daemon, "pump")} == {"no_data"}
    assert stored(daemon, "pump")[:4] == [99, 99, 99, 4]


def test_status_names_a_state_and_marks_a_condition(tmp_path):
    with Mosquitto(tmp_path, config=LOG_SUBSCRIPTIONS) as broker:
        machine = (
            f'[sources.air]\nurl = "{broker.url}"\n[detection]\nconditions = ["recipe"]\n'
            '[signals.recipe]\ntopic = "x"\nwords = { White = 1, Rye = 2 }\nscale = 10\n'
        )
        with Daemon(tmp_path, {"oven": machine}) as daemon:
            wait_until(lambda: ": offnorm-hall-a" in broker.log())
            broker.publish("x", "rye")
            wait_until(lambda: daemon.status().machines[0].signals[0].value == 20)
            assert daemon.status().machines[0].signals[0].role == "condition"
            assert "(condition) Rye (20)" in " ".join(daemon.run("status").stdout.split())

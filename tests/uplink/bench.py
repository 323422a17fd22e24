"""A real uplink on a real outbox, with the test standing in for the engine."""

import signal
import time
from collections import Counter

from msgspec.structs import replace

from offnorm.alarms.events import Alarm, Event, MachineState
from offnorm.alarms.findings import SignalValue
from offnorm.alarms.orders import OrderResult
from offnorm.config.settings import UplinkSettings
from offnorm.status import Vitals
from offnorm.store.state import StateStore
from offnorm.uplink.uplink import Uplink
from tests.support.waiting import wait_until

TIME = "2026-03-01T08:00:00.000Z"
STATUS = "offnorm/hall-a/status"
EVENTS = "offnorm/+/+/event"


def now():
    return time.time_ns() // 1_000_000


def signals(count):
    return tuple(SignalValue(f"signal-{n}", 9.5, 4.0, "mm/s") for n in range(count))


def alarm(machine="pump-1", **changes):
    usual = {
        "alarm": "a1",
        "kind": "limit",
        "severity": "critical",
        "message": "Vibration is high.",
        "signals": signals(1),
    }
    return Alarm(machine=machine, since=TIME, raised=TIME, **usual | changes)


class Gateway:
    def __init__(
        self,
        directory,
        broker,
        name="hall-a",
        instance="one",
        machines=("pump-1", "fan-2"),
        **settings,
    ):
        directory.mkdir(parents=True, exist_ok=True)
        self.name = name
        self.store = StateStore(directory)
        self.outbox = self.store.outbox
        self.orders = []
        self._seq = Counter()
        self._running = False
        settings = UplinkSettings(broker=broker, **settings)
        self.uplink = Uplink(name, settings, self.store, self._submit, now, instance)
        self.vitals = Vitals(
            version="1.2.3",
            config_hash="c0ffee",
            degraded=False,
            signals={"pump-1": {"watching": 3}, "fan-2": {"watching": 1, "learning": 1}},
            shelved={},
            queued_events=0,
            lost_events=0,
        )
        self.set_vitals()
        for machine in ("_gateway", *machines):
            self.set_state(machine)

    def start(self):
        self.uplink.start()
        self._running = True
        return self

    def stop(self):
        if self._running:
            self._running = False
            self.uplink.stop()

    def set_vitals(self, **changes):
        self.vitals = replace(self.vitals, **changes)
        self.uplink.set_vitals(self.vitals)

    def set_state(self, machine, *alarms, **more):
        seq = self._seq[machine]
        self.uplink.set_state(
            MachineState(gateway=self.name, machine=machine, seq=seq, alarms=alarms, **more)
        )

    def emit(self, machine="pump-1", count=1, **changes):
        events = [self._event(machine, changes) for _ in range(count)]
        self.store.commit(events=events)
        self.uplink.wake()
        return [event.id for event in events]

    def problems(self):
        return " | ".join(self.uplink.status().problems)

    def count(self, name):
        return self.uplink.status().counts.get(name, 0)

    def wait_connected(self):
        wait_until(lambda: self.uplink.status().connected, "the uplink to connect")
        return self

    def wait_drained(self):
        wait_until(lambda: len(self.outbox) == 0, "the outbox to drain", timeout=90)

    def _submit(self, order, done):
        self.orders.append(order)
        done(OrderResult(ok=True, message=f"Did {order.action}."))

    def _event(self, machine, changes):
        self._seq[machine] += 1
        seq = self._seq[machine]
        usual = {"message": "Vibration is high.", "signals": signals(1), "evidence": {}}
        usual |= {"alarm": f"{machine}-a{seq}", "event": "raised"}
        return Event(
            id=f"{machine}-{seq}",
            seq=seq,
            kind="limit",
            gateway=self.name,
            machine=machine,
            severity="critical",
            time=TIME,
            since=TIME,
            **usual | changes,
        )


def ids(recorder, machine="+"):
    return [event["id"] for event in recorder.json(f"offnorm/+/{machine}/event")]


def first_seen(recorder, machine="+"):
    return list(dict.fromkeys(ids(recorder, machine)))


def latest(recorder, topic=STATUS):
    return (recorder.json(topic) or [{}])[-1]


def reload_acl(mosquitto, acl):
    """Changes the rules under the clients' feet, with no restart."""
    mosquitto.set_acl(acl)
    mosquitto._process.send_signal(signal.SIGHUP)


def retained(mosquitto, topic="offnorm/#"):
    """What a new subscriber is given, by topic."""
    recorder = mosquitto.record(topic, "marker")
    recorder.publish("marker", "x")
    wait_until(lambda: recorder.payloads("marker"), "the marker")
    return {message.topic: message.payload for message in recorder.messages if message.retain}

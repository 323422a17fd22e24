"""Small pieces of plant for the daemon to watch."""

from offnorm_drivers.modbus.settings import ModbusPoint
from tests.support.waiting import wait_until

LEVEL = ModbusPoint(address=0, type="float32")
QUICK = '[detection]\nevery = "200ms"\nlearn = "5s"\n'


def modbus_source(url, unit_id=1, poll="20ms"):
    return f'[sources.plc]\nurl = "{url}"\nunit_id = {unit_id}\npoll = "{poll}"\n'


def tank(url, unit_id=1, more="high = 70\n"):
    """A machine whose one signal has a limit."""
    signal = '[signals.level]\naddress = 0\ntype = "float32"\n'
    return modbus_source(url, unit_id, "50ms") + signal + more


def learning_machine(url, simulated, detection=QUICK):
    signals = (
        f'[signals.{name}]\naddress = {point.address}\ntype = "float32"\n'
        for name, point in simulated.points.items()
    )
    return modbus_source(url) + detection + "".join(signals)


def uplink(url):
    return f'[uplink]\nurl = "{url}"\n'


def states(daemon):
    return {f"{m.name}/{s.name}": s.state for m in daemon.status().machines for s in m.signals}


def wait_watching(daemon):
    wait_until(lambda: set(states(daemon).values()) == {"watching"}, "learning to end", 90)


def wait_polls(simulated, count):
    enough = simulated.polls + count
    wait_until(lambda: simulated.polls >= enough, "more polls", 90)


def story(events):
    return [(event["kind"], event["event"]) for event in events if event["event"] != "updated"]

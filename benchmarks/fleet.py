"""A fleet's return after a broker outage: python -m benchmarks.fleet

Every gateway is the real uplink on its own state.db, as a thread of this process. The broker is
one Mosquitto on loopback, and `offnorm fleet` runs as a user would run it.
"""

import json
import logging
import resource
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from offnorm.store import reserve
from tests.support.daemon import offnorm
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until
from tests.uplink.bench import EVENTS, Gateway, alarm

MACHINES = [f"compressor-{n}" for n in range(10)]
SIGNALS_PER_MACHINE = 100
TRACE = {"trace": [round(4 + n / 7, 4) for n in range(60)]}  # about the size of real evidence
PATIENCE_S = 240


def make_gateway(folder, broker, number, stack):
    name = f"hall-{number:03}"
    gateway = Gateway(folder / name, broker, name, instance=f"{number:012x}", machines=MACHINES)
    stack.callback(gateway.store.close)
    stack.callback(gateway.stop)
    signals = {machine: {"watching": SIGNALS_PER_MACHINE} for machine in MACHINES}
    gateway.set_vitals(signals=signals, config_hash="0123456789ab")
    return gateway


def seconds_until(condition, what, gateways):
    """Meanwhile it plays the daemons, which keep their vitals fresh."""
    began = time.monotonic()

    def check():
        for gateway in gateways:
            gateway.set_vitals()
        time.sleep(0.1)
        return condition()

    wait_until(check, what, PATIENCE_S)
    return round(time.monotonic() - began, 1)


def outage(folder, count, events_each, outage_s):
    with ExitStack() as stack:
        mosquitto = stack.enter_context(Mosquitto(folder, persistence=True))
        scada = mosquitto.record(EVENTS, lasting=True)
        gateways = [make_gateway(folder, mosquitto.broker(), n, stack) for n in range(count)]

        def connected():
            return [gateway.uplink.status().connected for gateway in gateways]

        for gateway in gateways:
            gateway.start()
        seconds_until(lambda: all(connected()), "the first connections", gateways)
        mosquitto.stop()
        back_at = time.monotonic() + outage_s
        queued = {}
        for gateway in gateways:
            for machine in MACHINES:
                queued[gateway.name, machine] = gateway.emit(machine, events_each, evidence=TRACE)
            gateway.set_state(MACHINES[0], alarm(MACHINES[0]))
        seconds_until(lambda: time.monotonic() > back_at, "the outage to end", gateways)
        mosquitto.start()
        reconnected_s = seconds_until(lambda: all(connected()), "reconnection", gateways)
        total = sum(map(len, queued.values()))

        def drained():
            return len(scada.messages) >= total and not any(len(g.outbox) for g in gateways)

        drained_s = seconds_until(drained, "every event", gateways)
        arrived = {key: [] for key in queued}
        for event in scada.json():
            arrived[event["gateway"], event["machine"]].append(event["id"])

        began = time.monotonic()
        report = json.loads(offnorm("fleet", "--broker", mosquitto.url, "--json").stdout)
        fleet_s = round(time.monotonic() - began, 1)
        return {
            "gateways": count,
            "events_queued": total,
            "events_arrived": sum(len(set(ids)) for ids in arrived.values()),
            "events_repeated": sum(len(ids) - len(set(ids)) for ids in arrived.values()),
            "in_order": all(list(dict.fromkeys(arrived[key])) == queued[key] for key in queued),
            "all_connected_s": reconnected_s,
            "all_delivered_s": round(reconnected_s + drained_s, 1),
            "fleet_s": fleet_s,
            "fleet_online": sum(g["online"] and not g["problems"] for g in report["gateways"]),
            "fleet_alarms": sum(len(g["alarms"]) for g in report["gateways"]),
        }


@click.command()
@click.option("--gateways", type=click.IntRange(1, 1000), default=200, show_default=True)
@click.option("--events", type=click.IntRange(1, 100), default=10, help="For each machine.")
@click.option("--outage", "outage_s", type=click.IntRange(0, 200), default=60, help="In seconds.")
def main(gateways, events, outage_s):
    logging.disable(logging.WARNING)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    reserve.RESERVE_BYTES = 0  # these gateways share one disk
    with tempfile.TemporaryDirectory() as folder:
        found = outage(Path(folder), gateways, events, outage_s)
    click.echo(json.dumps(found, indent=2))
    met = (
        found["in_order"]
        and found["fleet_online"] == found["fleet_alarms"] == gateways
        and found["fleet_s"] <= 5
    )
    raise SystemExit(0 if met else "A target was missed.")


if __name__ == "__main__":
    main()

"""The real daemon, confined to one core."""

import os
import socket
import statistics
import time
from contextlib import ExitStack

import numpy as np

from benchmarks.gateway import aged, meter, peers
from benchmarks.gateway.plant import machine_files
from offnorm.control import ask_status
from offnorm.store.buffer import BufferReader
from offnorm.times import SECOND, parse_time
from tests.support.daemon import OFFNORM, Daemon
from tests.support.link import Link
from tests.support.waiting import wait_until

ONE_CORE = ("taskset", "--cpu-list", str(max(os.sched_getaffinity(0))), OFFNORM)
FAULTY_MACHINES = 10
SHORT_LEARN = "3m"  # enough for relations to be fitted


def measure(plant, broker, folder, seconds, fresh, authority, conditions):
    """Gives the bare loop's figures and the daemon's. `fresh` starts it on an empty data folder."""
    with (
        Link(broker.port) as link,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        ExitStack() as running,
    ):
        systemd.bind(str(folder / "notify"))
        systemd.settimeout(60)
        files = machine_files(plant.ports, SHORT_LEARN if fresh else "1d", conditions)
        uplink = f'[uplink]\nurl = "{link.url}"\n'
        if authority:
            uplink = uplink.replace("mqtt:", "mqtts:") + f'ca_file = "{authority.ca_file}"\n'
        daemon = Daemon(folder, files, uplink, env={"NOTIFY_SOCKET": str(folder / "notify")})
        if not fresh:
            aged.age(daemon.config, plant.load)
            os.sync()
        heard = broker.record("offnorm/+/+/event")
        floor = running.enter_context(peers.bare_loop(plant.machines))
        running.callback(daemon.kill)
        served, began = plant.readings_served, time.time()
        pid = daemon.start(wait=False, command=ONE_CORE).process.pid
        assert systemd.recv(100) == b"READY=1"
        figures = {"ready_s": round(time.time() - began, 2)}
        time.sleep(25 + plant.machines / 4)  # until every machine has fitted its relations
        _wait_until_watching(daemon)
        bare, cost = meter.watch(seconds, floor, meter.Poller(pid, plant, link))
        figures |= cost | {"cpu_ratio": round(cost["cpu_ms_per_1000"] / bare["cpu_ms_per_1000"], 1)}
        figures["status_s"] = round(statistics.median(_time_status(daemon) for _ in range(9)), 2)
        figures["false_events"] = len(heard.messages)
        if not fresh:  # baselines of a few minutes allow far more
            figures["slowest_alarm_s"] = _slowest_alarm(plant, heard)
        status = ask_status(daemon.data_dir)
        figures["peak_rss_mib"] = meter.peak_rss_mib(pid)
        for name, text in files.items():
            daemon.write_machine(name, f'description = "edited"\n{text}')
        figures["reload_peak_rss_mib"] = meter.peak_rss_mib_during(pid, daemon.reload)
        daemon.stop()
    counts = [source.counts for machine in status.machines for source in machine.sources]
    with BufferReader(daemon.data_dir) as buffer:
        blocks = (b for name in files for b in buffer.blocks(name, round(began * SECOND)))
        stored = sum(int(np.isfinite(block.values).sum()) for block in blocks)
    return bare, figures | {
        "missed_polls": sum(count["skipped_polls"] + count["failed_polls"] for count in counts),
        "served_in_all": plant.readings_served - served,
        "stored_in_all": stored,
    }


def _wait_until_watching(daemon):
    for _ in range(60):
        machines = ask_status(daemon.data_dir).machines
        if {signal.state for machine in machines for signal in machine.signals} == {"watching"}:
            return
        time.sleep(10)
    raise AssertionError("detection did not become active")


def _time_status(daemon):
    began = time.monotonic()
    daemon.run("status")
    return time.monotonic() - began


def _slowest_alarm(plant, heard):
    """From the reading that confirmed a fault, whose time its event gives, to a subscriber."""
    plant.faulty[1 : FAULTY_MACHINES + 1] = [1] * FAULTY_MACHINES
    wait_until(lambda: len({m.topic for m in heard.messages}) == FAULTY_MACHINES, "alarms", 180)
    plant.faulty[:] = [0] * len(plant.faulty)
    wall_minus_monotonic, delays = time.time() - time.monotonic(), []
    for message, event in zip(heard.messages, heard.json(), strict=False):
        if event["event"] == "raised":
            confirmed = parse_time(event["evidence"]["onsets"][0]["measure"]["time"])
            delays.append(message.timestamp + wall_minus_monotonic - confirmed / SECOND)
    return round(max(delays), 1)

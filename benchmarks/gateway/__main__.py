"""Measure the daemon and its peers on the same work, all on loopback.

    python -m benchmarks.gateway [PART ...]

Prints a line of JSON per result. Needs Mosquitto, 2 GiB of disk and about 30 minutes.
"""

import argparse
import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import replay
from benchmarks.gateway import crash, flood, live, long_runs, peers
from benchmarks.gateway.plant import Plant
from tests.support.certificates import Authority
from tests.support.mosquitto import Mosquitto

POLLING = {"polling": 10, "conditions": 10, "fresh": 10, "tls": 10, "tenfold": 100}  # machines
PARTS = (*POLLING, "crash", "modpoll", "mqtt", "flash", "month", "replay")


@contextmanager
def scratch():
    # Not /tmp, which may be held in memory and so would show no writes.
    with TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        yield Path(folder)


def report(part, who, figures):
    print(json.dumps({"part": part, "of": who, **figures}), flush=True)


def run(part, seconds, folder):
    if part in POLLING:
        authority = Authority(folder) if part == "tls" else None
        fresh, conditions = part == "fresh", 2 * (part == "conditions")
        with Plant(POLLING[part]).running() as plant, Mosquitto(folder, tls=authority) as broker:
            bare, own = live.measure(plant, broker, folder, seconds, fresh, authority, conditions)
        report(part, "bare loop", bare)
        report(part, "offnorm", own)
    elif part == "crash":
        for conditions in (0, 2):
            with scratch() as own, Plant(10).running() as plant, Mosquitto(own) as broker:
                figures = crash.measure(plant, broker, own, seconds, conditions)
            report(part, f"{conditions} conditions", figures)
    elif part == "modpoll":
        program = peers.install_modpoll(folder / "modpoll")
        for machines in (10, 100):
            with Plant(machines).running() as plant, Mosquitto(folder) as broker:
                figures = peers.modpoll(program, plant, broker, folder, seconds)
            report(part, f"{machines} machines", figures)
    elif part == "mqtt":
        for name, load in flood.LOADS.items():
            with Mosquitto(folder) as broker:
                report(part, name, flood.measure(broker, broker.directory, seconds, load))
    elif part == "replay":
        for result in replay.measure_forms():
            report(part, "offnorm", asdict(result))
    else:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            report(part, "offnorm", fresh_process.submit(getattr(long_runs, part), folder).result())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default all"
    )
    parser.add_argument("--seconds", type=int, default=60, help="the length of each timed stretch")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    for part in options.parts or PARTS:
        with scratch() as folder:
            run(part, options.seconds, folder)


if __name__ == "__main__":
    main()

"""Cost of the report and of the live charts: python -m benchmarks.web"""

import gzip
import json
import os
import resource
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np

from benchmarks import filling
from benchmarks.gateway import meter
from offnorm.alarms.events import Event
from offnorm.alarms.findings import SignalValue
from offnorm.checks.judged import Judged
from offnorm.config.settings import MEBIBYTE, Machine, Signal
from offnorm.times import DAY, HOUR, MINUTE, SECOND, format_time
from offnorm.web.report import Account, Report
from offnorm_drivers.block import Block
from tests.support.daemon import Daemon
from tests.web.serving import web

START = 1_750_000_000_000
random = np.random.default_rng(0)


def machine_of(width: int) -> Machine:
    return Machine(name="m", signals=tuple(Signal(name=f"s{n}") for n in range(width)))


def noise(since: int, span: int, period: int, width: int) -> Block:
    times = np.arange(since, since + span, period)
    return Block.from_rows("m", times, random.normal(50, 1, (len(times), width)).round(2))


def alarm_at(at: int) -> Event:
    when = format_time(at)
    return Event(
        id=when,
        seq=1,
        alarm=when,
        event="raised",
        kind="anomaly",
        gateway="g",
        machine="m",
        severity="advisory",
        message="s0 is higher than expected.",
        time=when,
        since=when,
        signals=(SignalValue("s0", 60, 50, ""),),
        evidence={},
    )


def report(folder: Path) -> None:
    """Only the report's own work is timed: the engine's verdicts are made up."""
    made, spent = Report(machine_of(20), START, START + 30 * DAY), 0.0
    for since in range(START, START + 30 * DAY, 2 * HOUR):
        block = noise(since, 2 * HOUR, SECOND, 20)
        low, high = random.normal([[46], [54]], 0.1, (2, len(block)))
        judged = Judged(
            block.machine, block.times, block.signals, block.values, low, high, low < 45.8
        )
        began = time.process_time()
        made.add_readings(block)
        made.observe(judged)
        made.add_events([alarm_at(since + HOUR)] if (since - START) % (12 * HOUR) == 0 else [])
        spent += time.process_time() - began
    began = time.process_time()
    made.write(folder / "report.html", Account("month", 30 * DAY // SECOND))
    spent += time.process_time() - began
    size = (folder / "report.html").stat().st_size / MEBIBYTE
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"report, 20 signals at 1 Hz for 30 days, 60 alarms: {spent:.1f} s of CPU,")
    print(f"  {size:.1f} MiB file, {peak:.0f} MiB peak RSS")


def live(folder: Path, width: int, period: int) -> None:
    """Asks `offnorm web` for a page of charts, as the page does. Both ends are timed."""
    config = Daemon(folder, {"m": filling.machine_file(width, "uint16", f"{period}ms")}).config
    end, shown = START + 14 * DAY, [f"s{n}" for n in range(20)]
    filling.fill(config, 14 * DAY // period * width, end)
    with web(config) as url:
        for name, span, step in (
            ("1 h", HOUR, 3600),
            ("1 d", DAY, 86_400),
            ("14 d", 14 * DAY, 25 * MINUTE),
        ):
            since, costs, readings = end - span, [], 0
            while since < end:
                query = {
                    "machine": "m",
                    "since": since,
                    "until": end,
                    "step": step,
                    "signal": shown,
                }
                address = f"{url}api/charts?{urlencode(query, doseq=True)}"
                began = meter.cpu_seconds(os.getpid())
                with urlopen(Request(address, headers={"Accept-Encoding": "gzip"})) as answer:
                    body = answer.read()
                costs.append(meter.cpu_seconds(os.getpid()) - began)
                portion = json.loads(gzip.decompress(body))
                readings += sum(sum(piece["good"]) for _, piece in portion["pieces"])
                since = portion["until"]
            assert readings == span // period * len(shown)
            print(
                f"live, {width} signals every {period // SECOND} s, {name}: {sum(costs):.2f} s"
                f" of CPU in {len(costs)} requests, the longest {max(costs):.2f} s"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch))
        for width, period in ((20, SECOND), (100, SECOND), (1000, MINUTE)):
            live(Path(scratch, str(width)), width, period)

"""Cost of the report and of the live charts: python -m benchmarks.web"""

import resource
import tempfile
import time
from pathlib import Path

import numpy as np

from offnorm.alarms.events import Event
from offnorm.alarms.findings import SignalValue
from offnorm.checks.learned import Judged
from offnorm.config.settings import MEBIBYTE, Machine, Signal, Storage
from offnorm.store.buffer import BufferReader
from offnorm.store.buffer_writer import BufferWriter
from offnorm.store.chunks import Band
from offnorm.times import DAY, HOUR, MINUTE, SECOND, format_time
from offnorm.web.page import to_json
from offnorm.web.report import Account, Report
from offnorm.web.stored import read_portion
from offnorm_drivers.block import Block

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
        judged = Judged(block.times, block.signals, low, high, low < 45.8)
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
    machine, end = machine_of(width), START + 14 * DAY
    folder.mkdir()
    writer = BufferWriter(folder, Storage())
    writer.configure([machine], Storage())
    commit_every = max(period, Storage().commit_every_ms)
    for since in range(START, end, commit_every):
        writer.add(noise(since, commit_every, period, width))
        if (since - START) % MINUTE == 0:
            low, high = np.full(width, 46.0), np.full(width, 54.0)
            writer.add_band("m", Band(since, low, high, np.zeros(width, np.int64)))
        writer.commit(0)
    writer.close()
    for name, span in (("1 h", HOUR), ("1 d", DAY), ("14 d", 14 * DAY)):
        since, costs = end - span, []
        while since < end:
            began = time.process_time()
            with BufferReader(folder) as buffer:
                shown = machine.signals[:20]
                portion = read_portion(buffer, "m", shown, since, end, span // 1000)
            to_json(portion)
            costs.append(time.process_time() - began)
            since = portion.until
        print(
            f"live, {width} signals every {period // SECOND} s, {name}: {sum(costs):.2f} s of CPU"
            f" in {len(costs)} requests, the longest {max(costs):.2f} s"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        report(Path(scratch))
        live(Path(scratch, "fast"), 20, SECOND)
        live(Path(scratch, "wide"), 1000, MINUTE)

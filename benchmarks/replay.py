"""Speed and memory of `offnorm replay` on a seeded file of 20 signals at 1 Hz.

    python -m benchmarks.replay --days 30

The file is also replayed at a tenth of that length, to show whether memory grows with it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

SIGNALS = 20
DAY_ROWS = 86_400
_PAGE_ROWS = 3600
_START = np.datetime64("2024-03-01T00:00:00")
_READ_ONLY = """
import sys
from pathlib import Path
from offnorm.history.history import read_history
from offnorm.history.options import ReadOptions

with read_history(Path(sys.argv[1]), ReadOptions()) as history:
    blocks = history.blocks("machine", {s.slot: at for at, s in enumerate(history.survey.series)})
    print(sum(len(block) for block, _ in blocks))
"""


@dataclass(frozen=True)
class Result:
    days: float
    readings: int
    cpu_seconds: float
    readings_per_second: int  # of CPU time, start-up included
    peak_rss_mib: float
    reader_readings_per_second: int  # the same without the engine
    alarms: int


def write_history(path: Path, rows: int) -> None:
    """Healthy signals: a level, a daily swing and noise."""
    random = np.random.default_rng(0)
    levels, phases = random.uniform(10, 1000, SIGNALS), random.uniform(0, 2 * np.pi, SIGNALS)
    pattern = "%sZ" + ",%.3f" * SIGNALS + "\n"
    with path.open("w") as file:
        file.write(",".join(["timestamp", *(f"signal_{n}" for n in range(SIGNALS))]) + "\n")
        for start in range(0, rows, _PAGE_ROWS):
            seconds = np.arange(start, min(start + _PAGE_ROWS, rows))
            swing = 0.02 * np.sin(2 * np.pi * seconds[:, None] / DAY_ROWS + phases)
            values = levels * (1 + swing + random.normal(0, 0.01, swing.shape))
            stamps = (_START + seconds).astype(str)
            file.writelines(
                pattern % (stamp, *row) for stamp, row in zip(stamps, values.tolist(), strict=True)
            )


def _run(*arguments: str) -> tuple[str, float, float]:
    """A Python process's output, CPU seconds and peak RSS in MiB."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"replay failed with status {os.waitstatus_to_exitcode(status)}")
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(days: float) -> Result:
    """Learning takes the default day, or a quarter of a shorter file."""
    rows = round(days * DAY_ROWS)
    # A month is 470 MB, and /tmp may be held in memory.
    with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
        path = Path(folder, "machine.csv")
        write_history(path, rows)
        learn = f"{min(DAY_ROWS, rows // 4)}s"
        output, cpu, rss = _run("-m", "offnorm", "replay", str(path), "--learn", learn, "--json")
        given, reader_cpu, _ = _run("-c", _READ_ONLY, str(path))
    summary = json.loads(output)
    readings = sum(signal["count"] for signal in summary["signals"].values())
    if not readings == int(given) == rows * SIGNALS:
        raise RuntimeError(f"{readings} of {rows * SIGNALS} readings were replayed")
    return Result(
        days=days,
        readings=readings,
        cpu_seconds=round(cpu, 1),
        readings_per_second=round(readings / cpu),
        peak_rss_mib=round(rss, 1),
        reader_readings_per_second=round(readings / reader_cpu),
        alarms=sum(summary["alarms"].values()),
    )


def measure_two_lengths(days: float = 30) -> tuple[Result, Result]:
    return measure(days / 10), measure(days)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=float, default=30)
    for result in measure_two_lengths(parser.parse_args().days):
        print(json.dumps(asdict(result)))


if __name__ == "__main__":
    main()

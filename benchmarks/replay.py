"""The CPU time of `offnorm replay` against that of Python's csv module turning a file into floats.

    python -m benchmarks.replay [FORM...]

Each form of export is written from a seed, and read in turn by both, each as a whole process.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

_DAY = 86_400
_PAGE_ROWS = 2000
_START = datetime(2024, 3, 14)
_FLOOR = """
import csv, sys
path, separator, start, stop = sys.argv[1:3] + list(map(int, sys.argv[3:]))
with open(path, newline="") as file:
    rows = csv.reader(file, delimiter=separator)
    next(rows)
    if separator == ";":
        for row in rows:
            [float(cell.replace(",", ".")) for cell in row[start:stop] if cell]
    else:
        for row in rows:
            [float(cell) for cell in row[start:stop] if cell]
"""


@dataclass(frozen=True)
class Form:
    signals: int = 20
    period: int = 1  # seconds
    days: float = 3
    load: bool = False  # the signals follow a common one, beside their daily swing
    per_tag: bool = False
    local: bool = False  # 14.03.2024 00:00:00, semicolons and decimal commas
    quoted: bool = False
    quality: bool = False
    gaps: bool = False  # one cell in 20 is empty
    report: bool = False


FORMS = {
    "columns": Form(),
    "long": Form(days=15),
    "load": Form(load=True),
    "small": Form(signals=8, period=60, days=14),
    "slow": Form(period=60, days=180),
    "narrow": Form(signals=3, days=10),
    "wide": Form(signals=300, period=10),
    "local": Form(local=True, quoted=True),
    "gaps": Form(gaps=True, quality=True),
    "report": Form(report=True),
    "tags": Form(per_tag=True),
    "tags-local": Form(signals=50, period=10, days=7, per_tag=True, local=True, quality=True),
}


@dataclass(frozen=True)
class Result:
    form: str
    readings: int
    cpu_seconds: float  # start-up included
    times_the_floor: float
    peak_rss_mib: float
    alarms: int


def _pages(form: Form) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Times and cells of healthy signals: a level, a daily swing and noise."""
    random, rows = np.random.default_rng(0), round(form.days * _DAY / form.period)
    levels, phases = random.uniform([[10], [0]], [[1000], [2 * np.pi]], (2, form.signals))
    pattern = "%d.%m.%Y %H:%M:%S" if form.local else "%Y-%m-%dT%H:%M:%SZ"
    for start in range(0, rows, _PAGE_ROWS):
        seconds = form.period * np.arange(start, min(start + _PAGE_ROWS, rows))
        swing = 0.02 * np.sin(2 * np.pi * seconds[:, None] / _DAY + phases)
        swing += form.load * 0.1 * np.sin(seconds / 700 + 3 * np.sin(seconds / 3100))[:, None]
        values = levels * (1 + swing + random.normal(0, 0.01, swing.shape))
        cells = [[f"{value:.3f}" for value in row] for row in values.tolist()]
        if form.local:
            cells = [[cell[:-1].replace(".", ",") for cell in row] for row in cells]
        if form.gaps:
            for row, at in np.argwhere(random.random(values.shape) < 0.05).tolist():
                cells[row][at] = ""
        yield [f"{_START + timedelta(seconds=s):{pattern}}" for s in seconds.tolist()], cells


def write_history(path: Path, form: Form) -> None:
    names, quality = [f"signal_{n}" for n in range(form.signals)], ["Good"] * form.quality
    with path.open("w", newline="") as file:
        quoting = csv.QUOTE_ALL if form.quoted else csv.QUOTE_MINIMAL
        writer = csv.writer(file, delimiter=";" if form.local else ",", quoting=quoting)
        heads = ["tag", "value"] if form.per_tag else names
        writer.writerow(["timestamp", *heads, *["quality"] * form.quality])
        for times, cells in _pages(form):
            for time, row in zip(times, cells, strict=True):
                groups = zip(names, row, strict=True) if form.per_tag else [row]
                writer.writerows([time, *group, *quality] for group in groups)


def _run(*arguments: object) -> tuple[str, float, float]:
    """A Python process's output, CPU seconds and peak RSS in MiB."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed with status {os.waitstatus_to_exitcode(status)}")
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def measure(name: str, path: Path, repeats: int = 3) -> Result:
    """The least CPU time of each, as other work on the computer only ever adds to it."""
    form = FORMS[name]
    options = ["--json", "--timezone", "Europe/Berlin"]
    options += ["--report", str(path.with_suffix(".html"))] * form.report
    values = (2, 3) if form.per_tag else (1, 1 + form.signals)
    floors, runs = [], []
    for _ in range(repeats):
        floors.append(_run("-c", _FLOOR, path, ";" if form.local else ",", *values)[1])
        runs.append(_run("-m", "offnorm", "replay", path, *options))
    output, cpu, rss = min(runs, key=lambda run: run[1])
    summary = json.loads(output)
    readings = sum(signal["count"] for signal in summary["signals"].values())
    written = round(form.days * _DAY / form.period) * form.signals
    if not (0.94 if form.gaps else 1) * written <= readings <= written:
        raise RuntimeError(f"{readings} of {written} readings were replayed")
    alarms = sum(summary["alarms"].values())
    return Result(name, readings, round(cpu, 2), round(cpu / min(floors), 1), round(rss), alarms)


def measure_forms(names: list[str] | None = None) -> Iterator[Result]:
    for name in names or FORMS:
        # The largest is 230 MB, and /tmp may be held in memory.
        with tempfile.TemporaryDirectory(dir=os.environ.get("TMPDIR", "/var/tmp")) as folder:
            path = Path(folder, "machine.csv")
            with ProcessPoolExecutor(1) as writer:  # a child's peak RSS starts from its parent's
                writer.submit(write_history, path, FORMS[name]).result()
            yield measure(name, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("forms", nargs="*", metavar="FORM", help=f"of {', '.join(FORMS)}")
    for result in measure_forms(parser.parse_args().forms):
        print(json.dumps(asdict(result)), flush=True)


if __name__ == "__main__":
    main()

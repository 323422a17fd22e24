"""The scorecard at each sensitivity, and what each part of the detector adds.

python -m benchmarks.detection sensitivity SCORECARD.py DATA    # through `offnorm replay`
python -m benchmarks.detection ablation SCORECARD.py DATA       # the detector, in this process

DATA holds a folder for each labelled set, with its labels.json.
"""

import argparse
import json
import runpy
import shlex
import subprocess
import sys
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

import numpy as np
from offnorm.detect.detector import Detector
from offnorm.detect.tuning import BRIEF, DAILY, Tuning, View

from offnorm.config.settings import Detection, Machine, Sensitivity, Signal
from offnorm_drivers.block import Block

VIEWS = tuple(View)
ABLATIONS = {
    "Nothing": Tuning(),
    "MGTree: everything counts as cornered": Tuning(uncornered=1),
    "MGTree: nothing counts as cornered": Tuning(tree=False),
    "WTM's error view": Tuning(ignored=(View.ERROR,)),
    "WTM's measure of smoothness": Tuning(smoothness=0),
    "All of WTM and MGTree": Tuning(ignored=(View.ERROR,), smoothness=0, tree=False, uncornered=1),
    "Brief views": Tuning(ignored=VIEWS[BRIEF]),
    "Time-of-day views": Tuning(ignored=VIEWS[DAILY]),
    "Level views": Tuning(ignored=(View.LEVEL, View.SLOW_LEVEL)),
    "Step view": Tuning(ignored=(View.STEP,)),
    "Roughness view": Tuning(ignored=(View.ROUGHNESS,)),
    "Youth": Tuning(youth=0),
    "Unevenness": Tuning(unevenness=0),
    "Spikiness": Tuning(spikiness=0),
    "Crowd": Tuning(crowd=0),
    "Glitch margin": Tuning(glitch=0),
    "Agreement": Tuning(agreement=np.inf),
    "Forgetting faults": Tuning(forget_faults=False),
}


def print_row(label: str, results: list[dict[str, Any]]) -> None:
    def cell(result: dict[str, Any]) -> str:
        counts = f"{result['caught']} / {result['false']}"
        if "standard" in result:
            return f"{result['standard']}, {result['low_fp']} ({counts})"
        return f"{result['f1']:.2f} ({counts} / {result['repeats']}), {result['standing']:.1%}"

    print(f"| {label} | {' | '.join(map(cell, results))} |", flush=True)


def sensitivity(scorecard: Path, data: Path) -> None:
    for setting in get_args(Sensitivity):
        # The scorecard puts its own arguments last, and this option belongs after them.
        replay = f'exec {shlex.quote(sys.executable)} -m offnorm "$@" --sensitivity {setting}'
        command = shlex.join(["sh", "-c", replay, "offnorm"])
        call = [sys.executable, scorecard, "--data", data, "--command", command]
        output = subprocess.run(call, stdout=subprocess.PIPE, text=True, check=True).stdout
        print_row(setting, [json.loads(line) for line in output.splitlines()])


def read_series(path: Path) -> tuple[np.ndarray, np.ndarray]:
    rows = [line.split(",") for line in path.read_text().splitlines()[1:]]
    times = [round(1000 * datetime.fromisoformat(row[0]).timestamp()) for row in rows]
    return np.array(times), np.array([[float(cell or "nan") for cell in row[1:]] for row in rows])


def active_rows(
    times: np.ndarray, values: np.ndarray, learn_rows: int, tuning: Tuning
) -> list[range]:
    """The rows during which each alarm stood, timed at the next detection tick as in a replay."""
    latest = np.maximum.accumulate(times)
    detection = Detection(learn_ms=int(latest[learn_rows] - times[0]))
    signals = tuple(Signal(name=f"s{index}") for index in range(values.shape[1]))
    detector = Detector(Machine(name="machine", signals=signals, detection=detection), tuning)
    steps_back = np.flatnonzero(np.diff(times) < 0) + 1
    rows: dict[str, dict[str, int]] = {"raised": {}, "updated": {}, "cleared": {}}
    for start, stop in pairwise([0, *steps_back, len(times)]):
        for found in detector.judge(Block.from_rows("", times[start:stop], values[start:stop])):
            tick = -(-found.at // detection.every_ms) * detection.every_ms
            rows[found.change][found.key] = int(latest.searchsorted(tick, "right")) - 1
    return [range(row, rows["cleared"].get(key, len(times))) for key, row in rows["raised"].items()]


def ablation(scorecard: Path, data: Path) -> None:
    scoring = runpy.run_path(str(scorecard))
    sets = []
    for path in sorted(data.glob("*/labels.json")):
        labels = json.loads(path.read_text())
        sets.append((labels, {name: read_series(path.parent / name) for name in labels["series"]}))
    for label, tuning in ABLATIONS.items():
        results = []
        for labels, series in sets:
            runs = {}
            for name, (times, values) in series.items():
                learn_rows = labels["series"][name]["learn_rows"]
                runs[name] = len(times), active_rows(times, values, learn_rows, tuning)
            alarms = {name: [span.start for span in spans] for name, (_, spans) in runs.items()}
            standing = scoring["standing"](labels, runs)
            results.append({**scoring["score"](labels, alarms), "standing": standing})
        print_row(label, results)


def main() -> None:
    tables = {"sensitivity": sensitivity, "ablation": ablation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("scorecard", type=Path)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    names = sorted(path.parent.name for path in args.data.glob("*/labels.json"))
    if not names:
        parser.error(f"{args.data} holds no folder with a labels.json")
    print(f"| {args.table} | {' | '.join(names)} |\n" + "|---" * (len(names) + 1) + "|")
    tables[args.table](args.scorecard, args.data)


if __name__ == "__main__":
    main()

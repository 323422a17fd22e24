"""One machine of many signals: python -m benchmarks.detection.wide [--seed 0] [SIGNALS ...]

All follow a speed, a pressure and the air, some with a lag. After a week of learning, four of them
in turn shift by a tenth of their range for 12 hours.
"""

import argparse
import time

import numpy as np

from benchmarks.detection.machines import Plant
from benchmarks.detection.sets import Series

CONDITIONS = ["speed", "pressure", "air"]
LEARNED, DAYS, FAULTS = 7, 32, 4


def simulate(signals: int, seed: int) -> tuple[Plant, Series]:
    plant = Plant([seed, signals], 60, DAYS)
    rng, names = plant.rng, CONDITIONS + [f"s{at}" for at in range(len(CONDITIONS), signals)]
    speed, pressure = plant.spells([0.5, 0.7, 0.85, 1], 1, 6), 0.7 + 0.08 * plant.sway(5)
    air = 0.5 + 0.1 * plant.daily(15) + 0.05 * plant.sway(30)
    causes = [speed, speed**2, speed * pressure, plant.follow(speed**2, 0.5), plant.follow(air, 1)]
    weights = rng.uniform(0.3, 1, (signals, len(causes))) * (rng.random((signals, 5)) < 0.4)
    weights[np.arange(signals), rng.integers(4, size=signals)] = 1
    values = weights @ causes
    values[: len(CONDITIONS)] = speed, pressure, air
    ranges = np.ptp(values, axis=1)
    for at in rng.choice(np.arange(len(CONDITIONS), signals), FAULTS, replace=False):
        values[at] += ranges[at] / 10 * plant.fault(names[at], 0.1, 12, 6)
    read = [
        plant.sensor(one, size / 200, 4, size / 500)
        for one, size in zip(values, ranges, strict=True)
    ]
    times = plant.stamps.astype("datetime64[ms]").astype(np.int64)
    return plant, Series(names, times, np.column_stack(read))


def measure(plant: Plant, series: Series, conditions: list[str]) -> str:
    began = time.process_time()
    events = series.events(LEARNED * 24 * plant.per_hour, conditions)
    seconds = time.process_time() - began
    raised = [one.signals[0].name for one in events if one.event == "raised"]
    delays: dict[str, int] = {}
    for name, rows in zip(raised, series.active(events), strict=True):
        for first, last, _, faulty in plant.events:
            if name == faulty and first <= rows.start <= last:
                delays.setdefault(name, rows.start - first)
    slowest = max(delays.values(), default="-")
    return f"{len(delays)} | {slowest} | {len(raised) - len(delays)} | {seconds:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("signals", nargs="*", type=int, default=[125, 500])
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"| Signals | Told | Named, of {FAULTS} | Slowest, minutes | Other alarms | CPU s |")
    print("|---" * 6 + "|")
    for signals in args.signals:
        plant, series = simulate(signals, args.seed)
        for told, conditions in (("Yes", CONDITIONS), ("No", [])):
            print(f"| {signals} | {told} | {measure(plant, series, conditions)} |", flush=True)


if __name__ == "__main__":
    main()

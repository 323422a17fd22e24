"""Plants that take up real weather late: python -m benchmarks.detection.late_weather AIR...

Each AIR file has a year of ISO times and air temperatures in °C. A plant takes one by its seed, and
runs for 380 days from a random day of it, going round at the year's end. It is healthy, unless
--wear moves its last signal by so much over 45 days, up or down by the seed.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.detection.machines import Plant, Signals
from benchmarks.detection.seasons import LEARNED, LONGEST, tally
from benchmarks.detection.sets import Series
from offnorm.times import DAY, HOUR, parse_time

Kind = Callable[[Plant, np.ndarray, np.ndarray], Signals]
LAGS = 70, 300, 500, 960  # hours
ONSETS, GROWING, WATCHED = (20, 120), 45, 170  # days


def cooler(p: Plant, air: np.ndarray, late: np.ndarray) -> Signals:
    """Its load and the air explain it closely, but for what its basin has taken up."""
    load = p.spells([0.2, 50, 75, 100], 1, 5)
    outlet = 12 + 0.55 * load + 0.25 * p.follow(air, 5) + 0.5 * late
    return {"load": p.sensor(load, 0.4, 1), "outlet": p.sensor(outlet, 0.4, 1, 0.3)}


def mains(p: Plant, air: np.ndarray, late: np.ndarray) -> Signals:
    """Nothing of the water's temperature follows at once."""
    flow = p.spells([20, 50, 75, 100], 1, 5)
    return {"load": p.sensor(flow, 0.4, 1), "water": p.sensor(6 + 0.6 * late, 0.05, 2, 0.1)}


def simulate(kind: Kind, hours: int, weathers: list[Series], seed: int) -> Series:
    plant, weather = Plant([seed], 3600, LONGEST // DAY), weathers[seed % len(weathers)]
    known = ~np.isnan(weather.values[:, 0])
    # The lag settles on the weather of the time before.
    span = np.arange(-len(plant.rows), len(plant.rows)) + 24 * plant.rng.integers(365)
    air = np.interp(span, weather.times[known] / HOUR, weather.values[known, 0], period=365 * 24)
    air, late = air[-len(plant.rows) :], plant.follow(air, hours)[-len(plant.rows) :]
    signals = {"air": plant.sensor(air + 1e-9, 0.1, 1), **kind(plant, air, late)}
    times = plant.stamps.astype("datetime64[ms]").astype(np.int64)
    return Series(list(signals), times, np.column_stack(list(signals.values())))


def days_to_raise(healthy: Series, wear: float, conditions: list[str], seed: int) -> float:
    """Of an alarm that names the worn signal, and still stands when the watch ends."""
    onset = healthy.times[0] + DAY * np.random.default_rng(seed).integers(*ONSETS)
    days, values = (healthy.times - onset) / DAY, healthy.values.copy()
    values[:, -1] += (-1) ** seed * wear * (days / GROWING).clip(0, 1)
    worn = Series(healthy.names, healthy.times[days < WATCHED], values[days < WATCHED])
    events = worn.events(LEARNED // HOUR, conditions)
    ended = {one.alarm for one in events if one.event == "cleared"}
    times = [
        parse_time(one.time)
        for one in events
        if one.alarm not in ended and healthy.names[-1] in [at.name for at in one.signals]
    ]
    return float((min(times, default=np.inf) - onset) / DAY)


def tally_wear(plants: dict[int, Series], wear: float, conditions: list[str]) -> str:
    days = np.array([days_to_raise(one, wear, conditions, seed) for seed, one in plants.items()])
    return f"{(days <= 60).sum()} | {(days <= WATCHED).sum()} | {np.median(days):.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("air", nargs="+", type=Path)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--lags", type=int, nargs="+", default=LAGS, help="in hours")
    parser.add_argument("--wear", type=float)
    args = parser.parse_args()
    weathers = [Series.read(path) for path in args.air]
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    heads = "Years | False alarms | Standing"
    if args.wear:
        heads = f"Raised in 60 days | In {WATCHED} | Median day"
    print(f"| Plant | Lag, hours | Told | {heads} |\n" + "|---" * 6 + "|")
    for kind in (cooler, mains):
        for hours in args.lags:
            plants = {seed: simulate(kind, hours, weathers, seed) for seed in seeds}
            for told, conditions in (("Yes", ["air", "load"]), ("No", [])):
                if args.wear:
                    cells = tally_wear(plants, args.wear, conditions)
                else:
                    cells = tally(plants.values(), conditions)
                print(f"| {kind.__name__} | {hours} | {told} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

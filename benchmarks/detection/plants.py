"""Long seeded simulations of healthy and wearing machines, through the engine.

python -m benchmarks.detection.plants [--seeds 3] [--first-seed 0] [SCENARIO ...]
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from offnorm.alarms.events import Event
from offnorm.alarms.findings import LEARNED_KINDS
from offnorm.config.settings import Detection, Gateway, Machine, Running, Signal
from offnorm.engine.engine import Engine
from offnorm.times import DAY, HOUR, MINUTE, SECOND, parse_time
from offnorm_drivers.block import Block

Floats = NDArray[np.float64]
MONDAY = parse_time("2026-01-05T00:00:00Z")
SETTLE = 5 * MINUTE
LOADS = ("wave", "shifts", "wandering")


@dataclass(frozen=True)
class Plant:
    """A machine whose signals follow one load. All sizes are in units of the noise's scale."""

    seed: int
    load: str
    signals: int = 20
    period: int = SECOND
    learn_days: int = 7
    days: int = 37
    declared: bool = True  # whether `running` is configured
    fault: Callable[[Floats], Floats] | None = None  # added to one signal, by day since the start

    def machine(self) -> Machine:
        signals = tuple(Signal(name=f"s{index}") for index in range(self.signals))
        running = Running(signal="s0", above=100, settle_ms=SETTLE) if self.declared else None
        detection = Detection(learn_ms=self.learn_days * DAY, running=running)
        return Machine(name="plant", signals=signals, detection=detection)

    @property
    def start(self) -> int:
        return MONDAY + self.seed * 29 * HOUR % (7 * DAY)

    def blocks(self) -> Iterator[Block]:
        rng = np.random.default_rng([self.seed, LOADS.index(self.load)])
        gain = rng.uniform(3, 20, self.signals) * rng.choice([1, 1, 1, -1], self.signals)
        counts_per_unit = rng.uniform(0.7, 5, self.signals)
        tails = rng.choice([3, 4, 5], self.signals)
        hourly = rng.normal(0, 0.08, self.days * 24 + 6)
        wander = np.convolve(hourly, np.ones(6) / 6**0.5, "valid")
        # Up to three stops a day, of 10 to 90 minutes.
        stops = (np.arange(self.days * 3) + rng.uniform(0, 0.75, self.days * 3)) * DAY / 3
        stops = stops[rng.random(len(stops)) < 0.7]
        restarts = stops + rng.uniform(10, 90, len(stops)) * MINUTE
        step = min(DAY, 10_000 * self.period)
        for begin in range(0, self.days * DAY, step):
            elapsed = np.arange(begin, min(begin + step, self.days * DAY), self.period)
            load = self._load((self.start + elapsed - MONDAY) / DAY)
            if self.load == "wandering":
                load += np.interp(elapsed / HOUR, np.arange(len(wander)), wander)
            rows = 200 + gain * load[:, None] + rng.standard_t(tails, (len(load), self.signals))
            if self.fault:
                rows[:, -1] += self.fault(elapsed / DAY)
            latest = stops.searchsorted(elapsed, "right") - 1
            running_for = np.where(latest < 0, DAY, elapsed - restarts[latest]).clip(0)
            rows -= 150 * np.exp(-running_for / (SETTLE / 8))[:, None]
            rows[:, 1:] *= counts_per_unit[1:]
            yield Block.from_rows("plant", self.start + elapsed, rows.round())

    def _load(self, days: Floats) -> Floats:
        weekend = days % 7 >= 5
        if self.load == "shifts":
            hour = days % 1 * 24
            return np.interp(hour, [5.75, 6, 22, 22.25], [0, 1, 1, 0]) * np.where(weekend, 0.5, 1)
        return (1 - 0.5 * np.cos(2 * np.pi * days)) * np.where(weekend, 0.7, 1)

    def raised(self) -> list[Event]:
        engine = Engine(Gateway(name="gateway", machines=(self.machine(),)), self.start, "run")
        for block in self.blocks():
            engine.ingest(block)
            engine.advance(int(block.times[-1]))
        engine.finish()
        events = engine.take_changes().events
        return [one for one in events if one.event == "raised" and one.kind in LEARNED_KINDS]


def false_alarms(plant: Plant) -> str:
    return str(len(plant.raised()))


def gateway(plant: Plant) -> str:
    """1,000 signals polled each minute."""
    seeds = range(100 * plant.seed, 100 * plant.seed + 1000 // plant.signals)
    kinds = Counter(found.kind for seed in seeds for found in replace(plant, seed=seed).raised())
    return f"{kinds.total()}" + (f" {dict(kinds)}" if kinds else "")


def wear(plant: Plant) -> str:
    """Days into a rise of 6 noise deviations over 21 days at which drift is raised."""
    worn = replace(plant, fault=lambda days: 6 * 2**0.5 * ((days - 14) / 21).clip(0, 1))
    drifts = [found for found in worn.raised() if found.kind == "drift"]
    return f"{(parse_time(drifts[0].time) - plant.start) / DAY - 14:.0f}" if drifts else "never"


def returning(plant: Plant) -> str:
    """Of three steps of 8 noise deviations for 3 hours, a day apart, how many are raised."""

    def steps(days: Floats) -> Floats:
        return 8 * 2**0.5 * ((days >= 9) & (days % 1 < 1 / 8))

    days = {
        (parse_time(found.time) - plant.start) / DAY
        for found in replace(plant, fault=steps).raised()
    }
    return str(len({int(day) for day in days if day >= 9 and day % 1 < 1 / 8}))


SCENARIOS: dict[str, tuple[Callable[[Plant], str], dict[str, int]]] = {
    "week-learned": (false_alarms, {}),
    "day-learned": (false_alarms, {"learn_days": 1, "days": 31}),
    "undeclared-stops": (false_alarms, {"declared": False}),
    "gateway-50x20": (gateway, {"period": MINUTE}),
    "gateway-10x100": (gateway, {"period": MINUTE, "signals": 100}),
    "wear": (wear, {"period": MINUTE, "days": 35}),
    "returning": (returning, {"days": 12}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=f"of {', '.join(SCENARIOS)}; all by default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.scenarios) - set(SCENARIOS):
        parser.error(f"unknown scenarios: {', '.join(sorted(unknown))}")
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    print("| Scenario |", " | ".join(LOADS), "| CPU s |\n" + "|---" * (len(LOADS) + 2) + "|")
    for name in args.scenarios or SCENARIOS:
        measure, settings = SCENARIOS[name]
        began = time.process_time()
        cells = [
            ", ".join(measure(replace(Plant(seed, load), **settings)) for seed in seeds)
            for load in LOADS
        ]
        print(f"| {name} | {' | '.join(cells)} | {time.process_time() - began:.0f} |", flush=True)


if __name__ == "__main__":
    main()

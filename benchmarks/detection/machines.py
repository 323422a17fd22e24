"""Write simulated machines as labelled sets: python -m benchmarks.detection.machines OUT

other-physics  a boiler, a conveyor, a transformer and a hydraulic unit, with repaired faults
seasons        two healthy years of a solar-assisted heating plant, where every alarm is false
"""

import argparse
import json
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

import numpy as np

Signals = dict[str, np.ndarray]
FIRST_MONDAY = np.datetime64("2025-03-03T00:00:00")
OUTLIER_SHARE = 0.0005


class Plant:
    """The time base, random influences and fault log of one series. Durations are in hours."""

    def __init__(self, seed: list[int], row_seconds: int, days: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.per_hour = 3600 // row_seconds
        self.rows = np.arange(days * 24 * self.per_hour)
        self.stamps = FIRST_MONDAY + self.rows * row_seconds
        self.day, self.hour = np.divmod(self.rows / self.per_hour, 24)
        self.events: list[tuple[int, int, int, str]] = []
        self.cooling_hours = 2  # an event outlasts its repair by this much

    def follow(self, target: np.ndarray, hours: float) -> np.ndarray:
        """A first-order response with this time constant."""
        gain = -np.expm1(-1 / (hours * self.per_hour))
        return np.fromiter(accumulate(target, lambda now, aim: now + gain * (aim - now)), float)

    def sway(self, hours: float) -> np.ndarray:
        """A smooth random course with a deviation of one."""
        shocks = np.r_[0, self.rng.normal(size=len(self.rows) - 1)]
        course = self.follow(self.follow(shocks, hours), hours / 8)
        return course / course.std()

    def daily(self, peak_hour: float) -> np.ndarray:
        return np.cos(2 * np.pi * (self.hour - peak_hour) / 24)

    def spells(self, levels: list[float], shortest: float, longest: float) -> np.ndarray:
        """Hold one of the levels after another, each for a random time."""
        hours = self.rng.uniform(shortest, longest, int(len(self.rows) / self.per_hour / shortest))
        spell = np.searchsorted(hours.cumsum() * self.per_hour, self.rows)
        return self.rng.choice(levels, len(hours))[spell]

    def sensor(self, true: np.ndarray, noise: float, digits: int, wander: float = 0) -> np.ndarray:
        """What the gateway reads. Where the true value is zero, the transmitter cuts off."""
        error = noise * self.rng.normal(size=len(true))
        error[self.rng.random(len(true)) < OUTLIER_SHARE] *= 8
        return np.where(true == 0, 0, true + error + wander * self.sway(30)).round(digits)

    def fault(
        self, name: str, ramp: float, hours: float, deadline: float, shows: np.ndarray | bool = True
    ) -> np.ndarray:
        """Log the next fault, about six days after the last, and give its severity from 0 to 1.

        It begins, and its deadline runs, only in rows where it `shows`.
        """
        due = (24 * (10 + 6 * len(self.events)) + self.rng.uniform(-18, 18)) * self.per_hour
        visible = self.rows[(self.rows >= due) & shows]
        first, latest = int(visible[0]), int(visible[int(deadline * self.per_hour)])
        repair = max(first + int(hours * self.per_hour), latest)
        self.events.append(
            (first, repair + self.cooling_hours * self.per_hour, latest - first, name)
        )
        severity = np.interp(self.rows, [first - 1, first + ramp * self.per_hour], [0, 1])
        return np.where(self.rows < repair, severity, 0)


class WornPlant(Plant):
    """Has one of its machine's four faults, by the seed, which grows from day 20 to day 50."""

    def __init__(self, seed: list[int], row_seconds: int, days: int) -> None:
        super().__init__(seed, row_seconds, days)
        self._skips = seed[0] % 4

    def fault(
        self, name: str, ramp: float, hours: float, deadline: float, shows: np.ndarray | bool = True
    ) -> np.ndarray:
        self._skips -= 1
        if self._skips != -1:
            return np.zeros(len(self.rows))
        first = 20 * 24 * self.per_hour
        self.events.append((first, len(self.rows), len(self.rows), name))
        return ((self.rows - first) / (30 * 24 * self.per_hour)).clip(0, 1)


def boiler(p: Plant) -> tuple[Signals, Signals]:
    """A modulating gas boiler whose burner stops when demand is under its turndown."""
    demand = 0.52 + 0.26 * p.daily(7) + 0.16 * p.sway(2)
    lit = demand > 0.18
    fire = np.clip(demand, 0.22, 1) * lit
    back = 52 + 5 * p.sway(4) - 4 * p.follow(fire, 1)
    soot = p.fault("boiler fouling", 24, 72, 30, lit)
    damper = p.fault("boiler excess air", 0.1, 14, 2, lit)
    offset = p.fault("boiler supply sensor drift", 20, 48, 24)
    scale = p.fault("boiler blocked strainer", 2, 9, 3)
    oxygen = 3 + 4.5 * np.exp(-3.5 * fire) + 1.6 * damper
    flue = back + 115 * fire**0.7 * (1 + 0.2 * soot + 0.04 * damper)
    flow = 42 * (1 - 0.07 * scale)
    rise = 900 * fire * (1 - 0.0005 * (flue - 20) * 21 / (21 - oxygen)) / (1.163 * flow)
    return {"firing_pct": p.sensor(100 * fire, 0.3, 1), "return_c": p.sensor(back, 0.1, 1)}, {
        "supply_c": p.sensor(back + p.follow(rise, 0.08) + 3 * offset, 0.15, 1, 0.2),
        "flue_c": p.sensor(p.follow(flue, 0.1), 0.8, 0, 1),
        "oxygen_pct": p.sensor(np.where(lit, oxygen, 20.9), 0.1, 1, 0.1),
        "gas_m3h": p.sensor(90 * fire**1.06, 0.4, 1, 0.3),
        "water_m3h": p.sensor(flow + 0.04 * (back - 50), 0.22, 1, 0.15),
    }


def conveyor(p: Plant) -> tuple[Signals, Signals]:
    """An inclined belt on two shifts, six days a week, that also stops and runs empty."""
    shift = (p.hour >= 6) & (p.hour < 22) & (p.day % 7 < 6)
    speed = p.spells([0, 1.6, 1.6, 2.2, 2.2, 2.8, 2.8], 0.4, 2.5) * shift
    running = speed > 0
    burden = np.clip(p.spells([0, 0.5, 0.7, 0.9], 0.2, 1.2) * (1 + 0.12 * p.sway(0.1)), 0, 1.1)
    tonnage = 200 * speed * burden
    roller = p.fault("conveyor seized roller", 0, 30, 2, running)
    slack = p.fault("conveyor belt slip under load", 1, 50, 3, running & (burden > 0.6))
    dry = p.fault("conveyor gearbox low on oil", 4, 34, 6, running)
    power = speed * (4 + 1.9 * roller + 3 * burden) + 0.045 * tonnage
    slip = 0.004 + 0.012 * burden**2 + 0.09 * slack * np.maximum(burden - 0.5, 0)
    heat = (0.55 * power + 3 * speed**1.5) * (1 + 0.35 * dry)
    return {"belt_ms": p.sensor(speed, 0.004, 2), "tonnage_th": p.sensor(tonnage, 3, 0)}, {
        "motor_a": p.sensor(np.hypot(1.6 * power, 22) * running, 0.45, 1, 0.35),
        "drum_rpm": p.sensor(30.3 * speed / (1 - slip), 0.12, 1),
        "gearbox_c": p.sensor(16 + 0.7 * p.daily(15) + p.follow(heat, 0.6), 0.2, 1, 0.7),
        "tension_kn": p.sensor(18 + 9 * burden * running + 0.3 * speed**2, 0.25, 1, 0.2),
    }


def transformer(p: Plant) -> tuple[Signals, Signals]:
    """Oil-filled and fan-cooled, with the exponents of the IEC 60076-7 thermal model."""
    weekday = p.follow(np.where(p.day % 7 < 5, 1, 0.8), 2)
    load = weekday * (0.66 + 0.2 * p.daily(15) + 0.06 * p.sway(1) + 0.04 * p.sway(12))
    air = 12 + 5 * p.daily(15) + 2.5 * p.sway(20)
    p.cooling_hours = 6  # the oil is still four deviations too warm after two
    fan = p.fault("transformer failed fan", 0, 60, 8)
    joint = p.fault("transformer hot bushing joint", 8, 40, 12, load > 0.5)
    leak = p.fault("transformer oil leak", 30, 66, 36)
    oil = p.follow(air + 48 * ((1 + 6 * load**2) / 7) ** 0.8 * (1 + 0.3 * fan), 2.5)
    winding = oil + p.follow(22 * load**1.3, 0.12)
    bushing = p.follow(0.6 * air + 0.4 * oil + 14 * load**2 * (1 + 1.1 * joint), 0.4)
    return {"load_pct": p.sensor(100 * load, 0.4, 1), "ambient_c": p.sensor(air, 0.1, 1)}, {
        "top_oil_c": p.sensor(oil, 0.2, 1, 0.6),
        "winding_c": p.sensor(winding, 0.3, 1, 0.6),
        "bushing_c": p.sensor(bushing, 0.4, 1, 0.5),
        "oil_level_pct": p.sensor(50 + 0.55 * (oil - 40) - 5 * leak, 0.2, 1, 0.35),
        "secondary_v": p.sensor(416 - 14 * load, 0.6, 0, 1),
    }


def hydraulic_unit(p: Plant) -> tuple[Signals, Signals]:
    """A press's power pack. Its modes are 0 unloaded, 1 traverse, 2 press and 3 hold."""
    mode = (p.spells([0, 1, 1, 2, 2, 3], 0.1, 0.7) * (p.hour >= 5)).astype(int)
    wear = p.fault("hydraulic pump leaks under pressure", 6, 44, 6, mode >= 2)
    dirt = p.fault("hydraulic filter clogging", 24, 60, 24, mode < 3)
    cooler = p.fault("hydraulic cooler starved", 0, 16, 4, mode > 0)
    relief = p.fault("hydraulic relief valve opens early", 0, 6, 1, mode == 2)
    bar = np.array([12, 70, 185, 150])[mode] - 15 * relief * (mode == 2)
    swept = np.array([40, 110, 62, 22])[mode]
    power = 1.2 + bar * swept / 520
    oil = 34 + p.follow((3 + 0.7 * power) * (1 + 0.12 * wear + 0.7 * cooler), 0.8)
    viscosity = np.exp(-0.035 * (oil - 45))
    flow = swept - 0.018 * bar / viscosity * (1 + 2.2 * wear)
    return {"mode": mode}, {
        "pressure_bar": p.sensor(bar, 1.1, 0, 0.7),
        "flow_lpm": p.sensor(flow, 0.5, 1, 0.3),
        "motor_kw": p.sensor(power, 0.15, 1, 0.1),
        "oil_c": p.sensor(oil, 0.15, 1, 0.7),
        "filter_bar": p.sensor(0.012 * flow * viscosity * (1 + 0.35 * dirt), 0.02, 2, 0.015),
    }


def heating_plant(p: Plant) -> tuple[Signals, Signals]:
    """A ground-source heat pump and solar collectors at 50 degrees north."""
    summer = np.cos(2 * np.pi * (p.day - 110) / 365)  # day 110 is midsummer
    tilt, latitude = np.radians(23.4 * summer), np.radians(50)
    height = np.sin(latitude) * np.sin(tilt) + np.cos(latitude) * np.cos(tilt) * p.daily(12)
    clear = 1 / (1 + np.exp(-1.5 * p.sway(18) - 0.6 * p.sway(1) - 0.5 * summer))
    sun = 1050 * np.maximum(height, 0) ** 1.15 * (0.15 + 0.85 * clear)
    fronts = p.follow(p.spells([-4, -2, 0, 2, 4], 36, 170), 5) + 1.5 * p.sway(20)
    air = 9.5 + 9 * np.cos(2 * np.pi * (p.day - 138) / 365) + fronts
    air += (1.5 + (3 + 1.5 * summer) * clear) * p.daily(15)
    ground = 10.5 + 5 * np.cos(2 * np.pi * (p.day - 180) / 365) + p.follow(0.3 * fronts, 400)
    heat = 6 + 4.2 * np.logaddexp(0, 15 - p.follow(air + 0.008 * sun, 5))
    supply = np.clip(44 - 0.9 * p.follow(air, 2), 30, 55)
    cop = 0.48 * (supply + 273) / (supply - ground + 10)
    return {"outdoor_c": p.sensor(air, 0.1, 1), "sun_wm2": p.sensor(sun, 3, 0).clip(0)}, {
        "heat_kw": p.sensor(heat, 0.6, 1, 0.6),
        "supply_c": p.sensor(supply, 0.25, 1, 0.15),
        "compressor_kw": p.sensor(heat / cop, 0.15, 1, 0.12),
        "collector_c": p.sensor(p.follow(air + 70 * np.tanh(sun / 800), 0.4), 0.4, 1, 0.4),
        "plant_room_c": p.sensor(17 + 0.35 * p.follow(air, 10), 0.15, 1, 0.4),
        "ground_c": p.sensor(ground, 0.05, 1, 0.05),
    }


# A machine gives its conditions, then its other signals.
Machine = Callable[[Plant], tuple[Signals, Signals]]


def write_set(
    folder: Path,
    machines: list[Machine],
    seed: int,
    row_seconds: int,
    learn_days: int,
    days: int,
    kind: type[Plant] = Plant,
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    series = {}
    for machine in machines:
        plant = kind([seed, *machine.__name__.encode()], row_seconds, days)
        conditions, others = machine(plant)
        columns = {"timestamp": plant.stamps, **conditions, **others}
        rows = zip(*(column.astype(str) for column in columns.values()), strict=True)
        file = folder / f"{machine.__name__}.csv"
        file.write_text("".join(",".join(row) + "\n" for row in (columns, *rows)))
        series[file.name] = {
            "learn_rows": learn_days * 24 * plant.per_hour,
            "conditions": list(conditions),
            "events": plant.events,
        }
    labels = {"scoring": "events", "deadline_rows": None, "series": series}
    (folder / "labels.json").write_text(json.dumps(labels, indent=1) + "\n")


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("out", type=Path, help="the folder that gets a folder for each set")
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


if __name__ == "__main__":
    args = parse_arguments("Write simulated machines as labelled sets.")
    faulty = [boiler, conveyor, transformer, hydraulic_unit]
    write_set(args.out / "other-physics", faulty, args.seed, 60, learn_days=7, days=33)
    write_set(args.out / "seasons", [heating_plant], args.seed, 1800, learn_days=14, days=730)

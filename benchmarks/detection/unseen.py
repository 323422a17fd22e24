"""Held-out machines, never to be tuned on: python -m benchmarks.detection.unseen OUT"""

import numpy as np

from benchmarks.detection.machines import Plant, Signals, parse_arguments, write_set


def electrolyser(p: Plant) -> tuple[Signals, Signals]:
    """A PEM stack of 120 cells, with Tafel and ohmic losses and a yield by Faraday's law."""
    load = p.spells([0, 0.3, 0.5, 0.75, 1, 1], 1, 5) * (1 + 0.03 * p.sway(0.3))
    on = load > 0
    water = 24 + 2 * p.daily(16) + 1.2 * p.sway(16)
    contact = p.fault("electrolyser contact resistance rises", 36, 68, 40, on)
    pinhole = p.fault("electrolyser membrane pinhole", 1, 26, 4, on)
    vent = p.fault("electrolyser vent valve passes", 0, 20, 3, on)
    plates = p.fault("electrolyser cooler scales", 30, 64, 34, load > 0.4)
    warmth = water + p.follow(14 * on + 24 * load**1.3 * (1 + 0.3 * plates), 0.5)
    ohmic = 0.36 * load * np.exp(-0.011 * (warmth - 60)) * (1 + 0.2 * contact)
    cell = 1.28 - 0.0009 * warmth + 0.045 * np.arcsinh(400 * load) + ohmic
    crossover = 0.22 * np.exp(0.015 * (warmth - 60)) * (1 + 0.65 * pinhole) / np.maximum(load, 0.2)
    return {"stack_a": p.sensor(2000 * load, 4, 0), "cooling_c": p.sensor(water, 0.08, 1)}, {
        "stack_v": p.sensor(on * 120 * cell, 0.4, 1, 0.5),
        "stack_c": p.sensor(warmth, 0.15, 1, 0.45),
        "hydrogen_nm3h": p.sensor(on * (100.4 * load - 1.5 - 7 * vent), 0.55, 1, 0.4),
        "h2_in_o2_pct": p.sensor(p.follow(on * crossover, 0.1) + 0.05, 0.012, 2, 0.01).clip(0),
        "water_uscm": p.sensor(0.3 * 1.025 ** (warmth - 25), 0.01, 2, 0.02),
    }


def wind_turbine(p: Plant) -> tuple[Signals, Signals]:
    """It idles under 3.5 m/s, follows the cube of the wind, and pitches once at full power."""
    wind = np.hypot(6.5 + 3.2 * p.sway(4) + p.daily(14), 1.5) * (1 + 0.06 * p.sway(0.05))
    air = 9 + 3 * p.daily(15) + 2.5 * p.sway(24)
    on = p.follow(wind, 0.15) > 3.5
    yaw = p.fault("turbine yaws off the wind", 0, 40, 4, on & (wind > 6) & (wind < 10))
    mass = p.fault("turbine rotor unbalance", 2, 30, 6, wind > 6.5)
    bearing = p.fault("turbine main bearing wears", 30, 66, 34, on)
    duct = p.fault("turbine generator air duct blocked", 1, 44, 5, wind > 8)
    offered = on * (wind / 11) ** 3 * 288 / (air + 273) * (1 - 0.15 * yaw)
    power = np.minimum(offered, 1)
    rotor = on * np.clip(1.65 * wind, 8, 16) / 16
    stator = p.follow(12 * on + 62 * power**1.6 * (1 + 0.3 * duct), 0.5)
    return {"wind_ms": p.sensor(wind, 0.06, 1), "ambient_c": p.sensor(air, 0.1, 1)}, {
        "power_kw": p.sensor(2000 * power, 9, 0, 6),
        "rotor_rpm": p.sensor(16 * rotor, 0.08, 1),
        "pitch_deg": p.sensor(np.where(on, 13 * np.log(np.maximum(offered, 1)), 86), 0.25, 1),
        "stator_c": p.sensor(air + 8 + stator, 0.25, 1, 0.8),
        "bearing_c": p.sensor(air + 6 + p.follow(rotor * (20 + 11 * bearing), 0.8), 0.15, 1, 0.6),
        "tower_mg": p.sensor(2 + 0.06 * wind**2 + rotor**2 * (5 + 6 * mass), 0.35, 1, 0.2).clip(0),
    }


def vacuum_furnace(p: Plant) -> tuple[Signals, Signals]:
    """Its hot zone loses heat by radiation and gives off gas as it warms. It idles at 150 C."""
    setpoint = p.follow(p.spells([150, 150, 550, 850, 1050, 1200], 3, 8), 0.6)
    hot = setpoint > 800
    leak = p.fault("furnace door seal leaks", 0, 22, 3)
    shields = p.fault("furnace radiation shields tarnish", 36, 70, 26, hot)
    element = p.fault("furnace heater element cracks", 0, 36, 3, hot)
    probe = p.fault("furnace load thermocouple drifts", 30, 60, 34)
    charge = p.follow(setpoint, 0.35)
    lost = 0.012 * setpoint + 26 * ((setpoint + 273) / 1000) ** 4 * (1 + 0.13 * shields)
    power = np.maximum(lost + 0.12 * (setpoint - charge), 0)
    ohms = 0.02 * (1 + 0.0042 * setpoint) * (1 + 0.25 * element)
    gas = 0.8 + 40 * np.exp(-3200 / (charge + 273)) + 1.1 * leak
    return {"setpoint_c": setpoint.round()}, {
        "load_c": p.sensor(charge - 20 * probe, 0.8, 0, 1.6),
        "heater_kw": p.sensor(power, 0.6, 1, 0.4).clip(0),
        "heater_a": p.sensor(np.sqrt(1000 * power / ohms), 6, 0, 5),
        "vacuum_pa": p.sensor(p.follow(gas, 0.1), 0.06, 2, 0.08),
        "jacket_c": p.sensor(22 + p.follow(0.16 * lost, 0.3), 0.12, 1, 0.4),
    }


def decanter(p: Plant) -> tuple[Signals, Signals]:
    """A sludge centrifuge with two bowl speeds, in which solids settle by Stokes's law."""
    feed = p.spells([0, 18, 24, 30, 30, 38], 1.5, 6) * (1 + 0.02 * p.sway(0.3))
    on = feed > 0
    bowl = on * p.spells([2600, 3100], 4, 12)
    solids = 3 + 0.35 * p.sway(6)
    grit = p.fault("decanter discharge packs at high feed", 2, 44, 4, feed > 27)
    polymer = p.fault("decanter short of polymer", 0, 12, 2, on)
    flights = p.fault("decanter scroll flights wear", 40, 72, 40, on)
    loose = p.fault("decanter mounting works loose", 0, 8, 1, on)
    field = (bowl / 3000) ** 2
    held = p.follow(feed * solids / 100, 0.15)
    escaping = np.exp(-75 * field * (1 - 0.16 * polymer) / np.maximum(feed, 10) - 1.5)
    torque = 8 * on + 38 * field * held * (1 + 0.7 * grit * np.maximum(feed / 20 - 1, 0))
    cake = on * (21 + 6 * field - 2.5 * held - 2.6 * flights)
    shake = field * (3.2 + 0.6 * held) * (1 + 0.3 * loose * p.sway(0.01))
    given = {"feed_m3h": p.sensor(feed, 0.15, 1), "bowl_rpm": p.sensor(bowl, 2, 0)}
    return given | {"solids_pct": p.sensor(solids, 0.015, 2)}, {
        "drive_kw": p.sensor(16 * field**1.4 + 0.9 * feed * field, 0.35, 1, 0.3),
        "torque_pct": p.sensor(torque, 0.6, 1, 0.6),
        "centrate_mgl": p.sensor(60 + p.follow(on * 1e4 * solids * escaping, 0.1), 14, 0, 12).clip(
            0
        ),
        "cake_pct": p.sensor(cake, 0.18, 1, 0.18),
        "frame_mms": p.sensor(shake, 0.07, 2, 0.05),
        "bearing_c": p.sensor(24 + p.follow(38 * field, 0.6), 0.15, 1, 0.7),
    }


def outdoors(p: Plant) -> np.ndarray:
    """Move the series to a random week of the year, and give its air temperature."""
    later = 7 * p.rng.integers(52)
    p.stamps = p.stamps + np.timedelta64(later, "D")
    summer = np.cos(2 * np.pi * (p.day + later - 138) / 365)  # day 138 is 19 July
    return 10 + 10 * summer + (3.5 + 1.5 * summer) * p.daily(15) + 3.2 * p.sway(60) + p.sway(4)


def gas_turbine(p: Plant) -> tuple[Signals, Signals]:
    air = outdoors(p)
    asked = 23 + 4 * p.daily(16) - 3 * (p.day % 7 > 4) + 0.2 * abs(air - 14) + 2 * p.sway(3)
    rating = 32 * (1 - 0.007 * (air - 15))
    load = np.clip(asked / rating, 0.45, 1)
    return {"ambient_c": p.sensor(air, 0.1, 1), "power_mw": p.sensor(load * rating, 0.08, 1)}, {
        "fuel_kgs": p.sensor(rating * (0.013 + 0.043 * load) * (1 + air / 700), 0.008, 3, 0.007),
        "discharge_bar": p.sensor((8 + 13 * load) * (288 / (air + 273)) ** 1.2, 0.05, 2, 0.09),
        "exhaust_c": p.sensor(390 + 130 * load**1.4 + 0.8 * air, 1.5, 0, 2),
        "oil_c": p.sensor(p.follow(48 + 8 * load + np.logaddexp(0, air / 2 - 9), 1), 0.2, 1, 0.4),
    }


def heating_substation(p: Plant) -> tuple[Signals, Signals]:
    air = outdoors(p)
    rooms = 30 * np.logaddexp(0, 15 - p.follow(air, 6)) * (1 + 0.12 * p.daily(10))
    taps = 70 * np.exp(0.5 * np.cos(np.pi * (p.hour - 7) / 6) + 0.15 * p.sway(1))
    supply, radiators = np.clip(88 - 1.6 * p.follow(air, 3), 72, 110), 28 + 0.3 * rooms**0.75
    back = (rooms * (radiators - 4) + taps * 24) / (rooms + taps)
    return {"outdoor_c": p.sensor(air, 0.1, 1), "demand_kw": p.sensor(rooms + taps, 3, 0)}, {
        "supply_c": p.sensor(supply, 0.3, 1, 0.8),
        "return_c": p.sensor(back, 0.3, 1, 0.5),
        "flow_m3h": p.sensor((rooms + taps) / (1.163 * (supply - back)), 0.06, 2, 0.04),
        "radiators_c": p.sensor(radiators + rooms / 45, 0.25, 1, 0.3),
    }


if __name__ == "__main__":
    args = parse_arguments("Write held-out machines as labelled sets.")
    faulty = [electrolyser, wind_turbine, vacuum_furnace, decanter]
    healthy = [gas_turbine, heating_substation]
    write_set(args.out / "unseen", faulty, args.seed, 60, learn_days=7, days=33)
    write_set(args.out / "unseen-seasons", healthy, args.seed, 1800, learn_days=28, days=730)

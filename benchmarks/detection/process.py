"""Process machines that were used in tuning: python -m benchmarks.detection.process OUT"""

import numpy as np

from benchmarks.detection.machines import Plant, Signals, parse_arguments, write_set


def cooling_tower(p: Plant) -> tuple[Signals, Signals]:
    wet_bulb = 15 + 2.5 * p.daily(15) + 2 * p.sway(20)
    heat = p.follow(p.spells([0.8, 1.6, 2.2, 2.8], 2, 9), 0.3) * (1 + 0.05 * p.sway(1))
    step = np.digitize(p.follow(wet_bulb + 5 * heat, 0.5), [19, 26])  # a two-speed fan
    fill = p.fault("tower fill scales", 40, 70, 52)
    blade = p.fault("tower fan unbalance at full speed", 1, 48, 4, step == 2)
    valve = p.fault("tower make-up valve passes", 0, 20, 4)
    belt = p.fault("tower fan belt slips", 3, 36, 6, step > 0)
    fan = step / 2 * (1 - 0.08 * belt)
    cold = p.follow(wet_bulb + heat * (1 + 0.7 * fill) / np.expm1(0.15 + 0.25 * fan**0.7), 0.35)
    given = {"wet_bulb_c": p.sensor(wet_bulb, 0.08, 1), "heat_mw": p.sensor(heat, 0.01, 2)}
    return given | {"fan_step": step}, {
        "basin_c": p.sensor(cold, 0.08, 1, 0.15),
        "fan_kw": p.sensor(28 * fan**3 + 2 * fan, 0.08, 1, 0.06),
        "fan_mms": p.sensor(0.8 + fan**2 * (2.4 + 1.2 * blade), 0.08, 2, 0.06),
        "makeup_m3h": p.sensor(p.follow(1.9 * heat, 0.25) + 1.1 * valve, 0.09, 2, 0.06),
    }


def diesel_generator(p: Plant) -> tuple[Signals, Signals]:
    on = p.spells([0, 1, 1, 1], 1.5, 6) > 0
    load = on * (p.spells([0.2, 0.4, 0.6, 0.75, 0.9], 0.3, 2.5) + 0.03 * p.sway(0.2))
    air = 22 + 4 * p.daily(15) + 2 * p.sway(24)
    hose = p.fault("generator boost leak under load", 0, 44, 3, load > 0.55)
    hunt = p.fault("generator governor hunts", 0, 5, 1, on)
    diluted = p.fault("generator fuel in oil", 36, 68, 36, on)
    core = p.fault("generator radiator blocked", 4, 40, 6, load > 0.55)
    boost = 2.1 * load**1.5 * (1 - 0.45 * hose * np.maximum(load - 0.3, 0))
    water = p.follow(np.where(on, 76 + 0.1 * air + load * (11 + 9 * core), 40), 0.25)
    oil = on * 4.4 * np.exp(-0.009 * (p.follow(water + 14 * load, 0.4) - 90))
    return {"load_kw": p.sensor(800 * load, 2, 0), "intake_c": p.sensor(air, 0.1, 1)}, {
        "fuel_lh": p.sensor(on * (18 + 170 * load + 22 * load**2), 1.2, 1, 0.9),
        "boost_bar": p.sensor(boost, 0.01, 2, 0.008),
        "exhaust_c": p.sensor(p.follow(air + 150 * on + 1600 * load / (2 + boost), 0.07), 2, 0, 3),
        "coolant_c": p.sensor(water, 0.25, 1, 0.4),
        "oil_bar": p.sensor(oil * (1 - 0.12 * diluted), 0.03, 2, 0.035),
        "speed_rpm": p.sensor(on * (1545 - 45 * load + 16 * hunt * np.sin(2.3 * p.rows)), 1.1, 0),
    }


def rotary_dryer(p: Plant) -> tuple[Signals, Signals]:
    feed = p.spells([0, 12, 16, 16, 20, 24], 2, 7) * (1 + 0.03 * p.sway(0.5))
    moisture = 7 + 1.2 * p.sway(8)
    bags = p.fault("dryer filter bags blind", 36, 66, 40, feed > 0)
    probe = p.fault("dryer exhaust probe reads low", 0, 18, 3)
    flights = p.fault("dryer flights cake", 5, 40, 7, feed > 0)
    lining = p.fault("dryer lining falls out", 0, 40, 6, feed > 0)
    held, water = p.follow(feed, 0.3), p.follow(feed * moisture / 100, 0.3)
    inlet = p.follow(140 + 210 * water + 6 * held, 0.2)
    return {"feed_th": p.sensor(feed, 0.08, 1), "moisture_pct": p.sensor(moisture, 0.03, 2)}, {
        "inlet_c": p.sensor(inlet, 2.5, 0, 3),
        "exhaust_c": p.sensor(p.follow(62 + 0.09 * inlet, 0.1) - 9 * probe, 0.5, 1, 0.7),
        "shell_c": p.sensor(p.follow(35 + inlet * (0.16 + 0.05 * lining), 0.6), 0.7, 0, 1.4),
        "drum_a": p.sensor(31 + held * (1.1 + 0.5 * flights), 0.55, 1, 0.4),
        "filter_mbar": p.sensor((2 + water) ** 1.8 * (1 + 0.38 * bags), 0.18, 1, 0.18),
    }


def reverse_osmosis(p: Plant) -> tuple[Signals, Signals]:
    bar = p.spells([0, 11, 13, 13, 15, 17], 1, 5)
    brine = 2.2 * np.sqrt(bar)
    warmth, salt = 17 + p.daily(17) + 2 * p.sway(30), 2400 + 200 * p.sway(10)
    seal = p.fault("membrane seal leaks", 0, 22, 2, bar > 0)
    suction = p.fault("membrane pump cavitates at high pressure", 0, 24, 1.5, bar > 14)
    scale = p.fault("membrane scales", 44, 72, 42, bar > 0)
    slime = p.fault("membrane spacer fouls", 14, 48, 16, bar > 0)
    flux = 2.1 * 1.03 ** (warmth - 25) * np.maximum(bar - salt / 800, 0) * (1 - 0.13 * scale)
    passage = p.follow(np.where(bar > 0, 0.3 / (flux + 1) + 0.005 * seal, 0.04), 0.06)
    power = bar * (flux + brine) / 26 * (1 + 0.08 * suction * (bar > 14) * p.sway(0.01))
    given = {"feed_bar": p.sensor(bar, 0.03, 2), "feed_c": p.sensor(warmth, 0.05, 1)}
    return given | {"feed_uscm": p.sensor(salt, 6, 0)}, {
        "permeate_m3h": p.sensor(flux, 0.14, 1, 0.12),
        "permeate_uscm": p.sensor(salt * passage, 0.6, 1, 0.9),
        "drop_bar": p.sensor(0.016 * (brine + flux / 2) ** 1.6 * (1 + 0.2 * slime), 0.02, 2, 0.015),
        "pump_kw": p.sensor(power, 0.1, 1, 0.08),
    }


def ball_mill(p: Plant) -> tuple[Signals, Signals]:
    feed = p.spells([0, 45, 60, 60, 75, 90], 2, 8) * (1 + 0.025 * p.sway(0.4))
    on = feed > 0
    film = p.fault("mill trunnion short of oil", 2, 26, 6, on)
    grate = p.fault("mill grate pegs at high feed", 3, 60, 5, feed > 70)
    drift = p.fault("mill power transducer drifts", 24, 54, 26, on)
    teeth = p.fault("mill pinion wears", 40, 72, 40, on)
    filling = p.follow(feed + 1.15 * grate * np.maximum(feed - 60, 0), 0.3) / 100
    power = on * (900 + 900 * filling - 620 * filling**2)
    return {"feed_th": p.sensor(feed, 0.4, 1)}, {
        "motor_kw": p.sensor(power * (1 - 0.07 * drift), 6, 0, 5),
        "sound_db": p.sensor(np.where(on, 104 - 19 * filling, 62), 0.22, 1, 0.15),
        "bearing_c": p.sensor(26 + p.follow(power / 48 * (1 + 0.35 * film), 0.7), 0.15, 1, 0.7),
        "pinion_mms": p.sensor(on * (4.6 - 2.2 * filling) * (1 + 0.35 * teeth), 0.09, 2, 0.06),
    }


def winder(p: Plant) -> tuple[Signals, Signals]:
    """A centre winder for film. Its roll grows in area with the web, and is changed when full."""
    line = p.spells([0, 180, 240, 300, 300, 380], 1, 5)
    on = line > 0
    roll = np.sqrt(0.3**2 + (line.cumsum() / p.per_hour / 520) % 1 * (1.2**2 - 0.3**2))
    dancer = p.fault("winder dancer sticks and slips", 0, 7, 1, on)
    chuck = p.fault("winder chuck bearing drags", 34, 66, 30, on)
    bar = p.fault("winder static bar fails", 0, 22, 2, on)
    nip = p.fault("winder lay-on roller bounces at speed", 1, 40, 3, line > 270)
    tension = on * (900 - 220 * roll) * (1 + 0.075 * dancer * p.sway(0.01))
    rpm = line / (np.pi * roll)
    torque = tension * roll / 2 + on * (18 + 0.05 * rpm + 48 * chuck)
    motor = 27 + p.daily(15) + p.follow(8 * on + 2.2e-4 * torque**2, 0.7)
    return {"line_mmin": p.sensor(line, 0.4, 0), "roll_m": p.sensor(roll, 0.001, 3)}, {
        "tension_n": p.sensor(tension, 3.5, 0, 2),
        "torque_nm": p.sensor(torque, 2, 0, 1.8),
        "spindle_rpm": p.sensor(rpm, 0.5, 1),
        "static_kv": p.sensor((line / 300) ** 0.8 * (2.2 + 1.5 * bar), 0.07, 2, 0.06),
        "nip_mms": p.sensor(
            (line / 200) ** 2 + nip * np.maximum(line - 220, 0) / 105, 0.05, 2, 0.03
        ),
        "motor_c": p.sensor(motor, 0.15, 1, 0.7),
    }


if __name__ == "__main__":
    args = parse_arguments("Write simulated process machines as a labelled set.")
    faulty = [cooling_tower, diesel_generator, rotary_dryer, reverse_osmosis, ball_mill, winder]
    write_set(args.out / "process", faulty, args.seed, 60, learn_days=7, days=33)

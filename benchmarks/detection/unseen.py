"""Held-out machines, never to be tuned on: python -m benchmarks.detection.unseen OUT"""

import numpy as np

from benchmarks.detection.machines import Plant, Signals, WornPlant, parse_arguments, write_set


def billet_heater(p: Plant) -> tuple[Signals, Signals]:
    """An induction coil in a resonant circuit. Thin billets couple less well than thick ones."""
    rate = p.spells([0, 1.2, 1.6, 2, 2, 2.5], 1, 4) * (p.hour >= 5)
    on = rate > 0
    size = p.spells([60, 75, 90], 3, 9)
    capacitor = p.fault("heater loses a tank capacitor", 0, 18, 1.5, on)
    window = p.fault("heater pyrometer window clouds", 30, 62, 26, on)
    hose = p.fault("heater coil hose kinks", 0.5, 14, 2)
    clamp = p.fault("heater busbar clamp loosens", 6, 44, 5, rate > 1.8)
    filling = (size / 120) ** 2
    power = on * (235 * rate + 30) / (0.5 + 0.35 * filling)
    copper = power * (0.46 - 0.35 * filling)
    hertz = on * 1900 / np.sqrt((1 - 0.45 * filling) * (1 - 0.06 * capacitor))
    water = 21 * (1 - 0.13 * hose)
    busbar = p.follow(copper / 11 * (1 + 0.35 * clamp), 0.4)
    return {"rate_th": p.sensor(rate, 0.004, 2), "billet_mm": size}, {
        "power_kw": p.sensor(power, 4, 0, 3),
        "frequency_hz": p.sensor(hertz, 3, 0, 2.5),
        "exit_c": p.sensor(on * (1265 - 12 * rate - 0.3 * size - 70 * window), 3.5, 0, 2.5),
        "water_m3h": p.sensor(water, 0.12, 1, 0.1),
        "coil_water_c": p.sensor(26 + p.follow(copper / (1.163 * water), 0.08), 0.1, 1, 0.35),
        "busbar_c": p.sensor(28 + busbar, 0.25, 1, 0.6),
    }


def distillation_column(p: Plant) -> tuple[Signals, Signals]:
    """A solvent column that never stops. Its split follows Fenske, its pressure drop the vapour."""
    feed = p.follow(p.spells([6, 8, 10, 10, 12], 3, 9), 0.2) * (1 + 0.015 * p.sway(1))
    reflux = p.spells([1.8, 2.2, 2.7], 4, 12)
    packing = p.fault("column packing fouls", 40, 72, 44)
    flood = p.fault("column surges at high feed", 0, 16, 1.5, feed > 9.3)
    spray = p.fault("column reflux distributor blocks", 2, 30, 5)
    trap = p.fault("column reboiler trap blows through", 0, 20, 3)
    vapour = p.follow(0.4 * feed * (reflux + 1), 0.15)
    drop = 6 + 0.14 * vapour**2
    surge = 0.2 * flood * np.clip(feed - 8.5, 0, 1) * p.sway(0.015)
    drop = drop * (1 + 0.2 * packing + surge)
    stages = 11 * (1 - 1.1 / reflux**1.4) * (1 - 0.25 * spray)
    heavy = p.follow(100 / (1 + 2.1**stages) * (feed / 10) ** 0.4, 0.6)
    return {"feed_th": p.sensor(feed, 0.03, 2), "reflux_ratio": reflux}, {
        "drop_mbar": p.sensor(drop, 0.25, 1, 0.2),
        "steam_th": p.sensor(0.24 * vapour + 0.05 * feed + 0.55 * trap, 0.025, 2, 0.02),
        "top_c": p.sensor(64.6 + 0.5 * heavy, 0.04, 2, 0.06),
        "bottom_c": p.sensor(p.follow(100.2 + 0.028 * drop, 0.2), 0.04, 2, 0.06),
        "impurity_pct": p.sensor(heavy, 0.035, 2, 0.035),
    }


def battery_rack(p: Plant) -> tuple[Signals, Signals]:
    """240 lithium cells that trade between random states of charge and rest in between."""
    charge = p.follow(p.follow(p.spells([15, 30, 50, 70, 90], 1.5, 5), 0.9), 0.1)
    amps = 2.8 * p.per_hour * np.gradient(charge)
    amps = np.where(abs(amps) < 6, 0, amps)
    busy = abs(amps) > 40
    room = 22 + 1.5 * p.daily(16) + p.sway(20)
    weld = p.fault("battery cell weld cracks", 0, 40, 2, busy)
    weak = p.fault("battery cell discharges itself", 40, 70, 42)
    damp = p.fault("battery insulation gets damp", 3, 20, 5)
    supply = p.fault("battery auxiliary supply chatters", 0, 6, 1)
    cells = room + p.follow(2 + 9e-4 * amps**2, 1.2)
    ohms = 4.5e-4 * np.exp(-0.02 * (cells - 25))
    rest = 3.42 + 0.0045 * charge + 2.6e-5 * charge**2
    cell = rest + ohms * amps + p.follow(2e-4 * amps, 0.2)
    spread = 9 + 220 / charge + abs(amps) * (0.09 + 0.2 * weld) + 13 * weak
    insulation = 2400 * np.exp(-0.06 * (room - 22)) * (1 - 0.2 * damp)
    given = {"current_a": p.sensor(amps, 0.4, 1), "charge_pct": p.sensor(charge, 0.03, 1)}
    return given | {"room_c": p.sensor(room, 0.08, 1)}, {
        "rack_v": p.sensor(240 * cell, 0.4, 1, 0.5),
        "spread_mv": p.sensor(spread, 0.6, 0, 0.5),
        "cells_c": p.sensor(cells, 0.1, 1, 0.3),
        "insulation_kohm": p.sensor(insulation, 16, 0, 24),
        "auxiliary_v": p.sensor(
            24.2 - 0.002 * abs(amps) + 0.35 * supply * p.sway(0.01), 0.02, 2, 0.015
        ),
    }


def francis_turbine(p: Plant) -> tuple[Signals, Signals]:
    """A peaking hydro unit with an orifice law for flow and a vortex rope at part load."""
    gate = p.spells([0, 0, 0.45, 0.6, 0.75, 0.85, 0.95], 1, 5)
    on = gate > 0
    gate = gate * (1 + 0.015 * p.sway(0.5))
    head = 62 + 0.8 * p.daily(6) + 1.3 * p.sway(24)
    rack = p.fault("hydro trash rack clogs", 28, 64, 22, gate > 0.55)
    pin = p.fault("hydro guide vane pin shears", 0, 24, 2, on)
    pad = p.fault("hydro thrust pad wipes", 3, 30, 5, on)
    seal = p.fault("hydro shaft seal wears", 38, 70, 42)
    flow = 2.5 * gate * np.sqrt(head)
    net = head - 0.008 * flow**2 * (1 + 0.75 * rack)
    efficiency = 0.93 - 0.6 * (gate - 0.82) ** 2 - 0.012 * pin
    rope = np.exp(-(((gate - 0.5) / 0.13) ** 2))
    thrust = p.follow(on * (22 + 0.7 * flow + 8 * pad), 0.6)
    return {"gate_pct": p.sensor(100 * gate, 0.1, 1), "head_m": p.sensor(head, 0.02, 2)}, {
        "power_mw": p.sensor(0.00981 * flow * net * efficiency, 0.035, 2, 0.03),
        "spiral_bar": p.sensor(0.0981 * net, 0.006, 3, 0.005),
        "runout_um": p.sensor(on * (55 + 70 * rope + 25 * gate + 40 * pin), 2.2, 0, 1.4),
        "thrust_c": p.sensor(18 + thrust, 0.12, 1, 0.6),
        "seal_lpm": p.sensor(0.16 * net + 14 * gate + 4.5 * seal, 0.2, 1, 0.18),
    }


def precipitator(p: Plant) -> tuple[Signals, Signals]:
    """An electrostatic dust filter, with a quadratic corona law and Deutsch's collection law."""
    gas = p.spells([0, 70, 90, 110, 110, 130], 2, 8) * (1 + 0.025 * p.sway(0.4))
    on = gas > 0
    inlet = p.follow(np.where(on, 125 + 0.25 * gas + 6 * p.sway(5), 70), 0.4)
    rapper = p.fault("precipitator wires build up", 36, 68, 32, on)
    wire = p.fault("precipitator slack wire swings", 0, 9, 1.5, on)
    baffle = p.fault("precipitator gas bypasses at high flow", 1, 44, 4, gas > 100)
    heater = p.fault("precipitator hopper heater fails", 0, 26, 5)
    density = 423 / (inlet + 273)
    volts = on * (52 * density**0.7 + 0.02 * gas) * (1 + 0.06 * wire * p.sway(0.01))
    onset = 27 * density + 0.025 * gas + 2.8 * rapper
    corona = 0.42 * volts * np.maximum(volts - onset, 0)
    escaping = np.exp(-4.6 * (volts / 54) ** 0.6 * (110 / np.maximum(gas, 30)) ** 0.5)
    dust = on * (1800 * escaping + 0.32 * baffle * np.maximum(gas - 75, 0))
    hopper = p.follow(62 + 0.3 * inlet - 14 * heater, 0.8)
    return {"gas_knm3h": p.sensor(gas, 0.4, 1), "inlet_c": p.sensor(inlet, 0.2, 1)}, {
        "field_kv": p.sensor(volts, 0.2, 1, 0.15),
        "corona_ma": p.sensor(corona, 3, 0, 2.5),
        "dust_mgm3": p.sensor(p.follow(dust, 0.05) + 1.5, 0.6, 1, 0.5).clip(0),
        "hopper_c": p.sensor(hopper, 0.25, 1, 0.9),
        "outlet_c": p.sensor(p.follow(0.9 * inlet + 0.03 * gas, 0.3), 0.3, 1, 0.6),
    }


def uv_reactor(p: Plant) -> tuple[Signals, Signals]:
    """It disinfects water with dimmed lamps, whose light fades by the Beer-Lambert law."""
    flow = p.spells([0, 180, 260, 340, 340, 450], 1, 6) * (1 + 0.03 * p.sway(0.3))
    on = flow > 0
    clarity = 91 + 1.4 * p.sway(8)
    level = on * (50 + 25 * np.digitize(flow, [220, 395]))
    sleeves = p.fault("uv sleeves coat", 42, 72, 36, on)
    ballast = p.fault("uv ballast derates at high power", 0, 36, 3, level > 60)
    mat = p.fault("uv cabinet filter mat blocks", 8, 40, 9, on)
    debris = p.fault("uv baffle catches debris", 0.5, 24, 3, flow > 220)
    lamps = level / 100 - 0.2 * ballast * np.maximum(level - 50, 0) / 100
    power = 1.2 * on + 24 * lamps
    light = 190 * lamps**1.1 * (clarity / 100) ** 4 * (1 - 0.18 * sleeves)
    cabinet = 23 + 0.6 * p.daily(15) + p.follow(0.7 * power * (1 + 0.6 * mat), 0.5)
    given = {"flow_m3h": p.sensor(flow, 1.2, 0), "uvt_pct": p.sensor(clarity, 0.04, 1)}
    return given | {"lamps_pct": level}, {
        "intensity_wm2": p.sensor(p.follow(light, 0.03) + 0.5, 0.7, 1, 0.7).clip(0),
        "lamps_kw": p.sensor(power, 0.07, 2, 0.05),
        "loss_mbar": p.sensor(2.6e-4 * flow**2 * (1 + 0.25 * debris), 0.4, 1, 0.25),
        "cabinet_c": p.sensor(cabinet, 0.12, 1, 0.55),
    }


def fibre_laser(p: Plant) -> tuple[Signals, Signals]:
    """A cutting laser on two shifts. Its diodes have a threshold and weaken as they warm."""
    shift = (p.hour >= 6) & (p.hour < 22)
    asked = p.spells([0, 1.5, 2.5, 4, 4, 6], 0.2, 1.5) * shift
    on = asked > 0
    glass = p.fault("laser cover glass burns in", 5, 36, 5, asked > 2)
    diodes = p.fault("laser pump diodes age", 40, 72, 26, on)
    nozzle = p.fault("laser nozzle is dented", 0, 10, 1.5, on)
    splice = p.fault("laser splice leaks light at high power", 0, 40, 2, asked > 3)
    plate = 22 + p.follow(2.1 * asked * (1 + 0.1 * diodes), 0.15)
    amps = on * (1.2 + 2.6 * asked * np.exp(0.004 * (plate - 25)) * (1 + 0.1 * diodes))
    stray = 40 + 38 * asked + 26 * splice * np.maximum(asked - 2.5, 0)
    head = 24 + 0.5 * p.daily(15) + p.follow(asked * (1.7 + 1.4 * glass), 0.2)
    return {"power_kw": asked}, {
        "diode_a": p.sensor(amps, 0.05, 2, 0.04),
        "plate_c": p.sensor(plate, 0.1, 1, 0.25),
        "head_c": p.sensor(head, 0.12, 1, 0.35),
        "stray_mv": p.sensor(stray, 2.2, 0, 1.8),
        "nitrogen_m3h": p.sensor(on * (18 + 5.5 * asked) * (1 - 0.15 * nozzle), 0.3, 1, 0.2),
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
    faulty = [billet_heater, distillation_column, battery_rack]
    faulty += [francis_turbine, precipitator, uv_reactor, fibre_laser]
    healthy = [gas_turbine, heating_substation]
    write_set(args.out / "unseen", faulty, args.seed, 60, learn_days=7, days=33)
    write_set(args.out / "unseen-wear", faulty, args.seed, 300, 7, days=70, kind=WornPlant)
    write_set(args.out / "unseen-seasons", healthy, args.seed, 1800, learn_days=28, days=730)

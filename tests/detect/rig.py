"""A detector fed from tables of readings."""

import numpy as np

from offnorm.config.settings import Detection, Machine, Signal
from offnorm.detect.detector import Detector
from offnorm.signals.running import Phase, RunState
from offnorm.times import SECOND, parse_time
from offnorm_drivers.block import Block

MONDAY = parse_time("2026-01-05T00:00:00Z")


def noise(rows, signals=1, seed=0):
    return 50 + np.random.default_rng(seed).normal(size=(rows, signals))


def machine(signals=1, learn=1000 * SECOND, running=None, **settings):
    if isinstance(signals, int):
        signals = [Signal(name=f"s{index}", **settings) for index in range(signals)]
    detection = Detection(learn_ms=learn, running=running)
    return Machine(name="rig", signals=tuple(signals), detection=detection)


def block(rows, period=SECOND, start=MONDAY):
    return Block.from_rows("rig", start + period * np.arange(len(rows)), rows)


def judge(rows, period=SECOND, learn_rows=1000, **settings):
    judged, readings = machine(rows.shape[1], learn_rows * period, **settings), block(rows, period)
    running = RunState(judged).follow(readings, readings.times) >= Phase.RUNNING
    return Detector(judged).judge(readings, None, running)


def story(findings):
    return [(found.change, found.kind) for found in findings]


def raised(findings):
    return [found for found in findings if found.change == "raised"]


def row_of(time, period=SECOND):
    return (time - MONDAY) // period


def names(found):
    return [signal.name for signal in found.signals]

"""Readings, judgements and events made by hand, for tests that need exact ones."""

import numpy as np

from offnorm.alarms.events import Event
from offnorm.alarms.findings import SignalValue
from offnorm.config.settings import Detection, Machine, Signal
from offnorm.detect.trace import Judged
from offnorm.times import HOUR, format_time, parse_time

START = parse_time("2025-03-01T00:00:00Z")
MARKUP = '</script><img src=x onerror="document.title=1">=1+1'


def machine(*signals, learn_ms=HOUR):
    signals = tuple(Signal(name=s) if isinstance(s, str) else s for s in signals)
    return Machine(name="pump", signals=signals, detection=Detection(learn_ms=learn_ms))


def judged(block, low, high):
    """Candidates are the readings outside the range."""
    ones = np.ones(len(block))
    outside = (block.values < low) | (block.values > high)
    middle = (low + high) / 2
    return Judged(
        "pump",
        block.times,
        block.signals,
        block.values,
        ones * middle,
        ones * low,
        ones * high,
        outside,
    )


def event(time, name="raised", alarm="a1", signal="flow", **fields):
    usual = {
        "id": f"{alarm}-{name}",
        "seq": 1,
        "kind": "anomaly",
        "gateway": "hall",
        "machine": "pump",
        "severity": "advisory",
        "message": f"{signal} is higher than expected",
        "since": format_time(time - 20_000),
        "signals": (SignalValue(signal, 61.5, 50.25, "l/s"),),
        "evidence": {},
    }
    return Event(alarm=alarm, event=name, time=format_time(time), **usual | fields)

"""Readings, judgements and events made by hand, for tests that need exact ones."""

import msgspec
import numpy as np

from offnorm.alarms.events import Alarm, Event
from offnorm.alarms.findings import SignalValue
from offnorm.checks.judged import Judged
from offnorm.config.settings import Detection, Machine, Signal
from offnorm.times import HOUR, format_time, parse_time

START = parse_time("2025-03-01T00:00:00Z")
MARKUP = '</script><img src=x onerror="document.title=1">=1+1'


def machine(*signals, learn_ms=HOUR, name="pump", **detection):
    signals = tuple(Signal(name=s) if isinstance(s, str) else s for s in signals)
    return Machine(name=name, signals=signals, detection=Detection(learn_ms=learn_ms, **detection))


def judged(block, low, high):
    """Candidates are the readings outside the range."""
    ones = np.ones(len(block))
    outside = (block.values < low) | (block.values > high)
    return Judged(
        block.machine, block.times, block.signals, block.values, ones * low, ones * high, outside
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


def onset(name, since, raised, value=61.5, **fields):
    usual = {"reason": f"{name} rose.", "low": 45, "high": 55, "load": {}, "standing": True}
    times = {"since": format_time(since), "raised": format_time(raised)}
    return {"name": name, "value": value, **times, **usual | fields}


def values(*names, value=61.5, expected=50.25, units="l/s"):
    return tuple(SignalValue(name, value, expected, units) for name in names)


def record(events):
    """What the book would hold of an alarm after its events."""
    said = [one for one in events if one.event != "cleared"][-1]
    cleared = events[-1].time if events[-1].event == "cleared" else None
    fields = msgspec.to_builtins(said) | {"raised": events[0].time, "cleared": cleared}
    fields["since"] = events[0].since
    return msgspec.convert(fields, Alarm)

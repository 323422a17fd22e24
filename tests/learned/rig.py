"""Tables of readings through the engine, as replay runs them."""

from itertools import count

import msgspec
import numpy as np

from offnorm.alarms.findings import LEARNED_KINDS
from offnorm.alarms.ledger import Ledger
from offnorm.alarms.orders import Order
from offnorm.config.settings import Detection, Gateway, Machine, Signal
from offnorm.engine.engine import Engine
from offnorm.times import DAY, SECOND, parse_time
from offnorm_drivers.block import Block

MONDAY = parse_time("2026-01-05T00:00:00Z")
ONCE = [("raised", "anomaly"), ("cleared", "anomaly")]


def noise(rows, signals=1, seed=0):
    return 50 + np.random.default_rng(seed).normal(size=(rows, signals))


def wander(rows, span, deviation, seed=0):
    """A slow random movement that forgets itself over `span` rows."""
    knots = np.random.default_rng([seed, span]).normal(0, deviation, rows // span + 2)
    return np.interp(np.arange(rows) / span, np.arange(len(knots)), knots)


def machine(signals=1, learn=1000 * SECOND, running=None, conditions=(), cycle=None, **settings):
    if isinstance(signals, int):
        signals = [f"s{index}" for index in range(signals)]
    signals = [Signal(name=one, **settings) if isinstance(one, str) else one for one in signals]
    detection = Detection(
        every_ms=10, learn_ms=learn, running=running, conditions=conditions, cycle=cycle
    )
    return Machine(name="rig", signals=tuple(signals), detection=detection)


def block(rows, period=SECOND, start=MONDAY):
    return Block.from_rows("rig", start + period * np.arange(len(rows)), rows)


class Watch:
    def __init__(self, watched, start=MONDAY, observer=None):
        self.gateway, self.now, self._ids = Gateway(name="g", machines=(watched,)), start, count()
        self._observer = observer
        self.engine = Engine(self.gateway, start, "run", observer, patience_ms=400 * DAY)

    def feed(self, readings):
        """Gives the events of learned alarms."""
        for start in range(0, len(readings), 50_000):
            stop = start + 50_000
            self.engine.ingest(readings.take(slice(start, stop)))
            if stop < len(readings):
                self.engine.advance(int(readings.times[stop]) // 10 * 10 - 10)
        if len(readings):
            self.now = -(-int(readings.times.max()) // 10) * 10
            self.engine.advance(self.now)
        return self.events()

    def events(self):
        return [one for one in self.engine.take_changes().events if one.kind in LEARNED_KINDS]

    def order(self, action, **details):
        order = Order(id=str(next(self._ids)), action=action, by="ana", **details)
        result = self.engine.command(order, self.now)
        assert result.ok, result.message
        return self.events()

    def saved(self):
        return self.engine.monitors["rig"].save(self.now)

    def restart(self, watched=None):
        saved = self.saved()
        text = msgspec.json.encode({name: book.ledger for name, book in self.engine.books.items()})
        if watched:
            self.gateway = Gateway(name="g", machines=(watched,))
        ledgers = msgspec.json.decode(text, type=dict[str, Ledger])
        self.engine = Engine(
            self.gateway,
            self.now,
            "run",
            self._observer,
            ledgers=ledgers,
            saved=lambda _: saved,
            patience_ms=400 * DAY,
        )
        self.engine.monitors["rig"].end_recovery(self.now)

    def statuses(self):
        return self.engine.monitors["rig"].states().statuses()

    def states(self):
        return [status.state for status in self.statuses()]


def last_band(seen, signals):
    """Of the last row of readings that an observer was given."""
    return np.hstack([(one.low, one.high) for one in seen])[:, -signals:]


def judge(rows, period=SECOND, learn_rows=1000, signals=None, start=MONDAY, **settings):
    watched = machine(signals or rows.shape[1], learn_rows * period, **settings)
    return Watch(watched, start).feed(block(rows, period, start))


def story(events):
    return [(one.event, one.kind) for one in events if one.event != "updated"]


def raised(events):
    return [one for one in events if one.event == "raised"]


def cleared(events):
    return [one for one in events if one.event == "cleared"]


def row_of(time, period=SECOND):
    return (parse_time(time) - MONDAY) // period


def names(event):
    return [signal.name for signal in event.signals]

"""An engine for one machine, driven in virtual time."""

import itertools

import msgspec
import numpy as np

from offnorm.alarms.ledger import Ledger
from offnorm.alarms.orders import Order
from offnorm.config.settings import Detection, Gateway, Machine, Signal
from offnorm.engine.engine import Engine
from offnorm.times import parse_time
from offnorm_drivers.block import Block

START = 1_800_000_000_000
BAD = np.nan


def signal(name="t", **settings):
    return Signal(**{"name": name, "period_ms": 1000, **settings})


def machine(*signals, name="m", **settings):
    return Machine(name=name, signals=signals, **settings)


def learning(seconds, **settings):
    return Detection(learn_ms=seconds * 1000, **settings)


def noise(count, level=50.0, seed=0):
    return np.random.default_rng(seed).normal(level, 1, count)


class Rig:
    def __init__(self, *machines):
        self.gateway = Gateway(name="g", machines=machines)
        self.now, self.events, self.alarms = START, [], {}
        self.stored = []
        self._ids = itertools.count()
        self.engine = Engine(self.gateway, self.now, "first")

    def feed(self, rows, period=1.0, lag=0):
        """A row per period, as a daemon would see it. A row is a value or a value per signal."""
        for row in rows:
            self.wait(period - 0.001)
            self.now += 1
            values = np.array(row, float).reshape(1, -1)
            block = Block.from_rows("m", np.array([self.now - lag * 1000]), values)
            self.stored.append(self.engine.ingest(block, block.times + lag * 1000))
            self._advance()

    def wait(self, seconds):
        end = self.now + round(seconds * 1000)
        while self.now < end:
            self.now = min(end, (self.now // 1000 + 1) * 1000)
            self._advance()

    def jump(self, seconds):
        self.now += seconds * 1000
        self._advance()

    def order(self, action, **details):
        details = {"machine": "m", "by": "operator", **details}
        result = self.engine.command(
            Order(id=str(next(self._ids)), action=action, **details), self.now
        )
        self.events += self._take_events()
        return result

    def step_clock(self, step):
        self.now += step
        self.engine.clock_stepped(step, self.now)

    def configure(self, *machines):
        self.gateway = Gateway(name="g", machines=machines)
        self.engine.configure(self.gateway, self.now)
        self._advance()

    def restart(self, downtime=0):
        kept = {name: monitor.save(self.now) for name, monitor in self.engine.monitors.items()}
        self.events += self._take_events()
        text = msgspec.json.encode({name: book.ledger for name, book in self.engine.books.items()})
        ledgers = msgspec.json.decode(text, type=dict[str, Ledger])
        self.now += downtime * 1000
        run_id = f"run{next(self._ids)}"
        self.engine = Engine(
            self.gateway, self.now, run_id, ledgers=ledgers, saved=lambda m: kept[m.name]
        )
        for monitor in self.engine.monitors.values():
            monitor.end_recovery(self.now)

    def state(self, name="m"):
        return self.engine.books[name].state()

    def story(self, kind):
        return [event.event for event in self.events if event.kind == kind]

    def times(self, kind):
        return [(parse_time(e.time) - START) / 1000 for e in self.events if e.kind == kind]

    def _take_events(self):
        changes = self.engine.take_changes()
        self.alarms |= changes.alarms
        return changes.events

    def _advance(self):
        self.engine.advance(self.now)
        self.events += self._take_events()

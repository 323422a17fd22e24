"""Machines that keep raising alarms, and remember every value that they serve."""

import json
import random

import numpy as np

from offnorm_drivers.broker.packets import Message

# Far apart and of one size, so that each is a request whose reply would fit any other.
ADDRESSES = {"swinging": 0, "held": 200, "learned": 400}
NUMBERED = "number"
# As status rightly says from a start until they next move.
UNHEARD = tuple(f"{name}: no current value of " for name in ("door", "hatch", "guard"))
LIMIT, EXCURSION = 20, 40  # above a signal's level, where its noise is 1


class Machine:
    """Its signal `held` stays on each side of its limit until the broker has heard of it, so a
    lost raise or clear stops the machine for good.
    """

    def __init__(self, name, source, signals):
        self.name, self.source = name, source
        self.served = {signal: set() for signal in signals}
        self.calm = False
        self.excursions = 1
        self._holding_high = True
        self._awaited = None

    def hear(self, event):
        if event["kind"] != "limit" or event["signals"][0]["name"] != "held":
            return
        if event["event"] == "raised" and self._holding_high:
            self._holding_high, self._awaited = False, event["alarm"]
        elif event["event"] == "cleared" and event["alarm"] == self._awaited:
            self._awaited = None
            if not self.calm:
                self.excursions += 1
                self._holding_high = True

    @property
    def at_rest(self):
        return self.calm and not (self._holding_high or self._awaited)


class Pump(Machine):
    """`swinging` sets a fault code on a timer, so events queue during outages. `learned` has
    bursts for the detector. `period_s` is the time between readings.
    """

    def __init__(self, name, source, number, seed, clock, period_s):
        super().__init__(name, source, ADDRESSES)
        self._levels = {signal: 1000 * number + 100 * n for n, signal in enumerate(ADDRESSES)}
        self._clock, self._period_s = clock, period_s
        self._random = random.Random(f"{seed} {name}")
        self._phase = self._random.random()

    def config(self):
        every, learn = 10 * self._period_s, 60 * self._period_s
        text = f"[sources.main]\n{self.source}\n"
        text += f'[detection]\nevery = "{every:g}s"\nlearn = "{learn:g}s"\n'
        for signal, address in ADDRESSES.items():
            text += f"[signals.{signal}]\n"
            if self.source.startswith('url = "mqtt:'):
                text += f'topic = "sensors/{self.name}"\nfield = "{signal}"\nstale_after = "5s"\n'
            else:
                text += f'address = {address}\ntype = "float32"\n'
            if signal == "held":
                text += f"high = {self._levels[signal] + LIMIT}\ndeadband = 5\n"
            # When a learned alarm ends is the detector's affair, so the calm withdraws them.
            if signal != "learned" or self.calm:
                text += "detect = false\n"
        # A code, as a second limit would join the incidents of `held`.
        swung = f"swinging > {self._levels['swinging'] + LIMIT}"
        return f'{text}[signals.swung]\nformula = "{swung}"\nok = [0]\n'

    def read(self, signal):
        count, swing = len(self.served[signal]), self._clock() / (20 * self._period_s)
        high = {
            "swinging": not self.calm and (swing + self._phase) % 1 < 0.5,
            "held": self._holding_high,
            "learned": not self.calm and count % 200 > 170,
        }[signal]
        value = self._random.gauss(self._levels[signal] + EXCURSION * high, 1)
        self.served[signal].add(value := float(np.float32(value)))
        return value

    def read_at(self, address):
        return self.read(next(signal for signal, own in ADDRESSES.items() if own == address))

    def message(self):
        return json.dumps({signal: self.read(signal) for signal in ADDRESSES})


class Door(Machine):
    """Reports only on change, and says nothing twice."""

    def __init__(self, name, source, qos, retain):
        super().__init__(name, source, ["held"])
        self.served["held"] = {0.0, 1.0}
        self.reported = None
        self.reports = 0
        self._manner = qos, retain

    def config(self):
        signal = f'topic = "sensors/{self.name}"\nhigh = 0.5\ndetect = false\nstale_after = "1h"\n'
        return f"[sources.main]\n{self.source}\n[signals.held]\n{signal}"

    def message(self):
        if self.reported == self._holding_high:
            return None
        self.reported, self.reports = self._holding_high, self.reports + 1
        return Message(f"sensors/{self.name}", b"%d" % self._holding_high, *self._manner)


class Guard(Door):
    """Its alarm is on a formula, whose other input speaks only once."""

    def __init__(self, name, source):
        super().__init__(name, source, 1, retain=False)
        self._armed = False

    def config(self):
        lone = 'detect = false\nstale_after = "1d"\n'
        return (
            f"[sources.main]\n{self.source}\n"
            f'[signals.contact]\ntopic = "sensors/{self.name}"\n{lone}'
            f'[signals.armed]\ntopic = "sensors/{self.name}/armed"\n{lone}'
            '[signals.held]\nformula = "contact * armed"\nhigh = 0.5\ndetect = false\n'
        )

    def message(self):
        armed, self._armed = self._armed, True
        return super().message() if armed else Message(f"sensors/{self.name}/armed", b"1", qos=1)


class Meter(Machine):
    """Numbers its messages, so that one that is read twice shows."""

    at_rest = True

    def __init__(self, name, source):
        super().__init__(name, source, [NUMBERED])
        self.excursions = None

    def config(self):
        signal = f'topic = "sensors/{self.name}"\ndetect = false\nstale_after = "1h"\n'
        return f"[sources.main]\n{self.source}\n[signals.{NUMBERED}]\n{signal}"

    def message(self):
        self.served[NUMBERED].add(number := len(self.served[NUMBERED]))
        return Message(f"sensors/{self.name}", b"%d" % number, qos=1)


class Gauge(Machine):
    """Swells when told to, in values that it does not own to: nothing could tell their times."""

    at_rest = True

    def __init__(self, name, source):
        super().__init__(name, source, ["held"])
        self.served["held"], self.excursions, self.clears = {0.0}, 0, 0
        self._swell, self._seconds = [], 0

    def config(self):
        signal = f'topic = "sensors/{self.name}"\nhigh = 50\ndetect = false\nstale_after = "1h"\n'
        return f"[sources.main]\n{self.source}\n[signals.held]\n{signal}"

    def hear(self, event):
        self.clears += (event["kind"], event["event"]) == ("limit", "cleared")

    def swell(self):
        self._swell = [*range(1, 60), *range(60, 0, -1)]
        self.excursions += 1

    def message(self):
        self._seconds += 1
        if not self._swell and self._seconds % 20:
            return None
        value = self._swell.pop() if self._swell else 0
        return Message(f"sensors/{self.name}", b"%d" % value, qos=1)


def sensors_on(source):
    """A meter and two doors. The broker queues one's changes, and only retains the other's."""
    doors = Door("door", source, 1, retain=False), Door("hatch", source, 0, retain=True)
    return Meter("meter", source), doors

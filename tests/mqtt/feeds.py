import json
import math

from offnorm_drivers.block import Block
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.mqtt.intake import Intake
from offnorm_drivers.mqtt.refusals import Refusal
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint, MqttSource

NOW = 1_800_000_000_000  # 2027-01-15T08:00:00Z
NOWHERE = Broker(host="127.0.0.1", port=1)


def point(field=None, topic="t", **options):
    return MqttPoint(topic=topic, field=field, **options)


def feed(*points, broker=NOWHERE, machine="pump", **options):
    source = MqttSource(broker=broker, **options)
    return MqttFeed(machine=machine, name="radio", source=source, points=dict(enumerate(points)))


class Ear:
    """An intake on a clock of the test's own."""

    def __init__(self, *points, stored=None, now=NOW, notes=None, **options):
        self.intake = Intake([feed(*points, **options)], lambda *_: stored or {}, notes)
        self.now, self._moment, self.blocks = now, 0.0, []
        self.taps = self.intake.feeds[0].taps

    def hear(self, *payloads, after=0.0, topic="t", **flags):
        """Each payload comes `after` seconds after the one before."""
        for payload in payloads:
            self.now, self._moment = self.now + round(after * 1000), self._moment + after
            encoded = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
            self.intake.take(Message(topic, encoded, **flags), self.now, self._moment)
            self.blocks += self.intake.drain(self.now)
        return self

    @property
    def block(self):
        return Block.join(self.blocks) if self.blocks else None

    @property
    def refusals(self):
        counts = self.intake.feeds[0].counts
        return {refusal.value: counts[refusal] for refusal in Refusal if counts[refusal]}

    def readings(self, signal=0):
        return readings_of(self.blocks, signal)

    def values(self, signal=0):
        return [value for _, value in self.readings(signal)]


def read(points, *payloads, retain=False):
    """The block, if any, and the refusals."""
    ear = Ear(*points).hear(*payloads, retain=retain)
    return ear.block, ear.refusals


def readings_of(blocks, signal):
    """Seconds from NOW, and the value or None for a bad reading."""
    return [
        ((time - NOW) / 1000, None if math.isnan(value) else value)
        for block in blocks
        for time, at, value in zip(block.times, block.signals, block.values, strict=True)
        if at == signal
    ]

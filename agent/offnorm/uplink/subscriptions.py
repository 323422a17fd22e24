"""A connection's subscriptions, none of which is allowed to stop the delivery of alarms."""

from collections import Counter
from math import inf

from paho.mqtt.subscribeoptions import SubscribeOptions

from offnorm_drivers.broker.connection import Session

PATIENCE_S = 5.0
# Some brokers deny a subscription by hanging up.
HANG_UPS_TO_GIVE_UP = 3
GIVEN_UP_S = 3600.0


class Subscriptions:
    def __init__(self) -> None:
        self.refusals: dict[str, str] = {}  # by topic
        self._unanswered: list[str] = []
        self._answers_due = -inf
        self._hang_ups: Counter[str] = Counter()
        self._retry_at: dict[str, float] = {}

    def ask(self, session: Session, topic: str, options: SubscribeOptions, now: float) -> None:
        if now >= self._retry_at.get(topic, -inf):
            session.subscribe(topic, options.QoS, options)
            self._unanswered.append(topic)
            self._answers_due = now + PATIENCE_S

    def answered(self, topic: str, refusal: str | None) -> None:
        self._unanswered.remove(topic)
        del self._hang_ups[topic]
        self.refusals.pop(topic, None)
        if refusal:
            self.refusals[topic] = refusal

    def awaited(self, now: float) -> bool:
        return bool(self._unanswered) and now < self._answers_due

    def disconnected(self, now: float) -> None:
        for topic in self._unanswered[:1]:
            self._hang_ups[topic] += 1
            if self._hang_ups[topic] >= HANG_UPS_TO_GIVE_UP:
                self.refusals[topic] = "the connection breaks on it"
                self._retry_at[topic] = now + GIVEN_UP_S
        self._unanswered.clear()

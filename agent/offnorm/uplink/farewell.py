"""Clears what a gateway left standing under an earlier name, or on an earlier broker."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from math import inf

import msgspec

from offnorm.store.squaring import withdrawal
from offnorm.store.told import Account, Destination, Told
from offnorm.times import DAY
from offnorm.uplink import topics
from offnorm.uplink.payloads import Heartbeat, decode_or_none
from offnorm.uplink.shorten import event_forms, first_that_fits
from offnorm_drivers.broker.connection import Connection, Handler, Message, Session
from offnorm_drivers.driver import Clock

log = logging.getLogger(__name__)

GIVE_UP_MS = 7 * DAY
STATUS_WAIT_S = 1.0
RETRY_S = 60.0


class Farewells:
    """Each earlier destination gets a connection of its own, until it has had its clears."""

    def __init__(
        self, told: Told, instance: str, clock: Clock, is_own: Callable[[Heartbeat], bool]
    ) -> None:
        """`is_own` tells whether a status is what the uplink has just published."""
        self._told, self._instance, self._clock, self._is_own = told, instance, clock, is_own
        self._running: list[tuple[_Farewell, Connection]] = []

    def tend(self, uplink_heard: bool) -> None:
        """Under the same name, the old broker may be the new one by another address. That shows
        only once the uplink has been heard.
        """
        record = self._told.record
        for farewell, connection in self._running:
            if farewell.done.is_set() or self._clock() - farewell.account.left > GIVE_UP_MS:
                connection.stop()
                with self._told.lock:
                    record.former.remove(farewell.account)
                    record.farewells += farewell.said
                    self._told.save()
        self._running = [pair for pair in self._running if pair[0].account in record.former]
        new = record.current.destination
        for account in record.former:
            old = account.destination
            if not (old and new) or any(f.account is account for f, _ in self._running):
                continue
            if uplink_heard or old.gateway != new.gateway or not new.broker:
                self._start(account, old, new)

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for farewell, _ in self._running:
            farewell.done.wait(max(0, deadline - time.monotonic()))

    def stop(self) -> None:
        self.tend(uplink_heard=False)
        for _, connection in self._running:
            connection.stop()
        self._running = []

    def _start(self, account: Account, old: Destination, new: Destination) -> None:
        assert old.broker
        broker = old.broker
        if new.broker and (old.address, broker.username) == (new.address, new.broker.username):
            broker = replace(new.broker, client_id=broker.client_id)  # its secrets are current
        farewell = _Farewell(account, old.gateway, self._clock, self._is_own)
        client_id = f"offnorm-{old.gateway}-{self._instance}-old"
        connection = Connection(broker, client_id, farewell, tick_s=0.2, max_retry_s=RETRY_S)
        log.info("clearing what %s left on %s", old.gateway, connection.url)
        self._running.append((farewell, connection))
        connection.start()


class _Farewell(Handler):
    def __init__(
        self,
        account: Account,
        gateway: str,
        clock: Clock,
        is_own: Callable[[Heartbeat], bool],
    ) -> None:
        self.account, self.done, self.said = account, threading.Event(), False
        self._gateway, self._clock, self._is_own = gateway, clock, is_own
        self._status: Heartbeat | None = None
        self._speak_at = inf
        self._unsent: list[Message] | None = None
        self._flights: dict[int, Message] = {}

    def connected(self, session: Session) -> None:
        self._speak_at = inf
        session.subscribe(topics.status(self._gateway))

    def subscribed(self, session: Session, topic: str, refusal: str | None) -> None:
        self._speak_at = min(self._speak_at, time.monotonic() + STATUS_WAIT_S)

    def message(self, session: Session, message: Message) -> None:
        if self._unsent is None:
            self._status, self._speak_at = decode_or_none(message.payload, Heartbeat), -inf

    def tick(self, session: Session) -> None:
        if time.monotonic() < self._speak_at:
            return
        if self._unsent is None:
            status = self._status
            same_broker = status and self._is_own(status)
            lives_on = status and status.online and status.instance == self.account.instance
            if lives_on and not same_broker:
                return  # this is a clone of that gateway, or its will is yet to come
            self._unsent = [] if same_broker else self._last_words(session)
            self.said = not same_broker
        while self._unsent and session.room:
            message = self._unsent.pop(0)
            self._flights[session.publish(message)] = message
        if not (self._unsent or self._flights):
            self.done.set()

    def receipt(self, session: Session, ticket: int, refusal: str | None) -> None:
        message = self._flights.pop(ticket)
        if refusal and self._unsent is not None:
            self._unsent.append(message)
            self._speak_at = time.monotonic() + RETRY_S

    def disconnected(self) -> None:
        if self._unsent is not None:
            self._unsent[:0] = self._flights.values()
        self._flights.clear()

    def _last_words(self, session: Session) -> list[Message]:
        gateway, seqs, words = self._gateway, dict(self.account.seqs), []
        why = "Withdrawn because the gateway now reports under another name or to another broker."
        for raised in self.account.standing.values():
            seq = seqs[raised.machine] = seqs.get(raised.machine, raised.seq) + 1
            clear = msgspec.json.encode(withdrawal(raised, gateway, seq, why, self._clock()))
            topic = topics.event(gateway, raised.machine)
            payload = first_that_fits(event_forms(clear), session.payload_room(topic))
            words.append(Message(topic, payload, 1))
        if not (self._status and self._status.online):  # or they are a twin's
            retained = [*(topics.state(gateway, name) for name in seqs), topics.status(gateway)]
            words += [Message(topic, b"", 1, retain=True) for topic in retained]
        return words

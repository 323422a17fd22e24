"""Where committed alarms go: the uplink, or standard output, and what is owed to earlier ones."""

import hashlib
import socket
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from offnorm.alarms.ledger import Changes
from offnorm.config.settings import GATEWAY_MACHINE, Gateway
from offnorm.daemon.month import Month
from offnorm.daemon.recorder import Recorder
from offnorm.status import UplinkStatus, Vitals
from offnorm.store import squaring
from offnorm.uplink.farewell import Farewells
from offnorm.uplink.orders import Submit
from offnorm.uplink.payloads import Heartbeat
from offnorm.uplink.uplink import Uplink
from offnorm_drivers.driver import Clock

OLD_NAME_FIRST_S = 3.0  # so that an alarm's clear under it comes before its raise under the new


class Upstream:
    def __init__(self, recorder: Recorder, submit: Submit, clock: Clock) -> None:
        self._recorder, self._submit, self._clock = recorder, submit, clock
        self.instance = instance_of(recorder.state.identity)
        self._uplink: Uplink | None = None
        self._month = Month(recorder.state)
        self._farewells = Farewells(recorder.state.told, self.instance, clock, self._is_own)

    def prepare(self, gateway: Gateway) -> Uplink | None:
        """Raises InputError where these settings cannot be served."""
        if not (settings := gateway.uplink):
            return None
        state = self._recorder.state
        return Uplink(gateway.name, settings, state, self._submit, self._clock, self.instance)

    def start(self, gateway: Gateway, uplink: Uplink | None, vitals: Callable[[], Vitals]) -> None:
        """In place of whatever ran before."""
        self.stop()
        self._uplink = uplink
        self.announce(self._recorder.commit_alarms())
        destination = squaring.destination_of(gateway)
        moved = squaring.point_at(self._recorder.state, destination, self.instance, self._clock())
        self._farewells.tend(uplink_heard=False)
        if uplink:
            self._farewells.wait(OLD_NAME_FIRST_S if moved else 0)
            self._month.refresh(self._clock())
            for name in self._recorder.engine.books:
                self._publish_state(uplink, name)
            uplink.set_vitals(vitals())
            uplink.start()

    def stop(self) -> None:
        self._farewells.stop()
        if self._uplink:
            self._uplink.stop()

    def alive(self) -> bool:
        return not self._uplink or self._uplink.alive()

    def status(self) -> UplinkStatus | None:
        return self._uplink.status() if self._uplink else None

    def announce(self, committed: Changes) -> None:
        self._month.outdated |= bool(committed.alarms)
        if not self._uplink:
            sys.stdout.buffer.writelines(msgspec.json.encode(e) + b"\n" for e in committed.events)
            sys.stdout.buffer.flush()
            return
        if committed.events:
            self._uplink.wake()
        # State that cannot be committed still goes out, or a dead disk would hide alarms.
        for name in committed.ledgers or self._recorder.uncommitted.ledgers:
            self._publish_state(self._uplink, name)

    def tend(self, vitals: Callable[[], Vitals]) -> None:
        uplink, clash = self._uplink, None
        self._farewells.tend(bool(uplink and uplink.heard))
        if uplink:
            uplink.set_vitals(vitals())
            clash = uplink.clash
            if self._month.refresh(self._clock()):
                self._publish_state(uplink, GATEWAY_MACHINE)
        message = clash and f"What is shown upstream cannot be trusted, because {clash}."
        self._recorder.engine.report_trouble("twin", message, self._clock())

    def shows_a_loss(self) -> bool:
        """Whether the broker holds a past that state.db lacks. The next start makes up for it."""
        found = self._uplink.take_found() if self._uplink else []
        if not found or self._recorder.problem:
            return False
        own = all(state.instance == self.instance for state in found)
        books, now = self._recorder.engine.books, self._clock()
        whole = (state for state in found if state.machine in books and not state.omitted)
        ended = [books[state.machine].withdraw_ended(state, now) for state in whole]
        return squaring.learn_from_broker(self._recorder.state, found, own) or any(ended)

    def _is_own(self, status: Heartbeat) -> bool:
        return bool(self._uplink and self._uplink.wrote(status))

    def _publish_state(self, uplink: Uplink, name: str) -> None:
        engine = self._recorder.engine
        if name in engine.removed():
            uplink.remove_machine(name)
        else:
            month = self._month.figures if name == GATEWAY_MACHINE else None
            uplink.set_state(msgspec.structs.replace(engine.books[name].state(), month=month))


def instance_of(identity: str) -> str:
    """Differs between gateways even where one was cloned from the other's disk."""
    machine_id = Path("/etc/machine-id")
    host = machine_id.read_text() if machine_id.exists() else ""
    return hashlib.sha256(f"{identity}{host}{socket.gethostname()}".encode()).hexdigest()[:12]

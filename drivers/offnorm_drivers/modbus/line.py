"""Reads from a serial port or TCP endpoint, with each request paired with its own reply.

On Modbus TCP the transaction id pairs them. Elsewhere each unit's `Pairing` does.
"""

import math
import socket
import threading
from collections import deque
from functools import partial
from time import monotonic

from offnorm_drivers.modbus import frames
from offnorm_drivers.modbus.connection import claim_converter
from offnorm_drivers.modbus.endpoints import resolved_identity
from offnorm_drivers.modbus.failures import (
    BadReplyError,
    ExceptionReplyError,
    LineDownError,
    NoReplyError,
    OutOfStepError,
    StoppedError,
)
from offnorm_drivers.modbus.frames import Frame, Heard
from offnorm_drivers.modbus.idleness import SHORTEST_IDLE_S, Idleness
from offnorm_drivers.modbus.pairing import MEMORY_S, Pairing
from offnorm_drivers.modbus.plan import Request
from offnorm_drivers.modbus.settings import Endpoint, ModbusSource
from offnorm_drivers.modbus.troubles import Trouble, Troubles
from offnorm_drivers.modbus.vigil import Vigil
from offnorm_drivers.modbus.wire import Wire, timeout_for

_TRIES = 3  # of a request whose replies are not trusted
_FENCES = 6  # before one try
_RECONNECTS = 12  # in one read, for a device that closes after each reply
_REMEMBERED_IDS = 32
_OTHER_PROTOCOL = {
    "tcp": "; if this is a transparent serial converter, write modbus-rtu-tcp://",
    "rtu-tcp": "; if it speaks Modbus TCP, write modbus-tcp://",
}


class _Unit:
    def __init__(self) -> None:
        self.troubles = Troubles()
        self.pairing = Pairing(self.troubles)
        self.is_failing = False
        self.ask_at = -math.inf


class Line:
    """Hold `lock` while using it."""

    def __init__(self, identity: str) -> None:
        self.lock = threading.Lock()
        self._identity = identity
        self._claim: socket.socket | None = None  # outlasts reconnects
        self._wire = Wire()
        self._units: dict[int, _Unit] = {}  # by the id in their replies
        self._idleness = Idleness()
        self._taken_at = -math.inf  # when it was opened with its recent past unknown
        self._answered_at = -math.inf
        self._timeouts: deque[float] = deque(maxlen=2)  # when the latest on this connection began
        self._missed_ids: deque[int] = deque(maxlen=_REMEMBERED_IDS)
        self._answered_ids: deque[int] = deque(maxlen=_REMEMBERED_IDS)
        self._other_id: int | None = None  # of a reply to the latest request

    @property
    def is_open(self) -> bool:
        return self._wire.is_open

    def troubles(self, source: ModbusSource) -> Troubles:
        return self._unit(source).troubles

    def open(self, source: ModbusSource, vigil: Vigil) -> None:
        if self.is_open:
            return
        if source.endpoint.transport == "rtu-tcp" and self._claim is None:
            self._claim = claim_converter(self._identity)
        self._wire.open(source, vigil)
        self._timeouts.clear()
        if not source.endpoint.is_numbered and monotonic() - self._wire.closed_at > _window(source):
            self._taken_at = monotonic()  # a process that has just died may have asked
            for unit in self._units.values():
                unit.pairing.lose_track()

    def close(self) -> None:
        self._wire.close()
        if self._claim is not None:
            self._claim.close()
            self._claim = None

    def read(self, source: ModbusSource, request: Request, vigil: Vigil) -> bytes:
        """The reply's data bytes, or a ReadError."""
        try:
            reply = self._read_reconnecting(source, request, vigil)
        except (NoReplyError, OutOfStepError, BadReplyError) as error:
            raise type(error)(f"{error}{self._likely_cause(source, error)}") from None
        self._unit(source).troubles.note_success()
        if reply.is_exception:
            raise ExceptionReplyError(reply.body[2])
        return reply.body[3:]

    def _read_reconnecting(self, source: ModbusSource, request: Request, vigil: Vigil) -> Frame:
        """Many devices close a connection that is idle, or after each reply."""
        reconnects = 0
        while True:
            was_open, answered_at = self.is_open, self._answered_at
            try:
                return self._read(source, request, vigil)
            except LineDownError:
                self._wire.close()
                reconnects += 1
                if reconnects > _RECONNECTS or not (was_open or self._answered_at > answered_at):
                    raise

    def _read(self, source: ModbusSource, request: Request, vigil: Vigil) -> Frame:
        """Others forget an idle connection without a word, so a new one gets a second try."""
        self._settle(source, vigil)
        if source.endpoint.transport == "rtu":
            return self._read_paired(source, request, vigil)
        idle, heard_at = self._wire.idle, self._wire.heard_at
        if len(self._timeouts) == 2 and self._timeouts[0] > heard_at:
            return self._read_afresh(source, request, vigil)
        may_retry = idle > SHORTEST_IDLE_S and not self._unit(source).is_failing
        try:
            reply = self._read_paired(source, request, vigil)
        except NoReplyError:
            if not may_retry or self._wire.heard_at > heard_at:
                raise
            self._settle(source, vigil)
            was_only_late = self._wire.heard_at > heard_at
            reply = self._read_afresh(source, request, vigil)
            if not was_only_late:
                self._idleness.forgotten(idle, monotonic())
        return reply

    def _read_afresh(self, source: ModbusSource, request: Request, vigil: Vigil) -> Frame:
        self._wire.close()
        self._settle(source, vigil)
        return self._read_paired(source, request, vigil)

    def _read_paired(self, source: ModbusSource, request: Request, vigil: Vigil) -> Frame:
        if source.endpoint.is_numbered:
            return self._exchange(source, request, vigil)
        unit = self._unit(source)
        for _ in range(_TRIES):
            self._get_in_step(source, request, vigil)
            reply = self._exchange(source, request, vigil)
            if reply.is_exception:  # which stores no value, whoever it was for
                return reply
            if unit.pairing.is_trusted and (
                not unit.pairing.is_wary(monotonic())
                or self._nothing_follows(source, request, vigil)
            ):
                return reply
            self._settle(source, vigil)
        raise OutOfStepError("its replies cannot be told apart")

    def _nothing_follows(self, source: ModbusSource, request: Request, vigil: Vigil) -> bool:
        """If the latest reply was someone else's, the true one comes before that to a fence."""
        unit = self._unit(source)
        before = unit.troubles.counts.total()
        unit.pairing.question_last()
        self._settle(source, vigil)
        self._get_in_step(source, request, vigil)
        return unit.troubles.counts.total() == before

    def _get_in_step(self, source: ModbusSource, request: Request, vigil: Vigil) -> None:
        pairing = self._unit(source).pairing
        for _ in range(_FENCES):
            if pairing.is_in_step(source, request, monotonic()):
                return
            if (fence := pairing.next_fence(source, request)) is None:
                end = pairing.give_up_fencing(source, request, monotonic())
                if end - monotonic() > 2 * _window(source):
                    break
                self._settle(source, vigil, end)
                continue
            try:
                self._exchange(source, fence, vigil)
            except NoReplyError:
                is_slow = self.troubles(source).age(Trouble.LATE, monotonic()) < MEMORY_S
                if is_slow or fence is request or pairing.has_answered(source, fence):
                    raise
                pairing.pass_over()
            self._settle(source, vigil)
        raise OutOfStepError("an earlier reply may still come, and would pass for this one")

    def _settle(self, source: ModbusSource, vigil: Vigil, until: float = -math.inf) -> None:
        self.open(source, vigil)
        unit = self._unit(source)
        until = max(until, unit.ask_at, unit.pairing.listen_until, self._taken_at + _window(source))
        self._wire.settle(source, until, self._units, partial(self._hear, source, None), vigil)
        if self._wire.is_used and self._idleness.is_too_long(self._wire.idle, monotonic()):
            self._wire.close()
            self._settle(source, vigil)

    def _exchange(self, source: ModbusSource, request: Request, vigil: Vigil) -> Frame:
        unit, began = self._unit(source), monotonic()
        idle = self._wire.idle if self._wire.is_used else None
        self._other_id = None
        if not source.endpoint.is_numbered:
            unit.pairing.ask(source, request, began)
        try:
            hear = partial(self._hear, source, request)
            reply = self._wire.exchange(source, request, self._units, hear, vigil)
        except (NoReplyError, BadReplyError, LineDownError, StoppedError) as error:
            self._timeouts.append(began)
            self._missed_ids.append(self._wire.transaction)
            if not source.endpoint.is_numbered:
                unit.pairing.miss()
                if isinstance(error, LineDownError) and idle is not None and source.endpoint.host:
                    self._idleness.forgotten(idle, began)  # or each would have to be fenced
                deadline = max(began + timeout_for(source, request), monotonic())
                unit.ask_at = deadline + source.quiet_s
                # A unit that is switched off must not cost the others a quiet period at every try.
                if not unit.is_failing:
                    self._wire.hold(unit.ask_at - monotonic())
            unit.is_failing = True
            raise
        if idle is not None:
            self._idleness.survived(idle)
        self._answered_at, unit.is_failing = monotonic(), False
        return reply

    def _hear(self, source: ModbusSource, request: Request | None, frame: Frame) -> Heard:
        """`request` is None between requests."""
        unit = self._units.get(frame.body[0])
        if not source.endpoint.is_numbered:
            if unit is None and request is not None:
                _refuse_misfit(source, request, frame)
            return unit.pairing.hear(source, frame.body, monotonic()) if unit else Heard.STRAY
        if frame.transaction in self._missed_ids or frame.transaction in self._answered_ids:
            is_late = frame.transaction in self._missed_ids
            if unit is not None:
                unit.troubles.note(Trouble.LATE if is_late else Trouble.DOUBLED, monotonic())
            return Heard.EARLIER
        if request is not None and frame.transaction == self._wire.transaction:
            _refuse_misfit(source, request, frame)
            self._answered_ids.append(self._wire.transaction)
            return Heard.REPLY
        self._other_id = frame.transaction
        return Heard.STRAY

    def _unit(self, source: ModbusSource) -> _Unit:
        if (unit := self._units.get(source.replying_unit)) is None:
            unit = self._units[source.replying_unit] = _Unit()
        return unit

    def _likely_cause(self, source: ModbusSource, error: Exception) -> str:
        if self._other_id is not None and isinstance(error, NoReplyError):
            is_swapped = self._other_id.to_bytes(2) == self._wire.transaction.to_bytes(2, "little")
            fault = "a byte-swapped transaction id" if is_swapped else "another transaction id"
            return f", but one with {fault}; if all have, set check_transaction_id = false"
        if cause := self._unit(source).troubles.cause(monotonic()):
            return f"; {cause}"
        is_strange = self._wire.heard_at == -math.inf or str(error) == frames.NOT_MODBUS_TCP
        if is_strange and self._answered_at == -math.inf:
            return _OTHER_PROTOCOL.get(source.endpoint.transport, "")
        return ""


# For the whole process, so that the driver made by a reload knows what is still on a line.
_lines: dict[tuple[str, str], Line] = {}


def line_to(endpoint: Endpoint) -> Line:
    identity = resolved_identity(endpoint)
    return _lines.setdefault((endpoint.transport, identity), Line(identity))


def _refuse_misfit(source: ModbusSource, request: Request, frame: Frame) -> None:
    """For a TCP frame that can only be meant for this request."""
    if misfit := frames.misfit(frame.body, frames.reply_head(source, request)):
        remedy = f"; if it always answers so, set reply_unit_id = {frame.body[0]}"
        raise BadReplyError(misfit + remedy * (frame.body[0] != source.replying_unit))


def _window(source: ModbusSource) -> float:
    return source.timeout_ms / 1000 + source.quiet_s

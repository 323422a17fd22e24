"""Sends one request at a time, keeps the pauses, and cuts what is heard into frames."""

import contextlib
import math
import random
from collections.abc import Callable, Container
from time import monotonic

from offnorm_drivers.modbus import frames
from offnorm_drivers.modbus.bus_load import frame_gap_seconds, wire_seconds
from offnorm_drivers.modbus.connection import Connection
from offnorm_drivers.modbus.failures import BadReplyError, LineDownError, NoReplyError
from offnorm_drivers.modbus.frames import Frame, Heard
from offnorm_drivers.modbus.plan import Request
from offnorm_drivers.modbus.settings import ModbusSource
from offnorm_drivers.modbus.vigil import Vigil

_SLICE_S = 0.1  # between looks at the stop flag
_STOP_GRACE_S = 0.5  # a reply that is on its way is waited for, to leave the line clean
_NOISE_GAP_S = 0.03  # silence that ends a burst of stray bytes, allowing for USB latency
_PIECE_GAP_S = 0.25  # the same, for a device that sends in pieces
_KEPT_BYTES = 1024
_ID_STEP = 0x9E37  # changes both bytes of the id, so that steady data does not keep resembling it
_ANY_UNIT = range(256)

Hear = Callable[[Frame], Heard]  # takes every frame


class Wire:
    def __init__(self) -> None:
        # A gateway may pass a reply meant for an earlier process to this one.
        self.transaction = random.randrange(2**16)  # of the latest request
        self.heard_at = self.closed_at = -math.inf
        self._connection: Connection | None = None
        self._opened_at = self._last_end = -math.inf
        self._clear_at = -math.inf  # nothing is sent before this
        self._heard = b""  # and not yet cut into frames

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    @property
    def is_used(self) -> bool:
        return self.heard_at > self._opened_at

    @property
    def idle(self) -> float:
        return monotonic() - max(self.heard_at, self._opened_at)

    def open(self, source: ModbusSource, vigil: Vigil) -> Connection:
        if self._connection is None:
            vigil.check()
            vigil.excuse()
            self._connection = Connection(source.endpoint, source.timeout_ms / 1000)
            self._opened_at, self._heard = monotonic(), b""
            self.hold(source.connect_pause_ms / 1000)
            if source.endpoint.transport != "tcp":
                self.hold(_NOISE_GAP_S)
        return self._connection

    def close(self) -> None:
        if self._connection is not None:
            connection, self._connection = self._connection, None
            self.closed_at = monotonic()
            connection.close()

    def hold(self, seconds: float) -> None:
        self._clear_at = max(self._clear_at, monotonic() + seconds)

    def settle(
        self, source: ModbusSource, until: float, units: Container[int], hear: Hear, vigil: Vigil
    ) -> None:
        """Listens until every pause is over and the line is silent."""
        connection = self.open(source, vigil)
        until = max(until, self._clear_at, self._last_end + _pause(source))
        give_up = max(until, monotonic()) + source.timeout_ms / 1000
        while True:
            vigil.check()
            if self._listen(connection, until - monotonic()):
                until = max(until, monotonic() + _NOISE_GAP_S)
                with contextlib.suppress(BadReplyError):
                    while frame := self._next_frame(source, units, b""):
                        hear(frame)
            if monotonic() >= min(until, give_up):
                break

    def exchange(
        self,
        source: ModbusSource,
        request: Request,
        units: Container[int],
        hear: Hear,
        vigil: Vigil,
    ) -> Frame:
        connection = self.open(source, vigil)
        self.transaction = (self.transaction + _ID_STEP) % 2**16
        sent = frames.request_frame(source, request, self.transaction)
        head = frames.reply_head(source, request)
        is_tcp = source.endpoint.transport == "tcp"
        self._heard, pieces = b"", 0
        reply = complaint = None
        try:
            connection.send(sent)
            began = monotonic()
            deadline = began + timeout_for(source, request)
            while reply is None:
                now = monotonic()  # taken first, so a reply that waited for this thread counts
                if now > began + _STOP_GRACE_S:
                    vigil.check()
                if self._listen(connection, deadline - now):
                    pieces += 1
                    if is_tcp:
                        self._await_rest(source, connection, pieces)
                    else:  # an adapter may hear itself, and some requests parse as replies
                        self._heard = self._heard.replace(sent, b"", 1)
                    reply, misfit = self._sort(source, units, head, hear)
                    complaint = complaint or misfit
                if reply is None and now >= deadline:
                    raise NoReplyError(complaint or self._complaint(source, head))
            return reply
        except (BadReplyError, NoReplyError):
            if is_tcp and self._heard:
                self.close()  # where the next frame begins is no longer known
            raise
        finally:
            if is_tcp:
                self._heard = b""
            self._last_end = monotonic()
            self.hold(_pause(source))

    def _listen(self, connection: Connection, seconds: float) -> bool:
        if data := connection.listen(min(_SLICE_S, seconds)):
            self._heard, self.heard_at = self._heard[-_KEPT_BYTES:] + data, monotonic()
        return bool(data)

    def _await_rest(self, source: ModbusSource, connection: Connection, pieces: int) -> None:
        """A frame that ends as it begins may be a cut one, filled up by the start of its repeat."""
        if not (size := frames.final_overlap(self._heard)):
            return
        if pieces > 1 and size > 1 and source.endpoint.is_numbered:
            raise BadReplyError(frames.CUT_SHORT)
        with contextlib.suppress(LineDownError):  # a device may close after each reply
            self._heard += connection.listen(_PIECE_GAP_S if pieces > 1 else _NOISE_GAP_S)

    def _sort(
        self, source: ModbusSource, units: Container[int], head: bytes, hear: Hear
    ) -> tuple[Frame | None, str | None]:
        """The reply, and what is wrong with a frame that came in its place."""
        reply = misfit = None
        try:
            while frame := self._next_frame(source, units, head):
                if (heard := hear(frame)) is Heard.REPLY:
                    reply = frame
                elif heard is Heard.STRAY and frame.transaction is None:
                    misfit = misfit or frames.misfit(frame.body, head)
        except BadReplyError:
            if reply is None:  # junk after a whole reply does no harm
                raise
        return reply, misfit

    def _next_frame(self, source: ModbusSource, units: Container[int], head: bytes) -> Frame | None:
        if source.endpoint.transport == "tcp":
            found = frames.next_tcp_frame(self._heard)
        else:
            found = frames.next_rtu_frame(self._heard, units, head)
        if found is None:
            return None
        frame, self._heard = found
        return frame

    def _complaint(self, source: ModbusSource, head: bytes) -> str:
        if not self._heard:
            return f"no reply within {source.timeout_ms} ms"
        if source.endpoint.transport == "tcp":
            return "a reply that was cut short"
        found = frames.next_rtu_frame(self._heard, _ANY_UNIT, b"")
        misfit = found and frames.misfit(found[0].body, head)
        return misfit or "a garbled reply; check wiring, baud rate and parity"


def timeout_for(source: ModbusSource, request: Request) -> float:
    """A long reply at a low baud rate can outlast any usual timeout, so its time is added."""
    serial = source.endpoint.transport == "rtu"
    return source.timeout_ms / 1000 + (wire_seconds(source.endpoint, request) if serial else 0)


def _pause(source: ModbusSource) -> float:
    gap = frame_gap_seconds(source.endpoint) if source.endpoint.transport == "rtu" else 0
    return max(gap, source.request_pause_ms / 1000)

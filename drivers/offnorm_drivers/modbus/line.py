"""One request at a time on a serial port or TCP endpoint, each paired with its own reply.

An RTU reply names its unit and size but not its addresses, so only timing keeps a late one from
being taken for the next. All the rules of that timing are here.
"""

import contextlib
import math
import socket
import threading
from time import monotonic

from offnorm_drivers.modbus import frames
from offnorm_drivers.modbus.bus_load import frame_gap_seconds, wire_seconds
from offnorm_drivers.modbus.connection import Connection, claim_converter
from offnorm_drivers.modbus.endpoints import resolved_identity
from offnorm_drivers.modbus.failures import (
    BadReplyError,
    LineDownError,
    NoReplyError,
    RefusedError,
    StoppedError,
)
from offnorm_drivers.modbus.plan import Request
from offnorm_drivers.modbus.settings import Endpoint, ModbusSource

_SLICE_S = 0.1  # between looks at the stop flag
_STOP_GRACE_S = 0.5  # a reply that is on its way is waited for, to leave the line clean
_NOISE_GAP_S = 0.03  # silence that ends a burst of stray bytes, allowing for USB latency
_KEPT_BYTES = 2048


class Vigil:
    """Lets a thread be stopped during any wait, and shows that it is still going round."""

    def __init__(self) -> None:
        self.stop = threading.Event()
        self.seen = monotonic()

    def check(self) -> None:
        self.seen = monotonic()
        if self.stop.is_set():
            raise StoppedError

    def excuse(self) -> None:
        """Until the next check: the resolver and connect() take as long as the network likes."""
        self.seen = math.inf


class Line:
    """Hold `lock` while using it."""

    def __init__(self, identity: str) -> None:
        self.lock = threading.Lock()
        self._identity = identity
        self._claim: socket.socket | None = None  # outlasts reconnects
        self._connection: Connection | None = None
        self._closed_at = -math.inf
        self._taken_at = -math.inf  # when it was opened with its recent past unknown
        self._last_end = -math.inf
        self._clear_at = -math.inf  # nothing is sent before this
        self._owing: dict[int, float] = {}  # RTU units that owe a reply, and when to ask again
        self._unanswered = b""  # the RTU request that timed out last
        self._heard = b""
        self._timed_out = False

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def close(self) -> None:
        self._disconnect()
        if self._claim is not None:
            self._claim.close()
            self._claim = None

    def _disconnect(self) -> None:
        if self._connection is not None:
            connection, self._connection = self._connection, None
            self._closed_at = monotonic()
            connection.close()

    def read(self, source: ModbusSource, request: Request, vigil: Vigil) -> bytes:
        """The reply's data bytes, or a ReadError."""
        was_open = self.is_open
        try:
            return self._read(source, request, vigil)
        except LineDownError:
            self._disconnect()
            if not was_open:
                raise
        # Many devices close a connection that is idle, or after each reply.
        return self.read(source, request, vigil)

    def _read(self, source: ModbusSource, request: Request, vigil: Vigil) -> bytes:
        connection = self.open(source, vigil)
        self._settle(connection, source, vigil)
        if source.unit_id in self._owing:
            # Its first word may be the old reply, however late, with the new one close behind.
            with contextlib.suppress(RefusedError):
                self._exchange(connection, source, request, vigil)
            del self._owing[source.unit_id]
            self._hold(_timeout(source, request))
            self._settle(connection, source, vigil)
        return self._exchange(connection, source, request, vigil)

    def open(self, source: ModbusSource, vigil: Vigil) -> Connection:
        if self._connection is not None:
            return self._connection
        vigil.check()
        if source.endpoint.transport == "rtu-tcp" and self._claim is None:
            self._claim = claim_converter(self._identity)
        vigil.excuse()
        self._connection = Connection(source.endpoint, source.timeout_ms / 1000)
        self._timed_out = False
        self._hold(source.connect_pause_ms / 1000)
        if source.endpoint.transport != "tcp":
            self._hold(_NOISE_GAP_S)
            if monotonic() - self._closed_at > _late_window(source):
                self._taken_at = monotonic()  # a process that has just died may have asked
        return self._connection

    def _hold(self, seconds: float) -> None:
        self._clear_at = max(self._clear_at, monotonic() + seconds)

    def _settle(self, connection: Connection, source: ModbusSource, vigil: Vigil) -> None:
        """Waits out every pause, and throws away what arrives meanwhile."""
        until = max(
            self._clear_at,
            self._last_end + _pause(source),
            self._taken_at + _late_window(source),
            self._owing.get(source.unit_id, -math.inf),
        )
        give_up = max(until, monotonic()) + source.timeout_ms / 1000
        while True:
            vigil.check()
            if self._listen(connection, until):
                until = max(until, monotonic() + _NOISE_GAP_S)
            if monotonic() >= min(until, give_up):
                break
        if self._unanswered and frames.rtu_attempted(self._heard, self._unanswered):
            self._owing.pop(self._unanswered[0], None)
        self._unanswered = self._heard = b""

    def _listen(self, connection: Connection, until: float) -> bool:
        data = connection.listen(min(_SLICE_S, until - monotonic()))
        self._heard = self._heard[-_KEPT_BYTES:] + data
        return bool(data)

    def _exchange(
        self, connection: Connection, source: ModbusSource, request: Request, vigil: Vigil
    ) -> bytes:
        rtu = source.endpoint.transport != "tcp"
        find_reply = frames.rtu_reply if rtu else frames.tcp_reply
        size = request.reply_bytes
        timeout = _timeout(source, request)
        deadline = monotonic() + timeout

        def receive() -> bytes:
            nonlocal deadline
            began = monotonic()
            deadline = began + timeout
            while True:
                now = monotonic()  # taken first, so a reply that waited for this thread counts
                if now > began + _STOP_GRACE_S:
                    vigil.check()
                if self._listen(connection, deadline) and (
                    frame := find_reply(self._heard, connection.sent, size)
                ):
                    self._timed_out = False
                    return frame
                if now >= deadline:
                    complaint = rtu and frames.rtu_complaint(self._heard, connection.sent, size)
                    raise NoReplyError(complaint or f"no reply within {source.timeout_ms} ms")

        try:
            return connection.ask(source.unit_id, request, receive)
        except (NoReplyError, BadReplyError, LineDownError, StoppedError):
            if rtu:
                self._expect_late_reply(source, connection.sent, deadline)
            # On plain TCP the transaction id is guard enough, unless the stream itself is suspect.
            suspect = rtu or self._heard or self._timed_out
            if source.endpoint.transport != "rtu" and suspect:
                self._disconnect()
            self._timed_out = True
            raise
        finally:
            self._last_end = monotonic()
            self._hold(_pause(source))

    def _expect_late_reply(self, source: ModbusSource, sent: bytes, deadline: float) -> None:
        until = max(deadline, monotonic()) + source.quiet_s
        # A unit that is switched off must not cost the others a quiet period at every try.
        if source.unit_id not in self._owing:
            self._clear_at = max(self._clear_at, until)
        self._owing[source.unit_id] = until
        self._unanswered = sent


# For the whole process, so that the driver made by a reload knows what is still on a line.
_lines: dict[tuple[str, str], Line] = {}


def line_to(endpoint: Endpoint) -> Line:
    identity = resolved_identity(endpoint)
    return _lines.setdefault((endpoint.transport, identity), Line(identity))


def _timeout(source: ModbusSource, request: Request) -> float:
    """A long reply at a low baud rate can outlast any usual timeout, so its time is added."""
    serial = source.endpoint.transport == "rtu"
    return source.timeout_ms / 1000 + (wire_seconds(source.endpoint, request) if serial else 0)


def _late_window(source: ModbusSource) -> float:
    return source.timeout_ms / 1000 + source.quiet_s


def _pause(source: ModbusSource) -> float:
    gap = frame_gap_seconds(source.endpoint) if source.endpoint.transport == "rtu" else 0
    return max(gap, source.request_pause_ms / 1000)

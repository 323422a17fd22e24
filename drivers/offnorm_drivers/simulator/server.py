"""A Modbus server on loopback or a serial port, which misbehaves on order."""

import contextlib
import math
import select
import socket
import struct
import threading
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from time import monotonic
from typing import NamedTuple, Self

import serial

from offnorm_drivers.modbus.settings import Endpoint, Transport
from offnorm_drivers.simulator.faults import REPEATS, Fault, Framer, rtu_frame, spoil, tcp_frame
from offnorm_drivers.simulator.unit import Unit

_RTU_REQUEST_BYTES = 8
_PIECE_GAP_S = 0.005


class Asked(NamedTuple):
    at: float  # on the monotonic clock
    unit: int
    function: int
    address: int
    size: int  # in registers or bits


class Server:
    """Answers one request at a time on each connection. It can be stopped and started again.

    With "rtu-tcp" it acts as a converter: one request at a time in all, and a reply goes to the
    newest connection, whichever one asked.
    """

    def __init__(
        self,
        units: Mapping[int, Unit],
        transport: Transport = "tcp",
        *,
        port: int = 0,  # 0 takes a free one
        device: Path | str = "",  # for "rtu": the device's end of the serial line
    ) -> None:
        self.units = dict(units)
        self.transport = transport
        self.port = port
        self.device = str(device)
        self.slowness = 0.0  # seconds before every reply
        self.forgets_after = math.inf  # seconds idle, after which a connection is silently ignored
        self.reply_unit: int | None = None  # in every reply, whichever unit was asked
        self.reply_id: Callable[[int], int] = int  # from the request's transaction id
        self.requests = 0
        self.connections = 0
        self.asked: deque[Asked] = deque(maxlen=1000)  # the latest requests
        self._faults: deque[tuple[Fault, float]] = deque()
        self._stopping = threading.Event()
        self._bus = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._streams: list[socket.socket] = []
        self._listener: socket.socket | None = None
        self._serial: serial.Serial | None = None

    @property
    def endpoint(self) -> Endpoint:
        """For the network transports. On a serial line the reader opens the other end."""
        return Endpoint(transport=self.transport, host="127.0.0.1", port=self.port)

    @property
    def url(self) -> str:
        return self.endpoint.url

    @property
    def faults_waiting(self) -> int:
        return len(self._faults)

    def misbehave(self, fault: Fault, delay: float = 0.0) -> None:
        """Spoils the next reply that no earlier order has claimed, and delays it by seconds."""
        self._faults.append((fault, delay))

    def inject(self, data: bytes) -> None:
        """Puts bytes on the line unasked."""
        self._send(None, data)

    def reset_connections(self) -> None:
        for stream in list(self._streams):
            _reset(stream)

    def start(self) -> None:
        self._stopping.clear()
        if self.transport == "rtu":
            self._serial = serial.Serial(self.device, timeout=0, write_timeout=1)
            self._spawn(partial(self._serve_port, self._serial))
        else:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            self.port = self._listener.getsockname()[1]
            self._spawn(partial(self._accept, self._listener))

    def stop(self) -> None:
        self._stopping.set()
        if self._listener is not None:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._threads[0].join()
            self._listener.close()
        self.reset_connections()
        for thread in self._threads:
            thread.join()
        if self._serial is not None:
            self._serial.close()
        self._threads, self._listener, self._serial = [], None, None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _spawn(self, job: Callable[[], None]) -> None:
        thread = threading.Thread(target=job, name="simulator", daemon=True)
        self._threads = [*(t for t in self._threads if t.is_alive() or t.ident is None), thread]
        thread.start()

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):  # raised once the listener is shut down
            while True:
                stream, _ = listener.accept()
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._streams.append(stream)
                self.connections += 1
                self._spawn(partial(self._serve_stream, stream))

    def _serve_stream(self, stream: socket.socket) -> None:
        take = self._take_tcp if self.transport == "tcp" else self._take_rtu
        pending = b""
        with stream, contextlib.suppress(OSError):
            try:
                used = monotonic()
                while data := stream.recv(4096):
                    if monotonic() - used < self.forgets_after:
                        pending = take(stream, pending + data)
                        used = monotonic()
            finally:
                self._streams.remove(stream)

    def _serve_port(self, port: serial.Serial) -> None:
        pending = b""
        with contextlib.suppress(OSError):  # unplugged
            while not self._stopping.is_set():
                if select.select([port], [], [], 0.05)[0]:
                    pending = self._take_rtu(None, pending + port.read(4096))

    def _take_tcp(self, stream: socket.socket | None, pending: bytes) -> bytes:
        while len(pending) >= max(8, end := 6 + int.from_bytes(pending[4:6])):
            if end < 8:
                return b""
            framer = partial(tcp_frame, self.reply_id(int.from_bytes(pending[:2])))
            self._answer(stream, framer, pending[6], pending[7:end])
            pending = pending[end:]
        return pending

    def _take_rtu(self, stream: socket.socket | None, pending: bytes) -> bytes:
        while len(pending) >= _RTU_REQUEST_BYTES:
            unit, request = pending[0], pending[1 : _RTU_REQUEST_BYTES - 2]
            if pending.startswith(rtu_frame(unit, request)):
                with self._bus:
                    self._answer(stream, rtu_frame, unit, request)
                pending = pending[_RTU_REQUEST_BYTES:]
            else:
                pending = pending[1:]
        return pending

    def _answer(
        self, stream: socket.socket | None, framer: Framer, unit: int, request: bytes
    ) -> None:
        self.requests += 1
        address, size = int.from_bytes(request[1:3]), int.from_bytes(request[3:5])
        self.asked.append(Asked(monotonic(), unit, request[0], address, size))
        reply = self.units[unit].answer(request) if unit in self.units else None
        if reply is None:
            return
        try:
            fault, delay = self._faults.popleft()
        except IndexError:
            fault, delay = None, 0.0
        if fault == "reset" and stream is not None:
            _reset(stream)
        pieces = spoil(
            fault, framer, unit if self.reply_unit is None else self.reply_unit, request, reply
        )
        pauses = [0, delay] if fault in REPEATS else [delay, *[_PIECE_GAP_S] * len(pieces)]
        pauses[0] += self.slowness
        for pause, piece in zip(pauses, pieces, strict=False):
            if pause and self._stopping.wait(pause):
                return
            self._send(stream if self.transport == "tcp" else None, piece)

    def _send(self, stream: socket.socket | None, data: bytes) -> None:
        with contextlib.suppress(OSError):  # the reader has gone
            if self._serial is not None:
                self._serial.write(data)
            else:
                for target in [stream] if stream else self._streams[-1:]:
                    target.sendall(data)


def _reset(stream: socket.socket) -> None:
    """Wakes the stream's thread, whose close then sends a TCP reset."""
    with contextlib.suppress(OSError):
        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        stream.shutdown(socket.SHUT_RD)

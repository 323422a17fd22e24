"""An open serial port or socket, with pymodbus's sync client on it."""

import contextlib
import errno
import grp
import logging
import os
import random
import select
import socket
import termios
from collections.abc import Callable
from hashlib import blake2s
from pathlib import Path

import serial
from pymodbus import FramerType
from pymodbus.client import ModbusSerialClient, ModbusTcpClient
from pymodbus.exceptions import ConnectionException
from pymodbus.pdu import ModbusPDU

from offnorm_drivers.modbus.failures import BusTakenError, LineDownError, RefusedError
from offnorm_drivers.modbus.plan import Request
from offnorm_drivers.modbus.settings import FUNCTIONS, Endpoint

# It would log every failure, where the poller logs the first.
logging.getLogger("pymodbus").setLevel(logging.CRITICAL)

_PARITIES = {"none": serial.PARITY_NONE, "even": serial.PARITY_EVEN, "odd": serial.PARITY_ODD}


class _RawReply(ModbusPDU):
    """Keeps the data as bytes for numpy, where pymodbus would make an object of each register."""

    def x_encode(self) -> bytes:
        return bytes([len(self.data)]) + self.data

    def x_decode(self, data: bytes) -> None:
        self.data = data[1:]

    @classmethod
    def x_calculateRtuFrameSize(cls, data: bytes) -> int:  # noqa: N802
        return data[2] + 5


_RAW_REPLIES = [type("RawReply", (_RawReply,), {"function_code": f}) for f in FUNCTIONS.values()]


class _OwnReceive:
    """Replaces the library's wait, which a step of the wall clock cuts short or prolongs."""

    receive: Callable[[], bytes]

    def recv(self, size: int | None) -> bytes:
        return self.receive()


class _TcpClient(_OwnReceive, ModbusTcpClient):
    pass


class _SerialClient(_OwnReceive, ModbusSerialClient):
    pass


class Connection:
    """Opens the endpoint itself, because pymodbus hides the reason when it cannot."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._name = endpoint.name
        self._client: _TcpClient | _SerialClient
        self.sent = b""  # the latest request, as on the wire
        if endpoint.transport == "rtu":
            port = _open_port(endpoint, timeout)
            self._client = _SerialClient(endpoint.device, retries=0, trace_packet=self._trace)
            self._client.socket = port
            self._descriptor = port.fileno()
        else:
            stream = _open_socket(endpoint, timeout)
            framer = FramerType.SOCKET if endpoint.transport == "tcp" else FramerType.RTU
            self._client = _TcpClient(
                endpoint.host, framer=framer, retries=0, trace_packet=self._trace
            )
            self._client.socket = stream
            self._descriptor = stream.fileno()
            # A gateway may pass a reply meant for an earlier connection to this one.
            self._client.transaction.next_tid = random.randrange(60_000)
        for reply_class in _RAW_REPLIES:
            self._client.register(reply_class)
        self._readers = {
            "coil": self._client.read_coils,
            "discrete": self._client.read_discrete_inputs,
            "holding": self._client.read_holding_registers,
            "input": self._client.read_input_registers,
        }
        self._poller = select.poll()
        self._poller.register(self._descriptor, select.POLLIN)

    def ask(self, unit: int, request: Request, receive: Callable[[], bytes]) -> bytes:
        """Sends the request, and returns the data of the frame that `receive` finds."""
        self._client.receive = receive
        try:
            read = self._readers[request.table]
            reply = read(request.address, count=request.count, device_id=unit)
        except (ConnectionException, OSError):
            raise LineDownError(f"lost {self._name}: cannot send") from None
        if not isinstance(reply, _RawReply):
            raise RefusedError(reply.exception_code)
        return reply.data

    def listen(self, seconds: float) -> bytes:
        """Whatever arrives first, or nothing."""
        if not self._poller.poll(max(0.0, seconds) * 1000):
            return b""
        try:
            data = os.read(self._descriptor, 4096)
        except BlockingIOError:
            return b""
        except OSError as error:
            raise LineDownError(f"lost {self._name}: {error.strerror}") from None
        if not data:
            raise LineDownError(f"lost {self._name}: closed or unplugged")
        return data

    def close(self) -> None:
        with contextlib.suppress(OSError):  # an adapter that has gone may fail even this
            self._client.close()  # type: ignore[no-untyped-call]

    def _trace(self, sending: bool, packet: bytes) -> bytes:
        if sending:
            self.sent = packet
        return packet


def claim_converter(identity: str) -> socket.socket:
    """Keeps other offnorm processes off a converter's bus, until closed or this process dies.

    A name in the abstract socket namespace needs no shared folder, user or config. Nothing listens.
    """
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0offnorm-converter-{blake2s(identity.encode()).hexdigest()}")
    except OSError as error:
        claim.close()
        if error.errno == errno.EADDRINUSE:
            raise BusTakenError(f"{identity} is in use by another offnorm process") from None
        raise LineDownError(f"cannot claim {identity}: {error.strerror}") from None
    return claim


def _open_socket(endpoint: Endpoint, timeout: float) -> socket.socket:
    try:
        stream = socket.create_connection((endpoint.host, endpoint.port), timeout)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LineDownError(f"cannot connect to {endpoint.name}: {cause}") from None
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    stream.setblocking(False)
    return stream


def _open_port(endpoint: Endpoint, timeout: float) -> serial.Serial:
    device = endpoint.device
    try:
        return serial.Serial(
            device,
            baudrate=endpoint.baudrate,
            bytesize=endpoint.bytesize,
            parity=_PARITIES[endpoint.parity],
            stopbits=endpoint.stopbits,
            timeout=0,
            write_timeout=timeout,
            exclusive=True,
        )
    except (ValueError, OverflowError, termios.error) as error:
        raise LineDownError(f"{device} does not take these serial settings: {error}") from None
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EBUSY):
            raise BusTakenError(f"{device} is in use by another program") from None
        raise LineDownError(f"cannot open {device}: {_why_closed(device, error)}") from None


def _why_closed(device: str, error: OSError) -> str:
    if error.errno == errno.ENOENT:
        return "no such port; is the adapter plugged in?"
    if error.errno == errno.EACCES:
        return f"permission denied; add this user to the group {_group_of(device)}, then restart"
    if error.errno == errno.EPERM:
        return "not permitted; add this kind of port to DeviceAllow= in the systemd unit"
    return os.strerror(error.errno) if error.errno else f"not a serial port ({error})"


def _group_of(device: str) -> str:
    try:
        return grp.getgrgid(Path(device).stat().st_gid).gr_name
    except (OSError, KeyError):
        return "that owns it"

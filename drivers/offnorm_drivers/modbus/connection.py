"""An open serial port or socket."""

import contextlib
import errno
import grp
import os
import select
import socket
import termios
from hashlib import blake2s
from pathlib import Path

import serial

from offnorm_drivers.modbus.failures import BusTakenError, LineDownError
from offnorm_drivers.modbus.settings import Endpoint

_PARITIES = {"none": "N", "even": "E", "odd": "O"}


class Connection:
    """pymodbus's clients hide why they cannot open, wait by the wall clock, and drop the replies
    that they did not expect. So it only frames the requests."""

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._name = endpoint.name
        is_port = endpoint.transport == "rtu"
        self._channel = _open_port(endpoint) if is_port else _open_socket(endpoint, timeout)
        self._descriptor = self._channel.fileno()
        self._poller = select.poll()
        self._poller.register(self._descriptor, select.POLLIN)

    def send(self, frame: bytes) -> None:
        try:
            sent = os.write(self._descriptor, frame)  # pyserial's fails from descriptor 1024 on
        except OSError:
            sent = 0
        if sent < len(frame):
            raise LineDownError(f"lost {self._name}: cannot send")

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
            self._channel.close()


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


def _open_port(endpoint: Endpoint) -> "serial.Serial":
    device = endpoint.device
    try:
        return serial.Serial(
            device,
            baudrate=endpoint.baudrate,
            bytesize=endpoint.bytesize,
            parity=_PARITIES[endpoint.parity],
            stopbits=endpoint.stopbits,
            timeout=0,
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
        return "no such port; check that the adapter is plugged in"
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

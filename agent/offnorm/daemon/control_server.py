"""The daemon's end of the control socket. Whoever may write to the socket may give orders."""

import pwd
import socket
import struct
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

import msgspec

from offnorm.alarms.orders import LocalOrder, Order, OrderResult
from offnorm.control import SOCKET_NAME, Question, Request, patience_s, socket_address
from offnorm.daemon.inbox import Inbox
from offnorm.status import Status

LARGEST_REQUEST = 64 * 1024
LARGEST_LESSON = 2**27
CLIENT_TIMEOUT_S = 2
_CREDENTIALS = struct.Struct("iII")


class ControlServer:
    def __init__(self, data_dir: Path, inbox: Inbox) -> None:
        self.refused = 0
        self._inbox, self._path = inbox, data_dir / SOCKET_NAME
        self._decoder: msgspec.json.Decoder[Request] = msgspec.json.Decoder(LocalOrder | Question)
        self._listen()

    def mend(self) -> None:
        """Makes the socket again if it was deleted."""
        if not self._path.exists():
            old = self._listener
            with suppress(OSError):
                self._listen()
                _close(old)

    def _listen(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        self._path.unlink(missing_ok=True)
        with socket_address(self._path.parent) as address:
            listener.bind(address)
        self._path.chmod(0o660)  # before anyone can connect
        listener.listen()
        self._listener = listener
        self._thread = Thread(target=self._serve, args=[listener], name="control", daemon=True)
        self._thread.start()

    def alive(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        with suppress(OSError):  # the folder may be gone, or read-only
            self._path.unlink()
        _close(self._listener)

    def _serve(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = listener.accept()
            except OSError:
                return
            with connection, suppress(OSError, Empty):  # a client that left, or a stuck engine
                connection.settimeout(CLIENT_TIMEOUT_S)
                connection.sendall(msgspec.json.encode(self._answer(connection)))

    def _answer(self, connection: socket.socket) -> OrderResult | Status:
        try:
            with connection.makefile("rb") as stream:
                request = self._decoder.decode(line := stream.readline(LARGEST_LESSON))
            if len(line) > LARGEST_REQUEST and not getattr(request, "lesson", None):
                raise msgspec.DecodeError(f"it has more than {LARGEST_REQUEST} bytes")
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            self.refused += 1
            return OrderResult(ok=False, message=f"Not a valid order: {error}")
        if request == "ping":
            return OrderResult(ok=True, message="Running.")
        if isinstance(request, Order):
            request = msgspec.structs.replace(request, by=_signed(request.by, connection))
        answers: SimpleQueue[OrderResult | Status] = SimpleQueue()
        self._inbox.ask(request, answers.put)
        return answers.get(timeout=patience_s(request))


def _close(listener: socket.socket) -> None:
    listener.shutdown(socket.SHUT_RDWR)
    listener.close()


def _signed(claimed: str, connection: socket.socket) -> str:
    """The journal names the account that the kernel vouches for, beside any name given."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    uid = _CREDENTIALS.unpack(credentials)[1]
    try:
        account = pwd.getpwuid(uid).pw_name
    except KeyError:
        account = f"uid {uid}"
    return account if claimed in ("", account) else f"{claimed} ({account})"

"""A poor network between a client and a server, both on loopback."""

import contextlib
import socket
import threading

PUBACK = 4


class Link:
    """A TCP proxy and context manager: connect to `port` or `url`. Set the switches at any time.

    swallow_up, swallow_down: bytes towards the server, or the client, vanish. TCP never delivers
    what follows a hole, so a connection that lost any stays silent that way, and hides its close.
    drop_pubacks: the server's PUBACKs vanish while the rest passes (MQTT without TLS).
    """

    def __init__(self, server_port):
        self.swallow_up = self.swallow_down = self.drop_pubacks = False
        self.bytes_up = self.bytes_down = self.connections = self.pubacks_dropped = 0
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._streams = set()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def idle(self):
        """Every connection has ended, with all that was sent on it passed on."""
        return not self._streams

    def swallow(self):
        self.swallow_up = self.swallow_down = True

    def heal(self):
        """New connections work. Add `cut` to spare the client its wait for the keepalive."""
        self.swallow_up = self.swallow_down = self.drop_pubacks = False

    def cut(self):
        """Closes every connection, visibly to both ends."""
        for stream in self._streams.copy():
            _shut(stream)

    def close(self):
        _shut(self._listener)
        self._acceptor.join()
        self._listener.close()
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        self.connections += 1
        with client, socket.socket() as server:
            if server.connect_ex(("127.0.0.1", self._server_port)):
                return
            for stream in client, server:
                stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._streams.add(stream)
            down = threading.Thread(target=self._pump, args=(server, client, False), daemon=True)
            down.start()
            self._pump(client, server, True)
            down.join()
            self._streams -= {client, server}

    def _pump(self, source, sink, up):
        holed = False
        packets = _Packets()
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                holed = holed or (self.swallow_up if up else self.swallow_down)
                if holed:
                    continue
                if up:
                    self.bytes_up += len(data)
                else:
                    data, dropped = packets.filter(data, self.drop_pubacks)
                    self.pubacks_dropped += dropped
                    self.bytes_down += len(data)
                sink.sendall(data)
        if not (holed or (self.swallow_up if up else self.swallow_down)):
            _shut(sink)


class _Packets:
    """Follows MQTT's framing without holding bytes back, so that TLS passes through unharmed."""

    def __init__(self):
        self._left = 0  # of the current packet's body
        self._shift = None  # not None while its length is being read
        self._dropping = False

    def filter(self, data, drop_pubacks):
        kept, dropped, at = bytearray(), 0, 0
        while at < len(data):
            size = 1
            if self._shift is not None:
                self._left |= (data[at] & 0x7F) << self._shift
                self._shift = self._shift + 7 if data[at] & 0x80 else None
            elif self._left:
                size = min(self._left, len(data) - at)
                self._left -= size
            else:
                self._shift = 0
                self._dropping = drop_pubacks and data[at] >> 4 == PUBACK
                dropped += self._dropping
            if not self._dropping:
                kept += data[at : at + size]
            at += size
        return kept, dropped


def _shut(stream):
    with contextlib.suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)

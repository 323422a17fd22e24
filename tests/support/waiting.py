import os
import socket
import time
from contextlib import suppress
from itertools import count

# Below the ports that the kernel hands out, and apart for each of pytest's workers, so that nothing
# takes one between its choice and its use, or while its server is stopped.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = range(10_000 + _WORKER % 16, 32_000, 16)
_turns = count(int.from_bytes(os.urandom(2)))


def wait_until(condition, what="the condition", timeout=30.0):
    """The condition's first true result. The timeout is generous: tests never measure speed."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


def free_port():
    for _ in _PORTS:
        port = _PORTS[next(_turns) % len(_PORTS)]
        with socket.socket() as listener, suppress(OSError):
            listener.bind(("127.0.0.1", port))
            return port
    raise AssertionError("no port is free")

"""Stands in for systemctl with an enabled service, and runs the real daemon. Restarts nothing."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

root = Path(os.environ["ROOT"])
pid_file = root / "pid"


def running():
    with suppress(OSError):
        pid = int(pid_file.read_text())
        return "offnorm" in Path(f"/proc/{pid}/cmdline").read_text() and pid
    return None


def start():
    address = f"offnorm-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as ready, (root / "log").open("a") as log:
        ready.bind(f"\0{address}")
        ready.settimeout(0.1)
        command = [
            root / "opt/offnorm/current/bin/offnorm",
            "run",
            "--config",
            root / "etc/offnorm",
        ]
        env = os.environ | {"NOTIFY_SOCKET": f"@{address}"}
        daemon = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        pid_file.write_text(str(daemon.pid))
        while daemon.poll() is None:
            with suppress(TimeoutError):
                return ready.recv(100)
    sys.exit(1)


match sys.argv[1]:
    case "start" if not running():
        start()
    case "stop" if pid := running():
        os.kill(pid, signal.SIGTERM)
        while running():
            time.sleep(0.05)
    case "is-active":
        sys.exit(not running())
    case "show":
        print(running())

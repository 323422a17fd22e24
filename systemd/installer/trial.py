"""Watches a version that has just started, until it has done what the one before it did."""

import json
import time
from pathlib import Path
from typing import Any

from installer.host import Host, InstallError, run

Status = dict[str, Any]  # what `offnorm status --json` prints

PATIENCE = 6  # times the length of the trial, for readings and the uplink to return
SILENCE_S = 60  # as long as the watchdog allows


def read_status(host: Host, release: Path) -> Status:
    """Empty if no daemon answers."""
    done = run(release / "bin/offnorm", "status", "--json", "--config", host.config)
    return {} if done.returncode else json.loads(done.stdout)


def watch(host: Host, release: Path, before: Status, seconds: float) -> list[str]:
    """Raises InstallError if it fails. Returns the machines that are quiet for no known cause."""
    began = answered = progressed = time.monotonic()
    invocation = _invocation(host)
    heard_before, alarms_before = _heard(before), {a["alarm"] for a in before.get("alarms", ())}
    quiet, cut_off = set(heard_before), _connected(before)
    while True:
        status, now = read_status(host, release), time.monotonic()
        if not invocation or _invocation(host) != invocation:
            raise InstallError("The new version crashed.")
        if status:
            for alarm in status["alarms"] if before else ():  # or it may be an old trouble
                if alarm["alarm"] not in alarms_before:
                    raise InstallError(f"The new version raised an alarm: {alarm['message']}")
            back = {
                name
                for name, times in _heard(status).items()
                if times - heard_before.get(name, set())
            }
            if quiet & back or (cut_off and _connected(status)):
                quiet, cut_off, progressed = quiet - back, cut_off and not _connected(status), now
            awaited = (quiet or cut_off) and now - began < PATIENCE * seconds
            if not awaited and now - progressed >= seconds:
                break
            answered = now
        elif now - answered > SILENCE_S:
            raise InstallError("The new version does not answer.")
        time.sleep(max(seconds / 15, 0.5))  # each look starts a process
    if cut_off:
        causes = "; ".join(status["problems"])
        raise InstallError(f"The new version does not reach the broker: {causes}")
    for machine in status["machines"]:
        if machine["name"] in quiet and (cause := _cause(machine)):
            raise InstallError(f"The new version cannot read {machine['name']}: {cause}")
    names = {machine["name"] for machine in status["machines"]}
    # With no reading at all nothing is proved, however little the previous version had.
    return sorted(names & quiet if status["counts"]["readings"] else names)


def _invocation(host: Host) -> str | None:
    if host.systemctl("is-active", "offnorm") is None:
        return None
    return host.systemctl("show", "--property=InvocationID", "offnorm")


def _heard(status: Status) -> dict[str, set[tuple[str, str]]]:
    """Of each machine that has current values, its signals with their times."""
    heard: dict[str, set[tuple[str, str]]] = {}
    for machine in status.get("machines", ()):
        for signal in machine["signals"]:
            if signal["time"] and signal["state"] not in ("stale", "bad"):
                heard.setdefault(machine["name"], set()).add((signal["name"], signal["time"]))
    return heard


def _connected(status: Status) -> bool:
    return bool(status.get("uplink") and status["uplink"]["connected"])


def _cause(machine: dict[str, Any]) -> str | None:
    problems = [source["problem"] for source in machine["sources"]]
    problems += [signal["reason"] for signal in machine["signals"] if signal["state"] == "bad"]
    return next(filter(None, problems), None)

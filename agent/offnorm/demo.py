"""Simulated machines, the real daemon, and one fault from beginning to end."""

import subprocess
import sys
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import msgspec

from offnorm.alarms.events import Event, EventName
from offnorm.control import ask_status, ask_to_flush
from offnorm.errors import OffnormError
from offnorm.status import Status
from offnorm.store.history import AlarmHistory
from offnorm_drivers.simulator.machines import FAN, PUMP, SimulatedMachine
from offnorm_drivers.simulator.server import Server

GATEWAY = "demo"
POLL, LEARN = "20ms", "10s"
HEALTHY_S = 2
FAULT = 1.3
TIME_LIMIT_S = 50
WIDTH = 78

Found = TypeVar("Found")


def run(broker_url: str | None, say: Callable[[str], None]) -> None:
    machines = {"pump-1": SimulatedMachine(PUMP, seed=1), "fan-1": SimulatedMachine(FAN, seed=2)}
    pump = machines["pump-1"]
    pump.speeds = 0.6, 1.0, 0.8
    units = {unit_id: machine.unit for unit_id, machine in enumerate(machines.values(), 1)}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="offnorm-demo-")))
        server = stack.enter_context(Server(units, "tcp"))
        _write_config(folder, server.url, machines, broker_url)
        say(f"A simulated pump and fan answer at {server.url}, polled every {POLL}.")
        watch = _Watch(folder, stack.enter_context(_daemon(folder)))
        watch.status("the daemon to start", lambda _: True)
        if broker_url:
            watch.status("the broker", lambda s: bool(s.uplink and s.uplink.connected), seconds=8)
            say(f"Connected to {broker_url}; subscribe to offnorm/{GATEWAY}/# to follow along.")
        say(f"The daemon is learning what is normal, for {LEARN} here and 24h by default.")
        watch.status("learning to end", _all_watched)
        say("Watching. Healthy machines send nothing but a heartbeat.")
        for speed, words in ((1.0, "speeds up"), (0.6, "slows down")):
            pump.speeds = (speed,)
            time.sleep(HEALTHY_S)
            found = _readings(watch.status("readings", _all_watched), "pump-1")
            say(f"The pump {words}: {found}. Alarms so far: {len(watch.events())}.")
        say(
            f"\nA bearing fails: the pump's vibration rises by {FAULT} mm/s. No limit is set on it,"
        )
        say("and at full speed it has been higher than that.")
        pump.inject("vibration", FAULT)
        say(_describe(watch.event("raised")))
        say("\nThe bearing is replaced.")
        pump.repair()
        say(_describe(watch.event("cleared")))
        ask_to_flush(watch.data_dir)
        say(_tally(watch.status("delivery", lambda s: not s.queued_events), watch.events()))


class _Watch:
    def __init__(self, folder: Path, daemon: subprocess.Popen[bytes]) -> None:
        self.data_dir = folder / "data"
        self._log, self._daemon = folder / "daemon.log", daemon
        self._deadline = time.monotonic() + TIME_LIMIT_S

    def status(
        self, what: str, ready: Callable[[Status], bool], seconds: int = TIME_LIMIT_S
    ) -> Status:
        return self._until(
            what, lambda: s if (s := ask_status(self.data_dir)) and ready(s) else None, seconds
        )

    def events(self) -> list[Event]:
        with AlarmHistory(self.data_dir) as history:
            return history.events()

    def event(self, name: EventName) -> Event:
        def find() -> Event | None:
            return next((e for e in self.events() if (e.kind, e.event) == ("anomaly", name)), None)

        return self._until(f"the alarm to be {name}", find, TIME_LIMIT_S)

    def _until(self, what: str, look: Callable[[], Found | None], seconds: int) -> Found:
        deadline = min(self._deadline, time.monotonic() + seconds)
        while (found := look()) is None:
            if self._daemon.poll() is not None or time.monotonic() > deadline:
                log = self._log.read_text()
                raise OffnormError(f"Gave up waiting for {what}. The daemon said:\n{log}")
            time.sleep(0.1)
        return found


@contextmanager
def _daemon(folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-P", "-m", "offnorm", "run", "--config", str(folder)]
    with (
        (folder / "daemon.log").open("wb") as log,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


def _write_config(
    folder: Path, url: str, machines: dict[str, SimulatedMachine], broker_url: str | None
) -> None:
    uplink = f"[uplink]\nurl = {msgspec.json.encode(broker_url).decode()}\n" if broker_url else ""
    (folder / "gateway.toml").write_text(f'name = "{GATEWAY}"\ndata_dir = "data"\n{uplink}')
    (folder / "machines").mkdir()
    for unit_id, (name, machine) in enumerate(machines.items(), 1):
        text = f'[sources.plc]\nurl = "{url}"\nunit_id = {unit_id}\npoll = "{POLL}"\n'
        text += f'[detection]\nevery = "500ms"\nlearn = "{LEARN}"\n'
        text += 'conditions = ["speed"]\n'
        for sensor in machine.sensors:
            point = machine.points[sensor.name]
            text += f'[signals.{sensor.name}]\naddress = {point.address}\ntype = "{point.type}"\n'
            text += f'units = "{sensor.units}"\n'
        (folder / "machines" / f"{name}.toml").write_text(text)


def _all_watched(status: Status) -> bool:
    return all(
        (s.state, s.reason) == ("watching", None)
        for machine in status.machines
        for s in machine.signals
    )


def _readings(status: Status, machine: str) -> str:
    signals = next(one.signals for one in status.machines if one.name == machine)
    shown = (one for one in signals if one.name in ("speed", "vibration"))
    return ", ".join(f"{one.name} {one.value:.4g} {one.units}" for one in shown)


def _describe(event: Event) -> str:
    text = f"{event.event.upper()} {event.kind} on {event.machine}: {event.message}"
    return textwrap.indent(textwrap.fill(text, WIDTH), "  ")


def _tally(status: Status, events: list[Event]) -> str:
    """An alarm may also have been updated, which the story leaves out."""
    kept = f"\nReadings kept on the gateway: {status.counts['readings_stored']:,}"
    told = ", ".join(f"{n} {name}" for name, n in Counter(one.event for one in events).items())
    if not status.uplink:
        return f"{kept}\nAlarm messages to send upstream: {told} (give --broker URL to send them)"
    sent = status.uplink.counts["messages_sent"]
    return f"{kept}\nMessages sent upstream: {sent} ({told}, plus state and heartbeat)"

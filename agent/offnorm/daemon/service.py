"""The service. One thread owns the engine and both databases; workers talk to it by the inbox."""

import hashlib
import logging
import signal
import socket
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from offnorm.alarms.ledger import Changes
from offnorm.alarms.orders import Order, OrderResult
from offnorm.config.settings import Gateway
from offnorm.control import Request
from offnorm.daemon import data_folder, overview, systemd
from offnorm.daemon.clock import Every, SteadyClock
from offnorm.daemon.control_server import ControlServer
from offnorm.daemon.inbox import Inbox
from offnorm.daemon.recorder import Recorder
from offnorm.daemon.settings_reader import read_settings
from offnorm.daemon.sources import Sources
from offnorm.engine.engine import NOTICE_MS
from offnorm.errors import InputError, OffnormError
from offnorm.status import Status
from offnorm.times import SECOND
from offnorm.uplink.uplink import Uplink

log = logging.getLogger(__name__)

LONGEST_TURN_MS = 200
WORKER_GRACE_MS = 5 * SECOND  # a worker looks hung for a moment after the whole process was paused


def run(config_dir: Path, gateway: Gateway) -> None:
    with data_folder.claim(gateway.data_dir), ExitStack() as cleanup:
        Daemon(config_dir, gateway, cleanup).run()


class Daemon:
    def __init__(self, config_dir: Path, gateway: Gateway, cleanup: ExitStack) -> None:
        self._config_dir, self._gateway = config_dir, gateway
        self._stopping = self._reloading = False
        self._clock = SteadyClock()
        self._inbox = Inbox(self._clock.now)
        self._dropped_reported = self._last_healthy = 0
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._recorder = Recorder(gateway, self._clock)
        cleanup.callback(self._recorder.close)
        self._engine = self._recorder.engine
        self._engine.report_trouble("config", None, self._clock.now())
        self._instance = _instance(self._recorder.state.identity)
        self._uplink = self._make_uplink(gateway)
        # The same at each start, so that a broker keeps sensors' messages meanwhile.
        client_prefix = f"offnorm-{gateway.name}-{self._instance[:6]}"
        self._sources = Sources(self._inbox.deliver, self._clock.now, client_prefix)
        self._control = ControlServer(gateway.data_dir, self._inbox)
        cleanup.callback(self._control.stop)

    def run(self) -> None:
        self._sources.start(self._gateway)
        self._start_uplink()
        systemd.notify("READY=1")
        log.info("watching %s", _summary(self._gateway))
        housekeeping, watchdog = Every(self._clock), Every(self._clock)
        watchdog_ms = systemd.watchdog_period_ms(SECOND)
        while not self._stopping:
            if not self._recorder.catching_up:
                periods = (machine.detection.every_ms for machine in self._gateway.machines)
                self._inbox.wait(min(LONGEST_TURN_MS, watchdog_ms, *periods) / SECOND)
            if self._reloading:
                self._reload()
            self._turn()
            if housekeeping.due(SECOND):
                self._report_health()
            if watchdog.due(watchdog_ms):
                self._check_workers()
        systemd.notify("STOPPING=1")
        self._sources.stop()
        self._save()
        if self._uplink:
            self._uplink.stop()
        if unsaved := len(self._recorder.uncommitted.events):
            raise OffnormError(f"Stopped with {unsaved} event(s) that state.db would not take.")
        log.info("stopped")

    def _on_signal(self, number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            self._reloading = True
        else:
            self._stopping = True

    def _turn(self) -> None:
        requests = self._inbox.take_requests()
        self._ingest()
        if step := self._clock.pending_step():
            log.warning("the clock stepped by %+.0f s", step / SECOND)
            self._recorder.commit_readings()
            self._clock.step(step)
            self._engine.clock_stepped(step, self._clock.now())
        self._recorder.advance()
        answers = [(reply, self._answer(request)) for request, reply in requests]
        self._recorder.work()
        self._announce(self._recorder.commit_alarms())
        for reply, answer in answers:  # only now, so that what was confirmed is on disk
            if self._recorder.problem and isinstance(answer, OrderResult):
                caveat = f"{answer.message} A restart may undo it: {self._recorder.problem}."
                answer = msgspec.structs.replace(answer, message=caveat)
            reply(answer)

    def _ingest(self) -> None:
        for block, arrivals in self._inbox.take_blocks():
            block = replace(block, times=self._clock.realign(block.times))
            self._recorder.ingest(block, self._clock.realign(arrivals))

    def _save(self) -> None:
        self._ingest()
        self._engine.advance(self._clock.now())
        self._recorder.commit_readings()
        self._announce(self._recorder.commit_alarms(final=True))

    def _answer(self, request: Request) -> OrderResult | Status:
        if isinstance(request, Order):
            if earlier := self._recorder.earlier_result(request.id):
                return msgspec.structs.replace(earlier, repeated=True)
            result = self._recorder.command(request)
            log.info("%s by %r: %r", request.action, request.by, result.message)
            return result
        if request == "flush":
            self._recorder.commit_readings()
            return OrderResult(ok=True, message="Committed.")
        counts = {
            "readings": self._inbox.readings_taken,
            "readings_stored": self._recorder.buffer.stored,
            "readings_not_stored": self._recorder.buffer.dropped,
            "readings_dropped": self._inbox.readings_dropped,
            "events_lost": self._recorder.state.events_lost,
            "local_orders_refused": self._control.refused,
        }
        uplink, sources = self._uplink.status() if self._uplink else None, self._sources.health()
        return overview.status(
            self._gateway, self._recorder, sources, uplink, counts, self._clock.now()
        )

    def _announce(self, committed: Changes) -> None:
        if not self._uplink:
            sys.stdout.buffer.writelines(msgspec.json.encode(e) + b"\n" for e in committed.events)
            sys.stdout.buffer.flush()
            return
        if committed.events:
            self._uplink.wake()
        # State that cannot be committed still goes out, or a dead disk would hide alarms.
        for name in committed.ledgers or self._recorder.uncommitted.ledgers:
            self._publish_state(self._uplink, name)

    def _publish_state(self, uplink: Uplink, name: str) -> None:
        if name in self._engine.removed():
            uplink.remove_machine(name)
        else:
            uplink.set_state(self._engine.books[name].state())

    def _report_health(self) -> None:
        sources = self._sources.health()
        for source in sources:
            self._engine.monitors[source.machine].report_source(source.source, source.problem)
        if self._inbox.readings_dropped > self._dropped_reported:
            self._dropped_reported = self._inbox.readings_dropped
            message = "Readings arrive faster than they can be judged, and some are being dropped."
            self._engine.report_trouble("overload", message, self._clock.now(), NOTICE_MS)
        if self._uplink:
            uplink = self._uplink.status()
            self._uplink.set_vitals(overview.vitals(self._gateway, self._recorder, sources, uplink))

    def _check_workers(self) -> None:
        dead = self._sources.dead()
        if self._uplink and not self._uplink.alive():
            dead.append("uplink")
        if not self._control.alive():
            dead.append("control")
        if not dead:
            self._last_healthy = self._clock.uptime()
            systemd.notify("WATCHDOG=1")
        elif self._clock.uptime() - self._last_healthy > WORKER_GRACE_MS:
            self._save()
            raise OffnormError(f"The {dead[0]} worker has died or hung; exiting to be restarted.")

    def _make_uplink(self, gateway: Gateway) -> Uplink | None:
        if not gateway.uplink:
            return None
        outbox, now = self._recorder.state.outbox, self._clock.now
        return Uplink(gateway.name, gateway.uplink, outbox, self._inbox.order, now, self._instance)

    def _start_uplink(self) -> None:
        self._announce(self._recorder.commit_alarms())
        if self._uplink:
            for name in self._engine.books:
                self._publish_state(self._uplink, name)
            self._report_health()
            self._uplink.start()

    def _reload(self) -> None:
        self._reloading = False
        try:
            gateway = read_settings(self._config_dir)
            for key in ("name", "data_dir"):
                if getattr(gateway, key) != getattr(self._gateway, key):
                    raise InputError(f"gateway.toml: {key}: a change needs a restart")
            same_uplink = gateway.uplink == self._gateway.uplink
            uplink = self._uplink if same_uplink else self._make_uplink(gateway)
        except OffnormError as error:
            log.error("keeping the old config, because the new one is refused:\n%s", error)
            first = str(error).splitlines()[0]
            message = f"The new config was refused and the old one still runs ({first})."
            self._engine.report_trouble("config", message, self._clock.now())
            return
        self._sources.stop(keep_for=gateway)
        self._ingest()  # these blocks refer to signals by their old positions
        self._recorder.configure(gateway)
        self._gateway = gateway
        self._sources.start(gateway)
        self._engine.report_trouble("config", None, self._clock.now())
        if not same_uplink:
            if self._uplink:
                self._uplink.stop()
            self._uplink = uplink
            self._start_uplink()
        log.info("reloaded: watching %s", _summary(gateway))


def _instance(identity: str) -> str:
    """Differs between gateways even where one was cloned from the other's disk."""
    machine_id = Path("/etc/machine-id")
    host = machine_id.read_text() if machine_id.exists() else ""
    return hashlib.sha256(f"{identity}{host}{socket.gethostname()}".encode()).hexdigest()[:12]


def _summary(gateway: Gateway) -> str:
    signals = sum(len(machine.signals) for machine in gateway.machines)
    return f"{signals} signal(s) of {len(gateway.machines)} machine(s) as {gateway.name}"

"""The service. One thread owns the engine and both databases; workers talk to it by the inbox."""

import logging
import signal
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from offnorm.alarms.orders import Order, OrderResult
from offnorm.config.settings import Gateway
from offnorm.control import Request
from offnorm.daemon import overview, systemd
from offnorm.daemon.clock import Every, SteadyClock
from offnorm.daemon.control_server import ControlServer
from offnorm.daemon.data_folder import DataFolder
from offnorm.daemon.inbox import Inbox
from offnorm.daemon.last_config import LastConfig
from offnorm.daemon.recorder import Recorder
from offnorm.daemon.settings_reader import read_settings
from offnorm.daemon.sources import Sources
from offnorm.daemon.spool import Spool
from offnorm.daemon.upstream import Upstream, instance_of
from offnorm.engine.engine import NOTICE_MS
from offnorm.errors import InputError, OffnormError
from offnorm.status import Status, Vitals
from offnorm.times import SECOND

log = logging.getLogger(__name__)

PROMPT_TURN_MS, IDLE_TURN_MS = 200, SECOND
COMMIT_GRACE_MS = 3 * SECOND  # after which events that the disk refuses move to a stand-in
WORKER_GRACE_MS = 5 * SECOND  # a worker looks hung for a moment after the whole process was paused


@dataclass
class Duty:
    """What outlasts a daemon that starts over within the process, on other files."""

    config_dir: Path
    gateway: Gateway
    refusal: OffnormError | None  # of the config files, which `gateway` is then older than
    clock: SteadyClock
    inbox: Inbox  # so that a request made meanwhile is still answered
    stopping: bool = False
    reloading: bool = False
    learned_from_broker: bool = False


def run(config_dir: Path, gateway: Gateway, refusal: OffnormError | None = None) -> None:
    clock = SteadyClock()
    duty = Duty(config_dir, gateway, refusal, clock, Inbox(clock.now))

    def on_signal(number: int, _frame: object) -> None:
        if number == signal.SIGHUP:
            duty.reloading = True
        else:
            duty.stopping = True
        duty.inbox.wake()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, on_signal)
    if refusal:
        log.error("running the last good config, because the files are refused:\n%s", refusal)
    while True:
        with ExitStack() as cleanup:
            Daemon(duty, cleanup).run()
        if duty.stopping:
            break
    if not duty.refusal:
        LastConfig(config_dir).release(duty.gateway)
    log.info("stopped")


class Daemon:
    def __init__(self, duty: Duty, cleanup: ExitStack) -> None:
        self._duty = duty
        self._folder = DataFolder(duty.gateway.data_dir, cleanup)
        self._gateway = gateway = self._folder.adapt(duty.gateway)
        self._clock, self._inbox = duty.clock, duty.inbox
        self._dropped_reported = self._inbox.readings_dropped
        self._last_healthy = self._last_committed = self._clock.uptime()
        self._config_kept = self._starting_over = False
        self._last_config = LastConfig(duty.config_dir)
        self._spool = Spool(duty.gateway.data_dir, self._clock)
        cleanup.callback(lambda: self._spool.close(for_long=duty.stopping))
        self._recorder = Recorder(gateway, self._clock, self._spool)
        cleanup.callback(self._recorder.close)
        self._engine = self._recorder.engine
        self._engine.report_trouble("data_dir", self._folder.problem, self._clock.now())
        self._report_config()
        self._upstream = Upstream(self._recorder, self._inbox.order, self._clock.now)
        self._first_uplink = self._upstream.prepare(gateway)
        # The same at each start, so that a broker keeps sensors' messages meanwhile.
        self._spool.identity = self._spool.identity or self._recorder.state.identity
        client_prefix = f"offnorm-{gateway.name}-{instance_of(self._spool.identity)[:6]}"
        self._sources = Sources(self._inbox.deliver, self._clock.now, client_prefix, self._spool)
        self._keep_config()
        self._control = ControlServer(gateway.data_dir, self._inbox)
        cleanup.callback(self._control.stop)

    def run(self) -> None:
        """Until it is stopped, or has to start over."""
        self._listen(deaf_since=self._recorder.began)
        self._upstream.start(self._gateway, self._first_uplink, self._vitals)
        systemd.notify("READY=1")
        log.info("watching %s", _summary(self._gateway))
        housekeeping, watchdog = Every(self._clock), Every(self._clock)
        watchdog_ms = systemd.watchdog_period_ms(SECOND)
        while not (self._duty.stopping or self._starting_over):
            if not self._recorder.catching_up:
                self._wait(watchdog_ms)
            if self._duty.reloading:
                self._reload()
            self._turn()
            if housekeeping.due(SECOND):
                self._report_health()
                self._tend_files()
            if watchdog.due(watchdog_ms):
                self._check_workers()
        if self._duty.stopping:
            systemd.notify("STOPPING=1")
        self._sources.stop()
        self._save()
        if self._folder.rescue(self._recorder.state, bool(self._recorder.uncommitted.events)):
            self._save()
        self._upstream.stop()
        if self._duty.stopping and (unsaved := len(self._recorder.uncommitted.events)):
            raise OffnormError(f"Stopped with {unsaved} event(s) that state.db would not take.")

    def _listen(self, deaf_since: int) -> None:
        """Restoring many baselines can take longer than a signal may be silent."""
        self._sources.start(self._gateway)
        self._engine.excuse_silence(self._clock.now() - deaf_since)

    def _wait(self, longest_ms: int) -> None:
        """Each waking costs CPU, so turns are frequent only while readings come or work is near."""
        periods = (machine.detection.every_ms for machine in self._gateway.machines)
        prompt_ms = min([PROMPT_TURN_MS, *periods])
        busy = self._engine.has_work_by(self._clock.now() + IDLE_TURN_MS)
        longest_ms = min(longest_ms, prompt_ms if busy else IDLE_TURN_MS)
        self._inbox.wait(longest_ms / SECOND, prompt_ms / SECOND)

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
        self._upstream.announce(self._recorder.commit_alarms())
        for reply, answer in answers:  # only now, so that what was confirmed is on disk
            if self._recorder.problem and isinstance(answer, OrderResult):
                caveat = f"{answer.message} A restart may undo it: {self._recorder.problem}."
                answer = msgspec.structs.replace(answer, message=caveat)
            reply(answer)

    def _ingest(self) -> None:
        with self._spool.taking():
            blocks = self._inbox.take_blocks()
        for block, arrivals in blocks:
            if (times := self._clock.realign(block.times)) is not block.times:
                block = replace(block, times=times)
            self._recorder.ingest(block, self._clock.realign(arrivals))

    def _save(self) -> None:
        self._ingest()
        self._recorder.advance(most_judged=None)
        self._recorder.commit_readings()
        self._upstream.announce(self._recorder.commit_alarms(final=True))

    def _answer(self, request: Request) -> OrderResult | Status:
        if isinstance(request, Order):
            if earlier := self._recorder.earlier_result(request.id):
                return msgspec.structs.replace(earlier, repeated=True)
            result = self._recorder.command(request)
            log.info("%s by %r: %r", request.action, request.by, result.message)
            return result
        if request == "save":
            self._save()
            return OrderResult(ok=True, message="Saved.")
        if request == "reload":
            self._reload()
            refusal = self._duty.refusal
            return OrderResult(ok=not refusal, message=str(refusal or _summary(self._gateway)))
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
        uplink, sources = self._upstream.status(), self._sources.health()
        return overview.status(
            self._gateway, self._recorder, sources, uplink, counts, self._clock.now()
        )

    def _vitals(self) -> Vitals:
        sources, uplink = self._sources.health(), self._upstream.status()
        return overview.vitals(self._gateway, self._recorder, sources, uplink)

    def _report_health(self) -> None:
        notes = {(n.machine, n.source): (n.causes, n.held) for n in self._sources.notes()}
        health = self._sources.health()
        self._engine.report_failing({(s.machine, s.source) for s in health if s.problem})
        for source in health:
            causes, held = notes.get((source.machine, source.source), ({}, ()))
            monitor = self._engine.monitors[source.machine]
            monitor.report_source(source.source, source.problem, causes, held)
        if self._inbox.readings_dropped > self._dropped_reported:
            self._dropped_reported = self._inbox.readings_dropped
            message = "Readings arrive faster than they can be judged, and some are being dropped."
            self._engine.report_trouble("overload", message, self._clock.now(), NOTICE_MS)
        self._upstream.tend(self._vitals)

    def _tend_files(self) -> None:
        if self._folder.problem or not self._recorder.uncommitted.events:
            self._last_committed = self._clock.uptime()
        stuck = self._clock.uptime() - self._last_committed > COMMIT_GRACE_MS
        if not self._duty.learned_from_broker and self._upstream.shows_a_loss():
            self._duty.learned_from_broker = self._starting_over = True
        elif stuck or self._folder.outlived():
            self._starting_over = True
        else:
            self._recorder.state.mend()
            self._control.mend()
            self._keep_config()

    def _keep_config(self) -> None:
        last, gateway = self._last_config, self._duty.gateway
        if not (self._config_kept and last.exists(gateway)):
            self._config_kept = last.save(gateway)

    def _report_config(self) -> None:
        message = None
        if self._duty.refusal:
            first = str(self._duty.refusal).splitlines()[0]
            message = f"The new config was refused and the old one still runs ({first})."
        self._engine.report_trouble("config", message, self._clock.now())

    def _check_workers(self) -> None:
        dead = self._sources.dead()
        if not self._upstream.alive():
            dead.append("uplink")
        if not self._control.alive():
            dead.append("control")
        if not dead:
            self._last_healthy = self._clock.uptime()
            systemd.notify("WATCHDOG=1")
        elif self._clock.uptime() - self._last_healthy > WORKER_GRACE_MS:
            self._save()
            raise OffnormError(f"The {dead[0]} worker has died or hung; exiting to be restarted.")

    def _reload(self) -> None:
        duty = self._duty
        duty.reloading = False
        try:
            gateway = read_settings(duty.config_dir)
            for key in ("name", "data_dir"):
                if getattr(gateway, key) != getattr(duty.gateway, key):
                    raise InputError(f"gateway.toml: {key}: a change needs a restart")
            same_uplink = gateway.uplink == duty.gateway.uplink
            uplink = None if same_uplink else self._upstream.prepare(gateway)
        except OffnormError as error:
            log.error("keeping the old config, because the new one is refused:\n%s", error)
            duty.refusal = error
            self._report_config()
            return
        duty.gateway, duty.refusal, self._config_kept = gateway, None, False
        self._last_config = LastConfig(duty.config_dir)  # a link may lead elsewhere now
        self._keep_config()
        gateway = self._folder.adapt(gateway)
        deaf_since = self._clock.now()
        self._sources.stop(keep_for=gateway)
        self._ingest()  # these blocks refer to signals by their old positions
        self._recorder.configure(gateway)
        self._gateway = gateway
        self._listen(deaf_since)
        self._report_config()
        if not same_uplink:
            self._upstream.start(gateway, uplink, self._vitals)
        log.info("reloaded: watching %s", _summary(gateway))


def _summary(gateway: Gateway) -> str:
    signals = sum(len(machine.signals) for machine in gateway.machines)
    return f"{signals} signal(s) of {len(gateway.machines)} machine(s) as {gateway.name}"

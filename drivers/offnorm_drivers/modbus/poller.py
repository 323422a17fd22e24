"""Polls one device, and adapts to what it refuses or ignores."""

import logging
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from time import monotonic

from offnorm_drivers.modbus.decode import Decoded, Decoder
from offnorm_drivers.modbus.failures import (
    ExceptionReplyError,
    LineDownError,
    NoReplyError,
    OutOfStepError,
    ReadError,
)
from offnorm_drivers.modbus.line import Line
from offnorm_drivers.modbus.plan import Request, plan_requests, split_request
from offnorm_drivers.modbus.settings import ModbusDevice
from offnorm_drivers.modbus.troubles import Troubles
from offnorm_drivers.modbus.vigil import Vigil

log = logging.getLogger(__name__)

LONG_REST_S = 30.0  # the longest back-off where a try costs others their turn
SHORT_REST_S = 5.0
REMERGE_S = 600.0  # after this, requests that were split are tried whole again


@dataclass(slots=True)
class Backoff:
    longest: float
    strikes: int = 0
    until: float = 0.0
    reason: str = ""

    def strike(self, reason: str, step: float) -> None:
        """The first failure costs nothing; then the rest doubles."""
        self.strikes += 1
        self.reason = reason
        if self.strikes > 1:
            self.until = monotonic() + min(self.longest, step * 2 ** min(self.strikes - 1, 20))

    def forgive(self) -> None:
        self.strikes, self.until = 0, 0.0

    @property
    def resting(self) -> bool:
        return self.strikes > 1 and monotonic() < self.until


@dataclass(slots=True)
class _Step:
    request: Request
    backoff: Backoff = field(default_factory=lambda: Backoff(LONG_REST_S))
    refused: bool = False


class Poller:
    """`line_backoff` and `unit_backoff` are shared with the devices on that line or unit."""

    def __init__(self, device: ModbusDevice, line_backoff: Backoff, unit_backoff: Backoff) -> None:
        self.device = device
        self.problem: str | None = None  # why the last poll read nothing
        self.replies: dict[Request, bytes | str] = {}  # of the last poll: data, or a reason
        self.counts: Counter[str] = Counter()
        self.warnings: tuple[str, ...] = ()
        self._line_backoff = line_backoff
        self._unit_backoff = unit_backoff
        source = device.source
        self._rest_step = max(source.poll_ms / 1000, source.timeout_ms / 1000, source.quiet_s)
        self._plan = plan_requests(source, device.points)
        self._steps = [_Step(request) for request in self._plan]
        self._remerge_at: float | None = None
        self._decoder = Decoder(device.points, self._plan)
        self.signals = self._decoder.signals
        self._failed_polls = 0
        self._logged: set[Request] = set()

    @property
    def resting(self) -> bool:
        return self._line_backoff.resting or self._unit_backoff.resting

    @property
    def refused_signals(self) -> set[int]:
        return {signal for step in self._steps if step.refused for signal in step.request.signals}

    def excuse(self) -> Decoded:
        """All readings bad, for a poll that is not tried."""
        backoff = self._line_backoff if self._line_backoff.resting else self._unit_backoff
        self.replies = dict.fromkeys(self._decoder.requests, backoff.reason)
        self._note(backoff.reason)
        return self._decoder.decode(self.replies)

    def poll(self, line: Line, vigil: Vigil) -> Decoded:
        if self._remerge_at is not None and monotonic() >= self._remerge_at:
            self._steps, self._remerge_at = [_Step(request) for request in self._plan], None
        self.replies = {}
        self._run(line, vigil)
        self._note_troubles(line.troubles(self.device.source))
        if self.replies.keys() != set(self._decoder.requests):
            self._decoder = Decoder(self.device.points, list(self.replies))
        reasons = [reply for reply in self.replies.values() if isinstance(reply, str)]
        self.counts["polls"] += 1
        self._note(reasons[0] if len(reasons) == len(self.replies) else None)
        if self.problem is not None:
            self.counts["failed_polls"] += 1
        elif reasons or self._logged:
            self._log_requests()
        return self._decoder.decode(self.replies)

    def _run(self, line: Line, vigil: Vigil) -> None:
        waiting, done = deque(self._steps), []
        unit_strikes = self._unit_backoff.strikes
        while waiting:
            step = waiting.popleft()
            if step.backoff.resting and not self._unit_backoff.strikes:
                self.replies[step.request] = step.backoff.reason
                done.append(step)
                continue
            try:
                self._ask(step, line, vigil)
            except ReadError as error:
                if parts := self._split(step, error):
                    waiting.extendleft(reversed(parts))
                    continue
                if reason := self._fail(step, error):
                    # It goes last, or a request that the device ignores would block the rest.
                    waiting.append(step)
                    self.replies.update((left.request, reason) for left in waiting)
                    break
            done.append(step)
        self._steps = [*done, *waiting]
        if unit_strikes > 1 and not self._unit_backoff.strikes:
            _forgive(done)  # their timeouts were the whole unit's

    def _ask(self, step: _Step, line: Line, vigil: Vigil) -> None:
        self.counts["requests"] += 1
        self.replies[step.request] = line.read(self.device.source, step.request, vigil)
        self._answered()
        step.backoff.forgive()
        if step.refused and self._remerge_at is not None:
            self._remerge_at = 0.0  # it may have refused everything while it started up
        step.refused = False

    def _answered(self) -> None:
        self._line_backoff.forgive()
        self._unit_backoff.forgive()

    def _split(self, step: _Step, error: ReadError) -> list[_Step]:
        if not (isinstance(error, ExceptionReplyError) and error.smaller_may_pass):
            return []
        parts = split_request(step.request, self.device.points)
        if parts:
            self._answered()
            self.counts["exceptions"] += 1
            if self._remerge_at is None:
                self._remerge_at = monotonic() + REMERGE_S
        return [_Step(part) for part in parts]

    def _fail(self, step: _Step, error: ReadError) -> str | None:
        """Records a failed request. Returns a reason if the rest of the poll is pointless."""
        if isinstance(error, LineDownError):
            self._line_backoff.strike(str(error), self.device.source.poll_ms / 1000)
            return str(error)
        self._line_backoff.forgive()
        unit = f"unit {self.device.source.unit_id}"
        if isinstance(error, NoReplyError | OutOfStepError) or (
            isinstance(error, ExceptionReplyError) and error.unit_absent
        ):
            self.counts["timeouts"] += 1
            present = any(isinstance(reply, bytes) for reply in self.replies.values())
            reason = f"{unit}, {step.request}: {error}" if present else f"{unit}: {error}"
            step.backoff.strike(reason, self._rest_step)
            if not present:
                self._unit_backoff.strike(reason, self._rest_step)
            return reason
        self._answered()
        self.replies[step.request] = reason = f"{unit}, {step.request}: {error}"
        self.counts["exceptions" if isinstance(error, ExceptionReplyError) else "bad_replies"] += 1
        if isinstance(error, ExceptionReplyError) and error.smaller_may_pass:
            step.refused = True
            step.backoff.strike(reason, self.device.source.poll_ms / 1000)
        return None

    def _note_troubles(self, troubles: Troubles) -> None:
        if not (troubles.counts or self.warnings):
            return
        for trouble, count in troubles.counts.items():
            self.counts[trouble.value] = count
        unit = self.device.source.unit_id
        warnings = tuple(f"unit {unit}: {habit}" for habit in troubles.habits(monotonic()))
        for warning in set(warnings).difference(self.warnings):
            log.warning("%s: source %s: %s", self.device.machine, self.device.name, warning)
        self.warnings = warnings

    def _note(self, problem: str | None) -> None:
        """One lost poll is only counted, so that a noisy line does not fill the journal."""
        if problem is None and self._failed_polls > 1:
            log.info("%s: source %s answers again", self.device.machine, self.device.name)
        self._failed_polls = 0 if problem is None else self._failed_polls + 1
        if self._failed_polls == 2:
            log.warning("%s: source %s: %s", self.device.machine, self.device.name, problem)
        self.problem = problem

    def _log_requests(self) -> None:
        machine, name = self.device.machine, self.device.name
        for step in self._steps:
            if step.backoff.resting and step.request not in self._logged:
                self._logged.add(step.request)
                reason = step.backoff.reason
                log.warning("%s: source %s: skipping %s (%s)", machine, name, step.request, reason)
        unread = {
            s for r, reply in self.replies.items() if isinstance(reply, str) for s in r.signals
        }
        for request in [r for r in self._logged if unread.isdisjoint(r.signals)]:
            self._logged.remove(request)
            log.info("%s: source %s: %s is read again", machine, name, request)


def _forgive(steps: Iterable[_Step]) -> None:
    for step in steps:
        if not step.refused:
            step.backoff.forgive()

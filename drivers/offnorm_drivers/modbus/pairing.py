"""Which request a reply answers, where the reply does not say.

An RTU reply names its unit, function and size, which make its "head", but not its addresses. A
unit answers in order, however late, and a reply may be lost or come twice. So once a reply with
another head has come, nothing that was asked before it can still be answered. A request that is
sent only to show this is a "fence". Nothing here waits or sends: time is an argument.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import takewhile

from offnorm_drivers.modbus.frames import EXCEPTION_FLAG, Heard, misfit, reply_head
from offnorm_drivers.modbus.plan import Request, request_limit
from offnorm_drivers.modbus.settings import ADDRESSES, BIT_TABLES, ModbusSource, Table
from offnorm_drivers.modbus.troubles import LATELY_S, Trouble, Troubles

MEMORY_S = 60.0  # a reply is no longer expected once the unit has kept it this long
_RECENT_REPLIES = 64
_LISTENING = 0.1  # of the timeout
_SISTERS: dict[Table, Table] = {
    "holding": "input",
    "input": "holding",
    "coil": "discrete",
    "discrete": "coil",
}


class Doubt(Enum):
    UNKNOWN = auto()  # anything may be on its way, as from a process that has just died
    UNANSWERED = auto()
    COPY = auto()  # a reply may have been another's, with the true one close behind


@dataclass(slots=True)
class _Run:
    """Requests in a row whose replies have one head."""

    head: bytes
    request: Request  # the latest
    seen: float  # when it was last asked or answered
    unanswered: set[Request] = field(default_factory=set)  # as far as is certain
    reply: bytes = b""  # the latest, which may come again
    doubt: Doubt | None = None
    doubts_all: bool = False  # replies of every head, until a later run is answered

    def may_give(self, body: bytes) -> bool:
        return body == self.reply or (bool(self.unanswered) and not misfit(body, self.head))


class Pairing:
    """The replies that one unit may still send."""

    def __init__(self, troubles: Troubles) -> None:
        self.listen_until = -math.inf  # nothing is to be asked before this
        self._troubles = troubles
        self._runs: list[_Run] = []  # oldest first
        self._is_lost = True
        self._is_silent = False
        self._takes_no_fence = False
        self._gave_up_until = math.inf
        self._fences: dict[bytes, Request] = {}  # requests that it has answered, by head
        self._has_answered_two_heads = False
        self._trusted: dict[Request, bytes] = {}
        self._changing: set[Request] = set()
        # When each came, and for which request if that seemed to be known.
        self._recent: deque[tuple[float, bytes, Request | None]] = deque(maxlen=_RECENT_REPLIES)
        self._unconfirmed: dict[Request, bytes] = {}
        self._is_waiting = self._is_trusted = self._was_behind = False

    def lose_track(self) -> None:
        self._is_lost, self._is_trusted = True, False

    def is_in_step(self, source: ModbusSource, request: Request, now: float) -> bool:
        """Whether a reply to the request, if it were sent now, could be trusted."""
        head = reply_head(source, request)
        if now >= self._gave_up_until:  # a slow unit would have answered the fences by now
            self._takes_no_fence, self._gave_up_until = not self._has_answered_two_heads, math.inf
        if self._is_lost:
            self._is_lost = False
            self._is_silent |= not self._runs
            run = self._runs[-1] if self._runs else self._run_for(head, request, now)
            run.doubt, run.doubts_all = run.doubt or Doubt.UNKNOWN, True
        if not self._runs:
            return True
        last = self._runs[-1]
        if last.head == head and request in self._changing and last.unanswered - {request}:
            last.doubt = last.doubt or Doubt.COPY  # which saves asking it twice
        if self._doubted(head):
            self._runs = [run for run in self._runs if now < self._end_of(run, source, now)]
        return not self._doubted(head)

    def next_fence(self, source: ModbusSource, request: Request) -> Request | None:
        """What to ask in order to get in step. None if only waiting will help."""
        head = reply_head(source, request)
        doubted = self._doubted(head)
        if self._is_silent:
            # To one head throughout, or a long silence would leave every head in doubt.
            known = (run.head for run in reversed(self._runs) if run.head in self._fences)
            usual = next(known, head)
            return request if usual == head else self._fences[usual]
        if self._takes_no_fence and doubted[-1].doubt is Doubt.COPY:
            return None
        taken = {run.head for run in doubted}
        for fence in sorted(self._fences.values(), key=lambda fence: fence.reply_bytes):
            if reply_head(source, fence) not in taken and self._is_useful(fence, source):
                return fence
        tried = {run.head for run in self._runs}
        for fence in _invent_fences(source, request):
            if reply_head(source, fence) not in tried:
                return fence
        return None

    def give_up_fencing(self, source: ModbusSource, request: Request, now: float) -> float:
        """When the request's doubt will end by itself."""
        doubted = self._doubted(reply_head(source, request))
        self._gave_up_until = max(self._end_of(run, source, now) for run in doubted)
        return self._gave_up_until

    def is_wary(self, now: float) -> bool:
        """Whether someone else may be causing replies, so that a fence must follow each of ours."""
        return self._troubles.age(Trouble.UNASKED, now) < MEMORY_S

    def question_last(self) -> None:
        self._runs[-1].doubt = self._runs[-1].doubt or Doubt.COPY

    def ask(self, source: ModbusSource, request: Request, now: float) -> None:
        run = self._run_for(reply_head(source, request), request, now)
        self._was_behind = bool(run.unanswered)
        run.unanswered.add(request)
        self._is_waiting, self._is_trusted = True, False

    def hear(self, source: ModbusSource, body: bytes, now: float) -> Heard:
        """Takes every frame of the unit."""
        place = next((at for at, run in enumerate(self._runs) if run.may_give(body)), None)
        if place is None:
            self._hear_stray(body, now)
            return Heard.STRAY
        self._is_silent = False
        if place and (
            any(run.doubts_all for run in self._runs[:place])
            or (self.is_wary(now) and self._is_recent(body))
        ):
            # This may answer the fence of a process that died, or be a copy, with ours to come.
            self.listen_until = now + source.timeout_ms / 1000 * _LISTENING
        self._close_runs_before(place)
        run, last = self._runs[0], self._runs[-1]
        is_repeat, run.reply, run.seen = body == run.reply, body, now
        if not self._is_waiting or misfit(body, last.head):
            if run.doubt is Doubt.UNANSWERED:
                self._troubles.note(Trouble.LATE, now)
            elif run.doubt is not Doubt.UNKNOWN:
                self._troubles.note(Trouble.DOUBLED, now)
            self._recent.append((now, body, None))
            return Heard.EARLIER
        self._is_waiting = False
        if run is last:
            self._remember_fence(run, body, has_passed_others=place > 0)
            self._is_trusted = self._judge(source, run, body, is_repeat, now)
        else:
            last.doubt = last.doubt or Doubt.COPY
        return Heard.REPLY

    def miss(self) -> None:
        """The wait ended without a reply."""
        if self._is_waiting:
            self._is_waiting, self._is_silent = False, True
            self._runs[-1].doubt = Doubt.UNANSWERED

    def pass_over(self) -> None:
        """An invented fence went unanswered, which need not mean that the unit has gone."""
        self._is_silent = False

    def has_answered(self, source: ModbusSource, request: Request) -> bool:
        return reply_head(source, request) in self._fences

    @property
    def is_trusted(self) -> bool:
        """Whether the reply that ended the latest wait holds that request's data."""
        return self._is_trusted

    def _judge(
        self, source: ModbusSource, run: _Run, body: bytes, is_repeat: bool, now: float
    ) -> bool:
        """Whether a reply that only this run can have given is that to its latest request."""
        request, has_doubled = run.request, self._troubles.age(Trouble.DOUBLED, now) < LATELY_S
        since = now - (MEMORY_S if has_doubled else source.timeout_ms / 1000)
        if self._recent:
            since = min(since, self._recent[-1][0])  # a copy of the last may have held up the rest
        recent = takewhile(lambda entry: entry[0] >= since, reversed(self._recent))
        senders = {sender for _, reply, sender in recent if reply == body}
        is_confirmed = self._unconfirmed.pop(request, None) == body and not is_repeat
        is_unchanged = body == self._trusted.get(request)
        self._recent.append((now, body, request))
        if run.doubt or self._is_lost:
            return False
        may_be_foreign = (is_repeat and not is_unchanged) or run.unanswered != {request}
        may_be_foreign |= bool(senders - {request}) and not is_confirmed
        # What only repeats the request's last data is at worst one poll old, whoever sent it.
        if may_be_foreign and not is_unchanged:
            run.doubt, self._unconfirmed[request] = Doubt.COPY, body
            return False
        may_be_copy = is_repeat or (has_doubled and bool(senders) and not is_confirmed)
        is_spared = self._takes_no_fence and not has_doubled  # it would wait at every poll
        if is_spared or not (may_be_copy or self._was_behind):
            run.unanswered.clear()
        if is_unchanged or request not in self._trusted:
            self._changing.discard(request)
        else:
            self._changing.add(request)
        self._trusted[request] = body
        return True

    def _hear_stray(self, body: bytes, now: float) -> None:
        if not self.is_wary(now) and self._is_recent(body):
            self._troubles.note(Trouble.DOUBLED, now)  # a copy that other replies have overtaken
        elif body[:3] in self._fences:
            self._troubles.note(Trouble.UNASKED, now)
        self._takes_no_fence = False  # it may be a fence's reply, given up too soon
        self.lose_track()

    def _is_recent(self, body: bytes) -> bool:
        return any(reply == body for _, reply, _ in self._recent)

    def _run_for(self, head: bytes, request: Request, now: float) -> _Run:
        if not self._runs or self._runs[-1].head != head:
            self._runs.append(_Run(head, request, now))
        run = self._runs[-1]
        run.request, run.seen = request, now
        return run

    def _close_runs_before(self, place: int) -> None:
        for run in self._runs[:place]:
            if not run.reply and self._fences.get(run.head) == run.request:
                del self._fences[run.head]
        del self._runs[:place]

    def _remember_fence(self, run: _Run, body: bytes, *, has_passed_others: bool) -> None:
        # An exception has no size, so it is a fence only for the requests of other functions.
        if not body[1] & EXCEPTION_FLAG or (has_passed_others and not run.request.signals):
            self._fences[run.head] = run.request
            if len(self._fences) > 1:
                self._has_answered_two_heads, self._takes_no_fence = True, False

    def _is_useful(self, fence: Request, source: ModbusSource) -> bool:
        """Not if its reply has just proved nothing, as an exception may."""
        last = self._runs[-1]
        return not (last.head == reply_head(source, fence) and last.doubt is Doubt.COPY)

    def _doubted(self, head: bytes) -> list[_Run]:
        """The runs that must be closed before a reply with this head can be trusted."""
        for place in range(len(self._runs), 0, -1):
            run = self._runs[place - 1]
            if run.doubts_all or (run.head == head and (run.doubt or place < len(self._runs))):
                return self._runs[:place]
        return []

    def _end_of(self, run: _Run, source: ModbusSource, now: float) -> float:
        """A unit that takes no fence leaves only time to go by, and cannot be made to wait long."""
        timeout = source.timeout_ms / 1000
        window = timeout + source.quiet_s
        is_slow = self._troubles.age(Trouble.LATE, now) < MEMORY_S
        if self._takes_no_fence and run.doubt is Doubt.COPY:
            return run.seen + timeout
        if not (is_slow or self._has_answered_two_heads) and (
            self._takes_no_fence or run.doubt is Doubt.UNKNOWN
        ):
            return run.seen + 2 * window
        if not (run.unanswered or run.doubt) and self._runs[-1].head not in self._fences:
            return run.seen + window  # only a copy is feared, after a request that it may ignore
        return run.seen + max(MEMORY_S, 10 * window)


def _invent_fences(source: ModbusSource, request: Request) -> list[Request]:
    """Reads at the request's own address: of another length, and then in the sister table."""
    if request.table in BIT_TABLES:
        count = 1 if request.count > 8 else 9  # a reply's size is in bytes
    else:
        count = 1 if request.count == 2 else 2  # two, as some refuse half of a 32-bit value
    limit = request_limit(source, request.table, request.register_bytes)
    room = min(request.count + 8 * source.max_gap, limit)
    fits = count <= room and request.address + count <= ADDRESSES
    places = [(request.table, count)] * fits + [(_SISTERS[request.table], 1)]
    return [Request(table, request.address, n, (), request.register_bytes) for table, n in places]

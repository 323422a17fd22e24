"""Readings and orders in, events out. The daemon and `replay` drive this with their own time."""

from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from offnorm.alarms.book import Book
from offnorm.alarms.events import OutOfService
from offnorm.alarms.findings import Finding
from offnorm.alarms.ledger import Booking, Changes, Ledger
from offnorm.alarms.orders import JournalEntry, Lesson, LocalOrder, Order, OrderResult, outcome_id
from offnorm.alarms.wording import NAMES_SHOWN
from offnorm.checks.rhythm import PATIENCE_MS
from offnorm.config.settings import GATEWAY_MACHINE, Gateway, Machine
from offnorm.engine import commands, teach
from offnorm.engine.learned import Observer
from offnorm.engine.links import lost_links
from offnorm.engine.monitor import Monitor
from offnorm.engine.saved import SavedMachine
from offnorm.errors import InputError
from offnorm.signals.running import Times
from offnorm.times import HOUR, format_time
from offnorm_drivers.block import Block

LONGEST_REFUSAL = 300  # characters, so that refused orders cannot fill the journal
NOTICE_MS = HOUR  # how long an alarm about a one-off loss stands

Carry = Callable[[Machine, SavedMachine | None], SavedMachine | None]


class Engine:
    def __init__(
        self,
        gateway: Gateway,
        now: int,
        run_id: str,
        observer: Observer | None = None,
        *,
        ledgers: Mapping[str, Ledger] | None = None,
        saved: Callable[[Machine], SavedMachine | None] = lambda _machine: None,
        past: Callable[[str], Booking | None] = lambda _alarm: None,
        patience_ms: int = PATIENCE_MS,
    ) -> None:
        """`run_id` is in every id. `patience_ms` is the wait for a signal of unknown period.

        A machine for which something was `saved` is recovering until its `end_recovery`.
        `past` finds an alarm that the books have let go, for a late verdict.
        """
        self._changes = Changes()
        self.behind = False
        self.books: dict[str, Book] = {}  # also of removed machines, whose `seq` must not restart
        self.monitors: dict[str, Monitor] = {}
        self._name, self._run_id, self._past = gateway.name, run_id, past
        self._observer, self._patience_ms = observer, patience_ms
        for name, ledger in {GATEWAY_MACHINE: Ledger(GATEWAY_MACHINE), **(ledgers or {})}.items():
            self._open_book(Machine(name=name, signals=()), ledger, now)
        for machine in gateway.machines:
            self._watch(machine, saved(machine), now)
        self._close_removed(now)

    def configure(
        self, gateway: Gateway, now: int, carry: Carry = lambda _machine, saved: saved
    ) -> None:
        """Take on new settings. What a machine has learned carries over where it still applies.

        `carry` may put something else in its place, for each machine that is new or changed.
        """
        self.advance(now)
        previous, self.monitors = self.monitors, {}
        for machine in gateway.machines:
            old = previous.pop(machine.name, None)  # or all baselines would be in memory twice
            if old and old.machine == machine:
                self.monitors[machine.name] = old
                continue
            monitor = self._watch(machine, carry(machine, old.save(now) if old else None), now)
            if monitor.recovering and not (old and old.recovering):
                monitor.end_recovery(now)
            self._changes.decided.add(machine.name)
        self._close_removed(now)
        self.advance(now)

    def _watch(self, machine: Machine, saved: SavedMachine | None, now: int) -> Monitor:
        known = self.books.get(machine.name)
        book = self._open_book(machine, known.ledger if known else Ledger(machine.name), now)
        try:
            monitor = Monitor(book, saved, now, self._patience_ms, self._observer)
        except ValueError as error:
            monitor = Monitor(book, None, now, self._patience_ms, self._observer)
            lost = f"The baselines of {machine.name} cannot be read ({error})"
            message = f"{lost}, so it is learning again."
            self.report_trouble(f"baselines/{machine.name}", message, now, NOTICE_MS)
        self.monitors[machine.name] = monitor
        return monitor

    def _close_removed(self, now: int) -> None:
        for name in self.removed():
            book = self.books[name]
            book.withdraw_all("the machine was removed from the config", now)
            if job := book.ledger.relearning:
                self.end_relearning(name, job.order.id, "The machine was removed.", now)
            if book.ledger.out_of_service:  # the journal tells `relearn` where that stretch ends
                order = Order(id=f"{self._run_id}-{name}-{now}", action="in-service", by="")
                ended = OrderResult(ok=True, message="Ended as the machine was removed.")
                self._journal(replace(order, machine=name), ended, now)
            if book.ledger.timers() or book.ledger.out_of_service:
                book.ledger.out_of_service = None
                book.unshelve(None, now)

    def removed(self) -> list[str]:
        return [n for n in self.books if n not in self.monitors and n != GATEWAY_MACHINE]

    def ingest(self, block: Block, arrivals: Times | None = None) -> Block:
        """Returns these readings with those of the formulas that follow from them.

        `arrivals` tells when each came in, where that may be later than its own time.
        """
        return self.monitors[block.machine].ingest(block, arrivals) if len(block) else block

    def advance(self, now: int, most_judged: int | None = None) -> None:
        """Do all that is due, given every reading up to `now`.

        Beyond `most_judged` machines, the learned checks wait for the next call, which changes
        no event. `behind` then says so.
        """
        left = len(self.monitors) if most_judged is None else most_judged
        self.behind = False
        for monitor in self.monitors.values():
            left -= monitor.turn_has_come(now)
            monitor.advance(now, judge=left >= 0)
            self.behind = left < 0
        self.books[GATEWAY_MACHINE].expire(now)

    def has_work_by(self, time: int) -> bool:
        """Whether anything but a silence may fall due by then, with no further reading."""
        return any(monitor.has_work_by(time) for monitor in self.monitors.values())

    def finish(self) -> None:
        for monitor in self.monitors.values():
            monitor.finish()

    def clock_stepped(self, step: int, now: int) -> None:
        """The clock jumped by `step` to `now`. Every wait keeps the length it had left."""
        for monitor in self.monitors.values():
            monitor.shift(step, now)
        for book in self.books.values():
            book.shift(step)
        self._changes.decided |= self.monitors.keys()  # so that no recovery has to cross the step

    def excuse_silence(self, span_ms: int) -> None:
        for monitor in self.monitors.values():
            monitor.excuse_silence(span_ms)

    def report_failing(self, failing: Collection[tuple[str, str]]) -> None:
        """Takes each machine and source of which nothing can be read now."""
        lost = lost_links(self.monitors, failing)
        for name, monitor in self.monitors.items():
            monitor.report_lost_links(lost.get(name, {}))

    def report_trouble(
        self, key: str, message: str | None, now: int, lasts_ms: int | None = None
    ) -> None:
        """Raise an alarm about the gateway itself, or with no message clear it."""
        book = self.books[GATEWAY_MACHINE]
        if message:
            finding = Finding(
                change="raised", kind="gateway", key=key, at=now, since=now, message=message
            )
            book.record(finding, now, lasts_ms)
        elif alarm := book.standing("gateway").get(key):
            book.withdraw("gateway", key, f"No longer so: {alarm.message}", now)

    def command(self, order: Order, now: int) -> OrderResult:
        self.advance(now)
        lesson = order.lesson if isinstance(order, LocalOrder) else None
        order = Order(**{name: getattr(order, name) for name in Order.__struct_fields__})
        order = replace(order, signals=tuple(dict.fromkeys(order.signals)))
        order = replace(order, machine=self.machine_of(order))  # the journal is read by machine
        try:
            message = self._carry_out(order, lesson, now)
            pending = order.action == "relearn" and order.last_ms is not None
            result = OrderResult(ok=True, message=message, pending=pending)
        except InputError as refusal:
            result = OrderResult(ok=False, message=_brief(str(refusal)))
            order = replace(order, signals=tuple(map(_brief, order.signals[:NAMES_SHOWN])))
        self._journal(order, result, now)
        return result

    def machine_of(self, order: Order) -> str | None:
        if order.action not in ("ack", "accept"):
            return order.machine
        if entry := self._find(order):
            return entry.alarm.machine
        return next((n for n, b in self.books.items() if order.alarm in b.ledger.accepted), None)

    def end_relearning(self, machine: str, order_id: str, outcome: Lesson | str, now: int) -> None:
        """`outcome` is what was learned from the buffer, or why nothing was."""
        book = self.books[machine]
        if not (job := book.ledger.relearning) or job.order.id != order_id:
            return
        book.set_relearning(None)
        try:
            if isinstance(outcome, str):
                raise InputError(outcome)
            message = teach.adopt(self.monitors[machine], job.order.signals, outcome, now)
            result = OrderResult(ok=True, message=message)
        except InputError as refusal:
            result = OrderResult(ok=False, message=str(refusal))
        self._journal(replace(job.order, id=outcome_id(order_id)), result, now)

    def take_changes(self) -> Changes:
        """What is to be committed: all that has changed since the last call."""
        return self._changes.take()

    def take_urgency(self) -> bool:
        """Whether the readings since the last call must be stored at once to be safe."""
        urgent = [monitor for monitor in self.monitors.values() if monitor.readings_at_stake]
        for monitor in urgent:
            monitor.readings_at_stake = False
        return bool(urgent)

    def _open_book(self, machine: Machine, ledger: Ledger, now: int) -> Book:
        book = Book(self._name, machine, ledger, self._run_id, self._changes, now)
        self.books[machine.name] = book
        self._changes.ledgers[machine.name] = ledger
        return book

    def _journal(self, order: Order, result: OrderResult, now: int) -> None:
        entry = JournalEntry(time=format_time(now), order=order, result=result)
        self._changes.journal.append(entry)

    def _carry_out(self, order: Order, lesson: Lesson | None, now: int) -> str:
        if order.action == "accept" and order.machine not in self.monitors:
            raise InputError(f'No machine has an alarm "{order.alarm}".')
        if order.action == "ack":
            if not (entry := self._find(order)):
                state = (
                    "is on record" if order.verdict else "is active or waiting to be acknowledged"
                )
                raise InputError(f'No alarm "{order.alarm}" {state}.')
            return commands.acknowledge(self.books[entry.alarm.machine], entry, order, now)
        if not (monitor := self.monitors.get(order.machine or "")):
            known = ", ".join(self.monitors)
            raise InputError(f'There is no machine "{order.machine}"; this gateway has {known}.')
        match order.action:
            case "shelve":
                return commands.shelve(monitor.book, order, now)
            case "unshelve":
                return commands.unshelve(monitor.book, order, now)
            case "out-of-service" | "in-service":
                return self._change_service(monitor, order, now)
            case "relearn":
                return teach.relearn(monitor, order, lesson, self.monitors, now)
            case "accept":
                return teach.accept(monitor, order, now)
            case "test-alarm":
                return commands.test_alarm(monitor.book, order, now)
        raise InputError(f'"{order.action}" is not an order.')

    def _find(self, order: Order) -> Booking | None:
        name = order.alarm or ""
        found = next(filter(None, (book.find(name) for book in self.books.values())), None)
        if not found and (order.verdict or order.action == "accept") and (past := self._past(name)):
            return past if past.alarm.machine in self.books else None
        return found

    def _change_service(self, old: Monitor, order: Order, now: int) -> str:
        """Either way, the checks begin anew from what was learned in service."""
        leaving, ledger, name = order.action == "out-of-service", old.book.ledger, order.machine
        if not (leaving or ledger.out_of_service):
            return f"{name} was in service already."
        saved, held = old.hand_over(now)
        state = "out of service" if leaving else "back in service"
        old.book.withdraw_all(f"the machine is {state}", now)
        out = ledger.out_of_service or OutOfService(since=format_time(now), by="", reason="")
        out = replace(out, by=order.by, reason=order.reason or out.reason)
        ledger.out_of_service = out if leaving else None
        monitor = self._watch(old.machine, saved, now)
        if monitor.recovering:
            monitor.end_recovery(now)
        self.ingest(held)
        self._changes.decided.add(old.machine.name)
        rest = f"; nothing on it is watched. {monitor.safeguard()}" if leaving else "."
        return f"{name} is {state}{rest}"


def _brief(text: str) -> str:
    return text if len(text) <= LONGEST_REFUSAL else f"{text[: LONGEST_REFUSAL - 3]}..."

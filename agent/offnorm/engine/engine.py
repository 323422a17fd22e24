"""Readings and orders in, events out. The daemon and `replay` drive this with their own time."""

from collections.abc import Callable, Collection, Mapping

from msgspec.structs import replace

from offnorm.alarms.book import Book
from offnorm.alarms.findings import Finding
from offnorm.alarms.ledger import Changes, Ledger
from offnorm.alarms.orders import LONGEST_SHELF_MS, JournalEntry, Order, OrderResult
from offnorm.alarms.wording import NAMES_SHOWN
from offnorm.checks.no_data import LostLink
from offnorm.checks.rhythm import PATIENCE_MS
from offnorm.config.settings import GATEWAY_MACHINE, Gateway, Machine
from offnorm.engine.learned import Observer
from offnorm.engine.monitor import Monitor
from offnorm.engine.saved import SavedMachine
from offnorm.errors import InputError
from offnorm.signals.running import Times
from offnorm.times import HOUR, SECOND, format_duration, format_time
from offnorm_drivers.block import Block

LONGEST_REFUSAL = 300  # characters, so that refused orders cannot fill the journal
TEST_ALARM_MS = 10 * SECOND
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
        patience_ms: int = PATIENCE_MS,
    ) -> None:
        """`run_id` is in every id. `patience_ms` is the wait for a signal of unknown period.

        A machine for which something was `saved` is recovering until its `end_recovery`.
        """
        self._changes = Changes()
        self.behind = False
        self.books: dict[str, Book] = {}  # also of removed machines, whose `seq` must not restart
        self.monitors: dict[str, Monitor] = {}
        self._name, self._run_id = gateway.name, run_id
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
            old = previous.get(machine.name)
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
            for entry in list(book.ledger.active.values()):
                message = "Withdrawn because the machine was removed from the config."
                book.withdraw(entry.alarm.kind, entry.key, message, now)
            if book.ledger.shelving:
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

    def report_failing(self, failing: Collection[tuple[str, str]]) -> None:
        """Takes each machine and source of which nothing can be read now."""
        members: dict[str, list[tuple[str, str]]] = {}
        for name, monitor in self.monitors.items() if failing else ():
            for key, source in monitor.machine.sources.items():
                members.setdefault(source.url, []).append((name, key))
        lost: dict[str, dict[str, LostLink]] = {}
        for url, sources in members.items():
            link = LostLink(url, len({name for name, _ in sources}))
            if link.machines > 1 and all(source in failing for source in sources):
                for name, key in sources:
                    lost.setdefault(name, {})[key] = link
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
        order = replace(order, signals=tuple(dict.fromkeys(order.signals)))
        if order.action == "ack":  # so that the journal can be read by machine
            owners = (name for name, book in self.books.items() if book.find(order.alarm or ""))
            order = replace(order, machine=next(owners, None))
        try:
            result = OrderResult(ok=True, message=self._carry_out(order, now))
        except InputError as refusal:
            result = OrderResult(ok=False, message=_brief(str(refusal)))
            order = replace(order, signals=tuple(map(_brief, order.signals[:NAMES_SHOWN])))
        self._changes.journal.append(
            JournalEntry(time=format_time(now), order=order, result=result)
        )
        return result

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

    def _carry_out(self, order: Order, now: int) -> str:
        if order.action == "ack":
            return self._acknowledge(order, now)
        if not (monitor := self.monitors.get(order.machine or "")):
            known = ", ".join(self.monitors)
            raise InputError(f'There is no machine "{order.machine}"; this gateway has {known}.')
        match order.action:
            case "shelve":
                return _shelve(monitor.book, order, now)
            case "unshelve":
                return _unshelve(monitor.book, order, now)
            case "relearn":
                return _relearn(monitor, order, now)
            case "test-alarm":
                return _test_alarm(monitor.book, order, now)

    def _acknowledge(self, order: Order, now: int) -> str:
        book = self.books.get(order.machine or "")
        if not book or not (entry := book.find(order.alarm or "")):
            raise InputError(f'No alarm "{order.alarm}" is active or waiting to be acknowledged.')
        if entry.alarm.acknowledged:
            return f"{order.alarm} was already acknowledged by {entry.alarm.acknowledged_by}."
        book.acknowledge(entry, order, now)
        return f"Acknowledged {order.alarm}."


def _brief(text: str) -> str:
    return text if len(text) <= LONGEST_REFUSAL else f"{text[: LONGEST_REFUSAL - 3]}..."


def _shelve(book: Book, order: Order, now: int) -> str:
    if order.duration_ms is None or not 0 < order.duration_ms <= LONGEST_SHELF_MS:
        raise InputError(
            f"A shelf needs a duration of at most {format_duration(LONGEST_SHELF_MS)}."
        )
    book.shelve(order, order.duration_ms, now)
    covered = "learned alarms and limits" if order.limits else "learned alarms"
    return f"Shelved the {covered} of {order.machine} until {format_time(now + order.duration_ms)}."


def _unshelve(book: Book, order: Order, now: int) -> str:
    if not book.ledger.shelving:
        return f"{order.machine} was not shelved."
    book.unshelve(order, now)
    return f"Unshelved {order.machine}."


def _relearn(monitor: Monitor, order: Order, now: int) -> str:
    names = [signal.name for signal in monitor.machine.signals]
    if unknown := [name for name in order.signals if name not in names]:
        raise InputError(f'{order.machine} has no signal "{unknown[0]}".')
    monitor.relearn(order.signals, now)
    what = ", ".join(order.signals) or "every signal"
    period = format_duration(monitor.machine.detection.learn_ms)
    return f"{order.machine} is learning {what} again, for {period}."


def _test_alarm(book: Book, order: Order, now: int) -> str:
    message = f"Test alarm on {order.machine}, sent by {order.by}; no action is needed."
    finding = Finding(
        change="raised", kind="test", key=order.id, at=now, since=now, message=message
    )
    book.record(finding, now, TEST_ALARM_MS)
    alarm = book.standing("test")[order.id].alarm
    return f"Raised {alarm}; it clears by itself in {format_duration(TEST_ALARM_MS)}."

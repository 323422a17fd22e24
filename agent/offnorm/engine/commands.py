"""Carries out operators' orders. Each answers, or raises InputError and changes nothing."""

from collections.abc import Sequence

from offnorm.alarms.book import Book
from offnorm.alarms.findings import Finding
from offnorm.alarms.ledger import Booking
from offnorm.alarms.orders import LONGEST_SHELF_MS, Order
from offnorm.alarms.wording import name_list
from offnorm.config.settings import Machine
from offnorm.errors import InputError
from offnorm.times import SECOND, format_duration, format_time

TEST_ALARM_MS = 10 * SECOND


def acknowledge(book: Book, entry: Booking, order: Order, now: int) -> str:
    alarm = entry.alarm
    if alarm.acknowledged and order.verdict in (None, alarm.verdict):
        return f"{alarm.alarm} was already acknowledged by {alarm.acknowledged_by}."
    book.acknowledge(entry, order, now)
    return f"Acknowledged {alarm.alarm}{f' as {order.verdict}' if order.verdict else ''}."


def shelve(book: Book, order: Order, now: int) -> str:
    if order.duration_ms is None or not 0 < order.duration_ms <= LONGEST_SHELF_MS:
        longest = format_duration(LONGEST_SHELF_MS)
        raise InputError(f"A shelf needs a duration above 0, and of at most {longest}.")
    check_signals(book.machine, order.signals)
    book.shelve(order, order.duration_ms, now)
    covered = "learned alarms and limits" if order.limits else "learned alarms"
    if order.signals:
        covered = f"alarms about {name_list(order.signals)}"
    return f"Shelved the {covered} of {order.machine} until {format_time(now + order.duration_ms)}."


def unshelve(book: Book, order: Order, now: int) -> str:
    ledger = book.ledger
    check_signals(book.machine, order.signals)
    what = f"{name_list(order.signals)} of {order.machine}" if order.signals else order.machine
    own = ledger.signal_shelvings.keys() & (order.signals or ledger.signal_shelvings)
    if ledger.shelving and order.signals and not own:
        raise InputError(f"{order.machine} is shelved as a whole; unshelve it without a signal.")
    if not (own or ledger.shelving):
        return f"{what} was not shelved."
    book.unshelve(order, now)
    return f"Unshelved {what}."


def test_alarm(book: Book, order: Order, now: int) -> str:
    message = f"Test alarm on {order.machine}, sent by {order.by}; no action is needed."
    finding = Finding(
        change="raised", kind="test", key=order.id, at=now, since=now, message=message
    )
    book.record(finding, now, TEST_ALARM_MS)
    alarm = book.standing("test")[order.id].alarm
    return f"Raised {alarm}; it clears by itself in {format_duration(TEST_ALARM_MS)}."


def check_signals(machine: Machine, signals: Sequence[str]) -> None:
    names = dict.fromkeys(signal.name for signal in machine.signals)
    if unknown := [name for name in signals if name not in names]:
        from offnorm_drivers.keys.problems import suggest  # which the daemon is smaller without

        remedy = suggest(unknown[0][:200], names)
        raise InputError(f'{machine.name} has no signal "{unknown[0]}"; {remedy}')

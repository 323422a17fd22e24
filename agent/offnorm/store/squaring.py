"""Makes state.db agree with what upstream has been told, so that every raise gets its clear."""

import logging
import secrets
import sqlite3
from collections.abc import Collection, Iterable, Sequence

import msgspec
from msgspec.structs import asdict, replace

from offnorm.alarms.events import Alarm, Event, MachineState
from offnorm.alarms.ledger import Ledger
from offnorm.config.settings import Gateway
from offnorm.store.state import StateStore
from offnorm.store.state_schema import RESTORED
from offnorm.store.told import Account, Destination
from offnorm.times import format_time

log = logging.getLogger(__name__)

MOST_FORMER = 4
_LOST = (
    "alarms, unsent events, shelves and baselines{} are lost. Alarms that stood upstream are "
    "withdrawn, and raised again where they still hold."
)
_DELETED = "state.db was deleted or replaced, so " + _LOST.format("")
_OLD_COPY = "state.db is an old copy, so " + _LOST.format(" since then")
_UNKNOWN_UPSTREAM = (
    "The broker knows more of this gateway's past than state.db does: the data folder was lost or "
    "restored, or this gateway replaces another. Earlier " + _LOST.format("")
)


def destination_of(gateway: Gateway) -> Destination:
    return Destination(gateway.name, gateway.uplink.broker if gateway.uplink else None)


def square(state: StateStore, gateway: Gateway, now: int) -> None:
    """Call before the engine is given the ledgers."""
    record, ledgers = state.told.record, state.ledgers()
    account = record.current
    if not account.destination:
        name = next((ledger.gateway for ledger in ledgers.values()), "") or gateway.name
        account.destination = replace(destination_of(gateway), gateway=name)
    if (loss := _loss(state)) and not state.set_aside_as:  # which has an alarm of its own
        record.loss = loss
    state.told.save()
    ended = []
    if account.destination.broker:
        if loss:
            ended = _take_untold(state, ledgers.values())
        else:
            _fill_in(state, ledgers.values())
        ended += _resend_known_clears(state, ledgers.values())
        ended = list({event.alarm: event for event in ended}.values())
    behind = {
        machine: seq
        for machine, seq in (dict.fromkeys((e.machine for e in ended), 0) | account.seqs).items()
        if machine not in ledgers or ledgers[machine].seq < seq
    }
    for machine, seq in behind.items():
        ledgers.setdefault(machine, Ledger(machine, gateway.name)).seq = seq
    message = "Withdrawn because the gateway has lost its record of this alarm."
    clears = []
    for raised in ended:
        ledger = ledgers[raised.machine]
        ledger.seq += 1
        clears.append(withdrawal(raised, gateway.name, ledger.seq, message, now))
    if ended or behind or loss:
        alarms = [_alarm(raised, now) for raised in ended]
        state.commit(events=clears, alarms=alarms, ledgers=list(ledgers.values()))
    record.identity, record.commits = state.identity, state.commits
    state.told.save()


def point_at(state: StateStore, new: Destination, instance: str, now: int) -> bool:
    """Call while nothing is sending. True if the gateway has left its old name or broker."""
    record = state.told.record
    old = record.current
    if not old.destination or old.destination.is_at(new):
        old.destination, old.instance = new, instance
        state.told.save()
        return False
    ledgers = state.ledgers().values()
    _fill_in(state, ledgers)
    visited = next((a for a in record.former if a.destination and a.destination.is_at(new)), None)
    standing = visited.standing if visited else {}
    record.current = Account(new, standing, seqs=dict(old.seqs), instance=instance)
    record.former = [account for account in record.former if account is not visited]
    if old.destination.broker:
        former = replace(old, instance=old.instance or instance, left=now)
        record.former = [*record.former, former][-MOST_FORMER:]
    try:
        if new.broker and new.gateway == old.destination.gateway:  # a new name raises its own
            # The same id, as it may be the same broker, unless some broker has seen it withdrawn.
            again = f"-{record.farewells}" if record.farewells else ""
            queued, clears = state.outbox.loose_ends(old.standing)
            open_ended = clears | {alarm.alarm for alarm in _announced(ledgers)}
            raises = [
                replace(event, id=event.id + again)
                for alarm, event in old.standing.items()
                if alarm in open_ended and alarm not in queued
            ]
            state.outbox.put_again(raises, first=True)
        if new.broker:
            _resend_known_clears(state, ledgers)
    except sqlite3.Error as error:
        log.warning("the new broker will hear of active alarms only by their state: %s", error)
    state.told.save()
    return True


def learn_from_broker(state: StateStore, found: Sequence[MachineState], own: bool) -> bool:
    """Takes retained states, which are `own` if this very state.db wrote them.

    True if they show that it has lost something, for `square` to put right.
    """
    seqs = {machine: ledger.seq for machine, ledger in state.ledgers().items()}
    strangers = [
        _raise_of(alarm, held.gateway, held.seq)
        for held in found
        for alarm in held.alarms
        if not state.alarm(alarm.alarm)
    ]
    if not (strangers or (own and any(held.seq > seqs.get(held.machine, 0) for held in found))):
        return False
    expected = state.fact(RESTORED) and not own  # the old gateway went on after its backup
    loss = None if expected else _UNKNOWN_UPSTREAM
    _add(state, strangers, {held.machine: held.seq for held in found}, loss)
    return True


def hand_over(leaving: StateStore, heir: StateStore) -> None:
    """Has `heir`, which has a past of its own, deliver and then clear what `leaving` raised."""
    heir.commit(events=leaving.outbox.events())
    account = leaving.told.record.current
    active = [_raise_of(alarm, "", 0) for alarm in _announced(leaving.ledgers().values())]
    _add(heir, [*active, *account.standing.values()], account.seqs, None)


def withdrawal(raised: Event, gateway: str, seq: int, message: str, now: int) -> Event:
    return replace(
        raised,
        id=f"{raised.alarm}-withdrawn-{secrets.token_hex(4)}",
        seq=seq,
        event="cleared",
        gateway=gateway,
        message=message,
        time=format_time(now),
        evidence={},
    )


def _loss(state: StateStore) -> str | None:
    record = state.told.record
    if state.was_missing or record.identity not in ("", state.identity):
        return _DELETED
    return _OLD_COPY if record.commits > state.commits else None


def _add(
    state: StateStore, raises: Iterable[Event], seqs: dict[str, int], loss: str | None
) -> None:
    with state.told.lock:
        record = state.told.record
        record.loss = loss or record.loss
        record.current.standing |= {event.alarm: event for event in raises}
        for machine, seq in seqs.items():
            record.current.seqs[machine] = max(seq, record.current.seqs.get(machine, 0))
        state.told.save()


def _announced(ledgers: Iterable[Ledger]) -> list[Alarm]:
    return [e.alarm for ledger in ledgers for e in ledger.active.values() if e.announced]


def _fill_in(state: StateStore, ledgers: Collection[Ledger]) -> None:
    """Adds the raises that state.db shows to have gone out."""
    account = state.told.record.current
    queued_raises, queued_clears = state.outbox.loose_ends(())
    active = {alarm.alarm: alarm for alarm in _announced(ledgers)}
    missing = (active.keys() | queued_clears) - queued_raises - account.standing.keys()
    account.standing |= state.find_events(missing, "raised")
    for ledger in ledgers:
        account.seqs[ledger.machine] = max(ledger.seq, account.seqs.get(ledger.machine, 0))
        for alarm in _announced([ledger]):
            if alarm.alarm in missing:  # so old, it may be, that the history has let its raise go
                stand_in = _raise_of(alarm, ledger.gateway, ledger.seq)
                account.standing.setdefault(alarm.alarm, stand_in)


def _take_untold(state: StateStore, ledgers: Iterable[Ledger]) -> list[Event]:
    """Upstream may have seen these end. The checks raise again what still holds."""
    account = state.told.record.current
    taken, standing = [], account.standing.keys() - account.ending
    for ledger in ledgers:
        for slot, booking in list(ledger.active.items()):
            if booking.announced and booking.alarm.alarm not in standing:
                taken.append(_raise_of(ledger.active.pop(slot).alarm, ledger.gateway, ledger.seq))
    return taken


def _resend_known_clears(state: StateStore, ledgers: Iterable[Ledger]) -> list[Event]:
    """Of the alarms that stand only upstream, returns the raises of those with no known clear."""
    standing = state.told.record.current.standing
    queued_raises, queued_clears = state.outbox.loose_ends(standing)
    orphans = (standing.keys() | queued_raises) - queued_clears
    orphans -= {alarm.alarm for alarm in _announced(ledgers)}
    known = state.find_events(orphans, "cleared")
    for first in (True, False):
        clears = [event for alarm, event in known.items() if (alarm not in queued_raises) == first]
        state.outbox.put_again(clears, first=first)
    return [event for alarm, event in standing.items() if alarm in orphans and alarm not in known]


def _raise_of(alarm: Alarm, gateway: str, seq: int) -> Event:
    event = {"id": f"{alarm.alarm}-raised", "seq": seq, "event": "raised", "gateway": gateway}
    return msgspec.convert(asdict(alarm) | event | {"time": alarm.raised, "evidence": {}}, Event)


def _alarm(raised: Event, cleared: int) -> Alarm:
    times = {"raised": raised.time, "cleared": format_time(cleared)}
    return msgspec.convert(asdict(raised) | times, Alarm)

"""The orders that change what counts as normal. Like the others, a refusal changes nothing."""

from collections.abc import Mapping, Sequence

from offnorm.alarms.findings import LEARNED_KINDS
from offnorm.alarms.ledger import Relearning
from offnorm.alarms.orders import Lesson, Order
from offnorm.alarms.wording import name_list
from offnorm.checks import false_stop
from offnorm.config.settings import Machine
from offnorm.engine.commands import check_signals
from offnorm.engine.monitor import Monitor
from offnorm.errors import InputError
from offnorm.times import DAY, format_duration

UNDOABLE = 50  # acceptances of a machine
LONGEST_LOOK_BACK_MS = 3650 * DAY


def accept(monitor: Monitor, order: Order, now: int) -> str:
    book, name = monitor.book, order.alarm or ""
    accepted = book.ledger.accepted
    if order.undo:
        if name not in accepted:
            raise InputError(f"{name} is not among the alarms that were accepted.")
        monitor.undo_accept(*accepted.pop(name), now)
        return f"What {name} showed is no longer normal, and is raised again if it holds."
    if name in accepted:
        return f"{name} was accepted already."
    if not (entry := book.find(name)) or entry.alarm.cleared:
        raise InputError(
            f"{name} has cleared, so there is nothing present to accept; give it the verdict "
            "false, and `relearn --last` will learn that stretch too."
        )
    if entry.alarm.kind not in LEARNED_KINDS:
        raise InputError(
            f"{name} is of the kind {entry.alarm.kind}, which is not learned; mend its cause, "
            "change the config, or shelve its signal."
        )
    if not entry.alarm.acknowledged:
        book.acknowledge(entry, order, now)
    signals = name_list([signal.name for signal in entry.alarm.signals])
    monitor.accept(entry.alarm.kind, entry.key, now)
    accepted[name] = entry.alarm.kind, entry.key
    if len(accepted) > UNDOABLE:
        del accepted[next(iter(accepted))]
    if accepted[name] == ("stuck", false_stop.KEY):
        return f"Accepted the stop of {order.machine} as real, and stops like it."
    return f"Accepted {name}: the present behaviour of {signals} is normal too."


def relearn(
    monitor: Monitor, order: Order, lesson: Lesson | None, others: Mapping[str, Monitor], now: int
) -> str:
    check_signals(monitor.machine, order.signals)
    sources = sum(source is not None for source in (lesson, order.like, order.last_ms))
    if order.signals or sources:
        _check_learned(monitor.machine, order.signals or [s.name for s in monitor.machine.signals])
    if sources > 1:
        raise InputError("Give only one of a file, a twin and a span of the buffer.")
    if earlier := monitor.book.ledger.relearning:
        raise InputError(f"{order.machine} is still learning for {earlier.order.by}; try again.")
    if order.like is not None:
        lesson = _lesson_of_twin(monitor, order, others)
    if lesson:
        return adopt(monitor, order.signals, lesson, now)
    what = ", ".join(order.signals) or "every signal"
    if order.last_ms is None:
        monitor.relearn(order.signals, now)
        period = format_duration(monitor.machine.detection.learn_ms)
        return f"{order.machine} is learning {what} again, for {period}."
    if not 0 < order.last_ms <= LONGEST_LOOK_BACK_MS:
        raise InputError(f"The span must be above 0, and at most {LONGEST_LOOK_BACK_MS // DAY}d.")
    monitor.book.set_relearning(Relearning(order, now))
    span = format_duration(order.last_ms)
    return f"{order.machine} is learning {what} from the last {span}; the old baselines work on."


def adopt(monitor: Monitor, signals: Sequence[str], lesson: Lesson, now: int) -> str:
    machine = monitor.machine
    meanings = {signal.name: signal.meaning for signal in machine.signals if signal.detect}
    if changed := [name for name, own in lesson.meanings.items() if meanings.get(name) != own]:
        raise InputError(
            f"The daemon runs other settings for {name_list(changed)} than were learned under; "
            "reload it, and try again."
        )
    lacking = [name for name in signals or meanings if name not in lesson.meanings]
    learned = list(lesson.meanings)
    try:
        monitor.adopt(lesson.baselines, learned if signals or lacking else (), now)
    except ValueError as error:
        raise InputError(f"{machine.name} keeps its baselines: {error}.") from None
    remarks = list(lesson.remarks)
    if lacking:
        remarks.append(f"Left as before, since that gave no baseline: {name_list(lacking)}.")
    watched = f"{machine.name} is watching {name_list(learned)} as learned from {lesson.origin}."
    return " ".join([watched, *remarks])


def _check_learned(machine: Machine, signals: Sequence[str]) -> None:
    running = machine.detection.running
    learned = {
        s.name for s in machine.signals if s.detect or (running and s.name == running.signal)
    }
    if learned.isdisjoint(signals):
        raise InputError(f"With detect = false, there is nothing to learn of {name_list(signals)}.")


def _lesson_of_twin(monitor: Monitor, order: Order, others: Mapping[str, Monitor]) -> Lesson:
    if not (twin := others.get(order.like or "")) or twin is monitor:
        known = ", ".join(name for name in others if name != order.machine) or "none"
        raise InputError(f'There is no other machine "{order.like}"; this gateway has {known}.')
    ready = {
        (signal.name, signal.units, signal.counter, signal.wraps_at)
        for signal, learning in zip(twin.machine.signals, twin.states().learning(), strict=True)
        if signal.detect and not learning
    }
    meanings = {
        s.name: s.meaning
        for s in monitor.machine.signals
        if s.detect and (not order.signals or s.name in order.signals)
        if (s.name, s.units, s.counter, s.wraps_at) in ready
    }
    if not meanings:
        raise InputError(
            f"{order.like} has no baseline for a signal of the same name and units; "
            "it may still be learning."
        )
    return Lesson(baselines=twin.baselines(), meanings=meanings, origin=twin.machine.name)

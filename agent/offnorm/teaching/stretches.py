"""The stretches of a machine's past that must not be learned as normal."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from offnorm.alarms.events import Alarm
from offnorm.alarms.findings import LEARNED_KINDS
from offnorm.config.settings import Machine
from offnorm.store.buffer import LATEST
from offnorm.store.history import AlarmHistory
from offnorm.times import MINUTE, parse_time

Stretch = tuple[int, int]

LONGEST_MARGIN_MS = 15 * MINUTE  # a fault builds up before its alarm, and fades after it


def on_record(history: AlarmHistory, machine: Machine, signals: Collection[str]) -> list[Stretch]:
    """In alarm or out of service. An alarm that was accepted or found false was no fault."""
    stretches, accepted, out_since = [], set[str | None](), None
    for entry in history.journal(machine.name):
        order, time = entry.order, parse_time(entry.time)
        if not entry.result.ok:
            continue
        if order.action == "accept":
            (accepted.discard if order.undo else accepted.add)(order.alarm)
        elif order.action == "out-of-service":
            out_since = out_since or time
        elif order.action == "in-service" and out_since:
            stretches.append((out_since, time))
            out_since = None
    if out_since:
        stretches.append((out_since, LATEST))
    alarms = history.alarms(machine.name)
    faults = (alarm for alarm in alarms if alarm.verdict != "false" and alarm.alarm not in accepted)
    return stretches + in_alarm(faults, machine, signals)


def in_alarm(alarms: Iterable[Alarm], machine: Machine, signals: Collection[str]) -> list[Stretch]:
    """With `signals` named, only their own alarms count, and the machine's trips."""
    counters = {signal.name for signal in machine.signals if signal.counter}
    stretches = []
    for alarm in alarms:
        names = {value.name for value in alarm.signals if not signals or value.name in signals}
        if alarm.kind == "code":
            spoils = alarm.severity == "critical"
        elif alarm.kind == "limit":
            spoils = bool(names - counters)  # hours that are due for a service are no fault
        else:
            spoils = alarm.kind in LEARNED_KINDS and bool(names)
        if spoils:
            since = parse_time(alarm.since)
            until = parse_time(alarm.cleared) if alarm.cleared else LATEST
            margin = min((until - since) // 2, LONGEST_MARGIN_MS)
            stretches.append((since - margin, min(until + margin, LATEST)))
    return stretches


def within(times: NDArray[np.int64], stretches: Sequence[Stretch]) -> NDArray[np.bool_]:
    begun, ended = np.sort(np.array(stretches, np.int64).reshape(-1, 2), axis=0).T
    inside: NDArray[np.bool_] = begun.searchsorted(times, "right") > ended.searchsorted(times)
    return inside

"""Alarm state and health as metrics. The set is fixed, so no alarm ever needs a new birth."""

from collections.abc import Mapping, Sequence
from typing import get_args

from offnorm.alarms.events import Alarm, MachineState
from offnorm.alarms.findings import Kind
from offnorm.alarms.priority import gravest
from offnorm.config.settings import GATEWAY_MACHINE, SEVERITIES
from offnorm.status import SignalState, Vitals
from offnorm.times import parse_time
from offnorm.uplink.vitals import count_signals
from offnorm_drivers.sparkplug.codec import DataType, Value

SignalCounts = Mapping[SignalState, int]

_MACHINE_KINDS: tuple[Kind, ...] = tuple(kind for kind in get_args(Kind) if kind != "gateway")
_NODE_KINDS: tuple[Kind, ...] = ("gateway", "test")


def device_metrics(state: MachineState, signals: SignalCounts) -> dict[str, Value]:
    return {
        **_alarm_metrics(state.alarms, state.alarms, _MACHINE_KINDS),
        **_signal_metrics(signals),
        "Alarms/Cleared Unacknowledged": _number(len(state.unacknowledged)),
        "Event Seq": _number(state.seq),
        "Shelved": _flag(state.shelf is not None),
        "Shelved Until": _time(state.shelf.until if state.shelf else None),
        "Shelved Signals": _text(", ".join(state.shelved_signals)),
        "Out Of Service": _flag(state.out_of_service is not None),
    }


def node_metrics(states: Mapping[str, MachineState], vitals: Vitals) -> dict[str, Value]:
    everywhere = [alarm for state in states.values() for alarm in state.alarms]
    own = states[GATEWAY_MACHINE].alarms if GATEWAY_MACHINE in states else ()
    lost = [name for name, state in states.items() if is_lost(state, vitals.signals.get(name, {}))]
    return {
        **_alarm_metrics(everywhere, own, _NODE_KINDS),
        **_signal_metrics(count_signals(vitals)),
        "Properties/Version": _text(vitals.version),
        "Properties/Config Hash": _text(vitals.config_hash),
        "Health/Degraded": _flag(vitals.degraded),
        "Health/Lost Machines": _number(len(lost)),
        "Health/Out Of Service": _number(sum(bool(s.out_of_service) for s in states.values())),
        "Health/Queued Events": _number(vitals.queued_events),
        "Health/Lost Events": _number(vitals.lost_events),
    }


def is_lost(state: MachineState, signals: SignalCounts) -> bool:
    """Nothing can be read from the machine, and that has lasted long enough to be an alarm."""
    unread = signals.get("stale", 0) + signals.get("bad", 0)
    confirmed = any(alarm.kind == "no_data" for alarm in state.alarms)
    return confirmed and unread > 0 and unread == sum(signals.values())


def _alarm_metrics(
    counted: Sequence[Alarm], detailed: Sequence[Alarm], kinds: Sequence[Kind]
) -> dict[str, Value]:
    announced = [alarm for alarm in counted if not alarm.shelved]
    worst = gravest(alarm.severity for alarm in announced) if announced else ""
    metrics = {
        "Alarms/Active": _number(len(announced)),
        "Alarms/Unacknowledged": _number(sum(not alarm.acknowledged for alarm in announced)),
        "Alarms/Severity": _text(worst),
    }
    for kind in kinds:
        alarms = [alarm for alarm in detailed if alarm.kind == kind]
        first = max(alarms, key=_urgency, default=None)
        details = {
            "Active": _flag(first is not None),
            "Acknowledged": _flag(bool(alarms) and all(alarm.acknowledged for alarm in alarms)),
            "Shelved": _flag(first is not None and first.shelved),
            "Id": _text(first.alarm if first else ""),
            "Severity": _text(first.severity if first else ""),
            "Message": _text(first.message if first else ""),
            "Since": _time(first.since if first else None),
        }
        if kind == "limit":  # whose message has a reading, in the present tense
            details["As Of"] = _time(first.as_of if first else None)
        metrics |= {f"Alarms/{kind}/{name}": value for name, value in details.items()}
    return metrics


def _urgency(alarm: Alarm) -> tuple[bool, bool, int]:
    return not alarm.shelved, not alarm.acknowledged, SEVERITIES.index(alarm.severity)


def _signal_metrics(signals: SignalCounts) -> dict[str, Value]:
    return {f"Signals/{state}": _number(signals.get(state, 0)) for state in get_args(SignalState)}


def _number(value: int) -> Value:
    return Value(DataType.INT64, value)


def _flag(value: bool) -> Value:
    return Value(DataType.BOOLEAN, value)


def _text(value: str) -> Value:
    return Value(DataType.STRING, value)


def _time(text: str | None) -> Value:
    return Value(DataType.DATETIME, None if text is None else max(parse_time(text), 0))

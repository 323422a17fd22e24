"""Which alarms the shelves of a machine, and of its signals, hold back."""

from collections.abc import Sequence

from offnorm.alarms.events import Shelf
from offnorm.alarms.findings import FIXED_KINDS, LEARNED_KINDS, Kind, SignalValue
from offnorm.alarms.ledger import Ledger, Shelving
from offnorm.times import format_time


def covers(ledger: Ledger, kind: Kind, signals: Sequence[SignalValue]) -> bool:
    """One signal that is not shelved is enough for an alarm to be told."""
    if kind not in LEARNED_KINDS | FIXED_KINDS:
        return False
    if ledger.shelving and (kind in LEARNED_KINDS or ledger.shelving.order.limits):
        return True
    return bool(signals) and all(signal.name in ledger.signal_shelvings for signal in signals)


def shown(shelving: Shelving) -> Shelf:
    order, until = shelving.order, format_time(shelving.timer.due)
    limits = order.limits or bool(order.signals)
    return Shelf(until=until, limits=limits, by=order.by, reason=order.reason)

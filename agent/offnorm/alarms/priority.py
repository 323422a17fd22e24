"""What a machine's settings add to a finding: its severity, the action, and descriptions."""

from collections.abc import Iterable

from msgspec.structs import replace

from offnorm.alarms.findings import FIXED_KINDS, LEARNED_KINDS, Finding, Kind, SignalValue
from offnorm.alarms.wording import NAMES_SHOWN
from offnorm.config.settings import SEVERITIES, Machine, Severity, Signal

DEFAULT_SEVERITY: dict[Kind, Severity] = {
    "anomaly": "advisory",
    "drift": "advisory",
    "stuck": "advisory",
    "test": "advisory",
    "no_data": "warning",
    "out_of_service": "warning",
    "gateway": "warning",
    "limit": "critical",
    "code": "critical",
}
_CONFIGURED = {*LEARNED_KINDS, *FIXED_KINDS, "test"}  # the settings describe faults of the plant


def gravest(severities: Iterable[Severity]) -> Severity:
    return max(severities, key=SEVERITIES.index)


def is_graver(severity: Severity, than: Severity) -> bool:
    return SEVERITIES.index(severity) > SEVERITIES.index(than)


class Priorities:
    """A signal's own settings come before its machine's."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._signals = {
            s.name: s for s in machine.signals if s.severity or s.action or s.description
        }

    def severity(self, finding: Finding) -> Severity:
        default = finding.severity or DEFAULT_SEVERITY[finding.kind]
        if finding.fixed_severity or finding.kind not in _CONFIGURED:
            return finding.fixed_severity or default
        fallback = self._machine.severity or default
        own = [self._settings(value).severity or fallback for value in finding.signals]
        return gravest(own or [fallback])

    def action(self, finding: Finding) -> str | None:
        if finding.kind not in _CONFIGURED:
            return None
        own = [self._settings(value).action for value in finding.signals]
        if finding.kind == "limit":  # each is a fault of its own, with its own remedy
            each = filter(None, dict.fromkeys(action or self._machine.action for action in own))
            return " ".join(list(each)[:NAMES_SHOWN]) or None
        return next(filter(None, own), self._machine.action)

    def described(self, values: Iterable[SignalValue]) -> tuple[SignalValue, ...]:
        return tuple(replace(v, description=self._settings(v).description) for v in values)

    def _settings(self, value: SignalValue) -> Signal:
        return self._signals.get(value.name) or Signal(name=value.name)

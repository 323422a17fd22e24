"""What the checks tell the alarm book."""

from typing import Any, Literal

from msgspec import Struct

from offnorm.config.settings import Severity

Kind = Literal[
    "anomaly", "drift", "stuck", "limit", "code", "no_data", "out_of_service", "gateway", "test"
]
Change = Literal["raised", "updated", "cleared"]
Evidence = dict[str, Any]  # plain JSON values

LEARNED_KINDS: frozenset[Kind] = frozenset({"anomaly", "drift", "stuck"})
FIXED_KINDS: frozenset[Kind] = frozenset({"limit", "code"})


class SignalValue(Struct, frozen=True, omit_defaults=True):
    name: str
    value: float | None
    expected: float | None
    units: str
    description: str | None = None


class Finding(Struct, frozen=True, kw_only=True):
    """A confirmed condition began, grew or ended."""

    change: Change
    kind: Kind
    key: str  # tells apart the conditions of one kind that stand at once on a machine
    at: int  # the time of the reading that settled it
    since: int
    message: str
    signals: tuple[SignalValue, ...] = ()  # first out first
    evidence: Evidence = {}
    severity: Severity | None = None  # in place of the default for its kind
    fixed_severity: Severity | None = None  # in place of the signal's and the machine's too
    anew: bool = False  # whoever acknowledged it has not seen this
    common_cause: str | None = None  # the same for every alarm that one failure explains


def withdrawal(kind: Kind, key: str, why: str, now: int) -> Finding:
    """The end of a condition that can no longer be judged."""
    message = f"Withdrawn because {why}."
    return Finding(change="cleared", kind=kind, key=key, at=now, since=now, message=message)

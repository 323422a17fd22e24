"""What must hold after any faults. Each check returns its violations, in words."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass
class Evidence:
    committed: list[dict] = field(default_factory=list)  # in state.db after any kill or at the end
    received: list[dict] = field(default_factory=list)  # from the broker, resends included
    # These are keyed by machine and signal.
    served: dict[tuple[str, str], set[float]] = field(default_factory=dict)
    stored: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    excursions: dict[tuple[str, str], int] = field(default_factory=dict)  # each held until raised
    exits: list[int] = field(default_factory=list)  # statuses, where nobody had killed it
    problems: list[str] = field(default_factory=list)  # in status, once all faults had ended

    def events(self):
        """Without resends, in order of first arrival."""
        return list({event["id"]: event for event in self.received}.values())


def no_committed_event_lost(evidence):
    arrived = {event["id"] for event in evidence.received}
    committed = {event["id"] for event in evidence.committed}
    found = [f"{event_id} never arrived" for event_id in sorted(committed - arrived)]
    found += [f"{event_id} was sent uncommitted" for event_id in sorted(arrived - committed)]
    return found if committed else ["no event was committed"]


def events_in_order_with_no_gap(evidence):
    found, last = [], Counter()
    for event in evidence.events():
        machine, seq = event["machine"], event["seq"]
        if seq != last[machine] + 1:
            found.append(f"{machine}: seq {seq} came after {last[machine]}")
        last[machine] = seq
    return found


def no_event_under_two_ids(evidence):
    found, bodies, ids = [], {}, defaultdict(set)
    for event in evidence.received:
        if bodies.setdefault(event["id"], event) != event:
            found.append(f"{event['id']} names two different events")
        ids[f"seq {event['seq']} of {event['machine']}"].add(event["id"])
        if event["event"] in ("raised", "cleared"):
            ids[f"{event['alarm']} {event['event']}"].add(event["id"])
    return found + [
        f"{what} has the ids {sorted(own)}" for what, own in ids.items() if len(own) > 1
    ]


def every_raise_cleared(evidence):
    found, active = [], {}
    for event in evidence.events():
        alarm = event["alarm"]
        if event["event"] == "raised":
            active[alarm] = event
        elif alarm not in active:
            found.append(f"{alarm} was {event['event']} while not active")
        elif event["event"] == "cleared":
            del active[alarm]
    return found + [f"{alarm} never cleared: {event['message']}" for alarm, event in active.items()]


def each_excursion_raised_once(evidence):
    """Catches an incident that a restart forgets, or raises again as a new alarm."""
    raises = Counter(
        (event["machine"], event["signals"][0]["name"])
        for event in evidence.events()
        if (event["kind"], event["event"]) == ("limit", "raised")
    )
    return [
        f"{'.'.join(signal)} passed its limit {count} times and raised {raises[signal]}"
        for signal, count in evidence.excursions.items()
        if raises[signal] != count or not count
    ]


def only_served_values_stored(evidence):
    found = []
    for signal, served in evidence.served.items():
        name, stored = ".".join(signal), evidence.stored.get(signal)
        if not stored:
            found.append(f"{name} has no stored reading")
        else:
            found += [f"{name} never served {value}" for value in stored if value not in served]
    return found


def daemon_never_exited(evidence):
    return [f"it exited with status {status}" for status in evidence.exits]


def healthy_in_the_end(evidence):
    return evidence.problems


CHECKS = (
    no_committed_event_lost,
    events_in_order_with_no_gap,
    no_event_under_two_ids,
    every_raise_cleared,
    each_excursion_raised_once,
    only_served_values_stored,
    daemon_never_exited,
    healthy_in_the_end,
)


def violations(evidence):
    return {check.__name__: check(evidence) for check in CHECKS}

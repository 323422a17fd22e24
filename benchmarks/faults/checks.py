"""What must hold after any faults. Each check returns its violations, in words."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import groupby

from benchmarks.faults.machines import NUMBERED

LOST_RECORD = "Withdrawn because the gateway has lost its record"
LOSS_NOTICES = ("state.db was deleted or replaced", "state.db is an old copy")


@dataclass
class Evidence:
    committed: list[dict] = field(default_factory=list)  # all that were ever in state.db
    received: list[dict] = field(default_factory=list)  # from the broker, resends included
    destroyed: set[str] = field(default_factory=set)  # ids still unsent when state.db was lost
    # By machine and seq, events that the disk refused. Their state may have gone out before a kill.
    unsaved: set[tuple[str, int]] = field(default_factory=set)
    losses: int = 0  # of state.db
    silent_losses: int = 0
    refusals: int = 0  # by the broker, each of which may let a later event arrive early
    # These are keyed by machine and signal.
    served: dict[tuple[str, str], set[float]] = field(default_factory=dict)
    stored: dict[tuple[str, str], list[float]] = field(default_factory=dict)
    excursions: dict[tuple[str, str], int] = field(default_factory=dict)  # each held until raised
    numbered_times: dict[float, int] = field(default_factory=dict)  # sent a second apart
    unanswered: list[str] = field(default_factory=list)  # changes that led to no event
    exits: list[int | str] = field(
        default_factory=list
    )  # statuses or errors, where nobody had killed it
    problems: list[str] = field(default_factory=list)  # in status, once all faults had ended

    def events(self):
        """Without resends, in order of first arrival."""
        return list({event["id"]: event for event in self.received}.values())

    def note_loss(self):
        """Call with `committed` up to date, as state.db is deleted or put back in time."""
        arrived = {event["id"] for event in self.received} - _in_turn(self)[1].keys()
        self.destroyed |= {event["id"] for event in self.committed} - arrived
        self.losses += 1

    def note_report(self, alarms):
        """Takes the messages of the gateway's own alarms, at the start after a loss."""
        self.silent_losses += not any("state.db" in message for message in alarms)

    def note_machines(self, machines):
        for machine in machines:
            if machine.excursions:
                self.excursions[machine.name, "held"] = machine.excursions
            if not machine.at_rest:
                self.unanswered.append(f"{machine.name} still waits for an event")
            self.served |= {(machine.name, own): values for own, values in machine.served.items()}


def no_committed_event_lost(evidence):
    arrived = {event["id"] for event in evidence.received}
    committed = {event["id"] for event in evidence.committed}
    missing = committed - arrived - evidence.destroyed
    found = [f"{event_id} never arrived" for event_id in sorted(missing)]
    found += [f"{event_id} was sent uncommitted" for event_id in sorted(arrived - committed)]
    return found if committed else ["no event was committed"]


def events_in_order_with_no_gap(evidence):
    found, early = _in_turn(evidence)
    return found + list(early.values())


def _in_turn(evidence):
    """An event may arrive early where the broker refused another, if it comes again in its turn.

    Returns the violations, and by id those that have not come again yet.
    """
    skipped = {
        (e["machine"], e["seq"]) for e in evidence.committed if e["id"] in evidence.destroyed
    }
    skipped |= evidence.unsaved - {(e["machine"], e["seq"]) for e in evidence.committed}
    found, last, placed, early = [], Counter(), set(evidence.destroyed), {}
    for event in evidence.received:
        machine, seq = event["machine"], event["seq"]
        if event["id"] in placed:
            continue
        complaint = f"{machine}: seq {seq} came after {last[machine]}"
        gap = any((machine, n) not in skipped for n in range(last[machine] + 1, seq))
        if gap and evidence.refusals:
            early[event["id"]] = complaint
            continue
        if gap or seq <= last[machine]:
            found.append(complaint)
        early.pop(event["id"], None)
        placed.add(event["id"])
        last[machine] = seq
    return found, early


def no_event_under_two_ids(evidence):
    found, bodies, ids = [], {}, defaultdict(set)
    for event in evidence.received:
        gist = [event[name] for name in ("machine", "seq", "alarm", "event", "time")]
        if bodies.setdefault(event["id"], gist) != gist:  # the rest may be shortened
            found.append(f"{event['id']} names two different events")
        ids[f"seq {event['seq']} of {event['machine']}"].add(event["id"])
        if event["event"] in ("raised", "cleared") and not _for_lost_record(event):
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
            # A gateway that has lost its record cannot know whether the raise or a clear arrived.
            if not (_for_lost_record(event) or event["id"] in evidence.destroyed):
                found.append(f"{alarm} was {event['event']} while not active")
        elif event["event"] == "cleared":
            del active[alarm]
    return found + [f"{alarm} never cleared: {event['message']}" for alarm, event in active.items()]


def each_excursion_raised_once(evidence):
    """Catches an incident that a restart forgets, or raises again as a new alarm."""
    raises, repeats = Counter(), Counter()
    for event in evidence.events():
        if event["kind"] == "limit":
            signal = event["machine"], event["signals"][0]["name"]
            raises[signal] += event["event"] == "raised"
            late = event["event"] == "raised" and event["id"] in evidence.destroyed
            repeats[signal] += late or _for_lost_record(event)
    return [
        f"{'.'.join(signal)} passed its limit {count} times and raised {raises[signal]}"
        for signal, count in evidence.excursions.items()
        if not 0 < count <= raises[signal] <= count + repeats[signal]
    ]


def each_change_answered(evidence):
    return evidence.unanswered


def each_loss_reported(evidence):
    """In status, and by an alarm upstream. One that still stands is not raised a second time."""
    alarmed = any(event["message"].startswith(LOSS_NOTICES) for event in evidence.received)
    if alarmed != bool(evidence.losses):
        return [f"state.db was lost {evidence.losses} times, and alarms said otherwise"]
    return ["a loss of state.db did not show in status"] * evidence.silent_losses


def only_served_values_stored(evidence):
    found = []
    for signal, served in evidence.served.items():
        name, stored = ".".join(signal), evidence.stored.get(signal)
        if not stored:
            found.append(f"{name} has no stored reading")
        else:
            found += [f"{name} never served {value}" for value in stored if value not in served]
    return found


def no_message_stored_twice(evidence):
    numbers = (Counter(own) for (_, name), own in evidence.stored.items() if name == NUMBERED)
    return [
        f"message {number:.0f} is stored {times} times"
        for own in numbers
        for number, times in own.items()
        if times > 1
    ]


def queues_spread_out(evidence):
    times = (time for _, time in sorted(evidence.numbered_times.items()))
    runs = ((time, len(list(same))) for time, same in groupby(times))
    return [f"{count} messages are stored at {time}" for time, count in runs if count > 2]


def daemon_never_exited(evidence):
    return [f"it exited with {status}" for status in evidence.exits]


def healthy_in_the_end(evidence):
    return evidence.problems


CHECKS = (
    no_committed_event_lost,
    events_in_order_with_no_gap,
    no_event_under_two_ids,
    every_raise_cleared,
    each_excursion_raised_once,
    each_change_answered,
    each_loss_reported,
    only_served_values_stored,
    no_message_stored_twice,
    queues_spread_out,
    daemon_never_exited,
    healthy_in_the_end,
)


def _for_lost_record(event):
    return event["message"].startswith(LOST_RECORD)


def violations(evidence):
    return {check.__name__: check(evidence) for check in CHECKS}

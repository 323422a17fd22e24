"""What is kept of a machine's alarms, and the changes to it that await a commit."""

from dataclasses import dataclass, field

from msgspec import Struct

from offnorm.alarms.events import Alarm, Event, OutOfService
from offnorm.alarms.findings import Evidence, Finding, Kind
from offnorm.alarms.orders import JournalEntry, Order
from offnorm.config.settings import Severity


class Timer(Struct):
    """Runs out at the earlier of two times, so that no history of the clock can prolong it."""

    length: int
    ends: int  # follows every step of the clock, and is at most `length` after a start
    deadline: int  # by the clock of the run that set it
    run_id: str

    @property
    def due(self) -> int:
        return min(self.ends, self.deadline)


class Booking(Struct):
    alarm: Alarm
    key: str
    evidence: Evidence
    announced: bool = False  # its raise has been sent, so its clear must be
    timer: Timer | None = None  # for alarms that end by themselves
    backed_up_at: int | None = None  # the `seq` of the backup that it was restored from
    gravest: Severity | None = None  # that it has been
    gravest_message: str = ""  # what it last said then
    limits: dict[str, Finding] = {}  # of an incident of limits: each by its key, first out first
    untold: Timer | None = None  # its limits have changed, and upstream hears when this runs out


def booking_of(record: Alarm, announced: bool) -> Booking:
    """Of an alarm that only the history still holds."""
    alarm = Alarm(**{name: getattr(record, name) for name in Alarm.__struct_fields__})
    return Booking(alarm, "", getattr(record, "evidence", None) or {}, announced)


class Shelving(Struct):
    timer: Timer
    order: Order


class Relearning(Struct):
    """An order to learn from the buffer, which has not ended yet."""

    order: Order
    until: int


class Ledger(Struct):
    """All of a book that must survive a restart."""

    machine: str
    gateway: str = ""  # the name under which its alarms were announced
    seq: int = 0
    incidents: int = 0
    active: dict[str, Booking] = {}
    unacknowledged: dict[str, Booking] = {}  # cleared, by alarm id
    shelving: Shelving | None = None
    signal_shelvings: dict[str, Shelving] = {}
    out_of_service: OutOfService | None = None
    accepted: dict[str, tuple[Kind, str]] = {}  # by alarm, its kind and key, for an undo
    relearning: Relearning | None = None

    def timers(self) -> list[Timer]:
        shelvings = filter(None, (self.shelving, *self.signal_shelvings.values()))
        own = (timer for entry in self.active.values() for timer in (entry.timer, entry.untold))
        return [*filter(None, own), *(shelving.timer for shelving in shelvings)]


@dataclass
class Changes:
    """What must be committed together."""

    events: list[Event] = field(default_factory=list)
    alarms: dict[str, Alarm] = field(default_factory=dict)
    ledgers: dict[str, Ledger] = field(default_factory=dict)
    journal: list[JournalEntry] = field(default_factory=list)
    # Machines whose learned checks have decided something: their state belongs in the same commit.
    decided: set[str] = field(default_factory=set)

    def __bool__(self) -> bool:
        return bool(self.events or self.ledgers or self.journal or self.decided)

    def take(self) -> "Changes":
        taken = Changes(self.events, self.alarms, self.ledgers, self.journal, self.decided)
        self.events, self.alarms, self.ledgers, self.journal, self.decided = [], {}, {}, [], set()
        return taken

    def add(self, later: "Changes") -> None:
        self.events += later.events
        self.alarms |= later.alarms
        self.ledgers |= later.ledgers
        self.journal += later.journal
        self.decided |= later.decided

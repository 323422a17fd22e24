"""What the live page shows, gathered from the daemon, its two databases and the config."""

import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from offnorm.alarms.events import Alarm, OutOfService, Shelf
from offnorm.config.load import load_data_dir
from offnorm.config.settings import SEVERITIES, Machine, Signal
from offnorm.control import ask_status
from offnorm.errors import InputError, OffnormError
from offnorm.status import MachineStatus, SignalStatus, Status, UplinkStatus
from offnorm.store.buffer import LATEST, BufferReader
from offnorm.store.history import AlarmHistory
from offnorm.times import DAY, MINUTE, SECOND, parse_time
from offnorm.web.config_watch import Config, ConfigWatch
from offnorm.web.incidents import Incident, Tally, TallyRow
from offnorm.web.journal import Journal, read_journal
from offnorm.web.past import Outlines, PastAlarms
from offnorm.web.signals import Caption, captions
from offnorm.web.stored import Portion, read_portion

_TALLY_SPAN = 29 * DAY  # and today
_COMMIT_SLACK = 5 * SECOND


class MachineHealth(Struct, frozen=True, kw_only=True):
    name: str
    counts: dict[str, int] = {}  # signals by state
    problems: list[str] = []
    shelf: Shelf | None = None
    shelved_signals: dict[str, Shelf] = {}
    out_of_service: OutOfService | None = None
    advice: str | None = None


class Overview(Struct, frozen=True, kw_only=True):
    gateway: str
    now: int
    down: str | None  # why the daemon could not be asked
    health: str  # as `status` says it
    version: str | None
    config_hash: str | None
    problems: list[str]  # the daemon's
    notices: list[str]  # the page's own
    machines: list[MachineHealth]
    signals: list[SignalStatus]  # of the chosen machine
    alarms: list[Alarm]
    uplink: UplinkStatus | None
    queued_events: int
    journal: Journal
    tally: list[TallyRow]
    tally_since: int
    keep: int  # how long the buffer really holds
    storage_lag: int  # readings younger than this may not be in the buffer yet


class LiveView:
    """Opens the databases anew for each question, since the daemon may have replaced them."""

    def __init__(self, config_dir: Path) -> None:
        self._name, self._data_dir = load_data_dir(config_dir)
        self._config, self._past = ConfigWatch(config_dir, self._name), PastAlarms()
        self._tally: tuple[object, Tally] = (None, Tally())

    def overview(self, machine: str | None, journal_until: int = LATEST) -> Overview:
        status, down = self._status()
        now = time.time_ns() // 1_000_000
        config = self._config.current()
        notices = config.notices(status.config_hash if status else None)
        tally_since = now - _TALLY_SPAN
        journal, tally, alarms = Journal(), Tally(), []
        try:
            with AlarmHistory(self._data_dir) as history:
                journal = read_journal(history, journal_until)
                tally = self._count(history, tally_since, journal)
                alarms = [] if status else history.alarms(active=True)
        except (OffnormError, OSError, sqlite3.Error) as error:
            notices.append(f"The alarm history cannot be read: {error}")
        running = status.machines if status else []
        if status:
            alarms = status.alarms + [alarm for each in running for alarm in each.alarms]
        storage = config.gateway.storage
        return Overview(
            gateway=status.gateway if status else self._name,
            now=now,
            down=down,
            health=status.health if status else "down",
            version=status.version if status else None,
            config_hash=status.config_hash if status else None,
            problems=status.problems if status else [],
            notices=notices,
            machines=list(map(_health, running)) if status else self._known_machines(config),
            signals=next((each.signals for each in running if each.name == machine), []),
            alarms=sorted(alarms, key=_urgency, reverse=True),
            uplink=status.uplink if status else None,
            queued_events=status.queued_events if status else 0,
            journal=journal,
            tally=tally.rows(),
            tally_since=tally_since,
            keep=status.buffer.holds_ms if status and status.buffer else storage.keep_ms,
            storage_lag=storage.commit_every_ms + _COMMIT_SLACK,
        )

    def captions(self, machine: str) -> list[Caption]:
        config = self._config.current()
        configured = config.machine(machine)
        names = {signal.name for signal in configured.signals}
        return [
            replace(caption, former=name not in names and not config.problem)
            for name, signal in self._signals(configured).items()
            for caption in captions(signal, configured.detection)
        ]

    def find(self, text: str) -> list[str]:
        """The machines that have, or had, a signal with this in its name."""
        machines = self._config.current().gateway.machines
        names = {m.name: [s.name for s in m.signals] for m in machines}
        with suppress(OffnormError), BufferReader(self._data_dir) as buffer:
            for machine in buffer.machines():
                names.setdefault(machine, []).extend(c.name for c in buffer.columns(machine))
        return [m for m, own in names.items() if any(text.lower() in n.lower() for n in own)]

    def charts(
        self,
        machine: str,
        since: int,
        until: int,
        step: int,
        names: Sequence[str],
        cycles: bool = False,
    ) -> Portion:
        """With `cycles`, also the charts of the machine's cycles, which take longer to read."""
        configured = self._config.current().machine(machine)
        known, detection = self._signals(configured), configured.detection
        if cycles := cycles and bool(detection.cycle):
            needed = detection.cycle, detection.running.signal if detection.running else None
            names = list(dict.fromkeys([*names, *filter(None, needed)]))
        if unknown := [name for name in names if name not in known]:
            raise InputError(f'{machine} has no signal "{unknown[0]}"')
        with BufferReader(self._data_dir) as buffer:
            signals = [known[name] for name in names]
            return read_portion(
                buffer, machine, signals, since, until, step, detection if cycles else None
            )

    def losses(self, machine: str, since: int, until: int) -> list[tuple[int, int]]:
        with BufferReader(self._data_dir) as buffer:
            return buffer.losses(machine, since, until)

    def alarms(self, machine: str | None, since: int, until: int) -> Outlines:
        with AlarmHistory(self._data_dir) as history:
            found = self._past.outlines(history, machine, since, until)
        return replace(found, incidents=self._with_columns(found.incidents))

    def incident(self, alarm: str) -> Incident | None:
        with AlarmHistory(self._data_dir) as history:
            found = self._past.incident(history, alarm)
        return found and self._with_columns([found])[0]

    def _with_columns(self, incidents: list[Incident]) -> list[Incident]:
        """Readings in units that have changed since are charted under a name of their own."""
        with suppress(OffnormError), BufferReader(self._data_dir) as buffer:
            for at, incident in enumerate(incidents):
                names = buffer.names_at(incident.machine, incident.raised)
                parts = [replace(p, name=names.get(p.name, p.name)) for p in incident.parts]
                renamed = {then: now for then, now in names.items() if then != now}
                incidents[at] = replace(incident, parts=parts, charted_as=renamed)
        return incidents

    def _status(self) -> tuple[Status | None, str | None]:
        try:
            status = ask_status(self._data_dir)
        except OffnormError as error:
            return None, str(error)
        return status, None if status else "offnorm is not running on this gateway."

    def _known_machines(self, config: Config) -> list[MachineHealth]:
        names = [machine.name for machine in config.gateway.machines]
        if config.problem:
            with suppress(OffnormError), BufferReader(self._data_dir) as buffer:
                names = buffer.machines()
        return [MachineHealth(name=name) for name in names]

    def _signals(self, machine: Machine) -> dict[str, Signal]:
        signals = {signal.name: signal for signal in machine.signals}
        with suppress(OffnormError), BufferReader(self._data_dir) as buffer:
            for column in buffer.columns(machine.name):
                signals.setdefault(column.name, Signal(name=column.name, units=column.units))
        return signals

    def _count(self, history: AlarmHistory, since: int, journal: Journal) -> Tally:
        """Counted again when something has happened, and otherwise once a minute."""
        if self._tally[0] != (key := (journal.entries[:1], since // MINUTE)):
            tally = Tally()
            # From a day earlier, so that the first day is whole in any time zone.
            for alarm in history.alarms(since=since - DAY):
                tally.add(parse_time(alarm.raised), alarm.severity, alarm.kind)
            self._tally = key, tally
        return self._tally[1]


def _health(machine: MachineStatus) -> MachineHealth:
    problems = [
        f"{source.source}: {text}"
        for source in machine.sources
        for text in (source.problem, *source.warnings)
        if text
    ]
    counts: dict[str, int] = Counter(signal.state for signal in machine.signals)
    return MachineHealth(
        name=machine.name,
        counts=counts,
        problems=problems,
        shelf=machine.shelf,
        shelved_signals=machine.shelved_signals,
        out_of_service=machine.out_of_service,
        advice=machine.advice,
    )


def _urgency(alarm: Alarm) -> tuple[bool, int, str]:
    return not alarm.shelved, SEVERITIES.index(alarm.severity), alarm.raised

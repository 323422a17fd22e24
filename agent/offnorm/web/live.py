"""What the live page shows, gathered from the daemon, its two databases and the config."""

import sqlite3
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec import Struct

from offnorm.alarms.events import Alarm, Shelf
from offnorm.config.load import load_data_dir, load_gateway
from offnorm.config.settings import Gateway, Severity, Signal
from offnorm.control import ask_status
from offnorm.errors import InputError, OffnormError
from offnorm.status import MachineStatus, SignalStatus, Status, UplinkStatus
from offnorm.store.buffer import BufferReader
from offnorm.store.history import AlarmHistory
from offnorm.times import DAY, MINUTE, SECOND, parse_time
from offnorm.web.buckets import Piece
from offnorm.web.incidents import MAX_INCIDENTS, Incident, Incidents, Tally, incident_of
from offnorm.web.journal import Entry, latest_entries
from offnorm.web.signals import Caption, caption
from offnorm.web.stored import read_pieces

_TALLY_SPAN = 29 * DAY  # and today
_COMMIT_SLACK = 5 * SECOND


class MachineHealth(Struct, frozen=True, kw_only=True):
    name: str
    counts: dict[str, int] = {}  # signals by state
    problems: list[str] = []
    shelf: Shelf | None = None


class Overview(Struct, frozen=True, kw_only=True):
    gateway: str
    now: int
    down: str | None  # why the daemon could not be asked
    version: str | None
    config_hash: str | None
    problems: list[str]
    machines: list[MachineHealth]
    signals: list[SignalStatus]  # of the chosen machine
    alarms: list[Alarm]
    uplink: UplinkStatus | None
    queued_events: int
    journal: list[Entry]
    tally: list[tuple[int, Severity, int]]
    tally_since: int
    keep: int
    storage_lag: int  # readings younger than this may not be in the buffer yet


class _Config(NamedTuple):
    gateway: Gateway
    problem: str | None
    read_at: float


class LiveView:
    """Opens the databases anew for each question, since the daemon may have replaced them."""

    def __init__(self, config_dir: Path) -> None:
        self._config_dir = config_dir
        self._name, self._data_dir = load_data_dir(config_dir)
        self._config = self._read_config()
        self._running_hash: str | None = None
        self._tally: tuple[object, Tally] = (None, Tally())

    def overview(self, machine: str | None) -> Overview:
        status, down = self._status()
        now = time.time_ns() // 1_000_000
        problems = self._config_problems(status) + (status.problems if status else [])
        tally_since = now - _TALLY_SPAN
        journal, tally, alarms = [], Tally(), []
        try:
            with AlarmHistory(self._data_dir) as history:
                journal = latest_entries(history)
                tally = self._count(history, tally_since, journal)
                alarms = [] if status else history.alarms(active=True)
        except (OffnormError, OSError, sqlite3.Error) as error:
            problems.append(f"The alarm history cannot be read: {error}")
        running = status.machines if status else []
        if status:
            alarms = status.alarms + [alarm for each in running for alarm in each.alarms]
        storage = self._config.gateway.storage
        return Overview(
            gateway=status.gateway if status else self._name,
            now=now,
            down=down,
            version=status.version if status else None,
            config_hash=status.config_hash if status else None,
            problems=problems,
            machines=[_health(each) for each in running] if status else self._known_machines(),
            signals=next((each.signals for each in running if each.name == machine), []),
            alarms=sorted(alarms, key=_urgency, reverse=True),
            uplink=status.uplink if status else None,
            queued_events=status.queued_events if status else 0,
            journal=journal,
            tally=tally.rows(),
            tally_since=tally_since,
            keep=storage.keep_ms,
            storage_lag=storage.commit_every_ms + _COMMIT_SLACK,
        )

    def captions(self, machine: str) -> list[Caption]:
        return [caption(signal) for signal in self._signals(machine).values()]

    def charts(
        self, machine: str, since: int, until: int, step: int, names: Sequence[str]
    ) -> list[Piece]:
        known = self._signals(machine)
        if unknown := [name for name in names if name not in known]:
            raise InputError(f'{machine} has no signal "{unknown[0]}"')
        with BufferReader(self._data_dir) as buffer:
            return read_pieces(buffer, machine, [known[name] for name in names], since, until, step)

    def marks(self, machine: str, since: int, until: int) -> list[Incident]:
        with AlarmHistory(self._data_dir) as history:
            alarms = [a for a in history.alarms(machine, since) if parse_time(a.since) <= until]
        return [incident_of(alarm) for alarm in alarms[-MAX_INCIDENTS:]]

    def incident(self, alarm: str) -> Incident | None:
        incidents = Incidents()
        with AlarmHistory(self._data_dir) as history:
            for event in history.events(alarm=alarm):
                incidents.add(event)
            # An alarm that began on a shelf has no events, and so no evidence.
            return incidents.kept.get(alarm) or next(
                (incident_of(each) for each in history.alarms() if each.alarm == alarm), None
            )

    def _status(self) -> tuple[Status | None, str | None]:
        try:
            status = ask_status(self._data_dir)
        except OffnormError as error:
            return None, str(error)
        return status, None if status else "offnorm is not running on this gateway."

    def _read_config(self) -> _Config:
        try:
            return _Config(load_gateway(self._config_dir), None, time.monotonic())
        except InputError as error:
            first = str(error).partition("\n")[0]
            problem = f"The charts lack fixed limits, because the config does not load: {first}"
            return _Config(Gateway(name=self._name), problem, time.monotonic())

    def _config_problems(self, status: Status | None) -> list[str]:
        """Follows the daemon through a reload, and says when the files are not what it runs."""
        running = status.config_hash if status else self._running_hash
        reloaded, self._running_hash = running != self._running_hash, running
        due = reloaded or time.monotonic() > self._config.read_at + MINUTE / SECOND
        if due and running != self._config.gateway.config_hash:
            self._config = self._read_config()
        if self._config.problem:
            return [self._config.problem]
        if status and running != self._config.gateway.config_hash:
            return ["The daemon runs another config than is on disk. Charts follow the disk."]
        return []

    def _known_machines(self) -> list[MachineHealth]:
        names = [machine.name for machine in self._config.gateway.machines]
        if self._config.problem:
            with suppress(OffnormError), BufferReader(self._data_dir) as buffer:
                names = buffer.machines()
        return [MachineHealth(name=name) for name in names]

    def _signals(self, machine: str) -> dict[str, Signal]:
        for configured in self._config.gateway.machines:
            if configured.name == machine:
                return {signal.name: signal for signal in configured.signals}
        with BufferReader(self._data_dir) as buffer:
            return {c.name: Signal(name=c.name, units=c.units) for c in buffer.columns(machine)}

    def _count(self, history: AlarmHistory, since: int, journal: list[Entry]) -> Tally:
        """Counted again when something has happened, and otherwise once a minute."""
        if self._tally[0] != (key := (journal[:1], since // MINUTE)):
            tally = Tally()
            # From a day earlier, so that the first day is whole in any time zone.
            for alarm in history.alarms(since=since - DAY):
                tally.add(parse_time(alarm.raised), alarm.severity)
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
    return MachineHealth(name=machine.name, counts=counts, problems=problems, shelf=machine.shelf)


def _urgency(alarm: Alarm) -> tuple[bool, int, str]:
    return not alarm.shelved, get_args(Severity).index(alarm.severity), alarm.raised

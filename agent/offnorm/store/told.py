"""What the world outside has been told, kept apart from state.db so that it outlasts its loss.

The file is a line with the whole record, then a line for each change. Changes are not synced:
after a power cut, state.db fills in what is missing.
"""

import logging
from collections.abc import Iterable
from pathlib import Path
from threading import RLock

import msgspec
from msgspec import Struct

from offnorm.alarms.events import Event
from offnorm.store.files import Home, file_identity, replace_file
from offnorm_drivers.broker.settings import Broker

log = logging.getLogger(__name__)

FILE_NAME = "told.jsonl"
MOST_CHANGES = 2000  # before the file is written anew


class Destination(Struct, frozen=True):
    gateway: str
    broker: Broker | None  # None is standard output

    @property
    def address(self) -> tuple[str, int] | None:
        return (self.broker.host.lower(), self.broker.port) if self.broker else None

    def is_at(self, other: "Destination") -> bool:
        return (self.gateway, self.address) == (other.gateway, other.address)


class Account(Struct):
    """What one destination has heard."""

    destination: Destination | None = None
    standing: dict[str, Event] = {}  # by alarm, the raises whose clear it has not confirmed
    ending: set[str] = set()  # those among them whose clear it may have all the same
    seqs: dict[str, int] = {}  # by machine, the highest that it may have seen
    instance: str = ""  # as which it knew this gateway
    left: int = 0  # when the gateway began to report elsewhere


class Record(Struct):
    identity: str = ""  # of state.db, which had this many commits
    commits: int = 0
    loss: str | None = None  # until an alarm has said so
    current: Account = msgspec.field(default_factory=Account)
    former: list[Account] = []  # those that are still owed their clears
    farewells: int = 0


class _Change(Struct, omit_defaults=True):
    commits: int = 0
    seqs: dict[str, int] = {}
    raised: Event | None = None
    ending: str | None = None
    cleared: str | None = None


class Told:
    """Hold `lock` while using `record`, and `save` after changing it."""

    def __init__(self, data_dir: Path, lock: RLock) -> None:
        self.lock, self.record = lock, Record()
        self._path, self._home = data_dir / FILE_NAME, Home(data_dir)
        self._file: int | None = None  # None while the file is not known to match the record
        self._changes = 0
        try:
            with self._path.open("rb") as lines:
                self.record = msgspec.json.decode(next(lines, b""), type=Record, dec_hook=_path)
                for line in lines:
                    self._apply(msgspec.json.decode(line, type=_Change))
        except (OSError, ValueError) as error:  # a power cut may leave half a line
            log.debug("%s: %s", self._path, error)

    def committed(self, commits: int, events: Iterable[Event]) -> None:
        self._note(_Change(commits, {event.machine: event.seq for event in events}))

    def raising(self, event: Event) -> None:
        self._note(_Change(raised=event))

    def ending(self, alarm: str) -> None:
        self._note(_Change(ending=alarm))

    def cleared(self, alarm: str) -> None:
        self._note(_Change(cleared=alarm))

    def loss_reported(self) -> None:
        if self.record.loss:
            self.record.loss = None
            self.save()

    def save(self, folder: Path | None = None) -> None:
        """Into `folder`, if that is given, in place of its own."""
        path = folder / FILE_NAME if folder else self._path
        with self.lock:
            self._file, self._changes = None, 0
            if not folder and self._home.is_gone():
                return
            try:
                replace_file(path, msgspec.json.encode(self.record, enc_hook=str) + b"\n")
                self._file = file_identity(path)
            except OSError as error:
                log.debug("cannot write %s: %s", path, error)

    def relocate(self, folder: Path) -> None:
        self._path, self._home = folder / FILE_NAME, Home(folder)
        self.save()

    def mend(self) -> None:
        """Writes the file again if it is gone, long, or has missed a change."""
        with self.lock:
            if not self._is_kept() or self._changes > MOST_CHANGES:
                self.save()

    def _is_kept(self) -> bool:
        return self._file is not None and file_identity(self._path) == self._file

    def _note(self, change: _Change) -> None:
        with self.lock:
            self._apply(change)
            self._changes += 1
            try:
                if self._is_kept():
                    with self._path.open("ab") as file:
                        file.write(msgspec.json.encode(change) + b"\n")
            except OSError:
                self._file = None

    def _apply(self, change: _Change) -> None:
        account = self.record.current
        self.record.commits = change.commits or self.record.commits
        for machine, seq in change.seqs.items():
            account.seqs[machine] = max(seq, account.seqs.get(machine, 0))
        if change.raised:
            account.standing[change.raised.alarm] = change.raised
        if change.ending:
            account.ending.add(change.ending)
        if change.cleared:
            account.ending.discard(change.cleared)
            account.standing.pop(change.cleared, None)


def _path(_kind: type, text: str) -> Path:
    return Path(text)

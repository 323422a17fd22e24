"""Opening, versioning and setting aside SQLite files."""

import sqlite3
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from typing import Literal

from offnorm.errors import InputError, OffnormError
from offnorm.store.connection import Database

# A file's schema version is the number of these that have run on it. Only ever append to a list.
Migration = Callable[[Database], None]

OLDEST_SQLITE = (3, 27)  # for VACUUM INTO

_HEADER = b"SQLite format 3\0"
_PRIMARY_CODE = 0xFF
_DAMAGED = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN}


def require_sqlite() -> None:
    if sqlite3.sqlite_version_info < OLDEST_SQLITE:
        raise InputError(
            f"offnorm needs SQLite {'.'.join(map(str, OLDEST_SQLITE))} or newer, and this Python "
            f"has {sqlite3.sqlite_version}; upgrade the system's SQLite, or use another Python."
        )


def is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE in _DAMAGED


def may_be_no_room(error: sqlite3.Error) -> bool:
    """A full disk shows as an I/O error where it stops SQLite from growing its shared index."""
    return getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE in _NO_ROOM


def pragma(db: Database, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def open_for_writing(
    path: Path, migrations: Sequence[Migration], synchronous: Literal["FULL", "NORMAL"]
) -> Database:
    require_sqlite()
    with ExitStack() as on_failure:
        db = Database(sqlite3.connect(path, check_same_thread=False))
        on_failure.callback(db.close)
        version = _version(db, path, migrations)
        if version == 0:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # has no effect once in WAL mode
        db.execute("PRAGMA journal_mode = WAL").fetchall()
        db.execute(f"PRAGMA synchronous = {synchronous}")
        db.execute("PRAGMA secure_delete = OFF").fetchall()  # Debian's default rewrites freed pages
        db.execute("PRAGMA cache_size = -128")
        for number, migrate in enumerate(migrations[version:], version + 1):
            with db.atomic():
                migrate(db)
                db.execute(f"PRAGMA user_version = {number}")
        on_failure.pop_all()
    return db


def open_for_reading(path: Path, migrations: Sequence[Migration]) -> Database:
    try:
        path.stat()  # exists() takes a denial for absence from Python 3.14 on
    except (FileNotFoundError, NotADirectoryError):
        raise OffnormError(f"{path} does not exist yet; `offnorm run` creates it.") from None
    with ExitStack() as on_failure:
        try:
            connection = _connect_read_only(path)
            on_failure.callback(connection.close)
            db = Database(connection)
            version = _version(db, path, migrations)
        except sqlite3.Error as error:
            hint = "" if is_damage(error) else "; run this as root or in the service's group"
            raise OffnormError(f"{path}: {error}{hint}") from None
        if version < len(migrations):
            raise OffnormError(f"{path} is not ready; `offnorm run` brings it up to date.")
        on_failure.pop_all()
    return db


def close_for_readers(db: Database, path: Path) -> None:
    """Close, leaving the emptied log in place: someone who may only read cannot create it."""
    with ExitStack() as stack, suppress(sqlite3.Error):
        # The last connection to close deletes the log, unless it is read-only.
        stack.callback(db.close)
        db.execute("PRAGMA busy_timeout = 500").fetchall()
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        reader = stack.enter_context(closing(_connect_read_only(path)))
        reader.execute("PRAGMA user_version").fetchall()
        db.close()


def is_foreign(path: Path) -> bool:
    """Whether something else has taken the file's place. SQLite would lay its log over it."""
    if not path.exists():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADER)) != _HEADER


def set_aside(path: Path) -> Path:
    """Rename a damaged file, with its log, so that someone can still look into it."""
    names = (path.with_name(f"{path.name}.damaged-{number}") for number in count(1))
    aside = next(name for name in names if not name.exists())
    for suffix in ("-wal", "-shm", ""):
        if (part := Path(f"{path}{suffix}")).exists():
            part.rename(f"{aside}{suffix}")
    return aside


def _connect_read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _version(db: Database, path: Path, migrations: Sequence[Migration]) -> int:
    version = pragma(db, "user_version")
    if version > len(migrations):
        raise InputError(
            f"{path} was written by a newer offnorm (format {version}; this one reads up to "
            f"{len(migrations)}). It is untouched: install the newer version, or move it away."
        )
    return version

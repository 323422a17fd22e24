"""The spans of which readings.db has lost a machine's readings, so that they are told from silence.

The table is no part of the file's format: 0.1.0 ignores it, and a file without it is read.
"""

from offnorm.store.connection import Database

Span = tuple[int, int]

_TABLE = "losses"
# `after` is the last of the machine's chunks that is kept before the span, or 0.
_CREATE = (
    f"CREATE TABLE {_TABLE} (machine TEXT, after INTEGER, first INTEGER, last INTEGER,"
    " PRIMARY KEY (machine, after)) WITHOUT ROWID"
)
_UNTOLD = ""  # in place of a machine: chunks went before there was a table to note them in


def begin_noting(db: Database, last_chunk: int) -> None:
    if not db.has_table(_TABLE):
        db.execute(_CREATE)
        if _lacks_its_start(db, last_chunk):
            db.execute(f"INSERT INTO {_TABLE} VALUES (?, 0, NULL, NULL)", [_UNTOLD])


def note_loss(db: Database, machine: str, after: int, through: int, span: Span) -> None:
    """The machine has no chunk left from `after` through `through`, so those spans become one."""
    own, chunks = (
        f"FROM {_TABLE} WHERE machine = ? AND after BETWEEN ? AND ?",
        [machine, after, through],
    )
    first, last = span
    for follows, start, end in db.execute(f"SELECT after, first, last {own}", chunks).fetchall():
        # An earlier span has no say in the end: it may be from a clock that ran years ahead.
        first, last = min(first, start), max(last, end) if follows == through else last
    db.execute(f"DELETE {own}", chunks)
    db.execute(f"INSERT INTO {_TABLE} VALUES (?, ?, ?, ?)", [machine, after, first, last])


def losses(db: Database, machine: str, since: int, until: int) -> list[Span]:
    """Those that reach into a span, in order."""
    spans, untold = [], _lacks_its_start(db, 0)
    if db.has_table(_TABLE):
        query = f"SELECT first, last FROM {_TABLE} WHERE machine = ?"
        spans = db.execute(query, [machine]).fetchall()
        untold = bool(db.execute(query, [_UNTOLD]).fetchall())
    if untold:
        oldest = db.execute("SELECT first FROM chunks ORDER BY id LIMIT 1").fetchone()
        spans.append((since, oldest[0] if oldest else until))
    return sorted((first, last) for first, last in spans if first < until and last > since)


def _lacks_its_start(db: Database, last_chunk: int) -> bool:
    (oldest,) = db.execute("SELECT min(id) FROM chunks").fetchone()
    return bool((oldest or last_chunk + 1) > 1)

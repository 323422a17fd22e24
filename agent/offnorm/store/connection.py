"""The little that the daemon needs around sqlite3. sqlite-utils would cost it 1.7 MiB."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

Parameters = Sequence[object] | Mapping[str, object]


class Database:
    """A statement outside `atomic` is committed at once."""

    def __init__(self, conn: sqlite3.Connection) -> None:
        conn.isolation_level = None
        self.conn = conn

    def close(self) -> None:
        self.conn.close()

    def execute(self, statement: str, parameters: Parameters = ()) -> sqlite3.Cursor:
        return self.conn.execute(statement, parameters)

    @contextmanager
    def atomic(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self.conn.in_transaction:  # some errors, such as a full disk, roll back on their own
                self.execute("ROLLBACK")

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?"
        return bool(self.execute(query, [name]).fetchall())

    # These two word the schema as 0.1.0 did, since the file keeps that text.
    def create_table(self, name: str, columns: Mapping[str, str]) -> None:
        lines = ",\n".join(f'   "{column}" {kind}' for column, kind in columns.items())
        self.execute(f'CREATE TABLE "{name}" (\n{lines}\n)')

    def create_index(self, table: str, *columns: str, unique: bool = False) -> None:
        name, listed = "_".join(("idx", table, *columns)), '", "'.join(columns)
        kind = "UNIQUE INDEX" if unique else "INDEX"
        self.execute(f'CREATE {kind} "{name}"\n    ON "{table}" ("{listed}")')

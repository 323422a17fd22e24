import sqlite3
from contextlib import closing

import pytest

from offnorm.store.connection import Database


@pytest.fixture
def db(tmp_path):
    with closing(Database(sqlite3.connect(tmp_path / "test.db"))) as db:
        db.create_table("numbers", {"number": "INTEGER PRIMARY KEY"})
        yield db


def committed(folder):
    with closing(sqlite3.connect(folder / "test.db")) as other:
        return [number for (number,) in other.execute("SELECT number FROM numbers")]


def test_a_statement_is_committed_at_once_or_with_its_transaction(db, tmp_path):
    db.execute("INSERT INTO numbers VALUES (1)")
    with db.atomic():
        db.execute("INSERT INTO numbers VALUES (2)")
        assert committed(tmp_path) == [1]
    assert committed(tmp_path) == [1, 2]


@pytest.mark.parametrize("insert", ["INSERT", "INSERT OR ROLLBACK"])
def test_a_failed_transaction_gives_its_own_error_and_leaves_nothing(db, tmp_path, insert):
    def write_twice():
        with db.atomic():
            db.execute("INSERT INTO numbers VALUES (1)")
            db.execute(f"{insert} INTO numbers VALUES (1)")

    with pytest.raises(sqlite3.IntegrityError):
        write_twice()
    db.execute("INSERT INTO numbers VALUES (2)")
    assert committed(tmp_path) == [2]


def test_a_transaction_whose_commit_fails_is_rolled_back(db, tmp_path):
    db.execute("PRAGMA busy_timeout = 0")
    with closing(sqlite3.connect(tmp_path / "test.db")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM numbers")
        with pytest.raises(sqlite3.OperationalError, match="locked"), db.atomic():
            db.execute("INSERT INTO numbers VALUES (1)")
    db.execute("INSERT INTO numbers VALUES (2)")
    assert committed(tmp_path) == [2]

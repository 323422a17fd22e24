"""The tables of state.db. Bodies are the JSON of the structs in `offnorm.alarms`."""

import secrets

from offnorm.store.connection import Database
from offnorm.store.database import Migration

FILE_NAME = "state.db"
WATCHING_SINCE, RESTORED = "watching_since", "restored"  # facts


def _create(db: Database) -> None:
    by_machine, by_row = {"machine": "TEXT PRIMARY KEY"}, {"row": "INTEGER PRIMARY KEY"}
    db.create_table("facts", {"name": "TEXT PRIMARY KEY", "value": "TEXT"})
    db.create_table("ledgers", {**by_machine, "body": "BLOB"})
    baselines = {"through": "INTEGER", "body": "BLOB", "detector": "BLOB"}
    db.create_table("baselines", by_machine | baselines)
    events = {"machine": "TEXT", "alarm": "TEXT", "time": "INTEGER"}
    db.create_table("events", {**by_row, **events, "body": "BLOB"})
    alarms = {"alarm": "TEXT", "machine": "TEXT", "raised": "INTEGER", "cleared": "INTEGER"}
    db.create_table("alarms", {**by_row, **alarms, "body": "BLOB"})
    db.create_index("alarms", "alarm", unique=True)
    orders = {"id": "TEXT", "machine": "TEXT", "time": "INTEGER"}
    db.create_table("orders", {**by_row, **orders, "body": "BLOB"})
    db.create_index("orders", "id", unique=True)
    # AUTOINCREMENT, because the uplink keeps its place by row even after the queue has emptied.
    db.execute(
        "CREATE TABLE outbox (row INTEGER PRIMARY KEY AUTOINCREMENT,"
        " machine TEXT, alarm TEXT, event TEXT, body BLOB)"
    )
    db.create_index("outbox", "machine", "row")
    db.execute(
        "INSERT INTO facts VALUES ('identity', ?), ('events_lost', '0')", [secrets.token_hex(8)]
    )


MIGRATIONS: list[Migration] = [_create]

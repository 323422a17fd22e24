"""The tables of state.db. Bodies are the JSON of the structs in `offnorm.alarms`."""

import secrets

from sqlite_utils import Database

from offnorm.store.database import Migration

FILE_NAME = "state.db"
WATCHING_SINCE, RESTORED = "watching_since", "restored"  # facts


def _create(db: Database) -> None:
    db.create_table("facts", {"name": str, "value": str}, pk="name")
    db.create_table("ledgers", {"machine": str, "body": bytes}, pk="machine")
    db.create_table(
        "baselines",
        {"machine": str, "through": int, "body": bytes, "detector": bytes},
        pk="machine",
    )
    db.create_table(
        "events", {"row": int, "machine": str, "alarm": str, "time": int, "body": bytes}, pk="row"
    )
    alarms = {"row": int, "alarm": str, "machine": str, "raised": int, "cleared": int}
    db.create_table("alarms", {**alarms, "body": bytes}, pk="row").create_index(
        ["alarm"], unique=True
    )
    orders = {"row": int, "id": str, "machine": str, "time": int, "body": bytes}
    db.create_table("orders", orders, pk="row").create_index(["id"], unique=True)
    # AUTOINCREMENT, because the uplink keeps its place by row even after the queue has emptied.
    db.execute(
        "CREATE TABLE outbox (row INTEGER PRIMARY KEY AUTOINCREMENT,"
        " machine TEXT, alarm TEXT, event TEXT, body BLOB)"
    )
    db.table("outbox").create_index(["machine", "row"])
    db.table("facts").insert_all(
        [{"name": "identity", "value": secrets.token_hex(8)}, {"name": "events_lost", "value": "0"}]
    )


MIGRATIONS: list[Migration] = [_create]

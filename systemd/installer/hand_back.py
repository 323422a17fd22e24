"""Brings a state.db from before an upgrade up to date with the alarms of the failed version.

Baselines and the books of alarms stay in the earlier version's own form. It cannot judge what the
later one raised, so those alarms are withdrawn, and it raises them again where they still hold.
"""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

Json = dict[str, Any]

_MESSAGE = "Withdrawn because an upgrade was rolled back. It is raised again if it still holds."
_IN_AN_EVENT = ("alarm", "machine", "kind", "severity", "action", "since", "signals")
_NEW_KINDS = ("code", "out_of_service")  # 0.1.0 can send these on, but not list them


def hand_back(earlier: Path, later: Path, has_uplink: bool) -> None:
    with closing(sqlite3.connect(earlier)) as db, db:
        db.create_function("is_listable", 1, lambda body: _is_listable(json.loads(body)))
        db.execute("ATTACH ? AS later", [str(later)])
        # Otherwise the later version began afresh, and neither sent nor cleared anything earlier.
        [(went_on,)] = db.execute(
            "SELECT count(*) FROM main.facts JOIN later.facts USING (name, value)"
            " WHERE name = 'identity'"
        )
        db.execute("DELETE FROM main.outbox WHERE ?", [went_on])
        db.execute(
            "INSERT INTO main.outbox (machine, alarm, event, body)"
            " SELECT machine, alarm, event, body FROM later.outbox ORDER BY row"
        )
        db.execute(
            "INSERT INTO main.events (machine, alarm, time, body)"
            " SELECT machine, alarm, time, body FROM later.events WHERE is_listable(body)"
            " AND body NOT IN (SELECT body FROM main.events) ORDER BY row"
        )
        db.execute(
            "INSERT INTO main.alarms (alarm, machine, raised, cleared, body)"
            " SELECT alarm, machine, raised, cleared, body FROM later.alarms"
            " WHERE is_listable(body)"
            " ON CONFLICT (alarm) DO UPDATE SET cleared = excluded.cleared, body = excluded.body"
            " WHERE excluded.cleared IS NOT NULL"
        )
        ledgers = _ledgers(db, "main")
        for machine, theirs in _ledgers(db, "later").items():
            ledger = ledgers.get(machine) or {"machine": machine, "gateway": theirs["gateway"]}
            for booking in _update(ledger, theirs, went_on):
                _withdraw(db, ledger, booking, has_uplink)
            db.execute("REPLACE INTO main.ledgers VALUES (?, ?)", [machine, _encode(ledger)])


def _update(ledger: Json, theirs: Json, went_on: bool) -> list[Json]:
    """Returns the bookings of the alarms that stand only in `theirs`."""
    for count in ("seq", "incidents"):
        ledger[count] = max(ledger.get(count, 0), theirs[count])
    standing = {booking["alarm"]["alarm"]: booking for booking in theirs["active"].values()}
    for slot, booking in list(ledger.get("active", {}).items()):
        if same := standing.pop(booking["alarm"]["alarm"], None):
            booking["announced"] = same["announced"]
        elif went_on:
            del ledger["active"][slot]
    if went_on:
        waiting = theirs["unacknowledged"].items()
        ledger["unacknowledged"] = {key: b for key, b in waiting if _is_listable(b["alarm"])}
    return list(standing.values())


def _withdraw(db: sqlite3.Connection, ledger: Json, booking: Json, has_uplink: bool) -> None:
    alarm, now = booking["alarm"], datetime.now(UTC)
    time, ms = now.isoformat(timespec="milliseconds").replace("+00:00", "Z"), now.timestamp() * 1000
    db.execute(
        "UPDATE main.alarms SET cleared = ?, body = ? WHERE alarm = ?",
        [int(ms), _encode(alarm | {"cleared": time}), alarm["alarm"]],
    )
    if not booking["announced"]:
        return
    ledger["seq"] += 1
    event = {key: alarm[key] for key in _IN_AN_EVENT}
    event |= {"schema": 1, "id": f"{alarm['alarm']}-rolled-back", "seq": ledger["seq"]}
    event |= {"event": "cleared", "gateway": ledger["gateway"], "message": _MESSAGE, "time": time}
    event |= {"evidence": {}, "by": None, "reason": None}
    body, place = _encode(event), (alarm["machine"], alarm["alarm"])
    if _is_listable(alarm):
        db.execute("INSERT INTO main.events VALUES (NULL, ?, ?, ?, ?)", [*place, int(ms), body])
    if has_uplink:
        db.execute("INSERT INTO main.outbox VALUES (NULL, ?, ?, 'cleared', ?)", [*place, body])


def _ledgers(db: sqlite3.Connection, schema: str) -> dict[str, Json]:
    rows = db.execute(f"SELECT machine, body FROM {schema}.ledgers")
    return {machine: json.loads(body) for machine, body in rows}


def _is_listable(record: Json) -> bool:
    return record["kind"] not in _NEW_KINDS


def _encode(record: Json) -> bytes:
    return json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode()

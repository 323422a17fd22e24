import json
import sqlite3

import pytest
from msgspec.structs import replace

from offnorm.config.settings import Limits
from offnorm.errors import InputError
from offnorm.store import state
from offnorm.store.history import AlarmHistory
from offnorm.store.state import Checkpoint, StateStore
from tests.alarms.rig import Rig, machine, signal


def incidents(count):
    rig = Rig(machine(signal(limits=Limits(high=1), detect=False)))
    rig.feed(([2] * 3 + [0] * 3) * count)
    return rig.events


def queued(store):
    return [json.loads(row.payload) for row in store.outbox.waiting("m", 0, 10_000)]


def test_events_stay_queued_until_delivered_and_rows_are_never_reused(tmp_path):
    first, second = incidents(1)
    StateStore(tmp_path).commit(events=[first])
    store = StateStore(tmp_path)
    (row,) = store.outbox.waiting("m", 0, 10)
    assert json.loads(row.payload)["id"] == first.id
    store.outbox.delivered([row])
    assert (len(StateStore(tmp_path).outbox), store.outbox.machines()) == (0, [])
    store.commit(events=[second])
    assert len(store.outbox.waiting("m", row.row, 10)) == 1


def test_a_commit_that_fails_part_way_leaves_nothing(tmp_path):
    store = StateStore(tmp_path)
    with pytest.raises(sqlite3.Error):
        store.commit(events=incidents(1), checkpoints=[("m", Checkpoint(1, object(), b""))])
    assert len(store.outbox) == 0
    assert AlarmHistory(tmp_path).events() == []


def test_a_full_outbox_drops_whole_old_incidents_and_counts_them(tmp_path):
    events = incidents(400)[:-1]
    store = StateStore(tmp_path, outbox_capacity=500)
    store.commit(events=events[:25])
    store.outbox.waiting("m", 0, 15)
    for at in range(25, len(events), 25):
        store.commit(events=events[at : at + 25])
    kept = queued(store)
    assert 480 < len(kept) <= 500
    assert StateStore(tmp_path).events_lost == len(events) - len(kept)
    assert [e["id"] for e in kept[:16]] == [e.id for e in events[:16]]
    assert kept[-1]["id"] == events[-1].id
    raised, cleared = (
        [e["alarm"] for e in kept if e["event"] == name] for name in ("raised", "cleared")
    )
    assert raised[:-1] == cleared


def test_the_cap_holds_with_many_machines_and_spares_the_clear_of_what_was_sent(tmp_path):
    raised, cleared = incidents(1)

    def of_all(event, round_):
        return [replace(event, machine=f"m{n}", alarm=f"{n}-{round_}") for n in range(500)]

    store = StateStore(tmp_path, outbox_capacity=2000)
    store.mend()
    store.commit(events=of_all(raised, "sent"))
    store.outbox.sending(*store.outbox.waiting("m0", 0, 1))
    store = StateStore(tmp_path, outbox_capacity=2000)
    store.commit(events=of_all(cleared, "sent"))
    for round_ in range(10):
        store.commit(events=of_all(raised, round_) + of_all(cleared, round_))
        assert len(store.outbox) == len(store.outbox.events()) <= 2000
    assert [queued.alarm for queued in store.outbox.waiting("m0", 0, 2)] == ["0-sent"] * 2
    assert store.events_lost == 11_000 - len(store.outbox)


def test_history_is_bounded_without_touching_the_outbox(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "HISTORY_ROWS", 5)
    events, store = incidents(10), StateStore(tmp_path)
    store.commit(events=events)
    assert [event.id for event in AlarmHistory(tmp_path).events()] == [e.id for e in events[-5:]]
    assert len(store.outbox) == 20


@pytest.mark.parametrize("offset", [0, 3 * 4096])
def test_a_damaged_file_is_set_aside_not_deleted(tmp_path, offset):
    store = StateStore(tmp_path)
    store.commit(events=incidents(3))
    store.close()
    with (tmp_path / "state.db").open("r+b") as file:
        file.seek(offset)
        file.write(b"plain text " * 2000)
    reopened = StateStore(tmp_path)
    assert b"plain text" in reopened.set_aside_as.read_bytes()
    assert (len(reopened.outbox), reopened.identity == store.identity) == (0, False)


def test_a_newer_format_is_refused_untouched(tmp_path):
    StateStore(tmp_path).close()
    path = tmp_path / "state.db"
    sqlite3.connect(path).execute("PRAGMA user_version = 99").connection.close()
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"state\.db was written by a newer offnorm"):
        StateStore(tmp_path)
    assert path.read_bytes() == before


def test_closing_leaves_what_a_reader_without_write_access_needs(tmp_path):
    store = StateStore(tmp_path)
    store.commit(events=incidents(1))
    store.close()
    assert (tmp_path / "state.db-wal").stat().st_size == 0
    assert (tmp_path / "state.db-shm").exists()
    assert len(AlarmHistory(tmp_path).events()) == 2


@pytest.mark.parametrize("pattern", ["state.db", "state.db-wal", "state.db-shm", "*"])
@pytest.mark.parametrize("ending", ["stop", "kill after a commit"])
def test_a_file_deleted_under_the_daemon_is_written_again_whole(tmp_path, pattern, ending):
    events, store = incidents(2), StateStore(tmp_path)
    store.commit(events=events[:2])
    for file in list(tmp_path.glob(pattern)):
        file.unlink()
    if ending == "stop":
        store.close()
    else:
        store.commit(events=events[2:])
    assert StateStore(tmp_path).outbox.events() == events[: 2 if ending == "stop" else 4]
    assert not list(tmp_path.glob("*damaged*"))

"""A failed version that has also lost or ruined state.db must not take the earlier one with it."""

import sqlite3
from contextlib import closing

import pytest

from installer.hand_back import hand_back
from offnorm.store.state import StateStore
from tests.store.test_squaring import HIGH, Runs


def queue_and_alarms(folder):
    with closing(StateStore(folder)) as state:
        active = [b.alarm for ledger in state.ledgers().values() for b in ledger.active.values()]
        return state.outbox.events(), active


def raise_an_alarm(folder):
    """And leave its event in the queue."""
    runs = Runs(folder)
    runs.run(HIGH)
    with closing(StateStore(folder)) as state:
        state.outbox.put_again(runs.events(), first=False)


@pytest.fixture
def earlier(tmp_path):
    (folder := tmp_path / "earlier").mkdir()
    raise_an_alarm(folder)
    return folder


def test_one_that_began_afresh_has_delivered_and_cleared_nothing(earlier, tmp_path):
    raise_an_alarm(tmp_path)
    [queued], standing = queue_and_alarms(earlier)
    hand_back(earlier / "state.db", tmp_path / "state.db", has_uplink=True)
    (first, raised, withdrawn), still_standing = queue_and_alarms(earlier)
    assert (first, still_standing) == (queued, standing)
    assert (raised.event, withdrawn.event, withdrawn.alarm) == ("raised", "cleared", raised.alarm)


def test_one_that_cannot_be_read_to_the_end_changes_nothing(earlier, tmp_path):
    before, later = queue_and_alarms(earlier), tmp_path / "state.db"
    with closing(sqlite3.connect(earlier / "state.db")) as db:
        db.execute("VACUUM INTO ?", [str(later)])
    with closing(sqlite3.connect(later)) as db:
        db.executescript("DELETE FROM outbox; DROP TABLE ledgers")
    with pytest.raises(sqlite3.Error):
        hand_back(earlier / "state.db", later, has_uplink=True)
    assert queue_and_alarms(earlier) == before

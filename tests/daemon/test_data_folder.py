"""When the daemon leaves a stand-in for its own folder."""

import shutil
import sqlite3
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from offnorm import control
from offnorm.daemon.data_folder import DataFolder
from offnorm.store.state import StateStore


@pytest.mark.parametrize(
    ("at_the_try", "just_after", "later", "returns"),
    [
        pytest.param(0, 0, 0.01, False, id="still full"),
        pytest.param(0, 0, 9, True, id="freed later"),
        pytest.param(0, 9, 9, True, id="freed as the try fails"),
        pytest.param(0.2, 0.2, 9, True, id="it took more room than its files"),
        pytest.param(9, 9, 9.01, False, id="not for want of room"),
    ],
)
def test_a_return_that_failed_is_tried_again_once_there_is_more_room(
    tmp_path, monkeypatch, at_the_try, just_after, later, returns
):
    def fail(*_):
        disk.free = just_after * 2**20
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(control, "_IN_MEMORY", [tmp_path])
    (stand_in := control.stand_in_places(tmp_path / "data")[0]).mkdir(mode=0o750)
    disk = SimpleNamespace(free=at_the_try * 2**20, total=0)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    StateStore(stand_in).close()
    monkeypatch.setattr(StateStore, "copy_to", fail)
    with ExitStack() as cleanup:
        folder = DataFolder(tmp_path / "data", cleanup)
        disk.free = later * 2**20
        assert (folder.path, folder.outlived()) == (stand_in, returns)

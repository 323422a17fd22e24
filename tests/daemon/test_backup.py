import gzip
import random
import sqlite3
import stat
import tarfile
import zlib
from contextlib import closing, suppress

import numpy as np
import pytest

from offnorm.alarms.events import MachineState
from offnorm.alarms.orders import Order
from offnorm.backup import make
from offnorm.backup.make import make_backup
from offnorm.backup.restore import restore_backup
from offnorm.config.load import load_gateway
from offnorm.daemon.recorder import Recorder
from offnorm.errors import InputError
from offnorm_drivers.block import Block
from tests.alarms.rig import START, noise
from tests.config.folders import PLC, ConfigFolder
from tests.support.certificates import Authority
from tests.support.clock import VirtualClock
from tests.support.daemon import offnorm

UPLINK = """data_dir = "data"
[uplink]
url = "mqtts://scada.example"
username = "hall-a"
password_file = "secrets/uplink"
"""


def watch(config, values, start=START):
    """The recorder, still open, and its events."""
    gateway, clock, events = load_gateway(config), VirtualClock(start), []
    gateway.data_dir.mkdir(exist_ok=True)
    recorder = Recorder(gateway, clock)
    for value in values:
        clock.time += 1000
        recorder.ingest(Block.from_rows("pump-1", np.array([clock.time]), np.array([[value]])))
        recorder.advance()
        recorder.work()
        events += recorder.commit_alarms().events
    recorder.commit_alarms(final=True)
    return recorder, events


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = ConfigFolder(tmp_path_factory.mktemp("old"))
    authority = Authority(folder.path / "tls")
    own = authority.issue("hall-a")
    folder.write("tls/both.pem", own.cert_file.read_bytes() + own.key_file.read_bytes())
    folder.write("secrets/uplink", "hunter2").write("notes.txt", "hunter2")
    ca_file = authority.ca_file.relative_to(folder.path)
    folder.gateway(f'{UPLINK}ca_file = "{ca_file}"\ncert_file = "tls/both.pem"')
    folder.write("templates/pump.toml", "[signals.t]\naddress = 0\nlow = 60")
    folder.machine(f'template = "pump"\n{PLC}[detection]\nlearn = "5m"')
    recorder, _ = watch(folder.path, noise(400))
    with closing(recorder):
        make_backup(folder.path, folder.path / "backup", False, START)
    return folder.path


def test_a_replacement_watches_at_once_and_uses_no_id_again(old, tmp_path):
    done = restore_backup(old / "backup", tmp_path, False, START)
    assert done.missing == [tmp_path / "secrets/uplink", tmp_path / "tls/both.pem"]
    for file in done.missing:
        file.parent.mkdir(exist_ok=True)
        file.touch()
    assert load_gateway(tmp_path).config_hash == load_gateway(old).config_hash
    recorder, events = watch(tmp_path, [*noise(20), *noise(100, 90)], START + 500_000)
    recorder.close()
    assert [(e.kind, e.event) for e in events[:2]] == [("limit", "cleared"), ("anomaly", "raised")]
    assert min(event.seq for event in events) > 1_000_000


@pytest.mark.parametrize(("seq", "withdrawn"), [(1, False), (2, True)])
def test_an_alarm_that_ended_after_the_backup_is_withdrawn(old, tmp_path, seq, withdrawn):
    make_backup(old, tmp_path / "all", True, START)
    assert restore_backup(tmp_path / "all", tmp_path, False, START).missing == []
    recorder, _ = watch(tmp_path, [])
    with closing(recorder):
        held = MachineState(gateway="hall-a", machine="pump-1", seq=seq, alarms=())
        assert recorder.engine.books["pump-1"].withdraw_ended(held, START) == withdrawn


def test_a_backup_is_private_and_holds_no_secret(old):
    assert stat.S_IMODE((old / "backup").stat().st_mode) == 0o600
    content = gzip.decompress((old / "backup").read_bytes())
    assert b"BEGIN CERTIFICATE" in content
    assert b"hunter2" not in content
    assert b"PRIVATE KEY" not in content


def test_secrets_that_are_asked_for_come_back_unreadable_to_others(old, tmp_path):
    assert make_backup(old, tmp_path / "backup", True, START).left_out == []
    assert restore_backup(tmp_path / "backup", tmp_path / "new", False, START).missing == []
    files = [file for file in (tmp_path / "new").rglob("*") if file.is_file()]
    assert any(b"hunter2" in file.read_bytes() for file in files)
    assert not any(file.stat().st_mode & stat.S_IRWXO for file in files)


def test_it_replaces_only_an_earlier_backup(old):
    with pytest.raises(InputError, match="not an earlier backup"):
        make_backup(old, old / "gateway.toml", False, START)


def test_any_damage_is_refused_with_nothing_changed(old, tmp_path):
    whole, chance = (old / "backup").read_bytes(), random.Random(0)
    for at in [*chance.sample(range(30, len(whole) - 10), 25), len(whole) - 5]:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :]):
            with suppress(OSError, EOFError, zlib.error):
                if gzip.decompress(damaged) == gzip.decompress(whole):
                    continue  # another way of writing the same run of zeros
            (tmp_path / "damaged").write_bytes(damaged)
            with pytest.raises(InputError, match="damaged"):
                restore_backup(tmp_path / "damaged", tmp_path / "new", False, START)
    assert not (tmp_path / "new").exists()


def test_a_newer_version_is_refused(old, tmp_path, monkeypatch):
    monkeypatch.setattr(make, "VERSION", "99.0.0")
    make_backup(old, tmp_path / "newer", False, START)
    with pytest.raises(InputError, match=r"newer offnorm \(99.0.0"):
        restore_backup(tmp_path / "newer", tmp_path / "new", False, START)


def test_a_newer_state_is_refused(old, tmp_path):
    with tarfile.open(old / "backup") as source, tarfile.open(tmp_path / "newer", "w:gz") as newer:
        source.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
        source.extractall(tmp_path / "files")
        with closing(sqlite3.connect(tmp_path / "files/state.db")) as db:
            db.execute("PRAGMA user_version = 99")
        for name in source.getnames():
            newer.add(tmp_path / "files" / name, name)
    with pytest.raises(InputError, match="newer offnorm"):
        restore_backup(tmp_path / "newer", tmp_path / "new", False, START)
    assert not (tmp_path / "new").exists()


def test_what_is_there_is_set_aside_and_its_data_folder_is_kept(old, tmp_path):
    folder = ConfigFolder(tmp_path).gateway("data_dir = 'disk'").machine(PLC, "starter")
    first = restore_backup(old / "backup", folder.path, False, START)
    assert first.data_dir == tmp_path / "disk"
    assert (first.set_aside[0] / "machines/starter.toml").exists()
    assert [path.name for path in (tmp_path / "machines").iterdir()] == ["pump-1.toml"]
    with pytest.raises(InputError, match="--replace"):
        restore_backup(old / "backup", folder.path, False, START)
    restore_backup(old / "backup", folder.path, True, START)
    assert (tmp_path / "disk/before-restore-1/state.db").exists()


def test_restore_names_the_machines_that_it_leaves_out_of_service(tmp_path):
    folder = ConfigFolder(tmp_path / "old").gateway('data_dir = "data"')
    folder.machine(f"{PLC}[signals.t]\naddress = 0")
    recorder, _ = watch(folder.path, [1])
    with closing(recorder):
        recorder.command(Order(id="1", action="out-of-service", machine="pump-1", by="ana"))
        recorder.commit_alarms()
        make_backup(folder.path, tmp_path / "backup", False, START)
    said = offnorm("restore", tmp_path / "backup", "--config", tmp_path / "new").stdout
    assert "give `offnorm in-service pump-1`" in said

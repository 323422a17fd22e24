"""What a rollback does with messages that the failed version had acknowledged."""

import pytest

from installer import upgrade
from installer.host import Host
from installer.spare import Spare
from offnorm import control
from tests.daemon.test_spool import WATCHES, Gateway


class Service(Host):
    def systemctl(self, *_):
        return ""

    def switch_to(self, release):
        self.current = lambda: release


@pytest.fixture
def gateway(tmp_path, monkeypatch):
    gateway = Gateway(tmp_path, monkeypatch)
    (run_dir := tmp_path / "run/offnorm").mkdir(parents=True)
    monkeypatch.setattr(control, "_IN_MEMORY", [run_dir])
    monkeypatch.setattr(upgrade.signal, "signal", lambda *_: None)
    yield gateway
    gateway.kill()


def fail_an_upgrade(gateway, root):
    host = Service(root)
    previous, release = (host.home / "releases" / name for name in ("old", "new"))
    for folder in previous, release:
        folder.mkdir(parents=True)
    Spare(gateway.files.data_dir).take()
    host.switch_to(release)
    gateway.start().acknowledge(1)
    gateway.kill()
    upgrade.Upgrade(host, previous, release, gateway.files.data_dir, 1, False).roll_back()


def test_a_version_with_a_spool_takes_them_up(gateway, tmp_path):
    gateway.start(WATCHES["a limit"]).hear(0).wait().spool.close(for_long=True)
    gateway.kill()
    fail_an_upgrade(gateway, tmp_path)
    assert (gateway.start().wait().story(), gateway.stored()) == (["raised"], {"x": [0, 1]})


def test_after_a_version_without_one_the_next_try_does_not_trust_them(gateway, tmp_path):
    gateway.start(WATCHES["a limit"]).kill()
    fail_an_upgrade(gateway, tmp_path)
    assert (gateway.start().wait().story(), gateway.spool.notes("air")) == ([], {})

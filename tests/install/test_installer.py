"""The real scripts, run against a scratch root."""

import os
import platform
import shutil
import stat
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[2] / "systemd"
OTHER_ARCH = "x86_64" if platform.machine() == "aarch64" else "aarch64"
AS_ROOT = [] if os.geteuid() == 0 else ["fakeroot"]
# offnorm's own wheel is installed for real; its large dependencies are borrowed, to save a minute.
BORROWED = {"PIP_NO_DEPS": "1", "PYTHONPATH": sysconfig.get_path("purelib")}

# Stands in for systemd with a running service. While the file `bad` exists, any release but the
# one that it names converts state.db and fails to start; no release starts on a converted one.
SYSTEMCTL = """#!/bin/sh
cd "$(dirname "$0")"
release=$(readlink -e root/opt/offnorm/current)
case $1 in
    stop) rm -f running ;;
    start)
        if [ -e bad ] && [ "$(cat bad)" != "$release" ]; then echo converted >data/state.db; fi
        ! grep -q converted data/state.db && echo "$release" >running ;;
esac
"""


def run(*command, **env):
    env = os.environ | {"PYTHON": sys.executable} | env
    return subprocess.run(command, capture_output=True, text=True, check=False, env=env)


@pytest.fixture
def bundle(tmp_path):
    made = run(SCRIPTS / "bundle.sh", OTHER_ARCH, "3.11", tmp_path)
    assert made.returncode == 0, made.stderr
    with tarfile.open(made.stdout.strip()) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    [folder] = (tmp_path / "unpacked").iterdir()
    yield folder
    shutil.rmtree(folder)


@pytest.mark.timeout(600)
def test_from_a_bundle_through_good_and_bad_upgrades(bundle, tmp_path):
    wheels = {wheel.name.split("-")[0]: wheel.name for wheel in (bundle / "wheels").iterdir()}
    for compiled in ("numpy", "scipy", "scikit_learn", "msgspec"):
        assert OTHER_ARCH in wheels[compiled]
    assert {"offnorm", "protobuf", "pip"} <= wheels.keys()

    root, data, systemctl = tmp_path / "root", tmp_path / "data", tmp_path / "systemctl"
    config, offnorm = root / "etc/offnorm", root / "usr/local/bin/offnorm"
    systemctl.write_text(SYSTEMCTL)
    systemctl.chmod(0o755)

    def install(env=BORROWED):
        return run(*AS_ROOT, bundle / "install.sh", "--root", root, SYSTEMCTL=str(systemctl), **env)

    def in_use():
        [release] = (root / "opt/offnorm/releases").iterdir()
        assert offnorm.resolve() == release / "bin/offnorm"
        assert run(offnorm, "check", "--config", config, **BORROWED).returncode == 0
        return str(release)

    first = install()
    assert first.returncode == 0, first.stderr
    unit = root / "etc/systemd/system/offnorm.service"
    assert unit.read_text() == (SCRIPTS / "offnorm.service").read_text()
    assert "offnorm:" in (root / "etc/passwd").read_text()
    assert stat.S_IMODE(config.stat().st_mode) == 0o2750
    assert run(offnorm, "init", "--config", config, **BORROWED).returncode == 0
    settings = f'name = "hall-a"\ndata_dir = "{data}"\n'
    (config / "gateway.toml").write_text(settings)
    data.mkdir()
    for name in ("state.db", "readings.db"):
        (data / name).write_text(name)
    old = in_use()

    upgraded = install()
    assert upgraded.returncode == 0, upgraded.stderr
    new = in_use()
    assert (tmp_path / "running").read_text().strip() == new != old
    assert (config / "gateway.toml").read_text() == settings
    assert (data / "readings.db").read_text() == "readings.db"

    wrong_arch = install(env={"PIP_CONFIG_FILE": os.devnull, "PIP_FIND_LINKS": ""})
    assert wrong_arch.returncode == 1
    assert f"needs one for {platform.machine()}" in wrong_arch.stderr
    assert in_use() == new

    (config / "machines/typo.toml").write_text("[signls]")
    refused = install()
    (config / "machines/typo.toml").unlink()
    assert refused.returncode == 1
    assert "machines/typo.toml" in refused.stderr
    assert in_use() == new

    (tmp_path / "bad").write_text(new)
    crashed = install()
    assert crashed.returncode == 1
    assert "The previous version stays in use" in crashed.stderr
    assert (tmp_path / "running").read_text().strip() == in_use() == new
    assert (data / "state.db").read_text() == "state.db"
    assert [path.read_text() for path in data.glob("*/readings.db")] == ["readings.db"]

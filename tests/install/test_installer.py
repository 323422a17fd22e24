"""What a gateway gets: the lock file, the bundle and a first installation."""

import os
import platform
import shutil
import stat
import subprocess
import sys
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from installer.release import LOCK, bundle_advice
from offnorm.cli import COMMANDS
from tests.install.bundles import REPOSITORY, make_bundle
from tests.install.scratch import Scratch

OTHER_ARCH = "x86_64" if platform.machine() == "aarch64" else "aarch64"
IMPORT_ALL = """
import importlib, pkgutil, offnorm, offnorm_drivers
for package in offnorm, offnorm_drivers:
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        try:
            module.name.endswith("__main__") or importlib.import_module(module.name)
        except ImportError:
            print(module.name)
"""


def locked():
    pins = (line.split("==") for line in LOCK.read_text().splitlines() if line[0] != "#")
    return {canonicalize_name(name): version for name, version in pins}


def lacking(requirements):
    """Those that apply and that the lock file does not meet."""
    return {
        needed.name
        for needed in map(Requirement, requirements)
        if not needed.marker or needed.marker.evaluate({"extra": ""})
        if not (pin := locked().get(canonicalize_name(needed.name))) or pin not in needed.specifier
    }


@pytest.mark.timeout(600)
def test_a_gateway_gets_every_command_from_the_lock_file_in_130_mb(bundle, tmp_path):
    # With no shell tools at all, it cannot matter whose they are.
    (tools := tmp_path / "tools").mkdir()
    (tools / "systemd-sysusers").symlink_to(shutil.which("systemd-sysusers"))
    site = Scratch(tmp_path / "root")
    only_those = tmp_path / "only-those-tools"
    only_those.mkdir()
    (only_those / "install.sh").write_text(f'#!/bin/sh\nPATH={tools} exec {bundle}/install.sh "$@"')
    (only_those / "install.sh").chmod(0o755)
    assert "sudo offnorm init" in site.install(only_those)

    home = site.root / "opt/offnorm"
    assert int(site.run("du", "-s", "-B1", home).split()[0]) < 130e6
    unit = site.root / "etc/systemd/system/offnorm.service"
    assert unit.read_text() == (REPOSITORY / "systemd/offnorm.service").read_text()
    assert "offnorm:" in (site.root / "etc/passwd").read_text()
    assert stat.S_IMODE(site.config.stat().st_mode) == 0o2750

    installed = list(
        metadata.distributions(path=map(str, home.glob("current/lib/*/site-packages")))
    )
    versions = {canonicalize_name(each.name): each.version for each in installed}
    assert versions == locked() | {"offnorm": versions["offnorm"]}
    unmet = lacking(needed for each in installed for needed in each.requires or ())
    assert unmet <= {"scikit-learn", "pip"}  # sqlite-utils wants pip for its own command
    assert not {"scikit-learn", "scipy"} & versions.keys()

    broken = site.run(home / "current/bin/python", "-I", "-c", IMPORT_ALL).split()
    assert broken == ["offnorm.methods.clusterers", "offnorm.methods.estimators"]
    listed = site.run(site.command, "--help")
    assert all(name in listed for name in COMMANDS)
    site.offnorm("init")
    assert site.json("check")["ok"]
    history, report = tmp_path / "history.csv", tmp_path / "report.html"
    rows = (f"{1_700_000_000 + 60 * n},{50 + n * 7919 % 13 + 90 * (n > 2500)}" for n in range(3000))
    history.write_text("\n".join(["time,flow", *rows]))
    assert "anomaly" in site.run(site.command, "replay", history, "--report", report)
    shutil.rmtree(site.root)


def test_the_lock_file_meets_what_the_project_requires():
    listed = subprocess.check_output([sys.executable, REPOSITORY / ".ci/requirements", "gateway"])
    assert lacking(listed.decode().split()) == set(), "run `make lock`"
    assert lacking(["numpy<1", "scipy"]) == {"numpy", "scipy"}


@pytest.mark.timeout(600)
def test_the_wrong_bundle_names_the_right_one_whatever_the_kernel_says(tmp_path):
    other = make_bundle(tmp_path / "other", OTHER_ARCH)
    assert OTHER_ARCH in next(other.glob("wheels/numpy-*")).name
    site = Scratch(tmp_path / "root", PIP_CONFIG_FILE=os.devnull, PIP_FIND_LINKS="")
    said = site.install(other, succeeds=False, before=["setarch", "linux32"])
    assert f"bundle.sh {platform.machine()} 3." in said
    assert site.releases() == []
    shutil.rmtree(other)


@pytest.mark.parametrize("system", ["arm-linux-gnueabihf", "i386-linux-gnu", "aarch64-linux-musl"])
def test_no_bundle_is_recommended_where_none_can_work(system):
    assert "No bundle fits" in bundle_advice(f"cpython-311-{system}")

"""Builds a version in a Python environment of its own, with no more than a gateway runs."""

import platform
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

from installer.host import SOURCE, UNIT, must

LOCK = SOURCE / "requirements.lock"
_QUIETLY = ("--quiet", "--no-cache-dir", "--disable-pip-version-check")


def build(release: Path) -> None:
    venv.create(release, symlinks=True)
    python, scratch = release / "bin/python", release / "scratch"
    wheels = SOURCE / "wheels" if (SOURCE / "wheels").is_dir() else _download(scratch)
    # pip runs from its own wheel, since a gateway with no internet may lack python3-venv.
    pip, own = max(wheels.glob("pip-*.whl")) / "pip", max(wheels.glob("offnorm-*.whl"))
    must(
        f"The wheels did not install. {bundle_advice(sysconfig.get_config_var('SOABI'))}",
        *(python, pip, "install", *_QUIETLY, "--ignore-installed", "--no-compile", "--no-deps"),
        *("--no-index", "--find-links", wheels, "--requirement", LOCK, own),
    )
    shutil.rmtree(scratch, ignore_errors=True)
    [packages] = release.glob("lib/python*/site-packages")
    for tests in list(packages.glob("numpy/**/tests")):
        shutil.rmtree(tests)
    # The service cannot write here, so it would compile at every start.
    must("The new version did not compile.", python, "-m", "compileall", "-q", packages)
    must("The new version does not run here.", python, "-c", "import offnorm.daemon.service")
    shutil.copyfile(SOURCE / UNIT, release / UNIT)


def bundle_advice(abi: str) -> str:
    """By Python's own ABI, as `uname` names the kernel's, on which a 32-bit system may run."""
    for arch in ("aarch64", "x86_64"):
        if abi.endswith(f"-{arch}-linux-gnu"):
            version = ".".join(platform.python_version_tuple()[:2])
            return f"The bundle for this gateway is made by: systemd/bundle.sh {arch} {version}"
    return f"No bundle fits this Python ({abi}); offnorm needs a 64-bit system with glibc."


def _download(scratch: Path) -> Path:
    no_venv = "Python's venv module is missing; run: sudo apt-get install python3-venv"
    must(no_venv, sys.executable, "-m", "venv", scratch)
    must(
        "The download failed. With no internet, install from a bundle. "
        + bundle_advice(sysconfig.get_config_var("SOABI")),
        *(scratch / "bin/pip", "wheel", *_QUIETLY, "--prefer-binary", "--no-deps"),
        *("--wheel-dir", scratch / "wheels", "--requirement", LOCK, "pip", SOURCE.parent),
    )
    return scratch / "wheels"

"""Bundles as `bundle.sh` makes them, and spoiled copies."""

import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
# For `with_code`: the daemon ends when it meets a reading for which the condition holds.
CRASH = """
import os
_ingest = Recorder.ingest
Recorder.ingest = lambda self, block, *rest: os._exit(1) if {} else _ingest(self, block, *rest)
"""


def make_bundle(folder, arch, python="3.11", checkout=REPOSITORY):
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        made = subprocess.run(
            [checkout / "systemd/bundle.sh", arch, python, scratch],
            env=os.environ | {"PYTHON": sys.executable},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        )
        subprocess.run(["tar", "-C", scratch, "-xzf", made.stdout.strip()], check=True)
        return Path(made.stdout.strip().removesuffix(".tar.gz")).rename(folder)


def with_code(bundle, folder, additions):
    """A copy in which code is added to the end of modules, which `additions` names."""
    shutil.copytree(bundle, folder, copy_function=os.link)
    [wheel] = (folder / "wheels").glob("offnorm-*.whl")
    with zipfile.ZipFile(wheel) as original:
        files = {name: original.read(name) for name in original.namelist()}
    for module, code in additions.items():
        files[f"offnorm/{module}"] += code.encode()
    wheel.unlink()
    with zipfile.ZipFile(wheel, "w") as spoiled:
        for name, content in files.items():
            spoiled.writestr(name, content)
    return folder

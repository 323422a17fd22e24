"""The room that readings take, and the time of their export: python -m benchmarks.buffer"""

import argparse
import hashlib
import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import filling
from tests.support.daemon import Daemon

KEPT_READINGS, EXPORTED_READINGS = 2_000_000, 10_000_000
END = 1_750_000_000_000


def python(checkout, *arguments):
    """The hash of its output and its CPU seconds, with the offnorm of that checkout."""
    paths = os.pathsep.join(str(checkout / package) for package in ("agent", "drivers"))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command, env = [sys.executable, "-P", *map(str, arguments)], os.environ | {"PYTHONPATH": paths}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        digest = hashlib.file_digest(process.stdout, "sha256").hexdigest()
    assert process.returncode == 0
    return digest, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(checkout, width, kind, readings):
    with TemporaryDirectory() as folder:
        gateway = Daemon(folder, {"m": filling.machine_file(width, kind)})
        python(checkout, filling.__file__, gateway.config, readings, END)
        kept = sum(file.stat().st_size for file in gateway.data_dir.iterdir()) / readings
        digest, spent = python(checkout, "-m", "offnorm", "export", "m", "--config", gateway.config)
    print(
        f"{checkout}: {readings:,} readings of {width} {kind} signals keep {kept:.2f} bytes each;"
        f" export {spent:.1f} s of CPU, SHA-256 {digest[:12]}",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="*", type=Path, help="checkouts of versions to compare")
    checkouts = [Path(__file__).parents[1], *parser.parse_args().others]
    for case in [
        (10, "uint16", KEPT_READINGS),
        (20, "uint16", KEPT_READINGS),
        (100, "uint16", EXPORTED_READINGS),
        (100, "float32", EXPORTED_READINGS),
    ]:
        for checkout in checkouts:
            measure(checkout, *case)

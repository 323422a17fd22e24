import errno
import os
import subprocess
import sys
import zlib
from contextlib import closing

import pytest

from offnorm.store.reserve import RESERVE_BYTES, Reserve
from tests.faults.rig import SmallDisk

COMMIT_WHILE_FULL = """
import contextlib, sys
from pathlib import Path
from offnorm.store.state import StateStore
from tests.store.test_state import incidents

store = StateStore(Path(sys.argv[1]))
with Path(sys.argv[1], "filler").open("wb", buffering=0) as filler:
    for event in incidents(250):
        with contextlib.suppress(OSError):
            for _ in range(40):
                filler.write(bytes(1 << 20))
        store.commit(events=[event])
print(len(store.outbox))
"""


def test_the_reserve_lasts_while_something_takes_every_byte_let_go(tmp_path):
    with closing(SmallDisk(tmp_path / "disk")) as disk:
        command = [*disk.enter, "--wd=.", sys.executable, "-c", COMMIT_WHILE_FULL, disk.path]
        assert subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout == b"500\n"


def unsupported(*_):
    raise OSError(errno.EBADF, "as glibc says where the file system has no fallocate")


def pretended(file, _start, size):
    os.ftruncate(file, size)


@pytest.mark.parametrize("fallocate", [unsupported, pretended])
def test_without_fallocate_the_reserve_is_real_even_if_compressed(tmp_path, monkeypatch, fallocate):
    monkeypatch.setattr(os, "posix_fallocate", fallocate)
    Reserve(tmp_path).refill()
    held = (tmp_path / "reserve").read_bytes()
    assert len(zlib.compress(held, 1)) >= len(held) == RESERVE_BYTES

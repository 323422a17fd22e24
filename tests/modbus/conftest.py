import contextlib

import pytest

from offnorm_drivers.modbus import line
from tests.modbus.rig import Rig


@pytest.fixture
def make_rig(tmp_path, monkeypatch):
    # Pseudo-terminals and ports are reused between tests, and a line remembers what it is owed.
    monkeypatch.setattr(line, "_lines", {})
    with contextlib.ExitStack() as cleanup:
        yield lambda transport, units=None: Rig(cleanup, tmp_path, transport, units)

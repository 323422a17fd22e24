"""Writes v0_1_0/data with version 0.1.0, checked out at OLD:

    PYTHONPATH=OLD/agent:OLD/drivers python tests/upgrade/write_v0_1_0.py

Four days pass, of which retention keeps nine hours: more than the pump learns for, and far less
than the fan does. For the last half hour the pump vibrates, the fan's filter is over its limit,
and the fan draws too much current under a shelf. The broker was never reached.
"""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from msgspec.structs import replace
from offnorm.runtime.recorder import Recorder
from plant import END, MINUTE, minute_of

from offnorm.alarms.orders import Order
from offnorm.config.load import load_gateway

HOME = Path(__file__).with_name("v0_1_0")
START = END - 4 * 24 * 60 * MINUTE
SHELF = Order(id="1", action="shelve", by="ana", machine="fan", duration_ms=24 * 60 * MINUTE)

now = START
clock = SimpleNamespace(now=lambda: now, uptime=lambda: now - START)
with tempfile.TemporaryDirectory() as folder:
    gateway = replace(load_gateway(HOME / "config"), data_dir=Path(folder))
    with closing(Recorder(gateway, clock)) as recorder:
        for now in range(START + MINUTE, END + 1, MINUTE):
            if now == END - 40 * MINUTE:
                recorder.engine.command(SHELF, now)
            for machine in gateway.machines:
                block = minute_of(machine.name, now, faulty=now > END - 30 * MINUTE)
                recorder.engine.ingest(block)
                recorder.buffer.add(block)
            recorder.engine.advance(now)
            recorder.work()
            recorder.commit_alarms(final=now == END)
    (HOME / "data").mkdir(exist_ok=True)
    for name in ("state.db", "readings.db"):
        with closing(sqlite3.connect(Path(folder) / name)) as db:
            db.execute("VACUUM")
        shutil.copy(Path(folder) / name, HOME / "data")

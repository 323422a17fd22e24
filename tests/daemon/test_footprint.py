import subprocess
import sys

from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.support.daemon import Daemon, patched

PROGRAM = """
import sys
from offnorm.daemon import footprint

footprint.keep_small()
import numpy as np
import offnorm.daemon.service
import offnorm_drivers.modbus.driver

footprint.drop_docstrings()
assert np.sort.__doc__ is np.sort.__wrapped__.__doc__ is np.linalg.norm.__doc__ is None
assert np.sort.__wrapped__.__code__.co_consts[0] is None
assert not {"pymodbus.simulator", "sqlite_utils", "_ssl", "_asyncio"} & sys.modules.keys()
assert "__file__" not in vars(sys.modules["difflib"])
assert "speed" in offnorm_drivers.keys.problems.suggest("sped", ["speed", "heat"])
assert "__file__" in vars(sys.modules["difflib"])
assert np.ndarray.reshape.__doc__ is None
# These load parts of numpy that copy its docs.
assert np.median(np.unique([1.0, 2, 2, 3])) == 2
assert np.ma.masked_invalid(np.random.default_rng(0).normal(size=3)).count() == 3
"""


def test_what_the_daemon_does_not_use_stays_unloaded_and_the_rest_works():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)


def test_a_plain_run_does_without_click_and_one_with_other_options_is_the_same_daemon(tmp_path):
    source = '[sources.plc]\nurl = "modbus-tcp://127.0.0.1:{}"\n[signals.speed]\naddress = 1\n'
    with Server({1: Unit()}) as server:
        daemon = Daemon(tmp_path, {"pump": source.format(server.port)})
        for first in ("sys.modules['click'] = None", "sys.argv.append('--verbose')"):
            try:
                daemon.start(command=patched(f"import sys; {first}")).stop()
            finally:
                daemon.kill()
                daemon.reboot()
    assert daemon.log().count("watching 1 signal") == 2

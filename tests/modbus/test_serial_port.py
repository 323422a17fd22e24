import grp
import os
import subprocess
import sys
import termios

import pytest
import serial
from msgspec.structs import replace

from tests.modbus.rig import numbered_unit

# Root may open anything, so the attempt is made as nobody, once everything is imported.
OPEN_UNPRIVILEGED = """
import os, sys
from offnorm_drivers.modbus.connection import Connection
from offnorm_drivers.modbus.failures import LineDownError
from offnorm_drivers.modbus.settings import Endpoint
if os.geteuid() == 0:
    os.seteuid(65534)
try:
    Connection(Endpoint(transport="rtu", device=sys.argv[1]), 1)
except LineDownError as error:
    print(error)
"""


@pytest.mark.parametrize("plugged_at_start", [True, False])
def test_two_names_of_a_port_share_it_also_after_replugging(make_rig, tmp_path, plugged_at_start):
    rig = make_rig("rtu")
    alias = replace(rig.endpoint, device=str(tmp_path / "by-id"))

    def plug():
        rig.pair.plug()
        (tmp_path / "by-id").symlink_to(rig.pair.near.resolve())
        rig.server.start()

    def unplug():
        rig.server.stop()
        (tmp_path / "by-id").unlink(missing_ok=True)
        rig.pair.unplug()

    unplug()
    if plugged_at_start:
        plug()
    driver = rig.start(rig.device("a"), rig.device("b", [300, 400], endpoint=alias))
    if plugged_at_start:
        rig.wait_good("b")
        unplug()
    rig.wait_bad("a", saying="check that the adapter is plugged in")
    assert driver.alive()
    plug()
    rig.wait_good("a", count=10)
    rig.wait_good("b", count=10)
    assert rig.wrong_values() == []


def test_a_converter_under_two_names_gets_one_connection(make_rig):
    rig = make_rig("rtu-tcp", {1: numbered_unit(1), 2: numbered_unit(2)})
    alias = replace(rig.endpoint, host="127.1")  # only the resolver knows this spelling
    rig.start(rig.device("a"), rig.device("b", unit_id=2, endpoint=alias))
    rig.wait_good("a", count=5)
    rig.wait_good("b", count=5)
    assert rig.server.connections == 1
    assert rig.wrong_values() == []


def test_the_port_is_held_exclusively_until_stop(make_rig):
    rig = make_rig("rtu")
    with serial.Serial(rig.endpoint.device, exclusive=True):
        driver = rig.start()
        rig.wait_bad(saying="in use by another program")
    rig.wait_good()
    with pytest.raises(serial.SerialException, match="exclusively"):
        serial.Serial(rig.endpoint.device, exclusive=True)
    driver.stop()
    serial.Serial(rig.endpoint.device, exclusive=True).close()


def test_serial_settings_reach_the_port(make_rig):
    rig = make_rig("rtu")
    rig.start(rig.device(endpoint=replace(rig.endpoint, baudrate=19200, parity="odd", stopbits=2)))
    rig.wait_good()
    descriptor = os.open(rig.endpoint.device, os.O_RDONLY | os.O_NOCTTY)
    _, _, control, _, speed, *_ = termios.tcgetattr(descriptor)
    os.close(descriptor)
    assert speed == termios.B19200
    assert control & termios.CSTOPB
    assert control & termios.PARODD


def test_a_long_reply_at_a_low_baud_rate_gets_its_time_on_the_wire(make_rig):
    rig = make_rig("rtu")
    rig.server.misbehave("late", 0.3)
    slow = replace(rig.endpoint, baudrate=1200)
    rig.start(rig.device(addresses=range(125), endpoint=slow, timeout_ms=100))
    assert rig.wait_good() is rig.blocks[0]


def test_a_forbidden_port_names_the_device_and_the_group_to_join(make_rig):
    port = make_rig("rtu").pair.near.resolve()
    port.chmod(0)
    command = [sys.executable, "-c", OPEN_UNPRIVILEGED, str(port)]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert f"cannot open {port}: permission denied" in said
    assert f"group {grp.getgrgid(port.stat().st_gid).gr_name}" in said


def test_a_file_that_is_no_port_is_a_problem_of_the_source(make_rig, tmp_path):
    rig = make_rig("tcp")
    (tmp_path / "notes").touch()
    endpoint = replace(rig.endpoint, transport="rtu", device=str(tmp_path / "notes"))
    driver = rig.start(rig.device(endpoint=endpoint))
    rig.wait_bad()
    assert "not a serial port" in driver.health()[0].problem

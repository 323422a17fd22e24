import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm_drivers.modbus.bus_load import bus_loads
from offnorm_drivers.modbus.endpoints import endpoint_identity
from offnorm_drivers.modbus.plan import plan_requests, request_limit, split_request
from offnorm_drivers.modbus.settings import (
    FUNCTIONS,
    WIDTHS,
    Endpoint,
    ModbusDevice,
    ModbusPoint,
    ModbusSource,
)

TCP = Endpoint(transport="tcp", host="plc")


def floats(count):
    return {n: ModbusPoint(address=2 * n, type="float32") for n in range(count)}


def spans(requests):
    return [(request.address, request.count) for request in requests]


def test_a_hundred_floats_take_two_requests_and_none_is_split():
    assert spans(plan_requests(ModbusSource(endpoint=TCP), floats(100))) == [(0, 124), (124, 76)]


def test_gaps_are_bridged_up_to_the_bound():
    points = {n: ModbusPoint(address=address) for n, address in enumerate([19, 0, 9])}
    assert spans(plan_requests(ModbusSource(endpoint=TCP), points)) == [(0, 10), (19, 1)]
    assert len(plan_requests(ModbusSource(endpoint=TCP, max_gap=0), points)) == 3


def test_a_refused_request_is_cut_at_its_widest_gap():
    points = {n: ModbusPoint(address=address) for n, address in enumerate([0, 1, 2, 3, 9])}
    [whole] = plan_requests(ModbusSource(endpoint=TCP), points)
    assert spans(split_request(whole, points)) == [(0, 4), (9, 1)]


def test_bits_of_one_register_cannot_be_split():
    points = {n: ModbusPoint(address=7, type="bit", bit=n) for n in range(3)}
    [whole] = plan_requests(ModbusSource(endpoint=TCP), points)
    assert split_request(whole, points) == []


@given(
    st.lists(
        st.builds(
            ModbusPoint,
            address=st.integers(0, 150),
            table=st.sampled_from(list(FUNCTIONS)),
            type=st.sampled_from(list(WIDTHS)),
        ),
        max_size=60,
    ),
    st.integers(4, 125),
    st.integers(0, 20),
)
def test_every_point_lies_whole_in_one_request_within_the_bounds(listed, cap, gap):
    points = dict(enumerate(listed))
    source = ModbusSource(endpoint=TCP, max_registers=cap, max_gap=gap)
    requests = plan_requests(source, points)
    assert sorted(s for request in requests for s in request.signals) == list(points)
    for request in requests:
        assert request.count <= request_limit(source, request.table, 2)
        wanted = {a for s in request.signals for a in range(points[s].address, points[s].end)}
        asked = range(request.address, request.address + request.count)
        assert (min(wanted), max(wanted)) == (asked[0], asked[-1])
        assert "." * (gap + 1) not in "".join("x" if a in wanted else "." for a in asked)
        assert {points[signal].table for signal in request.signals} == {request.table}


@pytest.mark.parametrize(
    ("one", "other"), [("PLC.hall.", "plc.hall"), ("localhost", "127.0.0.1"), ("0:0::1", "::1")]
)
def test_spellings_of_a_host_are_one_endpoint(one, other):
    def identity(host, port=502):
        return endpoint_identity(Endpoint(transport="tcp", host=host, port=port))

    assert identity(one) == identity(other) != identity(other, 503)


def serial_device(machine, port, **settings):
    source = ModbusSource(endpoint=Endpoint(transport="rtu", device=str(port)), **settings)
    return ModbusDevice(machine=machine, name="plc", source=source, points=floats(50))


def test_bus_load_adds_up_the_machines_on_a_port_under_any_name(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "tty")
    [bus] = bus_loads([serial_device("a", tmp_path / "tty"), serial_device("b", tmp_path / "link")])
    one_poll = (8 + 205 + 7) * 10 / 9600 + 0.02  # request, reply, two gaps, turnaround
    assert bus.load == pytest.approx(2 * one_poll)
    assert (bus.machines, bus.warning) == (("a", "b"), None)


def test_polls_that_cannot_fit_are_warned_of():
    [bus] = bus_loads([serial_device("a", "/dev/ttyX", poll_ms=200)])
    assert "cannot fit" in bus.warning


def test_planning_does_not_load_pymodbus():
    code = "import sys, offnorm_drivers.modbus.bus_load; sys.exit('pymodbus' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

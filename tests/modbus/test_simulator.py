import numpy as np

from offnorm_drivers.simulator.machines import PUMP, SimulatedMachine
from offnorm_drivers.simulator.unit import Unit
from tests.support.waiting import wait_until

READ_ALL = bytes.fromhex("03 0000 000A")


def readings(machine, polls):
    return np.array([np.frombuffer(machine.unit.answer(READ_ALL)[2:], ">f4") for _ in range(polls)])


def test_a_seed_repeats_and_a_fault_moves_only_its_sensor_until_repaired():
    healthy, faulty = SimulatedMachine(PUMP, 1), SimulatedMachine(PUMP, 1)
    faulty.inject("vibration", 3)
    difference = readings(faulty, 20) - readings(healthy, 20)
    np.testing.assert_allclose(difference, [[0, 0, 0, 3, 0]] * 20, atol=1e-5)
    faulty.repair()
    np.testing.assert_array_equal(readings(faulty, 5), readings(healthy, 5))


def test_a_series_is_served_one_value_a_poll(make_rig):
    series = iter(range(60_000))
    rig = make_rig("tcp", {1: Unit(lambda unit, *_: unit.set_words(0, [next(series)]))})
    rig.start(rig.device(addresses=[0], poll_ms=1, timeout_ms=10_000))
    wait_until(lambda: len(rig.blocks) >= 200)
    assert [block.values[0] for block in rig.blocks[:200]] == list(range(200))
    assert len({block.times[0] for block in rig.blocks[:200]}) == 200


def test_writes_are_refused():
    assert Unit().answer(bytes.fromhex("06 0000 0001")) == bytes.fromhex("86 01")

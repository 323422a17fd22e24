"""Late, slow, doubled and cut replies under default settings, on a virtual clock."""

import itertools
import os
import random

import pytest

from offnorm_drivers.modbus.settings import ModbusPoint
from offnorm_drivers.simulator.faults import rtu_frame
from tests.modbus.virtual import ENDPOINTS, TURNAROUND_S, Bus, prompt

UNNUMBERED = ["rtu", "rtu-tcp", "tcp-unnumbered"]
SEEDS = int(os.environ.get("OFFNORM_SEEDS", "25"))


def steady(address):
    return 1000 + address


def counting():
    """No value is served twice."""
    numbers = itertools.count(1)
    return lambda _: next(numbers)


def delays(*seconds):
    waiting = list(seconds)
    return lambda reply: [(waiting.pop(0) if waiting else TURNAROUND_S, reply)]


def said(bus):
    return " ".join([bus.poller.problem or "", *bus.poller.warnings])


def only_its_own_reads(function, address, count):
    return (function, count) == (3, 1)


@pytest.mark.parametrize("transport", ENDPOINTS)
@pytest.mark.parametrize("late", [(2.3, 1.6), (2.3, 2.3, 2.3), (9, 0.5, 14), (45, 0.9, 0.9)])
def test_replies_that_are_late_in_a_row_shift_nothing(monkeypatch, transport, late):
    bus = Bus(monkeypatch, transport, counting())
    bus.run(10)
    bus.spoil = delays(*late)
    bus.run(sum(late) + 12)
    assert bus.run(10) == 10
    assert bus.wrong == []


@pytest.mark.parametrize("transport", ENDPOINTS)
@pytest.mark.parametrize("healthy_first", [0, 10])
def test_a_unit_that_is_always_slow_is_named(monkeypatch, transport, healthy_first):
    bus, dice = Bus(monkeypatch, transport, counting()), random.Random(1)
    bus.run(healthy_first)
    bus.spoil = lambda reply: [(dice.uniform(2.0, 2.4), reply)]
    bus.run(20)
    for _ in range(20):
        bus.run(5)
        assert "later than the timeout; lengthen timeout" in said(bus)
        assert "instead of" not in said(bus)
    assert bus.wrong == []


@pytest.mark.parametrize("transport", ENDPOINTS)
@pytest.mark.parametrize("gap", [0, 0.005, 0.05, 0.3])
def test_a_repeater_that_doubles_replies_is_named_and_costs_no_poll(monkeypatch, transport, gap):
    bus, dice = Bus(monkeypatch, transport, counting()), random.Random(1)
    bus.spoil = lambda reply: prompt(reply) + [(gap, reply)] * (dice.random() < 0.2)
    assert bus.run(100) == len(bus.polls) > 80
    assert "replies come twice" in said(bus)
    assert bus.wrong == []
    bus.spoil = prompt
    bus.run(310)
    assert not bus.poller.warnings


@pytest.mark.parametrize("transport", UNNUMBERED)
def test_a_copy_that_takes_the_place_of_a_lost_reply(monkeypatch, transport):
    bus = Bus(monkeypatch, transport, steady)
    bus.run(10)
    fates = iter([lambda reply: [(0.01, reply), (0.02, reply)], lambda _: []])
    bus.spoil = lambda reply: next(fates, prompt)(reply)
    assert bus.run(10) == 10
    assert bus.wrong == []


@pytest.mark.parametrize("seed", [1, 5, 6])
def test_a_copy_that_later_replies_overtake(monkeypatch, seed):
    bus, dice = Bus(monkeypatch, "rtu", counting()), random.Random(seed)

    def spoil(reply):
        if dice.random() < 0.2:
            bus.inject(reply, after=dice.uniform(0.011, 0.06))
        return prompt(reply)

    bus.spoil = spoil
    assert bus.run(150) > 125
    assert bus.wrong == []


@pytest.mark.parametrize("transport", ENDPOINTS)
def test_a_reply_cut_anywhere_and_sent_again_whole_or_bytewise(monkeypatch, transport):
    points = [ModbusPoint(address=0, type="float64")]
    bus = Bus(monkeypatch, transport, lambda _: 1 / 3, points)
    for cut, pause, size in itertools.product(range(1, 17), (0, 0.1), (1, 2, 99)):

        def resend(reply, cut=cut, pause=pause, size=size):
            bus.spoil = prompt
            pieces = [(0.002, reply[at : at + size]) for at in range(size, len(reply), size)]
            return [(0.01, reply[:cut]), (pause, reply[:size]), *pieces]

        bus.spoil = resend
        bus.run(8)
        assert bus.run(1) == 1
    assert bus.wrong == []


@pytest.mark.parametrize("transport", UNNUMBERED)
@pytest.mark.parametrize("values", [steady, lambda _: 0], ids=["distinct", "equal"])
def test_a_healthy_line_gets_no_extra_requests(monkeypatch, transport, values):
    bus = Bus(monkeypatch, transport, values)
    bus.run(10)
    bus.asked.clear()
    assert bus.run(100) == 100
    assert len(bus.asked) == 300
    assert not said(bus).strip()


def test_equal_neighbours_cost_one_fence_before_a_value_that_changes(monkeypatch):
    count = counting()
    bus = Bus(monkeypatch, "rtu", lambda address: count(address) if address == 200 else 0)
    bus.run(10)
    bus.asked.clear()
    assert bus.run(100) == 100
    assert len(bus.asked) == 400


@pytest.mark.parametrize("transport", UNNUMBERED)
@pytest.mark.parametrize("manner", ["refuses", "ignores"])
def test_a_unit_that_takes_only_its_own_reads_is_back_before_no_data(
    monkeypatch, transport, manner
):
    bus = Bus(monkeypatch, transport, counting())
    if manner == "ignores":
        bus.answers = only_its_own_reads
    else:
        bus.unit.refused = {1: 2, 101: 2, 201: 2}
    bus.run(15)
    assert bus.polls[0][1].all()
    for spoil in (delays(2.3, 1.6), lambda _: setattr(bus, "spoil", prompt) or []):
        bus.spoil = spoil
        bus.run(80)
        assert bus.run(10) == 10
    assert bus.wrong == []
    good = [at for at, values in bus.polls if at > bus.now - 91 and (values > 0).all()]
    assert max(later - earlier for earlier, later in itertools.pairwise(good)) < 10


@pytest.mark.parametrize("transport", UNNUMBERED)
@pytest.mark.parametrize("late", [2.5, 3.5, 5, 8, 20])
def test_a_late_reply_to_a_process_that_died(monkeypatch, transport, late):
    bus = Bus(monkeypatch, transport, counting())
    bus.run(10)
    bus.spoil = delays(TURNAROUND_S, late, 0.6, 0.6)
    bus.run(0.1)
    bus.restart()
    bus.run(late + 15)
    assert bus.run(10) == 10
    assert bus.wrong == []


def test_two_devices_with_one_unit_id_are_named(monkeypatch):
    bus, twin = Bus(monkeypatch, "rtu", steady), itertools.count(50_000)

    def spoil(reply):
        data = next(twin).to_bytes(2) * (reply[2] // 2)
        return [*prompt(reply), (0.02, rtu_frame(1, reply[1:3] + data))]

    bus.spoil = spoil
    bus.run(200)
    assert "two devices with one id" in said(bus)
    assert bus.wrong == []


def test_a_second_master_is_named_once_it_has_been_heard(monkeypatch):
    bus, dice = Bus(monkeypatch, "rtu", steady), random.Random(1)

    def foreign():
        return rtu_frame(1, b"\3\2" + dice.randrange(2000, 60_000).to_bytes(2))

    bus.run(10)
    bus.inject(foreign())
    bus.spoil = lambda reply: [(0.01, foreign())] * (dice.random() < 0.1) + prompt(reply)
    assert bus.run(200) > 150
    assert "a second master" in said(bus)
    assert bus.wrong == []


@pytest.mark.parametrize("transport", ["tcp", "rtu-tcp"])
def test_a_converter_that_forgets_idle_connections_loses_no_poll(monkeypatch, transport):
    bus = Bus(monkeypatch, transport, counting(), poll_ms=3000)
    bus.forgets_after = 2
    assert bus.run(36) == len(bus.polls) >= 11
    bus.polls.clear()
    assert bus.run(300) == 100
    assert max(at % 3 for at, _ in bus.polls) < 0.2  # it no longer waits for a timeout first


@pytest.mark.parametrize("transport", ["tcp", "rtu-tcp", "tcp-unnumbered"])
@pytest.mark.parametrize("after", [0, 0.002])
def test_a_device_that_closes_after_each_reply_loses_no_poll(monkeypatch, transport, after):
    bus = Bus(monkeypatch, transport, counting())
    bus.closes_after = after
    assert bus.run(20) == len(bus.polls)
    assert bus.run(100) == 100
    assert bus.wrong == []


def test_lost_replies_do_not_make_a_connection_for_each_poll(monkeypatch):
    bus, replies = Bus(monkeypatch, "tcp", steady, poll_ms=3000), itertools.count(1)
    bus.spoil = lambda reply: prompt(reply) * (next(replies) % 31 != 0)
    bus.run(300)
    assert bus.connections < 12


@pytest.mark.parametrize("transport", ENDPOINTS)
def test_no_mix_of_faults_stores_a_wrong_value_or_outlasts_its_cause(monkeypatch, transport):
    for seed in range(SEEDS):
        dice = random.Random(seed)
        random.seed(seed)  # for the first transaction id
        bus = faulty_bus(monkeypatch, transport, dice)
        for _ in range(5):
            bus.run(60)
            if dice.random() < 0.3:
                bus.restart()
        bus.spoil = prompt
        bus.run(150)
        assert bus.wrong == [], f"seed {seed}"
        assert bus.run(10) >= 3, f"seed {seed}"


def faulty_bus(monkeypatch, transport, dice):
    types = dice.choice([["uint16"], ["uint16", "uint32"], ["uint16", "uint32", "uint64"]])
    points = [
        ModbusPoint(address=100 * n, type=dice.choice(types)) for n in range(dice.randint(1, 5))
    ]
    count, latest, rate = counting(), {}, dice.choice([0.02, 0.1, 0.4])
    restlessness = {point.address: dice.choice([0, 0.1, 1]) for point in points}

    def values(address):
        """Signals rest at 0, as on a stopped machine, and otherwise share no value."""
        if dice.random() < restlessness[address]:
            latest[address] = dice.choice([0, count(address), count(address)])
        return latest.get(address, 0)

    def spoil(reply):
        pause = dice.uniform(0.5, dice.choice([2.5, 6])) if dice.random() < rate else TURNAROUND_S
        gap = dice.choice([0, 0.005, 0.015, dice.uniform(0, 3)])
        cut = reply[: dice.randrange(1, len(reply))]
        fates = [[], [(pause, cut)], [(pause, cut), (gap, reply)], [(pause, reply), (gap, reply)]]
        return dice.choice(fates) if dice.random() < rate else [(pause, reply)]

    bus = Bus(monkeypatch, transport, values, points, poll_ms=dice.choice([500, 1000, 3000]))
    if dice.random() < 0.3:
        bus.unit.refused = {point.end: 2 for point in points}
    if dice.random() < 0.5:
        answer = bus.unit.answer
        bus.unit.answer = lambda request: answer(request) if request[0] == 3 else b"\x84\1"
    bus.spoil = spoil
    return bus

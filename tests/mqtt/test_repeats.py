import pytest

from tests.mqtt.feeds import Ear, point


@pytest.mark.parametrize("period_s", [0.1, 1, 600])
@pytest.mark.parametrize("copies", [2, 3, 5])
def test_copies_that_come_at_once_are_one_reading(period_s, copies):
    ear, sent = Ear(point()), [0, 1, 1, 99, 1, 1]
    for value in sent:
        ear.hear(value, after=period_s).hear(*[value] * (copies - 1), after=0.004)
    assert (ear.values(), ear.refusals) == (sent, {"duplicate": 6 * (copies - 1)})


def test_copies_are_found_among_other_sensors_messages():
    ear = Ear(point("a"), point("b")).hear(*[{"a": 1}, {"b": 2}] * 3, after=0.002)
    assert (ear.values(0), ear.values(1)) == ([1], [2])


@pytest.mark.parametrize("period_s", [0.0002, 0.01, 0.1, 0.3, 10])
def test_a_sensor_with_a_steady_value_loses_nothing(period_s):
    sent = [5] * 30 + [6, 6, 5, 5, 5, 7, 7]
    ear = Ear(point()).hear(*sent, after=period_s)
    assert (ear.values(), ear.refusals) == (sent, {})


def test_copies_may_differ_in_what_the_receivers_add():
    copies = ({"v": 99, "rssi": rssi} for rssi in (-70, -91, -104))
    assert Ear(point("v")).hear(*copies, after=0.03).values() == [99]

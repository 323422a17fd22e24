import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.mqtt.feeds import NOW, Ear, point

TIMED = point("v", time_field="at")
BERLIN = ZoneInfo("Europe/Berlin")


def send(ear, value, lead_s=0.0, after=1.0):
    ear.hear({"v": value, "at": round(ear.now + 1000 * (after + lead_s))}, after=after)


@pytest.fixture
def gateway_in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "Europe/Berlin")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("day", ["2026-10-24T23:00Z", "2027-03-27T23:00Z"])
@pytest.mark.parametrize("zone", [None, "America/New_York", "Europe/Berlin"])
def test_local_times_are_kept_through_a_change_of_clocks(gateway_in_berlin, day, zone):
    start = round(datetime.fromisoformat(day).timestamp() * 1000)
    ear = Ear(TIMED, now=start, timezone=zone)
    for minute in range(1, 241):
        wall = datetime.fromtimestamp(start / 1000 + 60 * minute - 2, ZoneInfo(zone or BERLIN.key))
        ear.hear({"v": 1, "at": f"{wall:%FT%T}"}, after=60)
    assert ear.block.times.tolist() == [start + 60_000 * n - 2000 for n in range(1, 241)]


def test_a_source_has_its_own_zone_which_yields_to_an_offset():
    ear = Ear(TIMED, timezone="+05:30")
    ear.hear({"v": 1, "at": "2027-01-15T13:29:58"}, {"v": 2, "at": "2027-01-15T07:59:59Z"})
    assert ear.readings() == [(-2, 1), (-1, 2)]


@pytest.mark.parametrize("lag_s", [0, 0.02, 2, 240, -0.5, -10])
@pytest.mark.parametrize("period_s", [0.01, 1])
def test_one_stamp_that_is_ahead_shuts_out_nothing(lag_s, period_s):
    ear = Ear(TIMED)
    send(ear, -2, -lag_s)
    send(ear, -1, 25)
    for value in range(20):
        send(ear, value, -lag_s, after=period_s)
    assert (ear.values(), ear.refusals) == (list(range(-2, 20)), {})
    assert ear.block.times.tolist() == sorted(ear.block.times)


@pytest.mark.parametrize("lead_s", [0, 25])
def test_readings_go_on_when_the_sensors_clock_is_set_back(lead_s):
    ear = Ear(TIMED)
    for value in range(20):
        send(ear, value, lead_s if value < 10 else lead_s - 60)
    assert ear.values() == [*range(10), *range(12, 20)]


@pytest.mark.parametrize("lead_s", [0, 25])
def test_old_messages_that_are_sent_again_stay_out(lead_s):
    ear = Ear(TIMED)
    sent = [{"v": n, "at": NOW + 1000 * (n + 1 + lead_s)} for n in range(100)]
    ear.hear(*sent, after=1).hear(*sent, after=0.05).hear(*sent[-3:] * 5, after=1)
    assert ear.values() == list(range(100))


@pytest.mark.parametrize(("stamp", "said"), [(12, "1970-01-01 00:00:12"), (4e9, "2096-10-02")])
def test_a_wrong_clock_is_the_cause_until_it_is_right(stamp, said):
    ear = Ear(TIMED).hear({"v": 1, "at": stamp})
    assert f"the sensor's clock says {said}" in ear.taps[0].cause
    send(ear, 2)
    assert (ear.taps[0].cause, ear.values()) == (None, [2])


def test_a_dead_sensors_last_message_never_blames_its_clock():
    ear = Ear(TIMED).hear(*[{"v": 1, "at": NOW + 60_000}] * 20, after=60)
    assert (ear.values(), ear.refusals, ear.taps[0].cause) == ([1], {"duplicate": 19}, None)


@pytest.mark.parametrize("lead_s", [-3, 0, 25])
@pytest.mark.parametrize("retain", [False, True])
def test_a_message_that_was_stored_before_a_restart_is_no_news(lead_s, retain):
    last = {"v": 7, "at": NOW + 1000 * lead_s}
    stored = Ear(TIMED).hear(last).block
    ear = Ear(TIMED, stored={0: (stored.times[0], stored.values[0])})
    ear.hear(last, last, after=15, retain=retain)
    assert ear.refusals == {"retained" if retain else "duplicate": 2}
    send(ear, 7, lead_s)
    assert ear.values() == [7]


def test_a_retained_message_with_a_fresh_time_is_a_reading():
    at = datetime.fromtimestamp(NOW / 1000 - 20, UTC).isoformat()
    assert Ear(TIMED).hear({"v": 1, "at": at}, retain=True).readings() == [(-20, 1)]

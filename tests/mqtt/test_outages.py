"""What is published while offnorm is away from a real broker."""

import time
from types import SimpleNamespace

import pytest

from offnorm_drivers.block import ESTIMATED
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.mqtt import listener, outage
from offnorm_drivers.mqtt.outage import Tickets
from tests.mqtt.feeds import NOW, Ear, feed, point
from tests.mqtt.running import LOG_SUBSCRIPTIONS, Running, wait_subscribed
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until

VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])


class Plant:
    def __init__(self, mosquitto, link):
        self.mosquitto, self.link, self.now = mosquitto, link, NOW
        self.running = None
        self._syncs = self._skipped_s = 0

    def monotonic(self):
        return time.monotonic() + self._skipped_s

    def start(self, version="5", topic="t", **options):
        before = self.mosquitto.log().count(" 1 sync")
        broker = self.mosquitto.broker(port=self.link.port, version=version)
        points = point(topic=topic), point(topic="sync")
        self.running = Running([feed(*points, broker=broker)], lambda: self.now, **options)
        wait_until(lambda: self.mosquitto.log().count(" 1 sync") > before)

    def publish(self, *payloads, qos=1, retain=False):
        sender = self.mosquitto.record()
        for payload in payloads:
            sender.publish("t", payload, retain=retain, qos=qos)
        sender.publish("elsewhere", "")  # its receipt shows that the broker has taken them

    def miss(self, *payloads, seconds=10, step_s=0, **options):
        before = self.mosquitto.log().count(" 1 sync")
        self.link.swallow()
        self.publish(*payloads, **options)
        self.link.cut()
        wait_until(lambda: self.running.health().problem)
        self.now += 1000 * (seconds + step_s)
        self._skipped_s += seconds
        self.link.heal()
        self.link.cut()
        wait_until(lambda: self.mosquitto.log().count(" 1 sync") > before)

    def readings(self):
        """Of the topic, once all that was sent before has been handled."""
        self._syncs += 1
        self.mosquitto.publish("sync", str(self._syncs))
        wait_until(lambda: self._syncs in [value for _, value in self.running.readings(1)])
        return self.running.readings(0)

    def values(self):
        return [value for _, value in self.readings()]


@pytest.fixture
def plant(tmp_path, monkeypatch):
    monkeypatch.setattr(listener, "MAX_RETRY_S", 0.05)
    with Mosquitto(tmp_path, config=LOG_SUBSCRIPTIONS) as broker, Link(broker.port) as link:
        plant = Plant(broker, link)
        monkeypatch.setattr(listener, "time", SimpleNamespace(monotonic=plant.monotonic))
        yield plant
        plant.running.driver.stop()


@VERSIONS
def test_messages_of_a_short_outage_are_read_and_spread_over_it(plant, version):
    plant.start(version)
    plant.publish("1")
    assert plant.values() == [1]
    plant.miss(*"9" * 49, "2", seconds=250, retain=True)
    times, values = zip(*plant.readings(), strict=True)
    assert values == (1, *[9] * 49, 2)
    assert times == pytest.approx(range(0, 251, 5), abs=5)


def test_a_step_of_the_clock_does_not_make_an_outage_long(plant):
    plant.start()
    plant.miss("8", "9", step_s=3600)
    assert plant.values() == [8, 9]


@VERSIONS
@pytest.mark.parametrize(("seconds", "expected"), [(3600, [8, 9]), (90_000, [])])
def test_messages_of_a_long_outage_are_read_for_a_day(plant, version, seconds, expected):
    plant.start(version)
    plant.miss("8", "9", seconds=seconds)
    assert plant.values() == expected
    plant.miss("3")
    assert plant.values() == [*expected, 3]


@VERSIONS
@pytest.mark.parametrize(("retain", "expected"), [(False, [1]), (True, [1, 9])])
def test_an_old_queue_that_is_full_is_dropped_but_for_what_is_retained(
    plant, version, retain, expected, monkeypatch
):
    monkeypatch.setattr(outage, "FULL_QUEUE", 30)
    plant.start(version)
    plant.publish("1")
    assert plant.values() == [1]
    plant.miss(*"9" * 40, seconds=301, retain=retain)
    wait_until(lambda: plant.running.health().counts["connects"] >= 3)
    time.sleep(0.3)
    assert plant.values() == expected


@pytest.mark.parametrize("cut_short", [False, True])
def test_the_rest_of_an_old_queue_is_old_too(cut_short):
    away = outage.Outage(300, 60, began=0)
    for moment in 1000, 1001:
        away.resume(moment, 0)
        for _ in range(600):
            away.note_heard(Message("t", b"", qos=1), moment)
        away.was_cut_short = cut_short
        away.begin(moment)
    assert away.has_overflowed == cut_short


@pytest.mark.parametrize("beside", [{"qos": 0}, {"qos": 1, "retain": True}])
def test_messages_beside_a_queue_do_not_fill_it(beside):
    away = outage.Outage(300, 60, began=0)
    away.resume(1000, 0)
    for _ in range(2000):
        away.note_heard(Message("t", b"", **beside), 1000)
    assert not away.has_overflowed


@pytest.mark.parametrize("changes", [[4], [1, 0, 1, 0, 1, 0, 1]])
def test_a_quiet_sensors_changes_are_kept_from_such_a_queue(changes):
    intake = Ear(point(topic="busy"), point(topic="steady"), point(topic="door")).intake
    for topic, values in {"busy": range(10), "steady": [1] * 10, "door": changes}.items():
        for value in values:
            intake.take(Message(topic, b"%d" % value), NOW, 0, NOW - 9)
    intake.drop_busy_signals()
    assert intake.drain(NOW)[0].values.tolist() == changes


def test_timed_readings_are_kept_from_such_a_queue_and_so_is_a_later_retained_one():
    def hear(age_s, **flags):
        payload = b'{"v": %d, "at": %d}' % (age_s, NOW - 1000 * age_s)
        intake.take(Message("t", payload, **flags), NOW, 0, None if flags else NOW - 3_600_000)

    intake, ages = Ear(point("v", time_field="at")).intake, range(3000, 2990, -1)
    for age_s in ages:
        hear(age_s)
    intake.drop_busy_signals()
    intake.streams["t"].note_disconnected()
    hear(1000, retain=True)
    assert intake.drain(NOW)[0].values.tolist() == [*ages, 1000]


def test_the_time_of_a_retained_value_that_is_news_is_an_estimate():
    ear = Ear(point()).hear(1)
    ear.intake.streams["t"].note_disconnected()
    ear.hear(2, after=9, retain=True).hear(3, after=1)
    assert ear.block.has(ESTIMATED).tolist() == [False, True, False]


def test_a_queued_reading_is_not_late_if_it_was_taken_during_the_outage():
    intake = Ear(point("v", time_field="at")).intake
    for age_s in 4000, 3000, 2000:
        payload = b'{"v": %d, "at": %d}' % (age_s, NOW - 1000 * age_s)
        intake.take(Message("t", payload), NOW, 0, queued_since=NOW - 3_600_000)
    assert intake.drain(NOW)[0].values.tolist() == [3000, 2000]


@pytest.mark.parametrize(("round_trip_s", "over"), [(0.001, True), (0.4, False)])
def test_a_slow_link_has_time_for_the_next_window_of_the_queue(round_trip_s, over):
    away = outage.Outage(300, 60, began=0)
    away.resume(100, round_trip_s)
    away.note_heard(Message("t", b""), 103)
    assert (away.has_caught_up(103.5), away.has_caught_up(105)) == (over, True)


@pytest.mark.parametrize(
    ("version", "stored", "expected"),
    [("5", {}, [9]), ("3.1.1", {0: (NOW - 5000, 1.0)}, [9]), ("3.1.1", {}, [])],
)
def test_messages_during_a_restart_are_read_if_they_are_surely_fresh(
    plant, version, stored, expected
):
    plant.start(version)
    plant.running.driver.stop()
    plant.publish("9", retain=True)
    plant.start(version, recall=lambda *_: stored)
    assert plant.values() == expected


def test_a_topic_that_left_the_config_leaves_the_session(plant):
    plant.start()
    plant.running.driver.stop()
    plant.start(topic="other")
    plant.publish("1")
    wait_until(lambda: ": hall-a-in1 t\n" in plant.mosquitto.log())


@VERSIONS
def test_a_retained_value_is_news_only_if_it_changed_while_we_were_away(plant, version):
    plant.publish("9", retain=True)
    plant.start(version)
    assert plant.values() == []
    plant.miss()
    assert plant.values() == []
    plant.publish("1", qos=0, retain=True)
    wait_subscribed(plant.mosquitto, 5)
    assert plant.values() == [1]
    plant.miss()
    assert plant.values() == [1]
    plant.miss("9", qos=0, retain=True, seconds=3600)
    assert plant.values() == [1, 9]
    plant.miss()
    assert plant.values() == [1, 9]


@pytest.mark.parametrize(("taken_s", "expected"), [(600, [(0, 0), (600, 1)]), (-600, [(0, 0)])])
def test_a_retained_value_that_was_taken_during_a_long_outage_is_read_at_its_time(
    taken_s, expected
):
    ear = Ear(point("v", time_field="at")).hear({"v": 0, "at": NOW})
    ear.intake.streams["t"].note_disconnected()
    ear.hear({"v": 1, "at": NOW + 1000 * taken_s}, after=3600, retain=True)
    assert ear.readings() == expected


def test_a_retained_value_that_comes_back_is_news_though_a_question_about_it_was_lost():
    def after_an_outage(payload):
        ear.intake.streams["t"].note_disconnected()
        ear.hear(payload, after=9, retain=True)

    ear = Ear(point()).hear(1)
    after_an_outage(1)
    after_an_outage(0)
    ear.hear(1, after=9)
    after_an_outage(0)
    assert ear.values() == [1, 0, 1, 0]


def test_a_retained_value_that_was_news_once_is_news_again_before_any_question_is_answered():
    ear = Ear(point()).hear(0)
    for _ in range(2):
        ear.intake.streams["t"].note_disconnected()
        ear.hear(1, after=9, retain=True).hear(0, after=9)
    assert ear.values() == [0, 1, 0, 1, 0]


def test_a_path_by_place_still_knows_the_other_tags_after_a_restart():
    first, tags = point("tags[0].v"), [{"id": "P", "v": 1}, {"id": "T", "v": 80}]
    notes = Ear(first).hear({"tags": tags}).intake.take_notes()
    assert Ear(first, notes=notes).hear({"tags": tags[1:]}, {"tags": tags[:1]}).values() == [1]


def test_an_ancient_retained_value_under_a_sensor_that_does_not_retain_is_never_news(plant):
    plant.publish("99", retain=True)
    plant.start()
    for value in 1, 2:
        plant.publish(str(value))
        time.sleep(2 * listener.GATHER_S)
        plant.miss()
    assert plant.values() == [1, 2]


def test_a_message_whose_receipt_was_lost_is_read_once(plant):
    plant.start()
    plant.link.swallow_up = True
    plant.publish("1", "2")
    wait_until(lambda: len(plant.running.readings(0)) == 2)
    plant.miss("3")
    assert plant.values() == [1, 2, 3]


def test_an_equal_message_under_a_reused_ticket_is_new():
    tickets, message = Tickets({}), Message("t", b"1", qos=1, ticket=7)
    again = message._replace(again=True)
    assert [tickets.admit(one) for one in (message, message, again)] == [True, True, False]
    tickets.forget()
    assert tickets.admit(again)

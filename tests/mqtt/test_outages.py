"""What is published while offnorm is away from a real broker."""

import time
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from offnorm_drivers.block import ESTIMATED, UNDATED, Block, Delay
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.driver import LISTENED, Keeper
from offnorm_drivers.mqtt import listener, outage
from offnorm_drivers.mqtt.outage import Tickets
from tests.mqtt.feeds import NOW, Ear, feed, point
from tests.mqtt.running import LOG_SUBSCRIPTIONS, Running, wait_subscribed
from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.support.waiting import wait_until

VERSIONS = pytest.mark.parametrize("version", ["5", "3.1.1"])
QUEUED = Message("t", b"", qos=1)


class Plant:
    def __init__(self, mosquitto, link):
        self.mosquitto, self.link, self.now = mosquitto, link, NOW
        self.running = None
        self._syncs = self.skipped_s = 0

    def monotonic(self):
        return time.monotonic() + self.skipped_s

    def start(self, version="5", topic="t", more=(), **options):
        before = self.mosquitto.log().count(" 1 sync")
        broker = self.mosquitto.broker(port=self.link.port, version=version)
        points = point(topic=topic), point(topic="sync"), *more
        self.running = Running([feed(*points, broker=broker)], lambda: self.now, **options)
        wait_until(lambda: self.mosquitto.log().count(" 1 sync") > before)

    def publish(self, *payloads, qos=1, retain=False):
        sender = self.mosquitto.record()
        for payload in payloads:
            sender.publish("t", payload, retain=retain, qos=qos)
        sender.publish("elsewhere", "")  # its receipt shows that the broker has taken them

    def miss(self, *payloads, seconds=10, step_s=0, **options):
        with self.outage(seconds, step_s):
            self.publish(*payloads, **options)

    @contextmanager
    def outage(self, seconds, step_s=0):
        before = self.mosquitto.log().count(" 1 sync")
        self.link.swallow()
        yield
        self.link.cut()
        wait_until(lambda: self.running.health().problem)
        self.now += 1000 * (seconds + step_s)
        self.skipped_s += seconds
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
    with started(tmp_path, monkeypatch) as plant:
        yield plant


@contextmanager
def started(folder, monkeypatch, config=""):
    monkeypatch.setattr(listener, "MAX_RETRY_S", 0.05)
    config += f"\n{LOG_SUBSCRIPTIONS}"
    with Mosquitto(folder, config=config) as broker, Link(broker.port) as link:
        plant = Plant(broker, link)
        monkeypatch.setattr(listener, "time", SimpleNamespace(monotonic=plant.monotonic))
        try:
            yield plant
        finally:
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
@pytest.mark.parametrize(("seconds", "expected"), [(90_000, [8, 9]), (700_000, [])])
def test_messages_of_a_long_outage_are_read_for_a_week(plant, version, seconds, expected):
    plant.start(version)
    plant.miss("8", "9", seconds=seconds)
    assert plant.values() == expected
    plant.miss("3")
    assert plant.values() == [*expected, 3]


@VERSIONS
@pytest.mark.parametrize("most", [None, 5000], ids=["default", "raised"])
def test_all_that_a_broker_has_kept_counts_and_what_it_may_have_dropped_is_told(
    tmp_path, monkeypatch, version, most
):
    with started(tmp_path, monkeypatch, f"max_queued_messages {most}" * bool(most)) as plant:
        points = point(topic="door"), point(topic="hatch")
        plant.start(version, more=points)
        for topic in "door", "hatch":
            plant.mosquitto.publish(topic, "0", retain=topic == "hatch")
        plant.readings()
        with plant.outage(3600):
            plant.link.cut()  # or the broker would take them all to be on their way
            wait_until(lambda: plant.running.health().problem)
            plant.mosquitto.pour("t", b"".join(b"%d\n" % number for number in range(2500)))
            for topic in "door", "hatch":
                plant.mosquitto.publish(topic, "1", retain=topic == "hatch")
        wait_until(lambda: len(plant.running.readings(3)) == 2)
        values, block = plant.values(), Block.join(plant.running.blocks)
        assert values == list(range(2500 if most else max(1000, len(values))))
        assert block.has(UNDATED)[block.signals == 0].all()
        assert [value for _, value in plant.running.readings(2)] == [0, 1][: 1 + bool(most)]
        doubted = [text.split('"')[1] for text in plant.running.health().warnings]
        assert doubted == ["t", "door"]
        plant.mosquitto.publish("door", "0")
        wait_until(lambda: len(plant.running.health().warnings) == 1)


@pytest.mark.parametrize(("qos", "retain", "told"), [(0, False, 1), (0, True, 0), (1, False, 0)])
def test_a_value_is_in_doubt_after_an_outage_if_a_broker_keeps_none_of_its_changes(
    plant, qos, retain, told
):
    plant.start()
    plant.publish("1", qos=qos, retain=retain)
    assert plant.values() == [1]
    plant.miss()
    plant.skipped_s += 2 * listener.PATIENCE_S
    assert plant.values() == [1]
    assert len(plant.running.health().warnings) == told


def test_a_long_queue_is_passed_on_in_parts(plant, monkeypatch):
    monkeypatch.setattr(listener, "MOST_GATHERED", 50)
    plant.start("3.1.1")
    with plant.outage(3600):
        plant.mosquitto.pour("t", b"".join(b"%d\n" % number for number in range(900)))
    assert plant.values() == list(range(900))
    assert max(map(len, plant.running.blocks)) < 900


def queue_of(count, away_s, pace=(100, 1000), message=QUEUED, gap_s=0):
    away = outage.Outage(300, 60, 0, pace)
    away.connect(away_s, True, 0)
    for number in range(count):
        away.hear(message, NOW, away_s + number * gap_s)
    return away


@pytest.mark.parametrize(
    ("count", "away_s", "pace", "length_s", "is_dated"),
    [
        pytest.param(999, 3600, (100, 1000), 3600, True, id="not full"),
        pytest.param(1000, 3600, (100, 1000), 100, False, id="a small part"),
        pytest.param(1000, 350, (100, 1000), 100, True, id="off by max_age at most"),
        pytest.param(35_000, 3600, (100, 1000), 3500, True, id="whole"),
        pytest.param(35_000, 3600, (1, 1000), 3600, False, id="no pace yet"),
        pytest.param(1000, 200, (0, 0), 200, True, id="a short outage"),
    ],
)
def test_a_full_queue_is_as_long_as_its_usual_pace_says(count, away_s, pace, length_s, is_dated):
    delay = queue_of(count, away_s, pace).delay(NOW, away_s)
    assert delay == Delay(NOW - 1000 * away_s, 1000 * length_s, is_dated)


def test_the_pace_is_that_of_live_messages_which_a_broker_would_keep():
    away = queue_of(500, 1000, pace=(0, 0))
    away.catching_up = False
    for number in range(1, 10_000):
        away.hear(QUEUED._replace(qos=number % 2), NOW, 1000 + number / 4)
    assert away.pace[0] / away.pace[1] == pytest.approx(0.5, rel=0.01)


@pytest.mark.parametrize("cut_short", [False, True])
def test_the_rest_of_an_old_queue_is_old_too(cut_short):
    away = queue_of(600, 1000)
    away.was_cut_short = cut_short
    away.begin(1000)
    away.connect(1001, True, 0)
    for _ in range(600):
        away.hear(QUEUED, NOW, 1001)
    assert away.delay(NOW, 1001).is_dated != cut_short
    assert away.hear(QUEUED, NOW, 1001) == NOW - (1_001_000 if cut_short else 1000)


def test_retained_messages_do_not_fill_a_queue():
    assert not queue_of(2000, 1000, message=QUEUED._replace(retain=True)).may_have_overflowed


def test_a_live_message_that_comes_beside_a_queue_keeps_its_time(plant, monkeypatch):
    monkeypatch.setattr(outage, "QUIET_S", 1)
    plant.start()
    plant.miss("1", seconds=3600)
    plant.publish("2", qos=0)
    assert plant.readings() == [(pytest.approx(1800, abs=9), 1), (3600, 2)]


@pytest.mark.parametrize(("pace", "over"), [((100, 1000), False), ((100, 100_000), True)])
def test_a_queue_goes_on_while_messages_come_faster_than_live_ones(pace, over):
    assert queue_of(10_000, 1000, pace, gap_s=0.001).has_caught_up(1010) == over


def test_a_slow_sync_does_not_end_a_queue():
    away = queue_of(20, 1000)
    away.note_acknowledged(1001)
    assert (away.has_caught_up(1001), away.has_caught_up(1001.5)) == (False, True)


def test_a_queue_is_not_refused_for_its_rate():
    intake = Ear(point()).intake
    for _ in range(200):
        intake.take(Message("t", b"1" + b" " * 250_000), NOW, 0, NOW - 9)
    assert intake.feeds[0].counts["over_rate"] == 0


def test_a_retained_reading_from_after_the_end_of_a_full_queue_is_not_late():
    def hear(age_s, **flags):
        payload = b'{"v": %d, "at": %d}' % (age_s, NOW - 1000 * age_s)
        intake.take(Message("t", payload, **flags), NOW, 0, None if flags else NOW - 3_600_000)

    intake = Ear(point("v", time_field="at")).intake
    intake.streams["t"].note_disconnected()
    hear(3000)
    hear(1000, retain=True)
    assert intake.drain(NOW)[0].values.tolist() == [3000, 1000]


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
    away = outage.Outage(300, 60, 0, (0, 0))
    away.connect(100, True, round_trip_s)
    away.hear(Message("t", b""), NOW, 103)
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


@pytest.mark.parametrize(("stored_s", "middle_s"), [(-3570, -1785), (-10, -1800)])
def test_an_outage_begins_at_the_last_stored_reading_unless_the_clock_has_stepped(
    plant, stored_s, middle_s
):
    plant.start()
    plant.running.driver.stop()
    plant.publish("9")
    keeper, note = Keeper(), (plant.monotonic() - 3600, "hall-a-in1", (0, 0))
    keeper.notes = lambda _: {LISTENED: note}
    plant.start(recall=lambda *_: {0: (NOW + 1000 * stored_s, 1.0)}, keeper=keeper)
    assert plant.readings() == [(pytest.approx(middle_s, abs=5), 9)]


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

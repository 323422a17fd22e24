import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES
from offnorm_drivers.broker.packets import Message
from offnorm_drivers.mqtt.intake import Intake
from offnorm_drivers.mqtt.refusals import MAX_DEPTH, MAX_RATE
from offnorm_drivers.mqtt.stamps import MAX_AHEAD_MS
from offnorm_drivers.mqtt.stream import BURST_S, CPU_SHARE, SLOW_BURST_S
from tests.mqtt.feeds import NOW, Ear, feed, point, read


@pytest.mark.parametrize(
    ("field", "payload", "value"),
    [
        (None, b"21.5", 21.5),
        (None, b" -3\r\n", -3),
        (None, b"+.5E1", 5),
        (None, b"007", 7),
        (None, b'"21.5"', 21.5),
        (None, b"\xef\xbb\xbf21.5\0", 21.5),
        (None, b"True", 1),
        (None, b"OFF", 0),
        ("t", b'{"t": false}', 0),
        ("t", b'{"t": " 1e+3"}', 1000),
        ("rms.x", b'{"rms": {"x": 2}}', 2),
        ("rms.x", b'{"rms.x": 3, "rms": {"x": 2}}', 3),
        ("a.b.c", b'{"a.b": {"z": 1}, "a": {"b.c": 4}}', 4),
        ("v[1].x", b'{"v": [{"x": 1}, {"x": 5}]}', 5),
        ("v.1.0", b'{"v": [[1], [6]]}', 6),
        ("[0][1]", b"[[1, 7]]", 7),
        ("DB1.v[2]", b'{"DB1.v[2]": 8}', 8),
        ("0", b'{"0": 9}', 9),
        ("t", b'{"h": nan, "t": 1, "p": -Infinity, "q": 1e999}', 1),
        ("nan info", b'{"h": NaN, "s": "\\"inf", "nan info": 1}', 1),
        ("t", b'\xef\xbb\xbf{"unit": "\xb0C", "t": 1}\0', 1),
    ],
)
def test_good_readings(field, payload, value):
    block, refusals = read([point(field)], payload)
    assert (block.times.tolist(), block.values.tolist()) == ([NOW], [value])
    assert not refusals
    assert not block.problems


@pytest.mark.parametrize(
    ("field", "payload", "reason"),
    [
        (None, b"nan", "NaN"),
        (None, b"null", "null"),
        (None, b"1e+999", "infinite"),
        (None, b"12,5", "not a number"),
        (None, b"1_000", "not a number"),
        (None, b"12.5 C", "not a number"),
        (None, b"1\xff2", "not a number"),
        (None, b'{"t": 1}', "set field"),
        (None, b"32767.0", "means no reading"),
        ("t", b'{"t": NaN}', "NaN"),
        ("t", b'{"t": -inf}', "infinite"),
        ("t", b'{"t": 1e308}', "infinite"),
        ("t", b'{"t": ' + b"9" * 400 + b"}", "infinite"),
        ("t", b'{"t": null}', "null"),
        ("t", b'{"t": ""}', "not a number"),
        ("t", b'{"t": [1]}', "set field"),
        ("t", b'{"t": 32767}', "32767, which means no reading"),
    ],
)
def test_bad_readings_have_a_reason(field, payload, reason):
    block, _ = read([point(field, scale=10, sentinels=(32767,))], payload)
    assert np.isnan(block.values).tolist() == [True]
    assert reason in block.problems[0]


def nested(depth):
    return b'{"t": 1, "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def padded(size):
    return b'{"t": 1}'.ljust(size)


@pytest.mark.parametrize(
    ("field", "payload", "refusal"),
    [
        (None, b"", "malformed"),
        ("t", b'{"t": 1', "malformed"),
        ("t", b'"' + b'\\"' * 100_000, "malformed"),
        ("t", b"5", "missing_field"),
        ("t.x", b'{"t": 5}', "missing_field"),
        ("t[1]", b'{"t": [5]}', "missing_field"),
        ("t[0]", b'{"t": "5"}', "missing_field"),
        ("t", nested(MAX_DEPTH + 1), "too_deep"),
        ("t", nested(100_000), "too_deep"),
        ("t", padded(MAX_PAYLOAD_BYTES + 1), "too_large"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals_are_counted(field, payload, refusal):
    assert read([point(field)], payload) == (None, {refusal: 1})


def test_the_limits_themselves_are_allowed():
    wide = {"t": 1, "rows": [[n] for n in range(1000)], "text": "[" * 100}
    ear = Ear(point("t")).hear(nested(MAX_DEPTH), padded(MAX_PAYLOAD_BYTES), wide, after=1)
    assert (ear.values(), ear.refusals) == ([1, 1, 1], {})


def test_a_missing_field_is_no_reading_and_zero_is_one():
    block, refusals = read([point("t")], {"x": 1}, {"t": 0})
    assert (block.values.tolist(), refusals) == ([0], {"missing_field": 1})


def test_a_retained_message_of_unknown_or_great_age_is_no_reading():
    payload = {"t": 1, "at": NOW - 3_600_000}
    points = [point("t"), point("t", time_field="at")]
    assert read(points, payload, retain=True) == (None, {"retained": 1})


def test_scale_and_offset_follow_the_sentinel_check():
    block, _ = read([point(scale=0.5, offset=-40, sentinels=(10,))], 100)
    assert block.values.tolist() == [10]


@given(st.lists(st.integers(-(2**63), 2**64 - 1), min_size=1), st.sampled_from([int, str]))
def test_64_bit_integers_stay_exact(numbers, spell):
    numbers = [*numbers, 2**64 - 1]
    block = Ear(point("n")).hear(*({"n": spell(number)} for number in numbers), after=1).block
    exact = zip(block.values.tolist(), block.residues.tolist(), strict=True)
    assert [int(value) + residue for value, residue in exact] == numbers


@pytest.mark.parametrize(
    "stamp",
    [
        "2027-01-15T07:59:58.500Z",
        "2027-01-15t07:59:58.500000001z",
        "2027-01-15 09:59:58.5+02:00",
        1_799_999_998.5,
        "1799999998.5",
        NOW - 1500,
        (NOW - 1500) * 1000,
        (NOW - 1500) * 1_000_000,
    ],
)
def test_timestamp_spellings(stamp):
    block, _ = read([point("v", time_field="meta.at")], {"v": 1, "meta": {"at": stamp}})
    assert block.times.tolist() == [NOW - 1500]


@pytest.mark.parametrize("stamp", [None, True, "noon", "07:59", -1, 1e300, math.nan, [NOW]])
def test_a_reading_whose_time_cannot_be_read_is_not_taken(stamp):
    assert read([point("v", time_field="at")], {"v": 1, "at": stamp}) == (None, {"bad_time": 1})


def test_only_fresh_readings_are_taken():
    sent = [(-300_001, 1), (-2000, 2), (-2000, 2), (-2000, 3), (-3000, 4), (3_600_000, 5)]
    sent += [(-1000, 6), (MAX_AHEAD_MS, 7), (MAX_AHEAD_MS, 7)]
    payloads = ({"v": value, "at": NOW + lead} for lead, value in sent)
    block, refusals = read([point("v", time_field="at")], *payloads)
    assert block.values.tolist() == [2, 3, 6, 7]
    assert (block.times - NOW).tolist() == [-2000, -2000, -1000, 0]
    assert refusals == {"late": 1, "duplicate": 2, "out_of_order": 1, "future": 1}


def test_readings_go_on_when_the_clock_is_set_back():
    intake = Intake([feed(point("v", time_field="at"))])
    earlier = NOW - 3_600_000
    for now in NOW, earlier:
        intake.take(Message("t", json.dumps({"v": 1, "at": now}).encode()), now, 0.0)
    assert intake.drain(earlier)[0].times.tolist() == [earlier, earlier]


@pytest.mark.parametrize("kib", [1, 100])
def test_a_flood_is_cut_to_the_limit_and_spares_other_topics(kib, monkeypatch):
    monkeypatch.setattr("offnorm_drivers.mqtt.intake.thread_time", float)
    intake = Intake([feed(point("t")), feed(point(topic="calm"), machine="fan")])
    sent, flood = 5 * MAX_RATE // kib, Message("t", padded(1024 * kib))
    for n in range(sent):
        intake.take(flood, NOW, n / sent)
    intake.take(Message("calm", b"1"), NOW, 1.0)
    flooded, calm = intake.drain(NOW)
    assert len(flooded) == pytest.approx((1 + BURST_S) * MAX_RATE / kib, abs=2)
    assert intake.feeds[0].counts["over_rate"] == sent - len(flooded)
    assert len(calm) == 1
    intake.take(flood, NOW, 2.0)
    assert intake.drain(NOW)


KEYS = st.sampled_from(["v", "at", "a", "a.v", "0"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just(NOW)
DOCUMENTS = st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner))
TOKENS = [*'{}[]:,"\\-+.e09 \0é', '"v"', '"at"', '{"v":', "nan", "Infinity", "\\ud800", "1e999"]
PAYLOADS = (
    st.binary()
    | DOCUMENTS.map(lambda document: json.dumps(document).encode())
    | st.lists(st.sampled_from(TOKENS)).map(lambda tokens: "".join(tokens).encode())
    | st.datetimes().map(lambda at: json.dumps({"v": 1, "at": at.isoformat()}).encode())
)


@settings(max_examples=300)
@given(PAYLOADS, st.sampled_from([None, "v", "a.v", "[0].v"]), st.sampled_from([None, "at"]))
def test_any_payload_is_one_reading_or_one_counted_refusal(payload, field, time_field):
    block, refusals = read([point(field, time_field=time_field)], payload)
    assert sum(refusals.values()) == (block is None)
    if block is not None:
        assert block.times.tolist() <= [NOW]
        assert np.isfinite(block.values[0]) != (0 in block.problems)


@given(st.floats(allow_nan=False, allow_infinity=False), DOCUMENTS)
def test_a_number_is_read_exactly_whatever_stands_beside_it(value, other):
    block, _ = read([point("v")], {"other": other, "broken": math.nan, "v": value})
    assert block.values.tolist() == [value]


@given(st.lists(st.integers(-400_000, 60_000)))
def test_times_never_go_back_nor_pass_the_clock(leads):
    payloads = [{"v": n, "at": NOW + lead} for n, lead in enumerate([0, *leads][::-1])]
    block, refusals = read([point("v", time_field="at")], *payloads)
    assert block.times.tolist() == sorted(block.times)
    assert NOW - 300_000 <= block.times[0] <= block.times[-1] <= NOW
    assert len(block) + sum(refusals.values()) == len(payloads)


def test_a_topic_that_is_slow_to_read_gets_half_a_core(monkeypatch):
    cpu_s = itertools.count(step=0.1)
    monkeypatch.setattr("offnorm_drivers.mqtt.intake.thread_time", lambda: next(cpu_s))
    ear = Ear(point("$..v")).hear(*({"v": n} for n in range(1000)), after=0.01)
    assert len(ear.values()) == pytest.approx((10 + SLOW_BURST_S) * CPU_SHARE / 0.1, abs=2)

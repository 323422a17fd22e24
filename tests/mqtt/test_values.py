import sys

import pytest

from offnorm_drivers.mqtt.payload import decode_json
from tests.mqtt.feeds import Ear, point


def one(payload, field=None, **options):
    """The value, or why it is bad."""
    ear = Ear(point(field, **options)).hear(payload)
    (value,) = ear.values()
    return ear.block.problems[0] if value is None else value


@pytest.mark.parametrize("text", ["03E2", "3E2", "12e4", "00E0", "1E10", "03FF", "0x3E2"])
def test_text_that_may_be_hexadecimal_is_no_decimal(text):
    for payload, field in (text.encode(), None), ({"v": text}, "v"):
        assert "hex = true" in one(payload, field)
        assert one(payload, field, hex=True) == int(text, 16)


@pytest.mark.parametrize("text", ["3e+2", "3.0E2", "3000e-1", "+3e2", "0300"])
def test_a_point_or_sign_shows_an_exponent(text):
    assert one(text.encode()) == 300
    assert one(b'{"v": 3e2}', "v") == 300


def test_hex_reads_plain_digits_as_hexadecimal_too():
    assert one(b"0400", hex=True) == 1024
    assert "not a hexadecimal number" in one(b"4.0", hex=True)


@pytest.mark.parametrize("text", ["20.6 °C", "20.6°C", " 20.6\u00a0°C\r\n", "20.6 ℃"])
def test_the_signals_own_units_may_follow(text):
    assert one(text.encode(), units="°C") == one({"t": text}, "t", units="°C") == 20.6
    assert one("20.6 °C".encode("latin-1"), units="°C") == 20.6


@pytest.mark.parametrize(
    ("text", "units"),
    [
        *[(text, "°C") for text in ("503 Unavailable", "69 °F", "20.6 °C!", "°C", "20,6 °C")],
        *[(text, "W") for text in ("2 kW", "1,200 W", "2 w", "03E2 W")],
        ("2 mW", "MW"),
        ("20.6 °C", ""),
    ],
)
def test_any_other_suffix_is_bad(text, units):
    assert "not a number" in one(text.encode(), units=units)


def test_words_stand_for_numbers():
    words = {"open": 1, "closed": 0, "off": 2, "true": 5, "7": 8}
    sent = [b"open", b'"CLOSED"\n', b"Off", b"on", b"3", b"7"]
    assert [one(payload, words=words) for payload in sent] == [1, 0, 2, 1, 3, 8]
    assert one({"contact": True}, "contact", words=words) == 5
    assert '"ajar\\x1b", which is neither in words' in one(b"ajar\x1b", words=words)


@pytest.mark.parametrize("quality", [True, "true", 1, 192, "216", "GOOD", "Good_Clamped", "ok"])
def test_good_qualities(quality):
    assert one({"v": 4, "s": quality}, "v", quality_field="s") == 4


@pytest.mark.parametrize("quality", [False, 0, 24, 64, 2**31, "Bad", "Uncertain", None, "", [192]])
def test_bad_qualities(quality):
    assert "quality" in one({"v": 4, "s": quality}, "v", quality_field="s")


def test_a_quality_that_is_missing_is_doubt():
    assert "quality_field is missing" in one({"v": 4}, "v", quality_field="s")


def test_good_quality_replaces_the_usual_ones():
    options = {"quality_field": "s", "good_quality": ("0",)}
    assert one({"v": 4, "s": 0}, "v", **options) == 4
    assert "quality 1" in one({"v": 4, "s": 1}, "v", **options)


def test_a_tag_that_calls_itself_bad_needs_no_quality_field():
    assert "quality false" in one({"id": "P", "v": 0, "q": False}, "v")
    assert "Bad" in one({"a": [{"value": 0, "quality": "Bad"}]}, "$.a[*].value")
    assert one({"v": 230, "q": 0}, "v") == 230  # volts, and reactive power


def test_reading_nan_takes_no_step_for_each():
    def steps(count):
        events = []
        payload = b"[" + b'nan,-INF,{"nan":+Infinity},' * count + b"1]"
        sys.setprofile(lambda *event: events.append(event))
        try:
            assert len(decode_json(payload)) == 3 * count + 1
        finally:
            sys.setprofile(None)
        return sum(kind == "call" for _, kind, _ in events)

    assert steps(9000) < 3000

"""From what a sensor sent to a reading: numbers, words, units and quality."""

import math
import re
import unicodedata
from typing import NamedTuple

from offnorm_drivers.mqtt.settings import MqttPoint

_EXACT = 2**53  # float64 holds every integer up to here
_LONGEST_TEXT = 400  # no number or word is longer
_SHOWN_CHARS = 40
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[+-]?[0-9]++)?|[+-]?(?:nan|inf)")
_HEX = re.compile(r"(?:0x)?[0-9a-f]{1,16}")
_HEX_OR_EXPONENT = re.compile(r"[0-9]++e[0-9]++")  # "03E2" is 994 or 300
_SWITCHES = {"true": 1, "false": 0, "on": 1, "off": 0}
_GOOD_QUALITIES = frozenset({"true", "ok", "1", *map(str, range(192, 256))})  # OPC DA's range


class Reading(NamedTuple):
    value: float
    residue: int = 0  # what float64 rounded off it
    problem: str | None = None


def bad(problem: str) -> Reading:
    return Reading(math.nan, 0, problem)


def as_number(raw: object) -> int | float | None:
    if isinstance(raw, (float, int)):
        return +raw  # a bool becomes 0 or 1
    if (text := as_word(raw)) is None or _HEX_OR_EXPONENT.fullmatch(text):
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else _SWITCHES.get(text)


def as_word(raw: object) -> str | None:
    """The spelling in which words and qualities are compared."""
    if isinstance(raw, str):
        return raw.strip().casefold() if len(raw) <= _LONGEST_TEXT else None
    return str(raw).lower() if isinstance(raw, int) else None


def as_reading(raw: object, point: MqttPoint) -> Reading:
    if (number := _number_for(raw, point)) is None:
        return bad(_why_not_a_number(raw, point))
    if number in point.sentinels:
        return bad(f"the sensor sent {number}, which means no reading")
    try:
        value = point.scaled(float(number))
    except OverflowError:
        value = math.inf
    if not math.isfinite(value):
        return bad(f"the sensor sent {'NaN' if math.isnan(value) else 'an infinite value'}")
    is_long = isinstance(number, int) and _EXACT < abs(number) <= 2**64
    if is_long and point.scale == 1 and point.offset == 0:
        return Reading(value, int(number) - int(value))
    return Reading(value)


def quality_problem(quality: object, point: MqttPoint) -> str | None:
    word = as_word(quality) or ""
    if point.good_quality:
        is_good = word in point.good_quality
    else:
        is_good = word in _GOOD_QUALITIES or word.startswith("good")
    if is_good:
        return None
    if word == "0" and not point.good_quality:
        return "the sensor gave quality 0; if that means good, as in OPC UA, set good_quality = [0]"
    return f"the sensor gave quality {shown(quality)}, which is not good"


def says_bad(quality: object) -> bool:
    """In words that can mean nothing else."""
    return (as_word(quality) or "").startswith(("false", "bad", "uncertain"))


def shown(raw: object) -> str:
    if isinstance(raw, str):
        return f'"{printable(raw[:_SHOWN_CHARS])}"'
    if isinstance(raw, dict | list):
        return "a JSON object or array"
    return "null" if raw is None else str(raw).lower()[:_SHOWN_CHARS]


def printable(text: str) -> str:
    """With what could steer a terminal spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _number_for(raw: object, point: MqttPoint) -> int | float | None:
    if point.words and (word := as_word(raw)) in point.words:
        return point.words[word]
    if point.hex and isinstance(raw, str):
        return int(word, 16) if _HEX.fullmatch(word := as_word(raw) or "") else None
    if (number := as_number(raw)) is None and point.units and isinstance(raw, str):
        return _before_units(raw, point.units)
    return number


def _before_units(text: str, units: str) -> int | float | None:
    """Case counts, as in mW and MW. A sign such as ° may have come in any encoding."""
    if len(text) > _LONGEST_TEXT:
        return None
    text, units = (unicodedata.normalize("NFKC", part).strip() for part in (text, units))
    for suffix in (units, "".join(c if c.isascii() else "\ufffd" for c in units)):
        if text.endswith(suffix):
            return as_number(text.removesuffix(suffix))
    return None


def _why_not_a_number(raw: object, point: MqttPoint) -> str:
    if raw is None or raw == "null":
        return "the sensor sent null, NaN or an infinite value"
    if isinstance(raw, dict | list) or (isinstance(raw, str) and raw.startswith(("{", "["))):
        return "the sensor sent a JSON object or array; set field to one number in it"
    sent = f"the sensor sent {shown(raw)}"
    if point.words:
        return f"{sent}, which is neither in words nor a number"
    if point.hex:
        return f"{sent}, which is not a hexadecimal number"
    if _HEX.fullmatch(word := as_word(raw) or "") and word[0].isdigit():
        return f"{sent}, which may be hexadecimal; if so, set hex = true"
    return f"{sent}, which is not a number; a state needs words, and a suffix needs units"

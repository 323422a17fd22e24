"""From a message's bytes to numbers and times. Any content gives a value or a RefusedError."""

import functools
import math
import re
from datetime import datetime
from enum import StrEnum

import msgspec

from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES
from offnorm_drivers.mqtt.settings import MqttPoint

MAX_DEPTH = 32
MISSING = object()

_EXACT = 2**53  # float64 holds every integer up to here
_PADDING = " \t\r\n\0"  # C firmware often sends its string's terminator
_INTEGER = re.compile(r"[+-]?[0-9]{1,30}")
_DECIMAL = re.compile(r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:e[+-]?[0-9]++)?|[+-]?(?:nan|inf)")
_SWITCHES = {"true": 1, "false": 0, "on": 1, "off": 0}
_INDEX = re.compile(r"\[([0-9]{1,9})\]|([0-9]{1,9})")
# Strings are matched only to be stepped over.
_STRING_OR_NON_FINITE = re.compile(
    r'"(?:[^"\\]++|\\.)*+"?|([+-]?(?:nan|inf))(?:inity)?', re.IGNORECASE | re.DOTALL
)
_decode_strictly = msgspec.json.Decoder().decode
_decode_huge_floats = msgspec.json.Decoder(float_hook=float).decode


class Refusal(StrEnum):
    """Why a message gave a signal no reading. The values name the counts in a source's health."""

    RETAINED = "retained"
    TOO_LARGE = "too_large"
    TOO_DEEP = "too_deep"
    OVER_RATE = "over_rate"
    MALFORMED = "malformed"
    MISSING_FIELD = "missing_field"
    BAD_TIME = "bad_time"
    LATE = "late"
    FUTURE = "future"
    DUPLICATE = "duplicate"
    OUT_OF_ORDER = "out_of_order"


class RefusedError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


def decode_json(payload: bytes) -> object:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise RefusedError(Refusal.TOO_LARGE)
    try:
        try:
            document = _decode_strictly(payload)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Firmware prints a failed sensor as a bare nan, and "°C" in any encoding. Neither
            # should cost the readings beside it.
            text = _STRING_OR_NON_FINITE.sub(_quote_non_finite, _text(payload))
            document = _decode_huge_floats(text)
    except msgspec.DecodeError:
        raise RefusedError(Refusal.MALFORMED) from None
    except RecursionError:
        raise RefusedError(Refusal.TOO_DEEP) from None
    if payload.count(b"{") + payload.count(b"[") > MAX_DEPTH and _is_too_deep(document):
        raise RefusedError(Refusal.TOO_DEEP)
    return document


def decode_bare(payload: bytes) -> str:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise RefusedError(Refusal.TOO_LARGE)
    if not (text := _text(payload)):
        raise RefusedError(Refusal.MALFORMED)  # an empty message only clears a retained one
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def _text(payload: bytes) -> str:
    return payload.decode(errors="replace").removeprefix("\ufeff").strip(_PADDING)


def _quote_non_finite(match: re.Match[str]) -> str:
    return f'"{match[1]}"' if match[1] else match[0]


def _is_too_deep(document: object) -> bool:
    level = [document]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    return any(isinstance(node, dict | list) for node in level)


def look_up(node: object, path: str) -> object:
    """The value at a path such as `rms.x` or `axes[0].rms`, or MISSING.

    A key may itself hold dots or brackets: the longest key that leads to a value wins.
    """
    for key, index, rest in _first_steps(path):
        if isinstance(node, dict):
            found = node.get(key, MISSING)
        elif isinstance(node, list) and index is not None and index < len(node):
            found = node[index]
        else:
            continue
        if found is not MISSING and rest is not None:
            found = look_up(found, rest)
        if found is not MISSING:
            return found
    return MISSING


@functools.lru_cache(maxsize=16_384)
def _first_steps(path: str) -> tuple[tuple[str, int | None, str | None], ...]:
    """Each way to start on a path: as a key, as an index, and what then remains."""
    cuts: list[tuple[str, str | None]] = [(path, None)]
    for at in reversed(range(len(path))):
        if path[at] == ".":
            cuts.append((path[:at], path[at + 1 :]))
        elif path[at] == "[" and at:
            cuts.append((path[:at], path[at:]))
    return tuple(
        (key, int(match[1] or match[2]) if (match := _INDEX.fullmatch(key)) else None, rest)
        for key, rest in cuts
    )


def as_number(raw: object) -> int | float | None:
    if isinstance(raw, float | int):
        return +raw  # a bool becomes 0 or 1
    if not isinstance(raw, str):
        return None
    text = raw.strip().lower()
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else _SWITCHES.get(text)


def as_reading(raw: object, point: MqttPoint) -> tuple[float, int, str | None]:
    """The scaled value, what float64 rounded off it, and why it is bad if it is."""
    if (number := as_number(raw)) is None:
        return math.nan, 0, _why_not_a_number(raw)
    if number in point.sentinels:
        return math.nan, 0, f"the sensor sent {number}, which means no reading"
    try:
        value = float(number) * point.scale + point.offset
    except OverflowError:
        value = math.inf
    if not math.isfinite(value):
        what = "NaN" if math.isnan(value) else "an infinite value"
        return math.nan, 0, f"the sensor sent {what}"
    is_long = isinstance(number, int) and _EXACT < abs(number) <= 2**64
    if is_long and point.scale == 1 and point.offset == 0:
        return value, int(number) - int(value), None
    return value, 0, None


def _why_not_a_number(raw: object) -> str:
    if raw is None or raw == "null":
        return "the sensor sent null"
    if isinstance(raw, dict | list) or (isinstance(raw, str) and raw.startswith(("{", "["))):
        return "the sensor sent a JSON object or array; set field to one number in it"
    return "the sensor sent text that is not a number"


def as_time(raw: object) -> int | None:
    """Milliseconds since the epoch, from RFC 3339 (local if it has no zone) or an epoch count."""
    try:
        if isinstance(raw, str) and ":" in raw:
            return round(datetime.fromisoformat(raw.strip().upper()).timestamp() * 1000)
        if isinstance(raw, bool) or (count := as_number(raw)) is None or count < 0:
            return None
        # From 1973 to 5138, the size tells seconds from milli-, micro- and nanoseconds.
        if count < 1e11:
            return round(count * 1000)
        for per_ms in (1, 1000, 1_000_000):
            if count < 1e14 * per_ms:
                return int(count // per_ms)
    except (ValueError, OverflowError, OSError):
        pass
    return None

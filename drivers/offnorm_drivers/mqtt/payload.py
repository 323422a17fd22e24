"""From a message's bytes to text or JSON. Any content gives that or a RefusedError."""

import re

import msgspec

from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES
from offnorm_drivers.mqtt.refusals import MAX_DEPTH, Refusal, RefusedError

_PADDING = " \t\r\n\0"  # C firmware often sends its string's terminator
_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+"?)', re.DOTALL)
_RESPELLINGS = {"infinity": "nan", "inf": "nan", "+nan": "nan", "-nan": "nan", "nan": "null"}
_CONTAINERS = (dict, list)
_decode_strictly = msgspec.json.Decoder().decode
_decode_huge_floats = msgspec.json.Decoder(float_hook=float).decode


def decode_json(payload: bytes) -> object:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise RefusedError(Refusal.TOO_LARGE)
    try:
        try:
            document = _decode_strictly(payload)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # Firmware prints a failed sensor as a bare nan, and "°C" in any encoding. Neither
            # should cost the readings beside it.
            document = _decode_huge_floats(_null_non_finite(_text(payload)))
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


def _null_non_finite(text: str) -> str:
    """All at once, since a step for each would hold up other topics."""
    parts = _STRING.split(text)
    between_strings = '"'.join(parts[::2]).lower()
    for found, wanted in _RESPELLINGS.items():
        if found[0] in between_strings:  # far quicker than the search for the whole
            between_strings = between_strings.replace(found, wanted)
    parts[::2] = between_strings.split('"')
    return "".join(parts)


def _is_too_deep(document: object) -> bool:
    level = [document] if isinstance(document, _CONTAINERS) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if type(child) in _CONTAINERS
        ]
        if not level:
            return False
    return True

"""The keys that put a device's fault codes and bits into words."""

import re

from offnorm.config.settings import SEVERITIES, Codes, Fault
from offnorm_drivers.feed import Point
from offnorm_drivers.keys import values
from offnorm_drivers.keys.table import Table

MOST_BITS = 64

_NUMBER = re.compile(r"-?[0-9]{1,20}|(?P<hex>0[xX][0-9a-fA-F]{1,16})")
_whole = values.integer(-(2**63), 2**64 - 1)
severity = values.choice("a severity", SEVERITIES)


def read_codes(table: Table, point: Point | None, delay_ms: int | None) -> Codes | None:
    table.allow(["codes", "bits"])
    ok = table.get("ok", _whole_numbers)
    given = [key for key in ("codes", "bits") if key in table and not table.switched_off(key)]
    if len(given) > 1:
        table.report("bits", "cannot go with codes; read the register twice, as two signals")
    if not given and (ok is None or "codes" in table or "bits" in table):
        return None
    bits, reach = given == ["bits"], point.reach if point else None
    width = int(reach.most - reach.least).bit_length() if reach else None
    width = width and min(width, MOST_BITS)
    entries = table.table(given[0] if given else "codes")
    faults: dict[int, Fault] = {}
    hexadecimal = False
    for key in entries:
        if not (match := _NUMBER.fullmatch(key)):
            entries.report(key, 'is not a whole number; write entries such as 7 = "overcurrent"')
            continue
        number = int(key, 16 if match["hex"] else 10)
        hexadecimal |= bool(match["hex"])
        if bits and not 0 <= number < (width or MOST_BITS):
            last = (width or MOST_BITS) - 1
            entries.report(key, f"is not a bit of this signal; write 0, the lowest, to {last}")
        elif number in faults:
            entries.report(key, f"is {number} again; drop one of the two")
        elif fault := _read_fault(entries, key):
            faults[number] = fault
    return Codes(
        faults=faults,
        ok=((() if bits else (0,)) if ok is None else ok),
        bits=bits,
        width=width,
        hexadecimal=hexadecimal and not bits,
        delay_ms=delay_ms or 0,
    )


def _read_fault(entries: Table, key: str) -> Fault | None:
    if not entries.holds_table(key):
        return Fault(text) if (text := entries.get(key, _words)) else None
    entry = entries.table(key)
    text, own = entry.require("text", _words, '"overcurrent"'), entry.get("severity", severity)
    entry.finish()
    return Fault(text, own) if text else None


def _words(value: object) -> str:
    if not (text := values.prose(value)):
        raise ValueError("is empty; write what the device's manual calls it")
    return text


def _whole_numbers(value: object) -> tuple[int, ...]:
    return tuple(map(_whole, value if isinstance(value, list) else [value]))

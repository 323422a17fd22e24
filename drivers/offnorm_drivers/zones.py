"""Time zones as users name them."""

import re
from datetime import timedelta, timezone, tzinfo

from dateutil import tz

from offnorm_drivers.durations import MINUTE

_FIXED = re.compile(r"(?:UTC|GMT|Z)|(?:UTC|GMT)? ?([+-])(\d\d?):?([0-5]\d)?", re.IGNORECASE)


def fixed_offset(text: str) -> int | None:
    if not (match := _FIXED.fullmatch(text)):
        return None
    minutes = 60 * int(match[2] or 0) + int(match[3] or 0)
    return None if minutes > 14 * 60 else minutes * MINUTE * (-1 if match[1] == "-" else 1)


def find_zone(name: str) -> tzinfo | None:
    if (offset := fixed_offset(name)) is not None:
        return timezone(timedelta(milliseconds=offset))
    found = tz.gettz(name) if re.fullmatch(r"[A-Za-z][\w/+-]{1,60}", name) else None
    # Anything else is a rule of POSIX, in which CET+1 is an hour behind UTC.
    return found if isinstance(found, tz.tzfile) else None

"""Times and durations as text. Everywhere else they are whole milliseconds."""

from datetime import UTC, datetime, timedelta

from offnorm_drivers.durations import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    format_duration,
    parse_duration,
    rough_duration,
)

__all__ = [
    "DAY",
    "HOUR",
    "MINUTE",
    "SECOND",
    "format_duration",
    "format_time",
    "parse_duration",
    "parse_time",
    "rough_duration",
]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def format_time(ms: int) -> str:
    """RFC 3339 in UTC."""
    moment = _EPOCH + timedelta(milliseconds=int(ms))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> int:
    """From RFC 3339. A time with no zone is local."""
    return round(datetime.fromisoformat(text).timestamp() * SECOND)

"""What the user can say about a file where it does not speak for itself."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from offnorm.config.settings import Words

DateOrder = Literal["dmy", "mdy", "ymd"]
TimeUnit = Literal["s", "ms", "us", "ns", "excel"]
NO_TAG = "none"  # as the tag column


class ReadOptions(Struct, frozen=True, kw_only=True):
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None  # the mark itself
    header_line: int | None = None
    time_columns: tuple[str, ...] = ()  # one column, or the date's and the clock's
    time_unit: TimeUnit | None = None
    date_order: DateOrder | None = None
    timezone: str | None = None
    tag_column: str | None = None
    good_qualities: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    # The signals whose text is a state, with their words, or None to take those of the file
    states: Mapping[str, Words | None] = {}

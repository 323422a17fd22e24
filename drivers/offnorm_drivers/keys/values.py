"""Parsers of single values. Each raises ValueError with what it found and what to write."""

import math
import re
from collections.abc import Callable
from typing import TypeVar

from offnorm_drivers.durations import format_duration, parse_duration
from offnorm_drivers.keys.problems import suggest

Word = TypeVar("Word", bound=str)

MAX_TEXT = 1000
MAX_NAME = 64

_SIZE = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{1,15})?)\s*(?:([kmgt])(i?))?b\s*", re.IGNORECASE)


def show(value: object) -> str:
    """A value for a message. Tables and lists could hold anything, so they are only named."""
    if isinstance(value, str):
        return f'"{value}"' if len(value) <= 100 else f'"{value[:100]}..."'
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    return str(value)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f'{show(value)} is not text; write it in "quotes"')
    if len(value) > MAX_TEXT:
        raise ValueError(f"the text has {len(value)} characters; write at most {MAX_TEXT}")
    return value


def line(value: object) -> str:
    """Text that is used as written, such as a topic or a path."""
    found = text(value)
    if not found or found != found.strip() or not found.isprintable():
        raise ValueError(
            f"{show(found)} is empty, or has a space at an end or an invisible character; retype it"
        )
    return found


def prose(value: object) -> str:
    """Text for people, which may be wrapped in the file."""
    found = " ".join(text(value).split())
    if control := re.search(r"[\x00-\x1f\x7f-\x9f]", found):
        raise ValueError(f"the text holds the control character {control[0]!a}; retype it")
    return found


def topic_level(value: object) -> str:
    """A name that stands as one level of an MQTT topic and as a Sparkplug id."""
    found = line(value)
    if unsafe := re.search("[/+#]", found):
        raise ValueError(
            f'{show(found)} cannot be a name, since "{unsafe[0]}" has a meaning in MQTT topics; '
            "leave out /, + and #"
        )
    if len(found) > MAX_NAME:
        raise ValueError(f"{show(found)} is too long a name; write at most {MAX_NAME} characters")
    return found


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{show(value)} is not a switch; write true or false, without quotes")
    return value


def exact_number(value: object) -> int | float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise ValueError(f"{show(value)} is not a number; write one without quotes, such as 7.1")
    if not -1e100 < value < 1e100:
        raise ValueError(f"{show(value)} cannot be used; write a finite number, below 1e100")
    return value


def words(value: object) -> dict[str, int | float]:
    """Numbers for states, by the words as they are written."""
    if not isinstance(value, dict) or not value:
        raise ValueError(f"{show(value)} names no words; write words = {{ open = 1, closed = 0 }}")
    written: dict[str, int | float] = {}
    folded: dict[str, int | float] = {}
    for spelling, meant in value.items():
        try:
            word = line(spelling).strip()
            written[word] = exact_number(meant)
        except ValueError as error:
            raise ValueError(f"{show(spelling)}: {error}") from None
        if folded.setdefault(word.casefold(), meant) != meant:
            raise ValueError(f"{show(spelling)} is there twice, as letter case is ignored")
    return written


def number(value: object) -> float:
    return float(exact_number(value))


def numbers(value: object) -> tuple[int | float, ...]:
    return tuple(map(exact_number, value if isinstance(value, list) else [value]))


def integer(least: int, most: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if isinstance(value, bool) or not isinstance(value, int):
            raise ValueError(
                f"{show(value)} is not a whole number; write {least} to {most}, without quotes"
            )
        if not least <= value <= most:
            raise ValueError(f"{show(value)} is out of range; write {least} to {most}")
        return value

    return parse


def duration(least: int, most: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if not isinstance(value, str):
            raise ValueError(
                f'{show(value)} is not a duration; write it in quotes with a unit, such as "10s"'
            )
        if not least <= (ms := parse_duration(text(value))) <= most:
            raise ValueError(
                f"{show(value)} is out of range; "
                f'write "{format_duration(least)}" to "{format_duration(most)}"'
            )
        return ms

    return parse


def size(least: int) -> Callable[[object], int]:
    def parse(value: object) -> int:
        if not isinstance(value, str) or not (match := _SIZE.fullmatch(value)):
            raise ValueError(
                f'{show(value)} is not a size; write it in quotes with a unit, such as "500MiB"'
            )
        power = "kmgt".index(match[2].lower()) + 1 if match[2] else 0
        count: int = math.floor(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if not least <= count <= 2**50:
            raise ValueError(
                f'{show(value)} is out of range; write "{least >> 10}KiB" to "1024TiB"'
            )
        return count

    return parse


def choice(noun: str, options: tuple[Word, ...]) -> Callable[[object], Word]:
    """One of `options`, in any letter case. `noun` names the kind, as in "a type"."""
    by_text = {str(option): option for option in options}

    def parse(value: object) -> Word:
        found = value if isinstance(value, str) else show(value)
        if (option := by_text.get(found.strip().lower())) is None:
            raise ValueError(f"{show(value)} is not {noun}; {suggest(found, options)}")
        return option

    return parse

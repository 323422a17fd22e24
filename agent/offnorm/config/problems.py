"""Mistakes in config, gathered so that one run reports them all."""

from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

from offnorm.errors import InputError

MAX_PROBLEMS = 1000
_MAX_OPTIONS = 500  # each is compared with every mistake


class Problems:
    def __init__(self) -> None:
        # Keyed by line, so a template's mistake shows once however many machines use it.
        self._lines: dict[str, None] = {}

    def add(self, file: str, place: str, message: str) -> None:
        line = ": ".join(part for part in (file, place, message) if part)
        self._lines["".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)] = None
        if len(self._lines) == MAX_PROBLEMS:
            raise InputError(
                "\n".join([*self._lines, f"Stopped at {MAX_PROBLEMS} problems; fix these first."])
            )

    def raise_any(self) -> None:
        if self._lines:
            raise InputError("\n".join(self._lines))


def suggest(found: str, options: Iterable[str]) -> str:
    """The remedy for a word that is none of `options`."""
    by_folded = {option.casefold(): option for option in islice(options, _MAX_OPTIONS)}
    if close := get_close_matches(found.casefold()[:200], by_folded, n=1, cutoff=0.7):
        return f'did you mean "{by_folded[close[0]]}"?'
    names = list(by_folded.values())
    return f"write one of {', '.join(names[:30])}{', ...' if names[30:] else ''}"

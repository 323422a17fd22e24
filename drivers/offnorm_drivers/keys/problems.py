"""Mistakes in config, gathered so that one run reports them all."""

from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from itertools import islice

from offnorm_drivers.errors import InputError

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
    word = found.casefold()[:200]
    close = get_close_matches(word, by_folded, n=2, cutoff=0.7)
    # "int" is as near to int16 as to int64, and a wrong guess would be copied into the config.
    if close and len({SequenceMatcher(a=one, b=word).ratio() for one in close}) == len(close):
        return f'did you mean "{by_folded[close[0]]}"?'
    names = list(by_folded.values())
    return f"write one of {', '.join(names[:30])}{', ...' if names[30:] else ''}"

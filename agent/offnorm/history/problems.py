"""How the reader words what it refuses and what it leaves out."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from offnorm.errors import InputError

if TYPE_CHECKING:  # the process that converts a workbook does without numpy
    import numpy as np
    from numpy.typing import NDArray

_LONGEST_QUOTE = 60
_LONGEST_LIST = 8


class UnreadableError(InputError):
    """The file cannot be read without guessing. `read_history` adds the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause if line is None else f"line {line}: {cause}")


@dataclass
class Tally:
    """Rows that share a fate, and the first of them in the file."""

    count: int = 0
    line: int = 0

    def add(self, line: int) -> None:
        self.line = min(self.line, line) if self.count else line
        self.count += 1

    def add_all(self, lines: "NDArray[np.int64]") -> None:
        if len(lines):
            self.add(int(lines.min()))
            self.count += len(lines) - 1

    def __bool__(self) -> bool:
        return self.count > 0

    def __str__(self) -> str:
        place = "line" if self.count == 1 else "first at line"
        return f"{counted(self.count, 'row')} ({place} {self.line})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """Text from the file, made short and unable to steer a terminal."""
    text = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "..."
    return f'"{text if text.isprintable() else repr(text)[1:-1]}"'


def listed(names: Collection[str]) -> str:
    more = len(names) - _LONGEST_LIST
    shown = ", ".join(map(quoted, islice(names, _LONGEST_LIST)))
    return f"{shown} and {more:,} more" if more > 0 else shown

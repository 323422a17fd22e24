"""The options of `offnorm probe`, which the drivers declare and read."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from offnorm_drivers.errors import InputError

T = TypeVar("T")


class Options:
    def __init__(self, values: Mapping[str, Any], given: Mapping[str, str]) -> None:
        """`given` has the flag of each option that the user wrote, by the option's name."""
        self._values = values
        self._given = given

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def parse(self, name: str, parse: Callable[[object], T]) -> T:
        """With the parser of a config key."""
        try:
            return parse(self._values[name])
        except ValueError as error:
            raise InputError(f"{self._given[name]}: {error}") from None

    def allow_only(self, what: str, *names: str) -> None:
        """An option that were silently ignored would have the user trust the wrong reading."""
        for name, flag in self._given.items():
            if name not in names:
                raise InputError(f"{flag} does not apply when probing {what}; leave it out")

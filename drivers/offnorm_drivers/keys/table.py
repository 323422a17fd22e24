"""Typed access to a TOML table, which may lie over the same table of a template."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar, overload

from offnorm_drivers.keys.problems import Problems, suggest

T = TypeVar("T")
Document = dict[str, object]

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


class Table:
    """A wrong value is reported and reads as absent, so that checking goes on."""

    def __init__(
        self, layers: Sequence[tuple[str, Document]], problems: Problems, path: tuple[str, ...] = ()
    ) -> None:
        """`layers` are file names with their tables, each overriding those before it."""
        self._layers = layers
        self._problems = problems
        self._path = path
        self._values = {key: value for _, layer in layers for key, value in layer.items()}
        self._known: list[str] = []
        self.sound = True  # until a problem is reported here

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def holds_table(self, key: str) -> bool:
        return isinstance(self._values.get(key), dict)

    def switched_off(self, key: str) -> bool:
        """Whether it is `false`, which takes back what a template sets."""
        self._known.append(key)
        return self._values.get(key) is False

    @overload
    def get(self, key: str, parse: Callable[[object], T]) -> T | None: ...
    @overload
    def get(self, key: str, parse: Callable[[object], T], default: T) -> T: ...
    def get(self, key: str, parse: Callable[[object], T], default: T | None = None) -> T | None:
        self._known.append(key)
        if key not in self._values:
            return default
        try:
            return parse(self._values[key])
        except ValueError as error:
            self.report(key, str(error))
            return default

    def require(self, key: str, parse: Callable[[object], T], example: str) -> T | None:
        if key not in self._values:
            self.report(key, f"is missing; add a line such as {key} = {example}")
        return self.get(key, parse)

    def table(self, key: str, example: str | None = None) -> "Table":
        """The table under `key`, empty if there is none. `example` is one written inline."""
        self._known.append(key)
        layers, sound = [], True
        for file, layer in self._layers:
            if isinstance(value := layer.get(key), dict):
                layers.append((file, value))
            elif value is False and self.holds_table(key):
                layers = []
            elif value is not None:
                place, sound = self.place(key), False
                remedy = f"write its keys under the header [{place}], in single brackets"
                if example:
                    remedy = f"write it as in {key} = {example}"
                self._problems.add(file, place, f"is not a table; {remedy}")
        inner = Table(layers or [(self._layers[-1][0], {})], self._problems, (*self._path, key))
        inner.sound = sound
        return inner

    def topmost(self, keys: Sequence[str]) -> list[str]:
        """Of rival spellings of one setting, those in the last file that has any."""
        self._known.extend(keys)
        for _, layer in reversed(self._layers):
            if found := [key for key in keys if key in layer]:
                return found
        return []

    def file(self, *keys: str) -> str:
        """The last file that sets any of `keys`, or else the last that has this table."""
        holders = (file for file, layer in reversed(self._layers) if layer.keys() & keys)
        return next(holders, self._layers[-1][0])

    def written(self) -> dict[str, tuple[str, str]]:
        """By its place, each value in this table or below it, with the file that sets it."""
        found: dict[str, tuple[str, str]] = {}
        for key, value in self._values.items():
            if isinstance(value, dict):
                found |= self.table(key).written()
            else:
                found[self.place(key)] = (
                    self.file(key),
                    json.dumps(value, ensure_ascii=False, default=str),
                )
        return found

    def place(self, key: str) -> str:
        parts = (*self._path, key) if key else self._path
        return ".".join(p[:100] if _BARE_KEY.fullmatch(p) else f'"{p[:100]}"' for p in parts)

    def report(self, key: str, message: str, *, against: Sequence[str] = ()) -> None:
        """Of keys that contradict each other, the one that a machine's own file set is blamed."""
        self.sound = False
        file = self.file(key, *against)
        blamed = next(each for each in (key, *against) if self.file(each) == file)
        self._problems.add(file, self.place(blamed), message)

    def allow(self, keys: Sequence[str]) -> None:
        """Leave `keys` unjudged, where an earlier mistake hides what they should hold."""
        self._known.extend(keys)

    def refuse(self, keys: Sequence[str], message: str) -> None:
        for key in keys:
            if key in self._values:
                self._known.append(key)
                self.report(key, message)

    def finish(self, remedies: Mapping[str, str] | None = None) -> None:
        """Report each key that nothing asked for. Its value could be a secret and is not shown."""
        unknown = self._values.keys() - self._known
        for key in filter(unknown.__contains__, self._values) if unknown else ():
            remedy = (remedies or {}).get(key.lower()) or suggest(key, self._known)
            self.report(key, f"is not a known key; {remedy}")

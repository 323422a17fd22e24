"""Finding values in a JSON document, by a dotted path or by one of RFC 9535."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

Place = tuple[str | int, ...]  # the keys and indexes that lead from the root
Match = tuple[Place, Any]

_INDEX = re.compile(r"\[([0-9]{1,9})\]|([0-9]{1,9})")
_MISSING = object()


class Document:
    """One message's JSON, with what its signals' searches can share."""

    __slots__ = ("_groups", "_listed", "root", "searches")

    def __init__(self, root: object) -> None:
        self.root = root
        self.searches: dict[str, list[Match]] = {}
        self._groups: dict[tuple[Place, Place], dict[object, list[Match]]] = {}
        self._listed: Document | None = None

    def at(self, place: Place) -> Any:
        return follow(self.root, place)

    def listed(self) -> "Document":
        """As the only item of an array."""
        self._listed = self._listed or Document([self.root])
        return self._listed

    def children_by(self, match: Match, keys: Place) -> dict[object, list[Match]]:
        """A node's children by the text or number that they hold under these keys.

        Made once, so that picking 100 tags by id takes one pass and not 100.
        """
        if (groups := self._groups.get((match[0], keys))) is None:
            groups = self._groups[match[0], keys] = {}
            for child in children(match):
                if type(held := follow(child[1], keys)) in (str, int, float):
                    groups.setdefault(held, []).append(child)
        return groups


Finder = Callable[[Document], list[Match]]


def is_rfc_9535(path: str) -> bool:
    """A key such as `$value` is no such path."""
    return path == "$" or path.startswith(("$.", "$["))


@functools.lru_cache(maxsize=4096)
def compile_path(path: str) -> Finder:
    """Raises ValueError for a path that starts as one of RFC 9535 and is none."""
    if is_rfc_9535(path):
        from offnorm_drivers.mqtt.queries import compile_query  # its library takes 3 MiB

        return compile_query(path)
    return lambda document: _look_up(document.root, path, ())


def children(match: Match) -> list[Match]:
    place, node = match
    items: Iterable[tuple[str | int, object]] = ()
    if isinstance(node, dict):
        items = node.items()
    elif isinstance(node, list):
        items = enumerate(node)
    return [((*place, key), child) for key, child in items]


def follow(node: Any, keys: Place, missing: object = _MISSING) -> Any:
    try:
        for key in keys:
            if type(node) is str:
                return missing
            node = node[key]
    except (LookupError, TypeError):
        return missing
    return node


def _look_up(node: object, path: str, place: Place) -> list[Match]:
    """The value at a path such as `rms.x` or `axes[0].rms`, if there is one.

    A key may itself hold dots or brackets: the longest key that leads to a value wins.
    """
    for key, index, rest in _first_steps(path):
        step: str | int
        if isinstance(node, dict) and key in node:
            step, child = key, node[key]
        elif isinstance(node, list) and index is not None and index < len(node):
            step, child = index, node[index]
        else:
            continue
        if rest is None:
            return [((*place, step), child)]
        if found := _look_up(child, rest, (*place, step)):
            return found
    return []


@functools.lru_cache(maxsize=16_384)
def _first_steps(path: str) -> tuple[tuple[str, int | None, str | None], ...]:
    """Each way to start on a path: as a key, as an index, and what then remains."""
    cuts: list[tuple[str, str | None]] = [(path, None)]
    for at in reversed(range(len(path))):
        if path[at] == ".":
            cuts.append((path[:at], path[at + 1 :]))
        elif path[at] == "[" and at:
            cuts.append((path[:at], path[at:]))
    return tuple(
        (key, int(match[1] or match[2]) if (match := _INDEX.fullmatch(key)) else None, rest)
        for key, rest in cuts
    )

"""The config that would read each value of a JSON message, with tags picked by their id."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from offnorm_drivers.mqtt.paths import Document, Place, compile_path, is_rfc_9535
from offnorm_drivers.mqtt.picker import ID_KEYS, QUALITY_KEYS, VALUE_KEYS, id_key
from offnorm_drivers.mqtt.respelling import check_path, child, literal
from offnorm_drivers.mqtt.stamps import as_time
from offnorm_drivers.mqtt.values import as_number

_MAX_PATH_CHARS = 256
_PLAUSIBLE_TIMES = range(1_262_304_000_000, 4_102_444_800_000)  # 2010 to 2100
_TIME_KEY = re.compile(r"t|ts|at|.*_at|.*time|.*stamp|date|last_seen", re.IGNORECASE)
_MESSAGE_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-.*", re.IGNORECASE)
_CONTENT_KEYS = (*VALUE_KEYS, "val", "values", "data", "tags")


class Offer(NamedTuple):
    """Also a stage on the way down to one."""

    field: str = "$"
    place: Place | None = ()  # None once the path selects
    names: tuple[str, ...] = ()  # for naming the signal
    time_field: str | None = None
    quality_field: str | None = None
    is_batch: bool = False

    def down(self, key: str | int) -> "Offer":
        is_telling = key not in _CONTENT_KEYS and (key or not self.names)
        return self._replace(
            field=self.field + child(key),
            place=None if self.place is None else (*self.place, key),
            names=(*self.names, str(key)) if is_telling else self.names,
        )

    def having(self, key: str, name: str | int) -> "Offer":
        field = f"{self.field}[?@{child(key)}=={literal(name)}]"
        return self._replace(field=field, place=None, names=(*self.names, str(name)))

    def each(self) -> "Offer":
        return self._replace(field=f"{self.field}[*]", place=None, is_batch=True)


def offers(document: Document) -> Iterator[Offer]:
    root, start = document.root, Offer()
    key = id_key(root)
    # Several tags may share the topic, with a message each.
    is_tag = isinstance(root, dict) and key and root.keys() & _CONTENT_KEYS
    if isinstance(root, dict) and key and is_tag and not _MESSAGE_ID.fullmatch(root[key]):
        return _in_object(document, root, start.having(key, root[key]), key)
    return _in_node(document, root, start)


def is_time(raw: object) -> bool:
    return (as_time(raw, 0) or 0) in _PLAUSIBLE_TIMES


def _in_node(document: Document, node: object, at: Offer) -> Iterator[Offer]:
    if len(at.field) > _MAX_PATH_CHARS or not at.field.isprintable():
        return
    if isinstance(node, dict):
        yield from _in_object(document, node, at, None)
    elif isinstance(node, list):
        yield from _in_array(document, node, at)
    else:
        yield at._replace(field=_simplest(document, at))


def _in_object(
    document: Document, node: dict[str, Any], at: Offer, picked_by: str | None
) -> Iterator[Offer]:
    time_key = _time_key(node)
    quality_key = next((k for k in QUALITY_KEYS if k in node and node.keys() & VALUE_KEYS), None)
    if time_key:
        at = at._replace(time_field=_simplest(document, at.down(time_key)))
    for key, held in node.items():
        if at.place is None and key in (picked_by, time_key, quality_key):
            continue  # they show in the config of the value beside them
        inner = at.down(key)
        if quality_key and key in VALUE_KEYS:
            inner = inner._replace(quality_field=_simplest(document, at.down(quality_key)))
        yield from _in_node(document, held, inner)


def _in_array(document: Document, items: list[Any], at: Offer) -> Iterator[Offer]:
    are_objects = all(isinstance(item, dict) for item in items)
    if items and are_objects and (key := _tag_key(items)):
        for item in items:
            if _is_id(name := item.get(key)):
                yield from _in_object(document, item, at.having(key, name), key)
    elif items and are_objects and any(map(_time_key, items)):
        for item in items:
            yield from _in_node(document, item, at.each())
    elif items and all(isinstance(row, list) and row and is_time(row[0]) for row in items):
        rows = at.each()._replace(time_field=f"{at.each().field}[0]")
        for column, held in enumerate(items[0][1:], 1):
            yield from _in_node(document, held, rows.down(column))
    else:
        for index, item in enumerate(items):
            yield from _in_node(document, item, at.down(index))


def _tag_key(items: list[dict[str, Any]]) -> str | None:
    """What tells the items of an array apart, unless they are one sensor's readings over time."""
    for item in items:
        if (key := id_key(item)) and not _MESSAGE_ID.fullmatch(item[key]):
            return key
    first = items[0]
    times = {str(item.get(_time_key(item) or "")) for item in items}
    is_series = len(times) > 1 and not first.keys() & VALUE_KEYS
    for key, held in () if is_series else first.items():
        names = {item[key] for item in items if _is_id(item.get(key))}
        is_word = isinstance(held, str) and as_number(held) is None and not is_time(held)
        tells_apart = is_word and len(names) == len(items) > 1 and key not in QUALITY_KEYS
        is_id = key.lower() in ID_KEYS or key.endswith(("Id", "ID", "_id"))
        if names and (tells_apart or is_id) and not _MESSAGE_ID.fullmatch(str(held)):
            return key
    return None


def _is_id(held: object) -> bool:
    return isinstance(held, str) or (type(held) is int and abs(held) < 2**53)


def _time_key(node: dict[str, Any]) -> str | None:
    return next((k for k, held in node.items() if _TIME_KEY.fullmatch(k) and is_time(held)), None)


def _simplest(document: Document, at: Offer) -> str:
    """The dotted spelling, where that leads to the same place."""
    if at.place is None:
        return at.field
    dotted = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in at.place)
    dotted = dotted.removeprefix(".")
    try:
        check_path(dotted)
    except ValueError:
        return at.field
    is_plain = dotted == dotted.strip() != "" and not is_rfc_9535(dotted)
    leads_there = is_plain and [p for p, _ in compile_path(dotted)(document)] == [at.place]
    return dotted if leads_there else at.field

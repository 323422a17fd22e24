"""What one JSON message holds for one signal: its values, each with its time and quality."""

import re
from collections import defaultdict
from collections.abc import Iterable

from offnorm_drivers.mqtt.paths import Document, Match, Place, compile_path
from offnorm_drivers.mqtt.refusals import Refusal, RefusedError
from offnorm_drivers.mqtt.settings import MqttPoint
from offnorm_drivers.mqtt.values import (
    Reading,
    as_reading,
    bad,
    quality_problem,
    says_bad,
    shown,
)

UNTIMED = object()  # in place of a timestamp, where the time of arrival is meant
ID_KEYS = (
    *("id", "name", "tag", "tagname", "tag_name", "tagid", "tag_id", "nodeid", "key"),
    *("metric", "sensor", "variable", "point", "channel", "address", "label", "node", "n"),
)
VALUE_KEYS = ("v", "value", "Value")
QUALITY_KEYS = ("q", "quality", "Quality")

_FOR_EACH_ITEM = ("$[?", "$[*]")
_BY_PLACE = re.compile(r"(?:^|[.\[])-?[0-9]+[.\]]")


class Picker:
    def __init__(self, point: MqttPoint, neighbours: Iterable[str] = ()) -> None:
        assert point.field is not None
        self._point, self._field = point, point.field
        self._values = compile_path(point.field)
        self._times = compile_path(point.time_field) if point.time_field else None
        self._qualities = compile_path(point.quality_field) if point.quality_field else None
        self._takes_items, self._times_in_items, self._qualities_in_items = (
            (path or "").startswith(_FOR_EACH_ITEM)
            for path in (point.field, point.time_field, point.quality_field)
        )
        self.by_place = bool(_BY_PLACE.search(point.field))
        self._neighbours = self._noted = set(neighbours)  # the other tags in the longest array yet

    def pick(self, document: Document) -> list[tuple[Reading, object]]:
        """Each reading with its timestamp as sent. Raises RefusedError if there is none."""
        searched, values = document, self._values(document)
        if not values and self._takes_items and isinstance(document.root, dict):
            # Senders of arrays often leave out the brackets around a single item.
            searched = document.listed()
            values = self._values(searched)
        if not values:
            raise RefusedError(Refusal.MISSING_FIELD)
        if self.by_place:
            self._check_place(searched, values[0][0])
        stamps: list[object] | None = [UNTIMED] if len(values) == 1 else None
        if self._times:
            if not (times := self._times(searched if self._times_in_items else document)):
                raise RefusedError(Refusal.BAD_TIME)
            if (stamps := _pair(values, times)) is None:
                counts = f"field matches {_count(values)}, but time_field {_count(times)}"
                return [(bad(f"{counts}; each value needs a time of its own"), UNTIMED)]
        if stamps is None:
            remedy = "narrow it to one, or set time_field to each one's time"
            return [(bad(f"field matches {_count(values)} in one message; {remedy}"), UNTIMED)]
        if self._qualities:
            found = self._qualities(searched if self._qualities_in_items else document)
            problems = self._judge(values, found)
        else:
            problems = [self._implied_problem(searched, place) for place, _ in values]
        return [
            (bad(problem) if problem else as_reading(raw, self._point), stamp)
            for (_, raw), stamp, problem in zip(values, stamps, problems, strict=True)
        ]

    def take_neighbours(self) -> list[str] | None:
        """None unless they have changed since the last call."""
        noted, self._noted = self._noted, self._neighbours
        return None if noted is self._neighbours else list(self._neighbours)

    def _judge(self, values: list[Match], found: list[Match]) -> list[str | None]:
        if not found:
            return ["quality_field is missing from the payload"] * len(values)
        if (qualities := _pair(values, found, shared=True)) is None:
            counts = f"field matches {_count(values)}, but quality_field {_count(found)}"
            return [counts] * len(values)
        return [quality_problem(quality, self._point) for quality in qualities]

    def _implied_problem(self, document: Document, place: Place) -> str | None:
        """A tag that plainly calls itself bad is bad, also with no quality_field."""
        if place and place[-1] in VALUE_KEYS:
            tag = document.at(place[:-1])
            for key in QUALITY_KEYS:
                if key in tag and says_bad(tag[key]):
                    return quality_problem(tag[key], self._point)
        return None

    def _check_place(self, document: Document, place: Place) -> None:
        """Gateways send only the tags that changed, so another may have moved up to this place."""
        depth = max((at for at, step in enumerate(place) if isinstance(step, int)), default=None)
        if depth is None or (key := id_key(tag := document.at(place[: depth + 1]))) is None:
            return
        tags = document.at(place[:depth])
        if len(tags) > len(self._neighbours) + 1:
            names = (other.get(key) for other in tags if isinstance(other, dict))
            others = {name for name in names if isinstance(name, str)} - {tag[key]}
            self._neighbours = max(self._neighbours, others, key=len)
        if tag[key] in self._neighbours:
            raise RefusedError(
                Refusal.MISSING_FIELD,
                f"the tag {shown(tag[key])} has moved to this place; "
                f"pick the tag by its {key}, as `offnorm probe` shows",
            )


def id_key(node: object) -> str | None:
    """The key under which an object says, in text, which tag it is."""
    if not isinstance(node, dict):
        return None
    keys = {key.lower(): key for key, held in node.items() if isinstance(held, str)}
    return next((keys[name] for name in ID_KEYS if name in keys), None)


def _pair(values: list[Match], others: list[Match], shared: bool = False) -> list[object] | None:
    """For each value the other match that belongs to it, or None if that is in doubt.

    They are paired in order within the smallest part of the document that holds both kinds, so an
    item that lacks its value or time shifts nothing. `shared` lets one serve all in that part.
    """
    if len(others) == 1 and (shared or len(values) == 1):
        return [others[0][1]] * len(values)
    within: dict[Place, list[object]] = defaultdict(list)
    for place, other in others:
        for depth in range(len(place) + 1):
            within[place[:depth]].append(other)
    claims: dict[Place, list[int]] = defaultdict(list)
    for row, (place, _) in enumerate(values):
        while place not in within:
            place = place[:-1]
        claims[place].append(row)
    paired: list[object] = [None] * len(values)
    for place, rows in claims.items():
        offered = within[place]
        if shared and len(offered) == 1:
            offered = offered * len(rows)
        if len(offered) != len(rows):
            return None
        for row, other in zip(rows, offered, strict=True):
            paired[row] = other
    return paired


def _count(matches: list[Match]) -> str:
    return f"{len(matches)} value{'s' * (len(matches) > 1)}"

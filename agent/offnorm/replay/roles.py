"""What each column is for: values, the tag that names them, or their quality."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from offnorm.replay import numbers
from offnorm.replay.header import find_column, fold, names_the_time, without_units
from offnorm.replay.layout import Layout
from offnorm.replay.options import ReadOptions
from offnorm.replay.problems import UnreadableError
from offnorm.replay.quality import code_of, speaks_of_quality
from offnorm.replay.stamps import kind_of, unit_of

_TAG = re.compile(
    r"(tag|signal|point|datapoint|item|var|variable|sensor|channel|parameter|metric|field|node|"
    r"topic|entity|measurement|messstelle|kanal)(name|id|path|index)?|name"
)
_VALUE = re.compile(r"(var|tag|num|numeric|raw|v|float|mess)?(value|val|wert|valeur|valor)|reading")
_QUALITY = re.compile(
    r"(.*?)(?:opc|data)?(quality|qualität|qualitaet|validity|qual|status)(?:code|flag|text)?\d*"
)


@dataclass(frozen=True)
class Roles:
    values: list[int]  # every column that may turn out to hold numbers
    tag: int | None  # where the file has a row per tag and time
    qualities: dict[int, list[int]]  # the columns of values that each one speaks for
    ignored_tags: frozenset[str]


def find_roles(layout: Layout, options: ReadOptions) -> Roles:
    names, sample = layout.header.names, layout.sample
    free = [
        at
        for at, name in enumerate(names)
        if at not in (*layout.time.columns, layout.time.suffix)
        and not _repeats_the_time(name, sample[at])
    ]
    unwanted = {fold(name) for name in options.ignored}
    if options.tag_column:
        tag: int | None = find_column(names, options.tag_column, "--tag-column")
        if tag in layout.time.columns:
            raise UnreadableError("--tag-column: that column holds the time")
    else:
        tag = _find_tag(layout, [at for at in free if fold(names[at]) not in unwanted])
    ignored = {at for at in free if fold(names[at]) in unwanted}
    if tag is None:
        ignored = {find_column(names, name, "--ignore") for name in options.ignored}
    free = [at for at in free if at != tag and at not in ignored]
    verdicts = [at for at in free if _is_quality(names[at], sample[at], tag is not None, options)]
    values = [at for at in free if at not in verdicts]
    if tag is not None:
        values = [at for at in values if is_value_name(names[at])] or values
    qualities = {at: _judged(at, names, values, len(verdicts)) for at in verdicts}
    return Roles(values, tag, qualities, frozenset(unwanted))


def _repeats_the_time(name: str, cells: Sequence[str]) -> bool:
    return len(name) > 1 and names_the_time(name) and unit_of(cells[0]) not in (None, "excel")


def is_value_name(name: str) -> bool:
    return bool(_VALUE.fullmatch(fold(without_units(name))))


def _is_text(cells: Sequence[str]) -> bool:
    words = set(cells[:200]) - {""}
    parsed = (numbers.parse(word) for word in words)
    return bool(words) and all(p is None or p.unit for p in parsed) and not kind_of(cells[0])


def _find_tag(layout: Layout, free: list[int]) -> int | None:
    names, sample = layout.header.names, layout.sample
    texts = [at for at in free if _is_text(sample[at]) and not speaks_of_quality(sample[at])]
    named = [at for at in free if _TAG.fullmatch(fold(names[at]))]
    times = layout.time.cells(sample)
    moments = len(set(times))
    # Whatever it is called, a tag is what tells rows with the same time apart.
    for at in [*named, *texts] if 4 * moments <= 3 * len(times) else ():
        apart = len(set(zip(times, sample[at], strict=True))) >= 0.9 * len(times)
        if apart and "" not in sample[at] and 2 * len(set(sample[at])) <= len(times):
            return at
    if any(is_value_name(names[at]) for at in free):
        # Numbers under "channel" may be a signal beside "value", but not under "tag" or an id.
        keyed = (at for at in named if re.search("^tag|id$|index$", fold(names[at])))
        return next((at for at in named if at in texts), next(keyed, None))
    # Beside named values, a bare "name" is more likely that of an operator or a recipe.
    named = [at for at in named if fold(names[at]) != "name" and "" not in sample[at]]
    return next((at for at in named if at in texts), None)


def _is_quality(name: str, cells: Sequence[str], tagged: bool, options: ReadOptions) -> bool:
    if not (match := _QUALITY.fullmatch(fold(name))):
        return False
    if tagged and not match[1]:
        is_state = match[2] == "status" and _is_text(cells) and "" not in cells
        return not is_state or speaks_of_quality(cells)
    given = set(map(code_of, options.good_qualities)) & set(map(code_of, set(cells)))
    if match[2] == "status" and not match[1]:  # "OK" and "Fault" may be the machine's state
        return bool(given) or any(cell.lower().startswith(("good", "bad")) for cell in cells)
    return bool(given) or speaks_of_quality(cells)


def _judged(quality: int, names: list[str], values: list[int], verdicts: int) -> list[int]:
    match = _QUALITY.fullmatch(fold(names[quality]))
    if stem := match[1] if match else "":
        spellings = (stem, stem + "value")
        return [at for at in values if fold(without_units(names[at])) in spellings]
    return values if verdicts == 1 else [at for at in values if at < quality][-1:]

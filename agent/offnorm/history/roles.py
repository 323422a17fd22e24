"""What each column is for: values, the tag that names them, or their quality."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from offnorm.history import numbers
from offnorm.history.header import find_column, fold, names_the_time, without_units
from offnorm.history.layout import Layout
from offnorm.history.options import ReadOptions
from offnorm.history.problems import UnreadableError
from offnorm.history.quality import code_of, speaks_of_quality
from offnorm.history.stamps import is_number, kind_of, unit_of

_TAG = re.compile(
    r"(tag|signal|point|datapoint|item|var|variable|sensor|channel|parameter|metric|field|node|"
    r"topic|entity|measurement|messstelle|kanal)(name|id|path|index)?|name|path|datasource|valueid"
)
_OWNER = re.compile(
    r"(machine|asset|device|equipment|turbine|station|site|host|measurement|maschine|anlage)"
    r"(name|id|no|nr|number)?"
)
_VALUE = re.compile(
    r"(var|tag|num|numeric|raw|v|float|real|double|int|mess)?(value|val|wert|valeur|valor)|reading"
)
_QUALITY = re.compile(
    r"(.*?)(?:opc|data|^i)?(quality|qualität|qualitaet|validity|integrity|qual|status|sts)"
    r"(?:code|flag|text)?\d*"
)

_ROW_NUMBER = re.compile(
    r"(rec|record|row|line|seq|sequence|sample|scan|lfd)?(no|nr|num|number|id)?|"
    r"n|idx|index|.*ndx|column1|unnamed0"
)
_MARKS = {"rtoff", "rtdis", "rterr", "rtcount"}  # WinCC's $RT_OFF$ and the like are no tags


@dataclass(frozen=True)
class Roles:
    values: list[int]  # every column that may turn out to hold numbers
    tag: int | None  # where the file has a row per tag and time
    tag_names_values: bool  # the column of values has no name of its own but "value"
    owners: list[int]  # further parts of the tag, such as the machine that it belongs to
    qualities: dict[int, list[int]]  # the columns of values that each one speaks for
    row_numbers: list[int]
    ignored_tags: frozenset[str]


def find_roles(layout: Layout, options: ReadOptions) -> Roles:
    names, sample = layout.header.names, layout.sample
    free = [
        at
        for at, name in enumerate(names)
        if at not in layout.time.parts and not _repeats_the_time(name, sample[at])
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
    owners = [] if tag is None else _find_owners(layout, tag, free)
    free = [at for at in free if at not in owners]
    one_value = any(is_value_name(names[at]) for at in free)
    # Rows of several machines are still a table, whose columns name the signals.
    names_signals = tag is not None and not _names_machines(names[tag])
    tagged = names_signals or (tag is not None and one_value)
    verdicts = [
        at
        for at in free
        if _is_quality(names[at], sample[at], tagged, options)
        or (one_value and _is_good_flag(names[at], sample[at]))
    ]
    values = [at for at in free if at not in verdicts]
    if tagged and not options.good_qualities:
        # A historian may give its own codes beside OPC's, which need no explaining.
        verdicts = [at for at in verdicts if speaks_of_quality(sample[at])] or verdicts
    if names_signals:
        plain = [at for at in values if fold(names[at]) == "value"]
        values = plain or [at for at in values if is_value_name(names[at])] or values
    numbering = [at for at in values if _numbers_the_rows(names[at], sample[at])]
    numbering = numbering if numbering != values else []
    values = [at for at in values if at not in numbering]
    qualities = {at: _judged(at, names, values, len(verdicts)) for at in verdicts}
    unnamed = names_signals and one_value
    return Roles(values, tag, unnamed, owners, qualities, numbering, frozenset(unwanted | _MARKS))


def _names_machines(name: str) -> bool:
    return bool(_OWNER.fullmatch(fold(name))) and not _TAG.fullmatch(fold(name))


def _repeats_the_time(name: str, cells: Sequence[str]) -> bool:
    return len(name) > 1 and names_the_time(name) and unit_of(cells[0]) not in (None, "excel")


def _numbers_the_rows(name: str, cells: Sequence[str]) -> bool:
    """By name too, as a count of parts or of minutes run may also go up by one in each row."""
    if not _ROW_NUMBER.fullmatch(fold(name)) or not all(map(is_number, cells)):
        return False
    steps = np.diff([float(cell.replace(",", ".")) for cell in cells])
    return len(steps) > 0 and bool(max((steps == 1).mean(), (steps == -1).mean()) >= 0.9)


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
    # Whatever it is called, a tag is what tells rows with the same time apart.
    for at in [*named, *texts]:
        if tells_apart(sample[at], times):
            return at
    # A bare "machine" may hold its state, but "machine id" cannot.
    owners = (at for at in free if (match := _OWNER.fullmatch(fold(names[at]))) and match[2])
    owner = next((at for at in owners if "" not in sample[at]), None)
    if any(is_value_name(names[at]) for at in free):
        # Numbers under "channel" may be a signal beside "value", but not under "tag" or an id.
        keyed = (at for at in named if re.search("^tag|id$|index$", fold(names[at])))
        return next((at for at in named if at in texts), next(keyed, owner))
    # Beside named values, a bare "name" is more likely that of an operator or a recipe.
    named = [at for at in named if fold(names[at]) != "name" and "" not in sample[at]]
    return next((at for at in named if at in texts), owner)


def _find_owners(layout: Layout, tag: int, free: list[int]) -> list[int]:
    """Two machines may each have a tag of the same name."""
    names, sample = layout.header.names, layout.sample
    keys = list(zip(layout.time.cells(sample), sample[tag], strict=True))
    one_value = any(is_value_name(names[at]) for at in free)

    def is_owner(at: int) -> bool:
        named = _OWNER.fullmatch(fold(names[at])) if one_value else None
        if _is_text(sample[at]):
            return bool(named) or tells_apart(sample[at], keys)
        return bool(named and (named[2] or tells_apart(sample[at], keys)))

    return list(filter(is_owner, free))


def tells_apart(cells: Sequence[str], keys: Sequence[Hashable]) -> bool:
    """Whether many rows share a key, and a few different cells make nearly all of them distinct."""
    rows = len(keys)
    return (
        4 * len(set(keys)) <= 3 * rows
        and "" not in cells
        and 2 * len(set(cells)) <= rows
        and len(set(zip(keys, cells, strict=True))) >= 0.9 * rows
    )


def _is_quality(name: str, cells: Sequence[str], tagged: bool, options: ReadOptions) -> bool:
    if not (match := _QUALITY.fullmatch(fold(name))):
        return False
    if match[2] == "sts" and not match[1]:  # FactoryTalk's letter beside a value, blank if good
        return all(not code or (len(code) == 1 and code.isalpha()) for code in map(code_of, cells))
    if tagged and not match[1]:
        is_state = match[2] == "status" and _is_text(cells) and "" not in cells
        return not is_state or speaks_of_quality(cells)
    given = set(map(code_of, options.good_qualities)) & set(map(code_of, set(cells)))
    if match[2] == "status" and not match[1]:  # "OK" and "Fault" may be the machine's state
        return bool(given) or any(cell.lower().startswith(("good", "bad")) for cell in cells)
    return bool(given) or speaks_of_quality(cells)


def _is_good_flag(name: str, cells: Sequence[str]) -> bool:
    return fold(name) == "good" and set(map(code_of, cells)) <= {"true", "false"}


def _judged(quality: int, names: list[str], values: list[int], verdicts: int) -> list[int]:
    match = _QUALITY.fullmatch(fold(names[quality]))
    if stem := match[1] if match else "":
        spellings = (stem, stem + "value")
        return [at for at in values if fold(without_units(names[at])) in spellings]
    return values if verdicts == 1 else [at for at in values if at < quality][-1:]

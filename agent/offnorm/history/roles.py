"""What each column is for: times, values, the key that tells series apart, or quality."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offnorm.history import numbers
from offnorm.history.header import Names, find_column, fold, names_the_time, without_units
from offnorm.history.layout import Layout, TimeColumns
from offnorm.history.options import NO_TAG, ReadOptions
from offnorm.history.problems import UnreadableError
from offnorm.history.quality import code_of, may_be_opc, speaks_of_quality
from offnorm.history.stamps import is_number, kind_of, unit_of

_TAG = re.compile(
    r"(tag|signal|point|datapoint|item|var|variable|sensor|channel|parameter|metric|field|node|"
    r"topic|entity|measurement|messstelle|kanal)(name|id|path|index)?|name|path|datasource|valueid"
)
_OWNER = re.compile(
    r"(machine|asset|device|equipment|turbine|station|site|host|measurement|maschine|anlage)"
    r"(name|id|no|nr|number)?"
)
_MAY_OWN = re.compile(r"(serial|slave|unit|meter|inverter|logger|address|id)(id)?")
_VALUE = re.compile(
    r"(var|tag|num|numeric|raw|v|float|real|double|int|mess)?(value|val|wert|valeur|valor)|reading"
)
_QUALITY = re.compile(
    r"(.*?)(?:opc|data|^i)?(quality|qualit(?:ät|aet|é|e|à)|güte|calidad|kwaliteit|"
    r"validity|reliability|integrity|qual|status|sts|qc|q|flag)(?:code|flags?|text)?\d*"
)
_WEAK_WORDS = ("qc", "q", "flag")  # which name a quality only where its codes show it
# With their good values
FLAGS = {"good": "true", "isgood": "true", "valid": "true", "questionable": "false"}
_NUMBERED = re.compile(r".*(id|no|nr|number|line|unit|address)")
_UNITS = re.compile(r"(eng|engineering)?units?(ofmeasure(ment)?)?|uom|eu|einheit")
# These say something about a reading, not whose it is.
REMARK = re.compile(
    r"stat(e|us)|mode|shift|label|day|batch|recipe|product|order|operator|user|comment|note|"
    r"remark|message|marker|flag|alarm|event|reason|qual|^table$",
    re.IGNORECASE,
)
_ROW_NUMBER = re.compile(
    r"(rec|record|row|line|seq|sequence|sample|scan|lfd)?(no|nr|num|number|id)?|"
    r"n|idx|index|.*ndx|column1|unnamed0"
)
_MARKS = {"rtoff", "rtdis", "rterr", "rtcount"}  # WinCC's $RT_OFF$ and the like are no tags


class Table(NamedTuple):
    """Columns that share their times."""

    time: TimeColumns
    values: list[int]


@dataclass(frozen=True)
class Roles:
    values: list[int]  # every column that may turn out to hold numbers
    key: list[int]  # where rows belong to different series: what tells them apart, the tag last
    always_named: list[int]  # parts of the key, such as the machine, that a name needs anyway
    tag_names_values: bool  # the column of values has no name of its own but "value"
    units: int | None  # a part of the key that holds each tag's units
    qualities: dict[int, list[int]]  # the columns of values that each one speaks for
    doubted_qualities: list[int]  # named like qualities, but not taken for them
    row_numbers: list[int]
    unused: list[int]
    states: list[int]  # said to be signals, however much they look like labels
    ignored_tags: frozenset[str]

    def tables(self, times: Sequence[TimeColumns]) -> list[Table]:
        """A value goes by the time on its left, unless the times close their groups."""
        times = sorted(times, key=lambda time: time.columns)
        starts = [min(time.parts) for time in times]
        if max(self.values) < starts[-1]:
            starts = [0, *starts[:-1]]
        bounds = pairwise([0, *starts[1:], max(self.values) + 1])
        groups = ([at for at in self.values if start <= at < stop] for start, stop in bounds)
        return [Table(time, group) for time, group in zip(times, groups, strict=True) if group]


def find_roles(layout: Layout, options: ReadOptions, labels: Sequence[int]) -> Roles:
    """`labels` are known to be part of the key, though the first rows do not show it."""
    names, sample = layout.header.names, layout.sample
    times = {at for time in (layout.time, *layout.twins) for at in time.parts}
    free = [
        at
        for at, name in enumerate(names)
        if at not in times and not _repeats_the_time(name, sample[at])
    ]
    unwanted = {fold(name) for name in options.ignored}
    said = Names(options.states)
    states = [at for at in free if said.find(names[at])]
    if options.tag_column == NO_TAG:
        tag = None
    elif options.tag_column:
        tag = find_column(names, options.tag_column, "--tag-column")
        if tag in layout.time.columns:
            raise UnreadableError("--tag-column: that column holds the time")
    else:
        wanted = [at for at in free if fold(names[at]) not in unwanted]
        tag = _find_tag(layout, [at for at in wanted if at not in states])
    if tag is None and labels:
        tag = labels[0]
    ignored = {at for at in free if fold(names[at]) in unwanted}
    if tag is None:
        ignored = {find_column(names, name, "--ignore") for name in options.ignored}
    free = [at for at in free if at != tag and at not in ignored]
    # Rows of several machines are still a table, whose columns name the signals.
    names_signals = tag is not None and not _names_machines(names[tag])
    one_value = any(is_value_name(names[at]) for at in free)
    states = [] if names_signals else states  # there, the rows name the signals
    verdicts = [
        at for at in _find_qualities(layout, free, names_signals, options) if at not in states
    ]
    free = [at for at in free if at not in verdicts]
    key = []
    if tag is not None:
        key = [*sorted({*_find_labels(layout, tag, free), *labels} - {tag, *states}), tag]
    values = free = [at for at in free if at not in key]
    if names_signals:
        plain = [at for at in values if fold(names[at]) == "value"]
        values = plain or [at for at in values if is_value_name(names[at])] or values
    numbering = [at for at in values if _numbers_the_rows(names[at], sample[at])]
    numbering = numbering if numbering != values else []
    unused = [at for at in free if at not in values and any(sample[at])]
    values = [at for at in values if at not in numbering]
    if not options.good_qualities and (names_signals or one_value) and len(values) == 1:
        # A historian may give its own codes beside OPC's, which need no explaining.
        plain = [at for at in verdicts if speaks_of_quality(sample[at])] or verdicts
        plain = [at for at in verdicts if at in plain or fold(names[at]) in FLAGS]
        verdicts, unused = plain, unused + [at for at in verdicts if at not in plain]
    has_state = any(fold(names[at]) == "state" for at in values)  # Home Assistant's "value"
    return Roles(
        values=values,
        key=key,
        always_named=[at for at in key if at == tag or _OWNER.fullmatch(fold(names[at]))],
        tag_names_values=names_signals and (one_value or has_state),
        units=next((at for at in key[:-1] if _UNITS.fullmatch(fold(names[at]))), None),
        qualities={at: _judged(at, names, values, len(verdicts)) for at in verdicts},
        doubted_qualities=[
            at for at in free if at not in states and _is_named_like_a_quality(at, names, free)
        ],
        row_numbers=numbering,
        unused=unused,
        states=states,
        ignored_tags=frozenset(unwanted | _MARKS),
    )


def _names_machines(name: str) -> bool:
    return bool(_OWNER.fullmatch(fold(name))) and not _TAG.fullmatch(fold(name))


def may_name_series(name: str) -> bool:
    stem = re.sub(r"(no|nr|number)$", "", fold(name))
    return any(pattern.fullmatch(stem) for pattern in (_OWNER, _TAG, _MAY_OWN))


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
    if len(labels := [at for at in texts if not REMARK.search(names[at])]) > 1:
        together = list(map("\n".join, zip(*(sample[at] for at in labels), strict=True)))
        if tells_apart(together, times):
            return next((at for at in labels if at in named), labels[-1])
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


def _find_labels(layout: Layout, tag: int, free: list[int]) -> list[int]:
    """Further parts of the key: two machines, or two topics, may each have a tag of one name.

    The first rows may show a single series, so where each row holds one value, whatever text
    could be a label is taken for one. A label that tells nothing apart does no harm.
    """
    names, sample = layout.header.names, layout.sample
    keys = list(zip(layout.time.cells(sample), sample[tag], strict=True))
    one_value = any(is_value_name(names[at]) for at in free)

    def is_label(at: int) -> bool:
        name, cells = fold(names[at]), sample[at]
        named = _OWNER.fullmatch(name) or _TAG.fullmatch(name)
        if is_value_name(names[at]) or not any(cells):
            return False
        unique = len(set(cells)) == len(cells) >= 2 * len(set(sample[tag]))
        needed = named or len(set(keys)) < 0.9 * len(keys)
        if (unique or _numbers_the_rows(name, cells)) and not needed:
            return False  # each row's own, as a database's id is
        if _is_text(cells):
            if REMARK.search(name):
                return tells_apart(cells, keys)
            if one_value or named or _UNITS.fullmatch(name):
                return True
            return tells_apart(cells, keys) or takes_turns(cells)
        if not one_value or REMARK.search(name) or not all(map(str.isdecimal, cells)):
            return False
        # A measured number, such as a battery's charge, neither has such a name nor goes round.
        own = [cell for cell, (_, name) in zip(cells, keys, strict=True) if name == keys[0][1]]
        return (
            bool(named or _NUMBERED.fullmatch(name)) or goes_round(own) or tells_apart(cells, keys)
        )

    return list(filter(is_label, free))


def changes(cells: Sequence[str]) -> int:
    return sum(one != other for one, other in pairwise(cells))


def takes_turns(cells: Sequence[str]) -> bool:
    """Whether a few different cells follow one another row by row, as no state does."""
    return (
        "" not in cells and 2 * len(set(cells)) <= len(cells) and changes(cells) >= 0.7 * len(cells)
    )


def goes_round(cells: Sequence[str]) -> bool:
    """Whether they take turns in one order, as noise does not. A turn may be missed."""
    usual = {one: count for (one, _), count in reversed(Counter(pairwise(cells)).most_common())}
    return takes_turns(cells) and sum(usual.values()) >= 0.85 * (len(cells) - 1)


def tells_apart(cells: Sequence[str], keys: Sequence[Hashable]) -> bool:
    """Whether many rows share a key, and a few different cells make nearly all of them distinct."""
    rows = len(keys)
    return (
        4 * len(set(keys)) <= 3 * rows
        and "" not in cells
        and 2 * len(set(cells)) <= rows
        and len(set(zip(keys, cells, strict=True))) >= 0.9 * rows
    )


def _find_qualities(
    layout: Layout, free: list[int], tagged: bool, options: ReadOptions
) -> list[int]:
    names, sample = layout.header.names, layout.sample
    given = set(map(code_of, options.good_qualities))
    one_value = any(is_value_name(names[at]) for at in free)

    def is_quality(name: str, cells: Sequence[str]) -> bool:
        if not (match := _QUALITY.fullmatch(fold(name))):
            return _is_flag(name, cells) and (one_value or fold(name) != "good")  # as a part may be
        stem, word, codes = match[1], match[2], set(map(code_of, set(cells)))
        if word == "sts" and not stem:  # FactoryTalk's letter beside a value, blank if good
            return all(not code or (len(code) == 1 and code.isalpha()) for code in codes)
        if given & codes:
            return True
        if stem and "192" not in codes and not _named_by(stem, names, free):
            return False  # as "product quality", or "compressor status"
        if word in _WEAK_WORDS:
            return speaks_of_quality(cells)
        if not stem and (tagged or (one_value and _is_text(cells))):
            is_state = word == "status" and _is_text(cells) and "" not in codes
            return not is_state or speaks_of_quality(cells)
        if word == "status" and not stem:  # "OK" and "Fault" may be the machine's state
            return any(cell.lower().startswith(("good", "bad", "{")) for cell in cells)
        return speaks_of_quality(cells) or (word != "status" and may_be_opc(cells))

    found = [at for at in free if is_quality(names[at], sample[at])]
    # One tag's status shows what the others' are, though theirs may never have been good.
    words = {quality_word(names[at]) for at in found} - {""}
    alike = (at for at in free if quality_word(names[at]) in words and may_be_opc(sample[at]))
    return sorted({*found, *alike})


def quality_word(name: str) -> str:
    """Columns that share it share their codes."""
    return match[2] if (match := _QUALITY.fullmatch(fold(name))) else ""


def _is_named_like_a_quality(at: int, names: list[str], free: list[int]) -> bool:
    """A lone "Q" is a flow, but "level_q" beside "level" is not."""
    if not (match := _QUALITY.fullmatch(fold(names[at]))):
        return False
    return match[2] not in _WEAK_WORDS or bool(match[1] and _named_by(match[1], names, free))


def _is_flag(name: str, cells: Sequence[str]) -> bool:
    return fold(name) in FLAGS and set(map(code_of, cells)) <= {"true", "false"}


def _named_by(stem: str, names: list[str], columns: list[int]) -> list[int]:
    """Those called as the stem of a quality's name is, perhaps with a word for "value"."""
    bare = {at: fold(without_units(names[at])) for at in columns}
    rests = {at: name.removeprefix(stem) for at, name in bare.items() if name.startswith(stem)}
    return [at for at, rest in rests.items() if not rest or _VALUE.match(rest) or rest == "pv"]


def _judged(quality: int, names: list[str], values: list[int], verdicts: int) -> list[int]:
    match = _QUALITY.fullmatch(fold(names[quality]))
    stem = match[1] if match else ""
    if stem and (named := _named_by(stem, names, values)):
        return named
    if not stem and verdicts == 1:
        return values
    return [at for at in values if at < quality][-1:] or values[:1]

"""What a written date can mean, and which meaning a whole file supports."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache

from dateutil import parser

from offnorm.history.options import DateOrder
from offnorm.history.problems import UnreadableError, quoted
from offnorm.times import DAY, HOUR

YEARS = range(1900, 2200)
ORDERS: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_TOKEN = re.compile(r"[0-9]+|[^\W\d_]+|[^-/.,_:\s]")
_DOTTED = re.compile(r"\d\d?\. ?\d\d?\. ?\d{4}\b")
_NAMED_MONTH = re.compile(r"[^\W\d_]{3}")
_FILLERS = {"t", "de", "den", "um", "à", "uhr", "年", "月", "日", "г"}  # noqa: RUF001
_MOST_MISFITS = 0.01  # the share of rows that may contradict --date-order, and are skipped


class _Words(parser.parserinfo):
    """English, German, French, Spanish, Italian, Dutch and Portuguese month names."""

    MONTHS = [  # noqa: RUF012
        tuple(names.split())  # type: ignore[misc]
        for names in (
            "jan january januar jän jänner janv janvier ene enero gen gennaio januari janeiro",
            "feb february februar févr fév février febrero febbraio februari fev fevereiro",
            "mar march mär mrz märz mars marzo mrt maart março",
            "apr april avr avril abr abril aprile",
            "may mai mayo mag maggio mei maio",
            "jun june juni juin junio giu giugno junho",
            "jul july juli juil juillet julio lug luglio julho",
            "aug august août ago agosto augustus",
            "sep sept september septembre septiembre set settembre setembro",
            "oct october okt oktober octobre octubre ott ottobre out outubro",
            "nov november novembre noviembre novembro",
            "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
        )
    ]


_WORDS = _Words()


@dataclass
class Day:
    """A date and zone as written, and the rows that carry them."""

    text: str
    zone: str
    line: int
    rows: int = 0
    earliest: int = DAY  # time of day
    latest: int = 0


def is_date_word(word: str) -> bool:
    return _WORDS.month(word) is not None or _WORDS.weekday(word) is not None


@lru_cache(maxsize=4096)
def meanings(text: str) -> Mapping[DateOrder, date]:
    """The date under each order in which it exists. Empty if the text is not a whole date."""
    numbers, months = [], []
    for token in _TOKEN.findall(text.lower()):
        if token.isascii() and token.isdigit():
            numbers.append(token)
        elif month := _WORDS.month(token):
            months.append(str(month))
        elif not (token in _FILLERS or _WORDS.jump(token) or is_date_word(token)):
            return {}
    if len(months) == 1 and len(numbers) == 2:
        one, other = numbers
        usual, year_first = _date(other, months[0], one), _date(one, months[0], other)
        found = [usual or year_first, usual or year_first, year_first or usual]
    elif not months and len(numbers) == 1 and len(digits := numbers[0]) == 8:
        found = [_date(digits[:4], digits[4:6], digits[6:])] * 3
    elif not months and len(numbers) == 3:
        a, b, c = numbers
        found = [_date(c, b, a), _date(c, a, b), _date(a, b, c)]
        if len(a) == 4:
            found = found[2:] * 3
    else:
        return {}
    return {order: day for order, day in zip(ORDERS, found, strict=True) if day}


def _date(year: str, month: str, day: str) -> date | None:
    pattern = "%y %m %d" if len(year) == 2 else "%Y %m %d"
    with suppress(ValueError):
        found = datetime.strptime(f"{year} {month} {day}", pattern).date()
        return found if found.year in YEARS else None
    return None


def settle_order(days: Sequence[Day], given: DateOrder | None) -> tuple[DateOrder, str | None]:
    """The order of the file's dates, and the reason for it where there was a choice."""
    misfits = {order: [d for d in days if order not in meanings(d.text)] for order in ORDERS}
    if given:
        if sum(d.rows for d in misfits[given]) > _MOST_MISFITS * sum(d.rows for d in days):
            day = misfits[given][0]
            cause = f"{quoted(day.text)} is not a date with the {ORDERS[given]}"
            raise UnreadableError(f"{cause}; check --date-order", day.line)
        return given, "as given"
    possible = [order for order in ORDERS if not misfits[order]]
    if not possible:
        day = min((misfits[order] for order in ORDERS), key=len)[0]
        cause = f"{quoted(day.text)} is not in the same order as the other dates"
        raise UnreadableError(f"{cause}; correct it, or pass --date-order", day.line)
    if all(_same(days, "dmy", order) for order in ORDERS):
        return "dmy", None
    nights = {order: _unbroken_nights(days, order) for order in possible}
    if "dmy" in possible and nights["dmy"] == max(nights.values()):
        if all(_DOTTED.match(day.text) for day in days):
            return "dmy", "as dotted dates are"
        if all(_NAMED_MONTH.search(day.text) for day in days) and _same(days, "dmy", "mdy"):
            return "dmy", None
    if all(_same(days, order, possible[0]) for order in possible):
        return _proven(days, possible[0], misfits)
    best = max(possible, key=lambda order: nights[order])
    rivals = [order for order in possible if not _same(days, order, best)]
    unbroken = nights[best] == len({meanings(day.text)[best] for day in days}) - 1
    clear = nights[best] and all(nights[o] < (nights[best] if unbroken else 1) for o in rivals)
    if clear and not all(_DOTTED.match(day.text) for day in days):
        return best, "as the step at midnight shows"
    day = next(d for d in days if meanings(d.text)[best] != meanings(d.text)[rivals[0]])
    choices = (f"--date-order {o} for {_spelled(meanings(day.text)[o])}" for o in possible)
    cause = f"{quoted(day.text)} is ambiguous, and no other date settles it"
    raise UnreadableError(f"{cause}; pass {' or '.join(choices)}", day.line)


def _proven(
    days: Sequence[Day], order: DateOrder, misfits: Mapping[DateOrder, list[Day]]
) -> tuple[DateOrder, str]:
    """One mistyped date must not swap day and month in all the others."""
    others = [other for other in ORDERS if misfits[other]]
    if not others:
        return order, "the usual way"
    rival = min(others, key=lambda other: len(misfits[other]))
    witness = misfits[rival][0]
    rows = sum(day.rows for day in days)
    lone = sum(day.rows for day in misfits[rival]) <= max(1, _MOST_MISFITS * rows)
    own_nights, rival_nights = _unbroken_nights(days, order), _unbroken_nights(days, rival)
    has_clock = any(day.latest > day.earliest for day in days)
    if rival_nights > own_nights or (lone and has_clock and not own_nights):
        cause = f"{quoted(witness.text)} has the {ORDERS[order]}, but the other rows may not"
        raise UnreadableError(f"{cause}; pass --date-order {order} or {rival}", witness.line)
    return order, f"as {quoted(witness.text)} on line {witness.line} shows"


def _same(days: Sequence[Day], one: DateOrder, other: DateOrder) -> bool:
    return all(meanings(day.text).get(one) == meanings(day.text).get(other) for day in days)


def _unbroken_nights(days: Sequence[Day], order: DateOrder) -> int:
    """How often the rows run on through midnight at about their usual pace."""
    spans: dict[date, tuple[int, int]] = {}
    for day in days:
        if found := meanings(day.text).get(order):
            earliest, latest = spans.get(found, (DAY, 0))
            spans[found] = min(earliest, day.earliest), max(latest, day.latest)
    steps = sum(day.rows - 1 for day in days)
    pace = sum(day.latest - day.earliest for day in days) / max(steps, 1)
    longest = min(max(HOUR, 3 * pace), DAY / 2)
    return sum(
        DAY - latest + spans[after][0] <= longest
        for found, (_, latest) in spans.items()
        if (after := found + timedelta(days=1)) in spans
    )


def _spelled(day: date) -> str:
    return f"{day.day} {day:%B %Y}"

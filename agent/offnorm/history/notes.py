"""What the reader understood and left out, in sentences."""

from collections.abc import Iterator

from offnorm.history.dates import ORDERS
from offnorm.history.history import History
from offnorm.history.layout import SEPARATORS
from offnorm.history.problems import counted, listed, quoted
from offnorm.times import format_duration, format_time, rough_duration

_MARKS = {".": "point", ",": "comma"}
_TIME_UNITS = {
    "s": "seconds since 1970",
    "ms": "milliseconds since 1970",
    "us": "microseconds since 1970",
    "ns": "nanoseconds since 1970",
    "excel": "spreadsheet day numbers",
}
_NOTABLE_GAP = 100  # periods


def describe(history: History) -> list[str]:
    return [
        *_form(history),
        *_times(history),
        *_order(history),
        *_passed(history),
    ]


def doubts(history: History) -> list[str]:
    """What was assumed, or left out though it may matter."""
    return [*_assumed(history), *_moved(history), *_left_out(history)]


def _form(history: History) -> Iterator[str]:
    layout, roles, scan = history.layout, history.roles, history.scan
    names = layout.header.names
    marks = {
        _MARKS[mark]
        for column in scan.columns.values()
        for mark in column.proofs or column.spelling.decimal or column.doubts
    }
    separator = SEPARATORS.get(layout.separator, quoted(layout.separator))
    decimal = f", decimal {' and '.join(sorted(marks))}" if marks else ""
    header = f"names on line {layout.header.line}" if layout.header.line else "no names"
    form = history.sheet or f"{history.encoding}, {separator}-separated{decimal}"
    yield f"Format: {form}; {header}, data from line {layout.first_line}."
    if roles.key:
        parts = " and ".join(quoted(names[at]) for at in roles.key)
        values = listed([names[at] for at in roles.values])
        yield f"Signals: a row per tag and time, with the tag in {parts} and values in {values}."
    for series in history.survey.series:
        if words := history.states.coded.get(series.slot):
            codes = ", ".join(f"{code:g} for {quoted(word)}" for word, code in words.items())
            yield f"States: {quoted(series.name)} is read as {codes}."
    if judging := scan.qualities.values():
        bad = sorted({code for one in judging for code in one.rows if not one.is_good(code)})
        verdict = f"a reading is bad where it has {listed(bad)}" if bad else "all are good"
        yield f"Quality: by {listed([one.name for one in judging])}, {verdict}."


def _assumed(history: History) -> Iterator[str]:
    spelt = [one.name for one in history.survey.series if not one.name.replace("°", "").isascii()]
    if spelt and history.encoding == "cp1252":
        yield (
            f"Assumed: the text is Windows-1252. If {quoted(spelt[0])} looks wrong, "
            "pass --encoding, such as cp1250 (Central European)."
        )
    if codes := {code for one in history.scan.qualities.values() for code in one.assumed}:
        meaning = ", as in OPC UA. In classic OPC it is bad" if codes == {"0"} else ""
        yield (
            f"Assumed: the quality {listed(sorted(codes))} is good{meaning}; "
            "--good-quality names the good codes."
        )
    if doubted := [history.layout.header.names[at] for at in history.doubted_labels]:
        yield (
            f"Taken for a signal, though its few numbers take turns row by row: {listed(doubted)}; "
            "if it tells machines apart, pass it as --tag-column."
        )
    if doubted := [history.layout.header.names[at] for at in history.roles.doubted_qualities]:
        yield f"Not taken for a quality: {listed(doubted)}; if it is one, pass --good-quality."


def _times(history: History) -> Iterator[str]:
    time = history.layout.time
    names, tables = history.layout.header.names, history.scan.tables
    parts = [" and ".join(quoted(names[at]) for at in time.parts)]
    if len(tables) > 1:
        own = listed([names[table.time.columns[0]] for table in tables])
        parts = [f"{own}, each for the columns beside it"]
    if time.unit:
        parts.append(_TIME_UNITS[time.unit])
    elif history.date_reason:
        parts.append(f"{ORDERS[history.date_order]}, {history.date_reason}")
    yield f"Time: {', '.join(parts)}."
    if history.is_local:
        zones = dict.fromkeys(
            map(history.zone.name_at, (history.survey.first, history.survey.last))
        )
        yield f"Time zone: {' and '.join(zones)}, from {history.zone.description}."
    else:
        yield "Time zone: given by the times themselves."
    if history.rows_in_repeated_hour:
        rows = counted(history.rows_in_repeated_hour, "row")
        yield (
            f"The clocks went back, and the repeated hour has {rows}, placed by their order. "
            "If the logger keeps one offset all year, give that to --timezone."
        )
    pace = f", usually {format_duration(history.period)} apart" if history.period else ""
    span = f"{format_time(history.survey.first)} to {format_time(history.survey.last)}"
    yield f"Rows: {history.rows:,} from {span}{pace}."
    if history.survey.longest_gap > _NOTABLE_GAP * history.period:
        gap = rough_duration(history.survey.longest_gap)
        yield f"The longest gap is {gap}, before line {history.survey.line_after_gap}."


def _order(history: History) -> Iterator[str]:
    found = history.arrangement
    if found.sorted:
        yield "Order: not by time, so the rows were sorted."
    elif found.reversed:
        yield "Order: newest first, so the rows were reversed."
    repeats = history.survey.repeated.count - found.late.count - found.wild.count
    if repeats > 0 and len(history.scan.tags) == 1:
        yield f"Time repeats in {counted(repeats, 'row')}: all are judged."


def _moved(history: History) -> Iterator[str]:
    if wild := history.arrangement.wild:
        yield f"Wild time in {wild}: judged at the time of the row before."
    if late := history.arrangement.late:
        yield f"Time steps back in {late}: judged in file order, at the latest time so far."


def _passed(history: History) -> Iterator[str]:
    for tally, reason in (
        (history.scan.empty, "empty"),
        (history.scan.headers, "the header again"),
    ):
        if tally:
            yield f"Skipped {tally}: {reason}."


def _left_out(history: History) -> Iterator[str]:
    scan = history.scan
    for tally, reason in (
        (scan.untimed, "no date and time"),
        (history.misdated, "no date in the given order"),
        (history.arrangement.outlying, "dated far from all other rows"),
        (scan.overlong, "more cells than the header has"),
        (scan.untagged, "no tag"),
    ):
        if tally:
            yield f"Skipped {tally}: {reason}."
    if scan.short:
        yield f"Too few cells in {scan.short}: the last columns were taken as empty."
    if bad := sum(series.bad for series in history.survey.series):
        words = [word for word, _ in history.survey.bad_words.most_common(5)]
        yield f"Bad readings: {bad:,}{f', such as {listed(words)}' if words else ''}."
    if never := [series.name for series in history.survey.series if not series.count]:
        yield f"Not judged, as no reading is good: {listed(never)}."
    if unused := [history.layout.header.names[at] for at in history.roles.unused]:
        yield f"Not used: {listed(unused)}."
    if numbering := [history.layout.header.names[at] for at in history.roles.row_numbers]:
        yield f"Not judged, as they only number the rows: {listed(numbering)}."
    if history.survey.without_numbers:
        yield f"Not judged, for want of numbers: {listed(history.survey.without_numbers)}."

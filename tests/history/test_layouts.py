import gzip
import io
import zipfile
from datetime import timedelta
from itertools import zip_longest

import pytest

from offnorm.errors import InputError
from tests.history.samples import CLEAN, ROWS, column, table

HEADER, *BODY = LINES = table()
TEXT = "\n".join(LINES) + "\n"
GERMAN = TEXT.replace(",", ";").replace(".", ",")

FORMS = {
    "clean": TEXT,
    "semicolons and decimal commas": GERMAN,
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", " | "),
    "quoted decimal commas": [",".join(f'"{c}"' for c in n.split(";")) for n in GERMAN.split("\n")],
    "a separator hint": "sep=~\n" + TEXT.replace(",", "~"),
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "a byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": GERMAN.encode("utf-16"),
    "UTF-16 without a mark": TEXT.encode("utf-16-le"),
    "a trailing separator": [f"{line}," for line in LINES],
    "a trailing separator in the data": [HEADER, *(f"{line}," for line in BODY)],
    "a title": ["Pump report,,", ",,", *LINES],
    "comments": ["# Exported: 2024-04-01 08:00, by, the historian", "# Site: north", *LINES],
    "details with times": [
        "From,2024-03-04 22:00",
        "Start time,2024-03-04 22:00",
        "Rows,32",
        *LINES,
    ],
    "a detail that looks like data": ["2024-04-01 08:00:00,7,1", *LINES],
    "group, unit and statistic rows": [",Pump,Pump", HEADER, ",°C,rpm", ",Avg,Avg", *BODY],
    "empty rows": [HEADER, "", *BODY[:3], ",,", "   ", *BODY[3:], "", ",,"],
    "a footer": [*LINES, "", "Total,1144,-4784", "Max,51.25,1400.5", "End of report"],
    "the header again": [*LINES[:9], *LINES[:1], *LINES[9:]],
    "time last": table("heat,speed,time", "{heat},{speed},{t:%Y-%m-%dT%H:%M}"),
    "date and time apart": table("Date;Time;heat;speed", "{t:%d.%m.%Y};{t:%H:%M};{heat};{speed}"),
    "time before date": table("Time,Date,heat,speed", "{t:%I:%M %p},{t:%Y-%m-%d},{heat},{speed}"),
    "AM and PM apart": table("d,t,half,heat,speed", "{t:%F},{t:%I:%M},{t:%p},{heat},{speed}"),
    "a date as its midnight": table("d,t,heat,speed", "{t:%F} 00:00:00,{t:%T},{heat},{speed}"),
    "the same time twice": table("t1,heat,t2,speed", "{t:%F %T},{heat},{t:%F %T},{speed}"),
    "the time of export": table("made,t,heat,speed", "2024-04-01 08:00,{t:%F %T},{heat},{speed}"),
    "the date again": table("time,heat,speed,date", "{t:%F %T},{heat},{speed},{t:%F}"),
    "remarks": table("time,heat,note,speed", '{t:%F %T},{heat},"oiled,\nand checked",{speed}'),
    "a constant name": table("time,sensor,heat,speed", "{t:%F %T},P1,{heat},{speed}"),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_the_clean_file(read, form):
    assert read(FORMS[form]).readings == CLEAN


def test_says_what_it_understood_and_skipped(read):
    notes = read("Report\n" + GERMAN + "\nSumme;1;2\n").notes
    assert "semicolon-separated, decimal comma; names on line 2, data from line 3" in notes
    assert "usually 30m apart" in notes
    assert "Time zone: UTC, from this computer's zone" in notes
    assert "Skipped 1 row (line 35): empty" in notes
    assert "Skipped 1 row (line 36): no date and time" in notes


def test_units_come_from_their_row_or_the_name(read):
    lines = ["time,heat,Wärme [Wh]", ",°C,", *BODY]
    assert read("\n".join(lines).encode("cp1252")).units == {"heat": "°C", "Wärme [Wh]": "Wh"}


def test_names_are_found_among_many_header_rows(read):
    above = ["Logger|v2", "", ";SN: 17", ";17", ";Yield", ";Counter", "DD/MM/YYYY HH:mm;kWh"]
    found = read([*above, "01/02/2023 00:00;", "01/02/2023 00:10;466,5"])
    assert found.readings == [(1675210200_000, "Yield", 466.5)]
    assert found.units == {"Yield": "kWh"}


@pytest.mark.parametrize(
    ("above", "names"),
    [
        (["time,x,x"], ["x", "x #2"]),
        (["time,,x"], ["column 2", "x"]),
        (["time,,column 2"], ["column 2 #2", "column 2"]),
        ([",Pump,Fan", "time,speed,speed"], ["Pump speed", "Fan speed"]),
        (["time,'=SUM(A1),'quoted"], ["=SUM(A1)", "'quoted"]),
        (["time,V,A"], ["V", "A"]),
        (["timestamp,40001,40002"], ["40001", "40002"]),
        ([], ["column 2", "column 3"]),
    ],
)
def test_every_column_gets_its_own_name(read, above, names):
    assert list(read([*above, *BODY]).units) == names


@pytest.mark.parametrize("name", ["Δp", "Ω", "℃", "Давление"])
def test_a_few_symbols_in_utf8_stay_themselves(read, name):
    assert list(read([f"time,{name},b", BODY[0]]).units) == [name, "b"]


def test_another_code_page_is_named(read):
    content = "\n".join(["時刻,温度,圧力", *BODY]).encode("cp932")
    assert list(read(content, encoding="cp932").units) == ["温度", "圧力"]


def test_options_name_the_header_and_leave_columns_out(read):
    found = read(["t,a,b", "time,heat,speed", *BODY], header_line=1, ignored=("B",))
    assert list(found.units) == ["a"]


def test_ragged_rows_never_shift_a_value(read):
    lines = list(LINES)
    lines[2] = lines[2].rpartition(",")[0]
    lines[3] = lines[3].replace("22.25", "22,25")
    found = read(lines)
    assert found.readings == CLEAN[:3] + CLEAN[6:]
    assert "Too few cells in 1 row (line 3)" in found.notes
    assert "Skipped 1 row (line 4): more cells" in found.notes


def test_columns_with_different_times_are_chosen_between(read):
    lines = table("start,end,heat,speed", "{t:%F %T},{t:%F %H:%M}:30,{heat},{speed}")
    with pytest.raises(InputError, match=r'"start", "end" hold different times.*--time-column'):
        read(lines)
    assert read(lines, time_columns=("start",)).readings == CLEAN


def damaged_workbook():
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("xl/workbook.xml"), TEXT)
    return content.getvalue()


REFUSED = {
    "the file is empty": "",
    "no rows of data": [HEADER],
    "a workbook that cannot be opened": damaged_workbook(),
    "an archive": gzip.compress(TEXT.encode(), mtime=0),
    "line 3: no column holds a date and time": ["a,b", "1,2", "3,4"],
    "line 21: no column holds": table("energy,heat", "15000{t:%d%H}0,{heat}"),
    "the times have no date": table(row="{t:%T},{heat},{speed}"),
    "no column of values": table("time", "{t:%F %T}"),
    'no good number in any of "x"': column(["Bad"] * 5),
    "line 2: more cells than the header": TEXT.replace(".", ","),
    "line 4: a quote is not closed": TEXT.replace(",22.25", ',"22.25'),
    "line 34: the columns change": [*LINES, "time,speed,heat", *BODY],
    'line 34: "soon" is not a date and time': [*LINES, *["soon,1,2"] * 11],
    "line 2: longer than 1,000,000 characters": [HEADER, "1" * 1_000_001],
    "more than 10,000 columns": [HEADER + ",x" * 10_000, BODY[0] + ",1" * 10_000],
    "far fewer cells": [HEADER + "".join(f",s{n}" for n in range(2000)), *BODY * 50],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(read, cause):
    with pytest.raises(InputError, match=r"export\.csv: .*" + cause):
        read(REFUSED[cause])


@pytest.mark.parametrize("name", ["", "#", "No.", "RECORD", "SeqNo", "id", "pump_ndx"])
def test_row_numbers_are_no_signal(read, name):
    found = read([f"{name},{HEADER}", *(f"{n},{row}" for n, row in enumerate(BODY, 500))])
    assert found.readings == CLEAN
    assert "only number the rows" in found.notes


def test_a_count_or_an_index_that_is_measured_is_a_signal(read):
    rows = (f"{row},{n},{n % 3}" for n, row in enumerate(BODY))
    assert list(read([f"{HEADER},parts,index", *rows]).units)[2:] == ["parts", "index"]


def test_the_time_again_as_a_number_is_no_signal(read):
    lines = table("TimeInt,TimeStr,heat,speed", "{t:%s},{t:%F %T},{heat},{speed}")
    assert read(lines).readings == CLEAN


def test_units_in_words_are_not_taken_for_the_names(read):
    header = ["TOA5,mast,CR1000", "TIMESTAMP,RECORD,heat,speed", "TS,RN,Deg C,Volts", ",,Avg,Min"]
    found = read([*header, *(row.replace(",", f",{n},", 1) for n, row in enumerate(BODY))])
    assert found.readings == CLEAN
    assert found.units == {"heat": "Deg C", "speed": "Volts"}


def test_columns_of_times_that_part_late_in_the_file(read):
    rows = [f"{row},{row}" for row in column(range(1200), ",")[1:]]
    header = "a time,a,b time,b"
    ends_early = rows[-1].rsplit(",", 2)[0] + ",,"
    assert read([header, *rows[:-1], ends_early]).values("b") == list(range(1199))
    rows[1100] = rows[1100].replace(":00,", ":30,", 1)
    found = read([header, *rows])
    lags = [one - other for one, other in zip(found.times("a"), found.times("b"), strict=True)]
    assert lags == [0] * 1100 + [30_000] + [0] * 99


@pytest.mark.parametrize("options", [{}, {"time_columns": ("1",)}])
@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("heat time,heat,speed time,speed", "{t:%F %T},{value}"),
        ("time,heat,time,speed", "{t:%s},{value}"),
        ("time,heat,quality,time,speed,quality", "{t:%F %T},{value},Good"),
    ],
)
def test_each_signal_may_have_its_own_times(read, header, cells, options):
    """The first of them ends early, and the other is seven minutes behind."""
    lag = timedelta(minutes=7)
    left = [cells.format(t=t, value=heat) for t, heat, _ in ROWS[:20]]
    right = [cells.format(t=t + lag, value=speed) for t, _, speed in ROWS]
    rows = map(",".join, zip_longest(left, right, fillvalue="," * cells.count(",")))
    found = read([header, *rows], **options)
    late = [(time + 420_000, name, value) for time, name, value in CLEAN[1::2]]
    assert found.readings == sorted(CLEAN[:40:2] + late)
    assert "Skipped" not in found.notes


def test_tables_side_by_side_with_dates_apart_and_names_above(read):
    rows = (f"{t:%F,%T},{heat},{t:%F,%H:%M}:30,{speed}" for t, heat, speed in ROWS)
    found = read(["Pump,,,Fan,,", "Date,Time,Value,Date,Time,Value", *rows])
    assert found.readings[:2] == [
        (CLEAN[0][0], "Pump Value", 20.25),
        (CLEAN[0][0] + 30_000, "Fan Value", 1400.5),
    ]


def test_the_time_of_a_maximum_is_not_that_of_the_next_signal(read):
    lines = table("time,heat,heat_TMx,speed", "{t:%F %T},{heat},{t:%F %H:%M}:30,{speed}")
    with pytest.raises(InputError, match="hold different times"):
        read(lines)
    assert read(lines, time_columns=("time",)).readings == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_umlaut_may_come_late(read, monkeypatch, encoding):
    monkeypatch.setattr("offnorm.history.text._SAMPLE_BYTES", 100)
    rows = [f"{time},{name.replace('speed', 'kühlung')},{value}" for time, name, value in CLEAN]
    content = "\n".join(["time,tag,value", *rows[::2], *rows[1::2]]).encode(encoding)
    assert list(read(content).units) == ["heat", "kühlung"]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Ток", "cp1251"), ("Πίεση", "cp1253"), ("温度", "gbk"), ("温度", "cp932")],
)
def test_names_in_another_code_page_are_never_garbled(read, name, encoding):
    content = "\n".join([f"time,{name},b", *BODY]).encode(encoding)
    with pytest.raises(InputError, match=r"code page.*--encoding"):
        read(content)
    assert list(read(content, encoding=encoding).units) == [name, "b"]


def test_western_names_are_not_taken_for_garbled(read):
    names = ["Größe [m³/h]", "Määrä °C"]
    assert list(read("\n".join([",".join(["t", *names]), *BODY]).encode("cp1252")).units) == names


def test_a_code_page_that_cannot_be_told_is_named_as_an_assumption(read):
    lines = "\n".join(["time,Przepływ,b", *BODY])
    assert '"Przep³yw" looks wrong, pass --encoding' in read(lines.encode("cp1250")).notes
    assert "Assumed" not in read(lines.encode()).notes

import random

import pytest

from offnorm.errors import InputError
from tests.history.samples import CLEAN, START, column, table

BY_TIME = [f"{time},{name},{value}" for time, name, value in CLEAN]
BY_TAG = BY_TIME[1::2] + BY_TIME[::2]
ORDERS = {
    "by time": BY_TIME,
    "by tag": BY_TAG,
    "newest first": BY_TIME[::-1],
    "by tag, newest first": BY_TAG[::-1],
    "shuffled": random.Random(0).sample(BY_TIME, len(BY_TIME)),
}


def with_qualities(codes):
    rows = (f"{row},{codes[at % len(codes)]}" for at, row in enumerate(BY_TIME[::2]))
    return ["time,tag,value,quality", *rows]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("header", ["Timestamp,TagName,Value", "Zeit,Bezeichnung,Zahl"])
def test_a_row_per_tag_reads_as_the_table(read, header, order):
    assert read([header, *ORDERS[order]]).readings == CLEAN


def test_a_tag_may_first_appear_late(read):
    _, *rows = column(range(1100), ",")
    rows = [row.replace(",", f",{tag},") for tag in "ab" for row in rows]
    found = read(["time,tag,value", *rows])
    assert found.values("a") == found.values("b") == list(range(1100))
    assert read(["time,what,value", *rows]).readings == found.readings
    assert read(["time,what,value", *rows], tag_column="what").readings == found.readings


def test_tags_that_take_turns_are_never_blended(read):
    lines = ["time,what,value", *column([f"{'ab'[n % 2]},{n}" for n in range(20)], ",")[1:]]
    assert read(lines).values("b") == list(range(1, 20, 2))
    assert read(lines, ignored=("what",)).values("value") == list(range(20))


def test_several_values_for_each_tag(read):
    rows = [f"{START:%F} 10:0{n},{pump},{n},2" for n in range(4) for pump in ("P1", "P2")]
    names = list(read(["time,machine,heat,speed", *rows]).units)
    assert names == ["P1 heat", "P1 speed", "P2 heat", "P2 speed"]


def test_tags_without_numbers_or_ignored_are_left_out(read):
    rows = [*BY_TIME, f"{CLEAN[0][0]},recipe,Dough"]
    found = read(["time,tag,value", *rows], ignored=("speed",))
    assert found.readings == CLEAN[::2]
    assert 'for want of numbers: "recipe"' in found.notes


@pytest.mark.parametrize(
    "codes",
    [("Good", "Bad"), ("good (non-specific)", "Uncertain"), ("192", "0"), ("OK", "Substituted")],
)
def test_quality_makes_a_reading_bad(read, codes):
    assert read(with_qualities(codes)).values("heat")[:3] == [20.25, None, 22.25]


def test_codes_that_differ_between_makers_are_asked_about(read):
    assert None not in read(with_qualities(["0"])).values("heat")
    with pytest.raises(InputError, match=r'"0", "1".*--good-quality'):
        read(with_qualities(["0", "1"]))
    found = read(with_qualities(["0", "1"]), good_qualities=("1",))
    assert found.values("heat")[:2] == [None, 21.25]


@pytest.mark.parametrize("header", ["t,heat,heat quality,speed,speed_Q1", "t,heat,Quality,speed,n"])
def test_a_quality_column_in_a_table(read, header):
    lines = table(header, "{t:%F %T},{heat},Good,{speed},-")
    lines[1] = lines[1].replace("Good", "Bad")
    found = read(lines)
    assert found.values("heat")[:2] == [None, 21.25]
    assert found.values("speed")[0] == (1400.5 if "heat quality" in header else None)


def test_a_status_that_flags_some_rows_makes_those_bad(read):
    found = read(["time,tag,value,status", *with_qualities(["", "U", " "])[1:]])
    assert found.values("heat")[:3] == [20.25, None, 22.25]
    assert 'a reading is bad where it has "u"' in found.notes


def test_flags_beside_a_single_value(read):
    flags = ["{ok}", '"{down,stale}"', "{alarm}", '"{alarm,fault}"', "{ok} @ 16", "{unackedAlarm}"]
    _, *rows = column([f"{flag},{n}" for n, flag in enumerate(flags)], ",")
    assert read(["Timestamp,Status,Value", *rows]).values("Value") == [0, None, 2, None, 4, 5]


@pytest.mark.parametrize("word", ["quality", "status", "Q"])
@pytest.mark.parametrize("code", ["0", "24"])
def test_a_tag_that_is_never_good_beside_one_that_is(read, word, code):
    wide = table(f"t,heat,heat {word},speed,speed {word}", "{t:%F %T},{heat},192,{speed}," + code)
    long = [f"{row},{192 if 'heat' in row else code}" for row in BY_TAG]
    for found in (read(wide), read([f"time,tag,value,{word}", *long])):
        assert found.readings == [(t, n, v if n == "heat" else None) for t, n, v in CLEAN]
        assert 'no reading is good: "speed"' in found.notes


@pytest.mark.parametrize("header", ["t,value,quality", "t,value,value quality"])
def test_a_code_that_never_changes(read, header):
    found = read(table(header, "{t:%F %T},{heat},0"))
    assert found.values("value")[0] == 20.25
    assert 'Assumed: the quality "0" is good, as in OPC UA' in found.notes
    for bad in ("24", "2147483648"):
        assert set(read(table(header, "{t:%F %T},{heat}," + bad)).values("value")) == {None}


def test_the_status_of_something_else_is_named_and_judges_nothing(read):
    found = read(table("t,heat,compressor status,speed", "{t:%F %T},{heat},Fault,{speed}"))
    assert found.readings == CLEAN
    assert 'Not taken for a quality: "compressor status"' in found.notes


@pytest.mark.parametrize("label", ["topic", "_measurement", "room", "line", "cell"])
@pytest.mark.parametrize("rows", [12, 1100])
def test_any_label_keeps_series_of_one_tag_apart(read, label, rows):
    """They share no time, and the second may begin below the rows that show the file's form."""
    start, names = CLEAN[0][0], ("1", "2") if label in ("line", "cell") else ("hall/a", "hall/b")
    lines = [
        f",0,{start + 60_000 * row + 3000 * at},{100 * at + row},temp,{name}"
        for at, name in enumerate(names)
        for row in range(rows)
    ]
    found = read([f",table,_time,_value,_field,{label}", *lines])
    assert found.values(f"{names[0]} temp") == list(range(rows))
    assert found.values(f"{names[1]} temp") == list(range(100, 100 + rows))


def test_places_that_take_turns_in_a_table_are_kept_apart(read):
    _, *rows = column([f"{('roof', 'cellar')[n % 2]},{n},1" for n in range(20)], ",")
    assert read(["time,where,heat,damp", *rows]).values("cellar heat") == list(range(1, 20, 2))


def test_places_one_after_the_other_in_a_table_are_kept_apart(read):
    start = CLEAN[0][0]
    rows = [f"{start + 60_000 * n + at},{'ab'[at]},{n},1" for at in (0, 1) for n in range(20)]
    assert read(["time,room,heat,damp", *rows]).values("b heat") == list(range(20))


def test_a_number_measured_beside_the_value_is_no_label(read):
    rows = [f"{row},{99 - at // 20}" for at, row in enumerate(BY_TIME)]
    assert read(["time,sensor,reading,battery", *rows]).readings == CLEAN


def test_a_label_that_tells_nothing_apart_stays_out_of_the_names(read):
    rows = [f"{row},{'°C,Oil' if 'heat' in row else 'rpm,Shaft'},Auto" for row in BY_TIME]
    rows[-1] = rows[-1].replace("Auto", "Hand")
    found = read(["time,tag,value,unit,description,mode", *rows])
    assert found.readings == CLEAN
    assert found.units == {"heat": "°C", "speed": "rpm"}
    assert 'Not used: "mode"' in found.notes


def test_each_tag_has_its_own_words_and_units(read):
    cells = ["heat,20 °C", "heat,off", "pump,on", "pump,off", "power,900 W", "heat,21 °C"]
    cells += [f"song,number {n}" for n in range(30)]
    found = read(["last_changed,entity_id,state", *column(cells, ",")[1:]])
    assert found.units == {"heat": "°C", "power": "W", "pump": ""}
    assert (found.values("heat"), found.values("pump")) == ([20, None, 21], [1, 0])


def test_the_only_entity_names_its_state(read):
    assert list(read(["time,entity_id,state", *BY_TIME[::2]]).units) == ["heat"]


def test_a_state_or_a_grade_is_no_quality(read):
    found = read(table("t,heat,status,quality", "{t:%F %T},{heat},Fault,97.5"))
    assert found.values("heat")[0] == 20.25
    assert found.values("quality")[0] == 97.5


def on_change(header):
    """A fast tag and a slow one, which never share a time."""
    cells = [f"{'slow' if n % 6 == 0 else 'fast'},{n}" for n in range(30)]
    return [header, *column(cells, ",")[1:]]


@pytest.mark.parametrize("tag", ["path", "Data Source", "what"])
def test_tags_logged_on_change_are_kept_apart(read, tag):
    assert read(on_change(f"time,{tag},value")).values("slow") == [0, 6, 12, 18, 24]


def test_values_beside_a_mode_are_one_signal(read):
    assert len(read(on_change("time,mode,value")).values("value")) == 30


@pytest.mark.parametrize("owner", ["machine", "where"])
def test_machines_that_share_tag_names_are_kept_apart(read, owner):
    rows = [f"{row},{pump}" for row in BY_TIME for pump in ("P1", "P2")]
    found = read([f"time,tag,value,{owner}", *rows])
    assert list(found.units) == ["P1 heat", "P1 speed", "P2 heat", "P2 speed"]
    assert found.values("P2 heat") == [value for _, _, value in CLEAN[::2]]
    assert read([f"time,tag,value,{owner}", *rows], ignored=("P2",)).readings == CLEAN


def test_series_that_only_two_labels_together_tell_apart_are_never_blended(read):
    rows = [f"{row},P1" for row in BY_TIME] + [f"{row},P2" for row in BY_TIME]
    found = read(["time,what,measure_value::double,where", *rows])
    assert set(found.units) == {"heat P1", "speed P1", "heat P2", "speed P2"}


def test_numbered_machines_are_never_blended(read):
    rows = [f"{row},{number}" for number in (1, 2) for row in table()[1:]]
    names = ["1 heat", "1 speed", "2 heat", "2 speed"]
    assert list(read(["time,heat,speed,machineID", *rows]).units) == names
    assert list(read(["time,heat,speed,unit", *rows]).units) == names
    assert list(read(["time,heat,speed,unit", *rows], tag_column="unit").units) == names


def test_tags_by_number_with_a_value_column_for_each_type(read):
    cells = [("1,NULL,2.5", "2,7,NULL")[n % 2] for n in range(20)]
    found = read(["t_stamp,tagid,intvalue,floatvalue", *column(cells, ",")[1:]])
    assert found.values("1 floatvalue") == [2.5] * 10
    assert found.values("2 intvalue") == [7] * 10
    assert 'tag in "tagid" and values in "intvalue", "floatvalue"' in found.notes


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("time,tag,value,dataintegrity", "192", "0"),
        ("time,tag,value,Good", "True", "False"),
        ("time,tag,value,Status,Questionable", "Good,False", "Good,True"),
        ("time,tag,value,QC", "Good", "Bad"),
        ("time,tag,value,Valid", "True", "False"),
        ("time,tag,value,Reliability", "Reliable", "Unreliable"),
        ("time,tag,value,Status Flags", "", "fault"),
        ("time,tag,value,Qualité", "Bonne", "Mauvaise"),
        ("time,tag,value,Quality,OPCQuality", "0,192", "1,24"),
    ],
)
def test_the_quality_columns_of_historians(read, header, good, bad):
    found = read([header, *with_qualities([good, bad])[1:]])
    assert found.values("heat")[:3] == [20.25, None, 22.25]


def test_a_status_letter_beside_each_value(read):
    lines = table("t,heat,Sts_00,speed,Sts_01", "{t:%F %T},{heat}, ,{speed}, ")
    lines[1] = lines[1].replace(", ,", ",E,")
    assert read(lines).readings == [(*CLEAN[0][:2], None), *CLEAN[1:]]


def test_the_marks_in_a_wincc_log_are_no_tags(read):
    rows = [*(f"{row},1" for row in BY_TIME), f"{CLEAN[-1][0]},$RT_OFF$,0,2"]
    assert read(["time,VarName,VarValue,Validity", *rows]).readings == CLEAN


def test_true_and_false_in_a_table_are_signals(read):
    found = read(table("t,heat,heat status,Good", "{t:%F %T},{heat},False,False"))
    assert [value for _, _, value in found.readings[:3]] == [20.25, 0, 0]


def test_the_id_of_one_device_changes_nothing(read):
    found = read(table("time,device_id,value,speed", "{t:%F %T},A7,{heat},{speed}"))
    assert list(found.units) == ["value", "speed"]


def test_a_clock_set_back_does_not_make_a_state_a_tag(read):
    _, *rows = column([f"{n},{'Auto' if n % 7 else 'Manual'}" for n in range(40)], ",")
    assert len(read(["time,heat,control", *rows[:30], *rows[10:]]).values("heat")) == 60


def in_turns(header, row):
    """Two series, each with times of its own."""
    return [header, *column([row.format(n=n, which=1 + n % 2) for n in range(20)], ",")[1:]]


@pytest.mark.parametrize("own", ["{n}", "a{n}f-9c"])
def test_a_rows_own_id_is_no_label(read, own):
    found = read(in_turns("time,id,tag,value", own + ",T{which},{n}"))
    assert {name: len(found.values(name)) for name in found.units} == {"T1": 10, "T2": 10}


@pytest.mark.parametrize(
    ("header", "row"),
    [("time,channel,value", "{which},{n}"), ("time,serial,heat", "{which}.0,{n}")],
)
@pytest.mark.parametrize("grouped", [False, True])
def test_numbered_series_with_times_of_their_own_stay_apart(read, header, row, grouped):
    header, *rows = in_turns(header, row)
    found = read([header, *(rows[::2] + rows[1::2] if grouped else rows)])
    assert list(map(found.values, found.units)) == [[*range(0, 20, 2)], [*range(1, 20, 2)]]


def numbered(rows, header="time,pump,heat"):
    """From each row's second and number. Each number has a level of its own."""
    return [header, *(f"{1_700_000_000 + t},{n},{10 * n + t % 7 / 10}" for t, n in rows)]


def own_clocks(*clocks):
    return [(t, n) for n, clock in enumerate(clocks, 7) for t in clock]


LONG = range(0, 11_000, 10)  # so that the first rows show one number only
SHOWN_BY_TIMES = {
    "one after the other": own_clocks(LONG, range(3, 9000, 10)),
    "newest first": own_clocks(LONG, range(-5, 9000, 10))[::-1],
    "by the hour": sorted(own_clocks(LONG, range(5, 11_000, 10)), key=lambda r: r[0] // 3600),
    "polled together": sorted(own_clocks(range(0, 900, 10), range(1, 900, 10))),
    "at two rates": sorted(own_clocks(range(0, 900, 10), range(4, 900, 30))),
}


@pytest.mark.parametrize("read", [400_000], indirect=True)
@pytest.mark.parametrize("rows", SHOWN_BY_TIMES.values(), ids=SHOWN_BY_TIMES)
def test_numbers_under_any_name_are_kept_apart_where_times_show_it(read, rows):
    found = read(numbered(rows))
    assert {name: len(found.values(name)) for name in found.units} == {
        str(n): sum(own == n for _, own in rows) for n in (7, 8)
    }


@pytest.mark.parametrize("order", ["in turns", "at random"])
def test_numbers_that_could_be_a_signal_too_are_asked_about(read, order):
    numbers = [1, 2, 3] * 30 if order == "in turns" else random.Random(0).choices([1, 2, 3], k=90)
    lines = numbered(enumerate(numbers))
    with pytest.raises(InputError, match=r'--tag-column "pump" if .* --tag-column none'):
        read(lines)
    assert len(read(lines, tag_column="pump").values("1")) == numbers.count(1)
    assert read(lines, tag_column="none").values("pump") == numbers
    assert list(read(["time,pump,value", *lines[1:]]).units) == ["1", "2", "3"]
    assert read(["time,step,heat", *lines[1:]]).values("step") == numbers


TURNS = {
    "a rolling count": [n % 4 for n in range(90)],
    "at random": random.Random(0).choices([1, 2], k=90),
    "at random, from 0": random.Random(0).choices([0, 1], k=90),
}


@pytest.mark.parametrize("read", [400_000], indirect=True)
@pytest.mark.parametrize("numbers", TURNS.values(), ids=TURNS)
def test_numbered_series_at_one_level_are_never_blended_in_silence(read, numbers):
    rows = column([f"{number},{20 + n % 7}.5" for n, number in enumerate(numbers)], ",")[1:]
    for header in ("time,channel,value", "time,Sensor No.,value"):
        assert len(read([header, *rows]).values("1")) == numbers.count(1)
    with pytest.raises(InputError, match="take turns row by row; pass --tag-column"):
        read(["time,pump,value", *rows])
    assert 'take turns row by row: "PLC_HB"' in read(["time,PLC_HB,heat", *rows]).notes
    for name in ("heartbeat", "current (A)"):
        assert "take turns" not in read([f"time,{name},heat", *rows]).notes


def test_a_rolling_count_that_a_signal_follows_is_asked_about(read):
    with pytest.raises(InputError, match="take turns"):
        read(numbered((t, t % 4) for t in range(90)))


STATES = {
    "a gear": [(t, 1 + t // 9 % 3) for t in range(200)],
    "logged faster in one": [(t, 2 + t // 50 % 2) for t in range(900) if t // 50 % 2 or t % 5 == 0],
    "parts in the wrong order": [(t % 200, 1 + t % 200 // 100) for t in range(100, 300)],
    "a clock set back": [(t % 100, 1 + (t > 150)) for t in range(200)],
}


@pytest.mark.parametrize("rows", STATES.values(), ids=STATES)
def test_a_numbered_state_is_a_signal(read, rows):
    assert len(read(numbered(rows)).values("pump")) == len(rows)


@pytest.mark.parametrize("header", ["time,channel,value", "time,tag,value"])
def test_a_full_width_digit_makes_no_label_of_its_own(read, header):
    lines = in_turns(header, "{which},{n}")
    lines[5] = lines[5].replace(",1,", ",\uff11,")
    assert read(lines).values("1") == [*range(0, 20, 2)]


def test_a_tables_column_of_verdicts_is_used_or_named(read):
    rows = [f"{n},{n != 3}" for n in range(6)]
    assert read(["time,heat,valid", *column(rows, ",")[1:]]).values("heat")[2:5] == [2, None, 4]
    rows = [f"{n},{9 * (n == 3)}" for n in range(6)]
    lines = ["time,heat,heat_qc", *column(rows, ",")[1:]]
    assert 'Not taken for a quality: "heat_qc"' in read(lines).notes
    assert read(lines, good_qualities=("0",)).values("heat")[2:5] == [2, None, 4]


@pytest.mark.parametrize("name", ["sensor", "serial number"])
def test_noise_or_a_count_under_such_a_name_is_a_signal(read, name):
    numbers = random.Random(0).choices(range(5), [1, 4, 6, 4, 1], k=60)
    numbers = numbers if name == "sensor" else range(7, 67)
    lines = [f"time,{name},heat", *column([f"{n},1" for n in numbers], ",")[1:]]
    assert read(lines).values(name) == list(numbers)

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
    with pytest.raises(InputError, match='--tag-column "what"'):
        read(["time,what,value", *rows])
    assert read(["time,what,value", *rows], tag_column="what").readings == found.readings


def test_tags_that_take_turns_are_never_blended(read):
    lines = ["time,what,value", *column([f"{'ab'[n % 2]},{n}" for n in range(20)], ",")[1:]]
    with pytest.raises(InputError, match='--tag-column "what"'):
        read(lines)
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


def test_a_status_that_flags_some_rows_is_asked_about(read):
    lines = ["time,tag,value,status", *with_qualities(["", "U"])[1:]]
    with pytest.raises(InputError, match="--good-quality"):
        read(lines)
    assert read(lines, good_qualities=("",)).values("heat")[:2] == [20.25, None]


def test_a_state_or_a_grade_is_no_quality(read):
    found = read(table("t,heat,status,quality", "{t:%F %T},{heat},Fault,97.5"))
    assert found.values("heat")[0] == 20.25
    assert found.values("quality")[0] == 97.5


def on_change(header):
    """A fast tag and a slow one, which never share a time."""
    cells = [f"{'slow' if n % 6 == 0 else 'fast'},{n}" for n in range(30)]
    return [header, *column(cells, ",")[1:]]


@pytest.mark.parametrize("tag", ["path", "Data Source"])
def test_tags_logged_on_change_are_kept_apart(read, tag):
    assert read(on_change(f"time,{tag},value")).values("slow") == [0, 6, 12, 18, 24]


def test_tags_logged_on_change_under_an_odd_name_are_asked_about(read):
    with pytest.raises(InputError, match='--tag-column "what"'):
        read(on_change("time,what,value"))
    assert len(read(on_change("time,mode,value")).values("value")) == 30


@pytest.mark.parametrize("owner", ["machine", "where"])
def test_machines_that_share_tag_names_are_kept_apart(read, owner):
    rows = [f"{row},{pump}" for row in BY_TIME for pump in ("P1", "P2")]
    found = read([f"time,tag,value,{owner}", *rows])
    assert list(found.units) == ["P1 heat", "P1 speed", "P2 heat", "P2 speed"]
    assert found.values("P2 heat") == [value for _, _, value in CLEAN[::2]]
    assert read([f"time,tag,value,{owner}", *rows], ignored=("P2",)).readings == CLEAN


def test_numbered_machines_are_never_blended(read):
    rows = [f"{row},{number}" for number in (1, 2) for row in table()[1:]]
    names = ["1 heat", "1 speed", "2 heat", "2 speed"]
    assert list(read(["time,heat,speed,machineID", *rows]).units) == names
    with pytest.raises(InputError, match='--tag-column "unit"'):
        read(["time,heat,speed,unit", *rows])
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
        ("time,tag,value,Quality,OPCQuality", "0,192", "1,24"),
    ],
)
def test_the_quality_columns_of_historians(read, header, good, bad):
    found = read([header, *with_qualities([good, bad])[1:]])
    assert found.values("heat")[:3] == [20.25, None, 22.25]


def test_a_status_letter_beside_each_value(read):
    lines = table("t,heat,Sts_00,speed,Sts_01", "{t:%F %T},{heat}, ,{speed}, ")
    lines[1] = lines[1].replace(", ,", ",E,")
    with pytest.raises(InputError, match=r'"Sts_00".*--good-quality'):
        read(lines)
    assert read(lines, good_qualities=("",)).readings == [(*CLEAN[0][:2], None), *CLEAN[1:]]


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

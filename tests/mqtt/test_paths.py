import jsonpath
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offnorm_drivers.mqtt.paths import Document, compile_path
from offnorm_drivers.mqtt.respelling import check_path
from tests.mqtt.feeds import NOW, Ear, point

P, S = {"id": "P", "v": 4.2, "q": True}, {"id": "S", "v": 1480, "q": True}
BATCH = point("$[*].values.t", time_field="$[*].ts")


def tag(name, **keys):
    at = f"$.values[?@.id=='{name}']"
    return point(f"{at}.v", **{key: f"{at}.{leaf}" for key, leaf in keys.items()})


def item(seconds, **values):
    return {"ts": NOW + 1000 * seconds, "values": values}


def test_a_tag_is_found_by_its_id_wherever_it_stands():
    ear = Ear(tag("P", quality_field="q"), tag("S"))
    sent = [[P, S], [S], [S, P | {"v": 4.3}], [P | {"v": 0, "q": False}]]
    ear.hear(*({"values": tags} for tags in sent), after=1)
    assert (ear.values(0), ear.values(1)) == ([4.2, 4.3, None], [1480] * 3)
    assert ear.refusals == {"missing_field": 2}


@pytest.mark.parametrize("field", ["values[0].v", "values.0.v", "$.values[0].v"])
def test_a_path_by_place_does_not_take_a_tag_that_moved_up(field):
    ear = Ear(point(field)).hear({"values": [P, S]}, {"values": [P]}, {"values": [S]}, after=1)
    assert ear.values() == [4.2, 4.2]
    assert '"S" has moved to this place; pick the tag by its id' in ear.taps[0].refusal[1]


def test_a_path_by_place_serves_items_whose_ids_never_return():
    sent = ([{"id": f"{n}a", "v": n}, {"id": f"{n}b", "v": -1}] for n in range(3))
    assert Ear(point("[0].v")).hear(*sent, after=1).values() == [0, 1, 2]


@pytest.mark.parametrize("path", ["$.data[?$.name=='{}']", "$[?@.name=='{}'].data[0]"])
def test_two_kinds_of_message_on_one_topic_are_two_signals(path):
    ear = Ear(point(path.format("pressure")), point(path.format("temp")))
    ear.hear({"name": "pressure", "data": [4]}, {"name": "temp", "data": [71]})
    assert (ear.values(0), ear.values(1)) == ([4], [71])


@pytest.mark.parametrize("order", [1, -1])
def test_each_reading_of_a_batch_has_its_own_time(order):
    batch = [item(-3, t=20), item(-2, t=95), item(-1, t=96), item(0, t=97)][::order]
    ear = Ear(BATCH).hear(batch, batch, [item(0, t=97), item(1, t=98)], item(2, t=99), after=1)
    assert ear.readings() == [(-3, 20), (-2, 95), (-1, 96), (0, 97), (1, 98), (2, 99)]


def test_an_item_without_the_value_shifts_no_time():
    ear = Ear(BATCH).hear([item(-3, h=50), item(-2, t=20), item(-1, h=51), item(0, t=21)])
    assert ear.readings() == [(-2, 20), (0, 21)]


def test_a_batch_may_reach_back_past_max_age_to_the_reading_before():
    ear = Ear(BATCH).hear([item(-3600, t=0), item(0, t=1)])
    ear.hear([item(-1800, t=0), item(300, t=2), item(600, t=3), item(1200, t=4)], after=1200)
    ear.hear([item(1300, t=5), item(1400, t=6)], after=1200)
    assert (ear.readings(), ear.refusals) == ([(0, 1), (300, 2), (600, 3), (1200, 4)], {"late": 4})


def test_a_batch_from_a_clock_that_is_ahead_keeps_its_spacing():
    assert Ear(BATCH).hear([item(10, t=1), item(20, t=2)]).readings() == [(-10, 1), (0, 2)]


@pytest.mark.parametrize(
    ("field", "time_field", "payload"),
    [
        ("$.v[*]", "$.t[*]", {"v": [1, 2], "t": [NOW - 1000, NOW]}),
        ("$[*][1]", "$[*][0]", [[NOW - 1000, 1], [NOW, 2]]),
        ("$..v", "$..t", {"a": {"v": 1, "t": NOW - 1000}, "b": {"c": {"t": NOW, "v": 2}}}),
    ],
)
def test_other_layouts_of_a_batch(field, time_field, payload):
    assert Ear(point(field, time_field=time_field)).hear(payload).readings() == [(-1, 1), (0, 2)]


@pytest.mark.parametrize(
    ("wanted", "payload", "reason"),
    [
        (tag("P"), {"values": [P, S, P]}, "field matches 2 values in one message"),
        (point("$.v[*]", time_field="t"), {"v": [1, 2], "t": NOW}, "but time_field 1 value"),
        (point("v", time_field="$.t[*]"), {"v": 1, "t": [NOW, NOW]}, "but time_field 2 values"),
        (BATCH, [{"values": {"t": 1}}, item(-1), item(0, t=2)], "a time of its own"),
        (point("v", quality_field="$.q[*]"), {"v": 1, "q": [1, 0]}, "but quality_field 2"),
    ],
)
def test_several_matches_where_one_is_meant_are_a_bad_reading(wanted, payload, reason):
    ear = Ear(wanted).hear(payload)
    assert ear.values() == [None]
    assert reason in ear.block.problems[0]


def test_each_update_of_a_tag_has_its_own_quality():
    updates = [P | {"t": NOW - 2000}, S | {"t": NOW}, P | {"t": NOW - 1000, "q": False}]
    ear = Ear(tag("P", time_field="t", quality_field="q")).hear({"values": updates})
    assert ear.readings() == [(-2, 4.2), (-1, None)]


def test_a_key_may_start_with_a_dollar():
    assert Ear(point("$meta.v")).hear({"$meta": {"v": 1}}).values() == [1]


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("values[id=P].v", "$.values[?@.id=='P'].v"),
        ("$.values[id=P].v", "$.values[?@.id=='P'].v"),
        ('values[?(@.id=="Line.Pump")].v', "$.values[?@.id=='Line.Pump'].v"),
        ("$.values[?@.id=='P'].flow-rate", "$.values[?@.id=='P']['flow-rate']"),
        ("$.values[?@.id==P].v", "$.values[?@.id=='P'].v"),
        ("tags[channel=2].data.0", "$.tags[?@.channel==2].data[0]"),
        ("[*].values.t", "$[*].values.t"),
        ("rooms.*.t", "$.rooms.*.t"),
        ("values['a b']", "$.values['a b']"),
    ],
)
def test_a_path_in_another_style_is_respelled(wrong, right):
    with pytest.raises(ValueError, match="write") as caught:
        check_path(wrong)
    assert str(caught.value).endswith(f'write "{right}"')
    check_path(right)


KEYS = st.sampled_from(["id", "v", "0"])
LEAVES = st.sampled_from([None, True, False, 0, 1, 1.0, "P", "1"])
DOCUMENTS = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=12
)
SEGMENTS = [".id", ".v", "['0']", "[0]", "[1]", "[-1]", "[*]", "..v", "[?@.id=='P']", "[?@==1]"]
SEGMENTS += ["[?1.0==@.v]", "[?@[0]=='P']", "[?$.id==0]", "[?$.v==1 && @.id=='1']", "[?@.v==true]"]


@settings(max_examples=200, derandomize=True)
@given(st.lists(DOCUMENTS, max_size=3) | st.dictionaries(KEYS, DOCUMENTS))
def test_the_quick_paths_agree_with_the_library(root):
    document = Document(root)
    for path, query in QUERIES.items():
        expected = [(match.parts, match.obj) for match in query.finditer(root)]
        assert compile_path(path)(document) == expected, path


STANDARD = jsonpath.JSONPathEnvironment(strict=True)
PATHS = [f"${first}{second}" for first in ("", "[*]", ".v", "[?@.v==1]") for second in SEGMENTS]
QUERIES = {path: STANDARD.compile(path) for path in PATHS}


@given(st.lists(st.sampled_from([*"$.[]?@='\"*(),:-19e ", "match(", "==", "id", "&&", "\\"])))
def test_any_path_works_or_is_refused_in_words(parts):
    try:
        check_path(path := "$" + "".join(parts))
    except ValueError as error:
        problem = str(error)
        assert "write" in problem
    else:
        Ear(point(path)).hear({"id": [1, {"id": "a"}]})

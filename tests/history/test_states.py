"""Columns of words, such as a recipe."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from offnorm.cli.group import commands
from offnorm.config.load import load_machine
from offnorm.errors import InputError
from offnorm.history.matching import states_of
from offnorm_drivers.mqtt.values import as_reading
from tests.history.samples import MOMENTS, column, table
from tests.history.test_workbooks import readings_sheet, text, workbook

HEATS = {"white": 220, "rye": 180, "bagel": 250}
OVEN = '[detection]\nconditions = ["recipe"]\n[signals.heat]\n[signals.recipe]\n'
WORDS = "words = { white = 1, rye = 2, bagel = 3 }"


def oven():
    """Four days, and then for a while rye is baked at the heat of white."""
    random = np.random.default_rng(0)
    recipes = np.repeat(random.choice(list(HEATS), 110), 60)
    heats = np.array([HEATS[recipe] for recipe in recipes]) + random.normal(0, 0.5, len(recipes))
    recipes[6000:6120], heats[6000:6120] = "rye", random.normal(220, 0.5, 120)
    rows = column([f"{r},{h:.2f}" for r, h in zip(recipes, heats, strict=True)], ",")
    return ["time,Recipe,heat", *rows[1:]]


@pytest.fixture
def replay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def replay(lines, machine, *options):
        (tmp_path / "oven.csv").write_text("\n".join(lines) + "\n")
        (tmp_path / "oven.toml").write_text(machine)
        options = (*options, *["--machine", "oven.toml"] * bool(machine))
        return CliRunner().invoke(
            commands, ["replay", "oven.csv", *options], catch_exceptions=False
        )

    return replay


@pytest.mark.parametrize("how", [[OVEN + WORDS], ["", "--condition", "recipe"]])
def test_a_recipe_in_words_explains_the_other_signals(replay, tmp_path, how):
    result = replay(oven(), *how, "--learn", "3d", "--events", "events.jsonl")
    events = map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines())
    (alarm,) = (event for event in events if event["event"] == "raised")
    assert alarm["time"].startswith("2024-03-09T02:")
    assert alarm["signals"][0]["expected"] == pytest.approx(180, abs=2)
    assert 'with recipe "rye" it usually shows' in alarm["message"].lower()
    assert ('read as 1 for "bagel", 2 for "rye", 3 for "white"' in result.output) == (not how[0])


@pytest.mark.parametrize("worded", [True, False])
def test_a_column_of_words_is_offered_before_the_signals_that_follow_it(replay, worded):
    random = np.random.default_rng(0)
    recipes = np.repeat(random.choice(list(HEATS), 50), 60)
    heats = np.array([HEATS[recipe] for recipe in recipes])[:, None]
    cells = (heats * [1, 0.2] + random.normal(0, 0.5, (len(heats), 2))).round(2)
    rows = column([f"{r},{h},{a}" for r, (h, a) in zip(recipes, cells, strict=True)], ",")
    ignored = [] if worded else ["--ignore", "recipe"]
    output = replay(["time,recipe,heat,amps", *rows[1:]], "", *ignored).output
    assert "Other signals follow" in output
    assert ('Words were not tried: if "recipe"' in output) == worded


@pytest.mark.parametrize(
    ("keys", "cells"),
    [
        ("words = { White = 1, 'Süß' = 2 }", ["white", " WHITE ", "SÜSS", "bun", "7", "off"]),
        ("words = { false = 1, true = 0 }", ["true", "False"]),
        ("words = { closed = 1 }", ["open", "closed"]),
        ("words = { 12A = 1, 14A = 2, 12B = 3 }", ["12A", "14A", "12B", "16A"]),
        ("words = { 101 = 1, 205 = 2 }", ["101", "205", "101"]),
        ("words = { a = 1, b = 9 }\nscale = 10\noffset = 5\nsentinels = [9]", ["a", "b"]),
        ("words = { a = 1 }", ["a", *(f"odd {n}" for n in range(20))]),
    ],
)
def test_words_are_read_as_they_are_live(read, tmp_path, keys, cells):
    (path := tmp_path / "m.toml").write_text(f"[signals.x]\ntopic = 'x'\n{keys}")
    machine = load_machine(path)
    live = [as_reading(cell, machine.signals[0].point) for cell in cells]
    found = read(column(cells), states=states_of(machine))
    assert found.values("x") == [None if one.problem else one.value for one in live]
    assert found.units == {"x": ""}


def test_an_export_of_readings_is_not_put_through_the_words_again(read):
    assert read(column([0, 1]), states={"x": {"0": 1, "1": 0}}).values("x") == [0, 1]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["Rye", "bun", "rye", "Bad", "#N/A", "", "bun"], [2, 1, 2, None, None, 1]),
        (["Rösti", "Ro\u0308sti", "\uff32östi", "Rösti\0", "\0"], [1, 1, 1, 1, None]),
        (["1", "A5", "3", "B"], [1, 2, 3, 4]),
        (["on", "standby", "off"], [1, 2, 0]),
        (["12A", "12B", "14A"], [12, 1, 14]),
        ([*range(60), "Tripped"], [*range(60), None]),
    ],
)
def test_without_words_each_state_gets_a_number_of_its_own(read, cells, values):
    assert read(column(cells), states={"x": None}).values("x") == values


@pytest.mark.parametrize("cells", [[f"lot {n}" for n in range(41)], ["a", "b" * 200]])
def test_text_that_is_no_recipe_is_refused(read, cells):
    with pytest.raises(InputError, match=r'"x" holds long texts or over 40 .* name another'):
        read(column(cells), states={"x": None})


@pytest.mark.parametrize("name", ["program", "Status", "quality", "sensor", "machine id"])
@pytest.mark.parametrize("other", ["heat", "value"])
def test_a_state_is_not_taken_for_a_label_or_a_quality(read, name, other):
    rows = column([f"{('good', 'fault')[n % 2]};{n}.5" for n in range(40)])[1:]
    found = read([f"time;{name};{other}", *rows], states={name.lower(): None})
    assert found.values(name) == [2, 1] * 20
    assert found.values(other) == [n + 0.5 for n in range(40)]


@pytest.mark.parametrize(
    ("header", "rows", "name", "other"),
    [
        ("time,tag,value", ["heat,{n}.5", "recipe,{word}"], "recipe", "heat"),
        ("time,machine,recipe,heat", ["A,{word},1", "B,bun,{n}.5"], "A recipe", "B heat"),
    ],
)
def test_a_state_among_tags(read, header, rows, name, other):
    lines = [
        f"{t:%F %T},{row.format(n=n, word=('bun', 'rye')[n // 16])}"
        for n, t in enumerate(MOMENTS)
        for row in rows
    ]
    for words in (None, {"bun": 1, "rye": 2}):
        found = read([header, *lines], states={name: words})
        assert found.values(name) == [1] * 16 + [2] * 16
        assert found.values(other) == [n + 0.5 for n in range(32)]


def test_a_state_in_a_workbook(read):
    sheet = readings_sheet().replace('<c r="C5"><v>21.25</v></c>', text("C5", "Cold"))
    found = read(workbook(Data=sheet), states={"heat": {"cold": 0}})
    assert found.values("heat")[:3] == [20.25, 0, 22.25]


@pytest.mark.parametrize(
    "how",
    [
        [OVEN],
        [OVEN + "words = { spelt = 1 }"],
        ["[signals.heat]\n[signals.f]\nformula = 'recipe == 1'"],
        ["[signals.heat]\n[signals.recipe]", "--condition", "recipe"],
        ["", "--cycle", "recipe"],
    ],
)
def test_text_that_needs_words_is_not_called_missing(replay, how):
    result = replay(table("time,recipe,heat", "{t:%F %T},rye,{heat}"), *how)
    assert result.exit_code == 2
    assert '"recipe" holds no numbers; if it holds states, list them' in result.stderr

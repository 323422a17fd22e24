"""Baselines through edits of the config, starting from those that version 0.1.0 stored."""

import pytest
from click.testing import CliRunner

from offnorm.alarms.orders import Order
from offnorm.cli.group import commands
from offnorm.times import DAY
from tests.upgrade.test_v0_1_0 import STANDING

WATCHING = {"vibration": "watching", "bearing": "watching"}


def edit(gateway, old, new, how="reload"):
    """Returns what `check` said of it beforehand."""
    file = gateway.folder / "config/machines/pump.toml"
    file.write_text(file.read_text().replace(old, new))
    return apply(gateway, how)


def apply(gateway, how):
    warnings = (
        CliRunner().invoke(commands, ["check", "--config", str(gateway.folder / "config")]).stderr
    )
    getattr(gateway, how)()
    return warnings


def states(gateway):
    gateway.run(1)
    return {signal.name: signal.state for signal in gateway.machines()["pump"].signals}


@pytest.mark.parametrize("how", ["reload", "restart"])
def test_a_new_url_keeps_baselines_and_alarms(gateway, how):
    gateway.run(1, faulty=True)
    assert edit(gateway, "127.0.0.1:1", "localhost:2", how) == ""
    assert {event.event for event in gateway.run(5, faulty=True)} <= {"updated"}
    assert (gateway.standing(), states(gateway)) == (STANDING, WATCHING)


@pytest.mark.parametrize("how", ["reload", "restart"])
@pytest.mark.parametrize(
    ("old", "new"), [("address = 1\n", "address = 7\n"), ("high = 90", "detect = false")]
)
def test_check_names_what_an_edit_drops_and_undoing_it_brings_that_back(gateway, how, old, new):
    gateway.run(1)
    assert "this edit drops the baselines of bearing;" in edit(gateway, old, new, how)
    gateway.run(5)
    edit(gateway, new, old, how)
    assert states(gateway) == WATCHING
    gateway.restart()
    assert states(gateway) == WATCHING


def test_two_edits_can_be_undone_one_by_one(gateway):
    edit(gateway, "address = 0\n", "address = 6\n")
    gateway.run(1)
    edit(gateway, "address = 1\n", "address = 7\n")
    assert set(states(gateway).values()) == {"learning"}
    edit(gateway, "address = 7\n", "address = 1\n")
    assert states(gateway) == {"vibration": "learning", "bearing": "watching"}
    edit(gateway, "address = 6\n", "address = 0\n")
    assert states(gateway) == WATCHING


def test_undoing_an_edit_does_not_undo_a_relearn(gateway):
    edit(gateway, "address = 1\n", "address = 7\n")
    gateway.run(1)
    relearn = Order(id="2", action="relearn", by="ana", machine="pump", signals=("vibration",))
    assert gateway.recorder.command(relearn).ok
    edit(gateway, "address = 7\n", "address = 1\n")
    assert states(gateway) == {"vibration": "learning", "bearing": "watching"}


@pytest.mark.parametrize("how", ["reload", "restart"])
@pytest.mark.parametrize(("days", "state"), [(0, "watching"), (31, "learning")])
def test_a_machine_that_is_put_back_in_time_has_its_baselines(gateway, how, days, state):
    file = gateway.folder / "config/machines/pump.toml"
    file.rename(file.with_suffix(".disabled"))
    assert "its removal drops the baselines of vibration, bearing;" in apply(gateway, how)
    gateway.run(1)
    gateway.clock.time += days * DAY
    gateway.restart()
    file.with_suffix(".disabled").rename(file)
    apply(gateway, how)
    assert set(states(gateway).values()) == {state}

import numpy as np
import pytest

from offnorm.checks.code import PROMPT_UPDATES
from offnorm.config.settings import Codes, Fault
from offnorm.signals.codes import in_words
from offnorm_drivers.block import Block
from tests.alarms.rig import BAD, Rig, machine, signal

DRIVE = {0: Fault("no fault"), 2310: Fault("overcurrent"), 4110: Fault("fan is slow", "advisory")}
WORD = {0: Fault("tripped"), 5: Fault("oil pressure low", "warning"), 15: Fault("watchdog")}


def rig_with(period_ms=1000, **codes):
    codes = Codes(**{"faults": DRIVE, **codes})
    quiet = None if period_ms else 10**9
    return Rig(machine(signal(codes=codes, period_ms=period_ms, stale_after_ms=quiet)))


def told(rig):
    return [(e.event, e.severity, e.message) for e in rig.events if e.kind == "code"]


def test_one_alarm_follows_the_code_in_words():
    rig = rig_with()
    rig.feed([0, 4110, 4110, 2310, 77, 0, 0, 0])
    assert told(rig) == [
        ("raised", "advisory", "t reports fan is slow (code 4110)."),
        ("updated", "critical", "t reports overcurrent (code 2310)."),
        ("updated", "critical", "t reports code 77."),
        ("cleared", "critical", "t reports no fault (code 0)."),
    ]
    assert rig.times("code") == [2, 4, 5, 8]
    assert rig.engine.monitors["m"].states().statuses()[0].words == "no fault (code 0)"


def test_each_set_bit_is_named_and_a_new_one_must_be_acknowledged_again():
    rig = rig_with(faults=WORD, bits=True, ok=(1,), width=16)
    rig.feed([0b10, 0b100010])
    rig.order("ack", alarm=rig.events[0].alarm)
    rig.feed([0b10100010])
    assert rig.state().alarms[0].state == "active"
    assert rig.events[0].severity == "warning"
    assert rig.events[-1].message == "t reports oil pressure low (bit 5), bit 7."


@pytest.mark.parametrize("width", [16, None])
def test_the_top_bit_of_a_signed_word_is_one_bit(width):
    codes = Codes(faults=WORD, bits=True, ok=(), width=width)
    assert in_words(codes, -32767) == "tripped (bit 0), watchdog (bit 15)"


def test_every_bit_of_64_is_exact():
    rig = rig_with(faults=WORD, bits=True, ok=(), width=64)
    times, residues = np.array([rig.now]), np.array([1], np.int16)
    rig.engine.ingest(Block("m", times, np.array([0]), np.array([2.0**63]), residues))
    rig.wait(1)
    assert rig.events[0].message == "t reports tripped (bit 0), bit 63."


def test_bad_readings_and_restarts_neither_clear_nor_repeat():
    rig = rig_with()
    rig.feed([2310, 0] + [BAD] * 8 + [2310])
    rig.restart()
    rig.feed([2310] * 5)
    assert rig.story("code") == ["raised"]
    rig.restart()
    rig.feed([0] * 3)
    assert rig.story("code") == ["raised", "cleared"]


def test_a_code_that_keeps_changing_is_one_alarm_and_few_updates():
    rig = rig_with()
    rig.feed([2310, 77, 0] * 100 + [78] * 61)
    assert rig.story("code").count("raised") == 1
    assert rig.story("code").count("updated") <= PROMPT_UPDATES + 6
    assert rig.state().alarms[0].message == "t reports code 78."


def test_a_delay_passes_over_a_brief_code():
    rig = rig_with(delay_ms=5000)
    rig.feed([2310] * 4 + [0] + [2310] * 8)
    assert rig.times("code") == [11]


def test_a_lone_message_raises_and_clears_across_restarts():
    rig = rig_with(period_ms=None, delay_ms=60_000)
    rig.feed([2310])
    rig.restart(downtime=5)
    rig.wait(70)
    rig.feed([0])
    rig.restart(downtime=5)
    rig.wait(20)
    assert rig.story("code") == ["raised", "cleared"]


def test_removing_the_codes_withdraws_their_alarm():
    rig = rig_with()
    rig.feed([2310])
    rig.configure(machine(signal()))
    assert rig.events[1].message.startswith("Withdrawn")


def test_a_standing_code_is_told_again_once_it_has_been_named():
    rig = rig_with(faults={})
    rig.feed([77] * 3)
    rig.restart()
    rig.feed([77] * 3)
    rig.configure(machine(signal(codes=Codes(faults={77: Fault("door open", "warning")}))))
    rig.feed([77, 77, 0, 0, 0])
    assert told(rig) == [
        ("raised", "critical", "t reports code 77."),
        ("updated", "warning", "t reports door open (code 77)."),
        ("cleared", "critical", "t reports no fault (code 0)."),
    ]

import pytest

from offnorm.config.settings import Codes, Fault, Limits
from offnorm.signals.codes import in_words
from tests.config.folders import PLC


def test_codes_and_bits(folder):
    codes = 'codes = { 0 = "no fault", 0x2310 = { text = "overcurrent", severity = "warning" } }'
    drive = folder.signal(f'address = 1\n{codes}\ndescription = "Main drive"')
    faults = {0: Fault("no fault"), 0x2310: Fault("overcurrent", "warning")}
    assert drive.codes == Codes(faults=faults, ok=(0,), width=16, hexadecimal=True)
    assert (drive.detect, drive.description) == (False, "Main drive")
    assert in_words(drive.codes, 0xFF81) == "code 0xFF81"
    word = folder.signal('address = 1\ntype = "int32"\nbits = { 31 = "tripped" }\ndelay = "2s"')
    assert word.codes == Codes(
        faults={31: Fault("tripped")}, ok=(), bits=True, width=32, delay_ms=2000
    )


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('codes = { F1 = "x" }', "signals.x.codes.F1: is not a whole number"),
        ('codes = { 1 = "x", 0x1 = "y" }', "is 1 again"),
        ("codes = { 1 = 2 }", "signals.x.codes.1: 2 is not text"),
        ('codes = { 1 = { text = "x", severity = "bad" } }', "is not a severity"),
        ('codes = ["x"]', "is not a table"),
        ('bits = { 16 = "x" }', "is not a bit of this signal; write 0, the lowest, to 15"),
        ('bits = { 1 = "x" }\ncodes = { 1 = "x" }', "cannot go with codes"),
        ("ok = [0]\nonly_running = true", "is for a limit"),
        ("warn_high = 8\nhigh = 7", "warn_high (8) is not below high (7)"),
        ("warn_low = 1\nlow = 2", "low (2) is not below warn_low (1)"),
        ("high = true", "is not a number"),
    ],
)
def test_a_mistake_is_named(folder, keys, cause):
    assert cause in folder.machine(f"{PLC}[signals.x]\naddress = 1\n{keys}").problems()


def test_false_removes_what_a_template_sets(folder):
    template = "[signals.a]\naddress = 1\nhigh = 7\nlow = 1\n[signals.b]\naddress = 2\nhigh = 7\n"
    template += 'delay = "5s"\n[signals.c]\naddress = 3\ncodes = { 1 = "x" }\nok = [0]\n'
    folder.write("templates/pump.toml", template)
    own = "[signals]\na.high = false\nb.high = false\nc.codes = false\n"
    a, b, c = folder.machine(f'template = "pump"\n{PLC}{own}').load().machines[0].signals
    assert (a.limits, b.limits, c.codes) == (Limits(low=1), None, None)

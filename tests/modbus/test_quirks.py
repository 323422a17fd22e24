"""Awkward devices, from their config through a real connection."""

import json
import tomllib

import pytest

from offnorm.config.load import load_gateway
from offnorm_drivers.simulator.unit import Unit
from tests.modbus.rig import TRANSPORTS, numbered_unit
from tests.modbus.test_probe import configure, machine_text, probe
from tests.support.waiting import wait_until

# The start of a three-phase inverter's SunSpec model 103, at wire address 40069.
INVERTER = [
    *(103, 50),
    *(1234, 411, 0xFFFF, 412, -2),  # current in all and by phase, and their exponent
    *(4001, 4003, 3998, 2310, 2305, 2299, -1),  # voltages
    *(30000, -1, 50012, -3),  # power and frequency
    *(-0x8000, 0, 17, -0x8000, -9950, -2),  # apparent power, reactive power and power factor
    *(0x0001, 0xE240, 1),  # energy
]
SUNSPEC = {
    "current": ("address = 40071\nexponent_address = 40075", 12.34),
    "current_b": ("address = 40073\nexponent_address = 40075", "sentinel 65535"),
    "voltage": ("register = 40080\nexponent_register = 40083", 231.0),
    "power": ('address = 40083\ntype = "int16"\nexponent_address = 40084', 3000),
    "frequency": ("reference = 440086\nexponent_reference = 440087", 50.012),
    "apparent": ('address = 40087\ntype = "int16"\nexponent_address = 40088', "sentinel -32768"),
    "reactive": ('address = 40089\ntype = "int16"\nexponent_address = 40090', "exponent is -32768"),
    "factor": ('address = 40091\ntype = "int16"\nexponent_address = 40092\nscale = 0.01', -0.995),
    "energy": ('address = 40093\ntype = "uint32"\nexponent_address = 40095', 1_234_560),
}
ONE = "[signals.x]\naddress = 5\n"


def read(rig, folder, text, code=0):
    shown = probe("--json", *configure(folder, machine_text(rig, text)), code=code)
    signals = json.loads(shown)["sources"][0]["signals"]
    return {signal["name"]: signal["problem"] or signal["value"] for signal in signals}


def start(rig, folder, text):
    configure(folder, machine_text(rig, f'poll = "20ms"\n{text}'))
    return rig.start(*load_gateway(folder).feeds("modbus"))


def test_a_sunspec_inverter(make_rig, tmp_path):
    rig = make_rig("tcp", {1: Unit()})
    rig.units[1].set_words(40069, [word & 0xFFFF for word in INVERTER])
    text = "".join(f"[signals.{name}]\n{keys}\n" for name, (keys, _) in SUNSPEC.items())
    found = read(rig, tmp_path, text, code=1)
    for name, (_, expected) in SUNSPEC.items():
        assert expected in found[name] if isinstance(expected, str) else found[name] == expected
    assert rig.server.requests == 1


def test_a_value_stays_with_its_exponent_when_requests_are_small_or_split(make_rig, tmp_path):
    def rescale(unit, *_):
        value, exponent = (30000, 0xFFFF) if rig.server.requests % 2 else (3000, 0)
        unit.set_words(80, [7, 0, 0, value, 0, 0, exponent])

    rig = make_rig("tcp", {1: Unit(rescale)})
    rig.units[1].refused = {82: 2}
    signals = "[signals.power]\naddress = 83\nexponent_address = 86\n[signals.x]\naddress = 80\n"
    start(rig, tmp_path, f"max_gap = 2\nmax_registers = 7\n{signals}")
    rig.wait_good("meter", count=10)
    assert {tuple(block.values) for block in list(rig.blocks)} == {(3000, 7)}


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_registers_of_four_bytes(make_rig, tmp_path, transport):
    rig = make_rig(transport, {1: Unit()})
    rig.units[1].register_bytes = 4
    rig.units[1].set_bytes(7001, bytes.fromhex("43660000 FFFFFFEC 00010000 00000002"))
    signals = (
        '[signals.flow]\naddress = 7001\ntype = "float32"\n'
        "[signals.raised]\naddress = 7003\nexponent_address = 7004\n"
        '[signals.total]\naddress = 7003\ntype = "uint64"\n'
        '[signals.cold]\naddress = 7002\ntype = "int32"\n'
    )
    found = read(rig, tmp_path, f"register_bytes = 4\n{signals}")
    assert found == {"flow": 230, "raised": 6_553_600, "total": 2**48 + 2, "cold": -20}
    assert "set register_bytes = 4" in read(rig, tmp_path, ONE, code=1)["x"]


def test_a_serial_unit_at_255(make_rig, tmp_path):
    rig = make_rig("rtu", {255: numbered_unit()})
    assert read(rig, tmp_path, f"unit_id = 255\n{ONE}") == {"x": 1005}


def test_a_device_that_always_answers_as_unit_1(make_rig, tmp_path):
    rig = make_rig("tcp", {255: numbered_unit()})
    rig.server.reply_unit = 1
    assert "set reply_unit_id = 1" in read(rig, tmp_path, f"unit_id = 255\n{ONE}", code=1)["x"]
    assert read(rig, tmp_path, f"unit_id = 255\nreply_unit_id = 1\n{ONE}") == {"x": 1005}
    rig.server.reply_unit = 2
    assert "unit 2" in read(rig, tmp_path, f"unit_id = 255\nreply_unit_id = 1\n{ONE}", code=1)["x"]


@pytest.mark.parametrize(
    ("spoil", "saying"),
    [
        (
            lambda number: int.from_bytes(number.to_bytes(2), "little"),
            "byte-swapped transaction id",
        ),
        (lambda _: 0, "another transaction id"),
    ],
    ids=["swapped", "zero"],
)
def test_a_device_that_spoils_the_transaction_id(make_rig, tmp_path, monkeypatch, spoil, saying):
    monkeypatch.setattr("random.randrange", lambda _: 1)  # ids that do not read alike swapped
    rig = make_rig("tcp")
    rig.server.reply_id = spoil
    problem = read(rig, tmp_path, ONE, code=1)["x"]
    assert saying in problem
    assert "set check_transaction_id = false" in problem

    start(rig, tmp_path, f"check_transaction_id = false\n{ONE}[signals.y]\naddress = 50\n")
    rig.wait_good("meter")

    def spoil_two_replies():
        since = len(rig.blocks)
        rig.server.misbehave("late", 0.7)
        rig.server.misbehave("doubled", 0.01)
        wait_until(lambda: not rig.server.faults_waiting)
        rig.wait_good("meter", count=5)
        return rig.blocks[since:]

    assert any(block.problems for block in rig.stalls.undisturbed(spoil_two_replies))
    for block in list(rig.blocks):
        assert not (abs(block.values - [1005, 1050]) > 0).any()


@pytest.mark.parametrize(
    ("transport", "wrong", "right"),
    [("rtu-tcp", "modbus-tcp", "modbus-rtu-tcp://"), ("tcp", "modbus-rtu-tcp", "modbus-tcp://")],
)
def test_the_wrong_protocol_is_pointed_out(make_rig, transport, wrong, right):
    url = f"{wrong}://127.0.0.1:{make_rig(transport).server.port}"
    assert f"write {right}" in probe(url, "--timeout=100ms", code=1)


def test_a_negative_number_read_as_unsigned_is_pointed_out(make_rig, tmp_path):
    rig = make_rig("tcp")
    rig.units[1].set_words(5, [0xFFEC])
    shown = probe(*configure(tmp_path, machine_text(rig, f"{ONE}scale = 0.1")))
    assert 'type = "int16" gives -2.0' in shown


def test_exception_08_has_its_name(make_rig, tmp_path):
    rig = make_rig("tcp")
    rig.units[1].refused = {5: 8}
    assert "exception 08 (memory parity error)" in read(rig, tmp_path, ONE, code=1)["x"]


@pytest.mark.parametrize(
    ("words", "options", "values"),
    [
        ([0, 0x4368, 0x028F, 0x4365], [], [232.0, 229.01]),
        ([231, 0xFFEC, 0, 50000], [], [231, -20, 0, 50000]),
        ([0x2345, 1, 7, 0], ["--type", "uint32"], [0x12345, 7]),
        ([2, 0x3014, 0, 0x99], ["--type", "bcd32"], [23014, 99]),
        ([1, 0, 0, 1], ["--table", "coil"], [1, 0, 0, 1]),
    ],
)
def test_the_draft_that_probe_prints_reads_the_same_once_pasted(
    make_rig, tmp_path, words, options, values
):
    rig = make_rig("tcp", {9: Unit()})
    rig.units[9].set_words(100, words, "coil" if "coil" in options else "holding")
    rig.server.reply_unit = 1
    options = ["--address", "100-103", *options]
    shown = probe(rig.server.url, "--unit=9", "--reply-unit-id=1", *options)
    config = configure(tmp_path, draft := shown[shown.index("# A draft") :])
    [source] = json.loads(probe("--json", *config))["sources"]
    assert [signal["value"] for signal in source["signals"]] == values
    for_machine = json.loads(probe("meter", "--json", *options, *config))["toml"]
    assert tomllib.loads(for_machine) == {"signals": tomllib.loads(draft)["signals"]}

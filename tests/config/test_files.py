"""Files as people save them, and the limits on them."""

import codecs
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offnorm.config.document import MAX_FILE_BYTES
from offnorm.config.load import load_gateway
from offnorm.errors import InputError
from offnorm_drivers.keys.problems import MAX_PROBLEMS
from tests.config.folders import EXAMPLES, PUMP, ConfigFolder

SAVED = {
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 big endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "ansi": lambda text: text.encode("cp1252"),
    "utf-8": lambda text: text.encode(),
}


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("form", SAVED)
def test_files_from_windows_editors(folder, form, newline):
    text = (EXAMPLES / "machines/pump-1.toml").read_text("utf-8")
    text = f'{"#" * 99}\naction = "Lager prüfen, 5 µm, m³/h, côté moteur"\n{text}'
    clean = folder.machine(text).load()
    assert folder.machine(SAVED[form](text.replace("\n", newline))).load() == clean


@given(st.text(st.characters(categories=["L", "N", "S"]), min_size=1, max_size=30))
def test_utf8_is_never_taken_for_ansi(tmp_path_factory, units):
    folder = ConfigFolder(tmp_path_factory.getbasetemp() / "utf-8")
    assert folder.signal(f"address = 1\nunits = '{units}'").units == units


def test_words_in_another_letter_case(folder):
    keys = 'address = 1\ntable = "input"\ntype = "float32"\norder = "cdab"\nseverity = "warning"'
    source = '[sources.plc]\nurl = "modbus-tcp://plc.example"\npoll = "500ms"'

    def shout(text):
        return '"'.join(p.upper() if i % 2 else p for i, p in enumerate(text.split('"')))

    assert folder.signal(shout(keys), shout(source)) == folder.signal(keys, source)


def test_what_editors_leave_is_not_a_machine(folder):
    for name in (
        ".pump-1.toml.swp",
        "pump-1.toml~",
        "pump-1.toml.bak",
        "a.toml.disabled",
        "README",
    ):
        folder.write(f"machines/{name}", "= broken")
    assert [machine.name for machine in folder.load().machines] == ["pump-1"]


def test_one_port_through_a_symlink_needs_one_baud_rate(folder, tmp_path):
    (tmp_path / "by-id").symlink_to(tmp_path / "ttyUSB0")

    def machine(port, baudrate):
        source = f'[sources.bus]\nurl = "modbus-rtu://{tmp_path / port}"\nbaudrate = {baudrate}'
        return f"{source}\n[signals.a]\naddress = 0"

    folder.machine(machine("ttyUSB0", 9600)).machine(machine("by-id", 9600), "pump-2").load()
    problem = folder.machine(machine("by-id", 19200), "pump-2").problems()
    assert problem.startswith("machines/pump-2.toml: sources.bus.baudrate: ")
    assert "19200 here, but 9600 in machines/pump-1.toml" in problem


@pytest.mark.parametrize(
    "line",
    [
        'url = "mqtts://u:hunter2@h"',
        'url = "mqtt:/u:hunter2@h"',
        'url = "modbus-tcp://u:hunter2@h"',
        'url = "https://h/?token=hunter2"',
        'url = ["mqtts://u:hunter2@h"]',
        'url = "mqtts://u:hunter2@h',
        'url = "mqtts://h"\npassword = "hunter2"',
        'url = "mqtts://h"\npassword = hunter2',
        'url = "mqtts://h"\npassword_file = "hunter2"',
        'url = "mqtts://h"\npassword_file = " hunter2"',
        'url = "mqtts://h"\nkey_file = """BEGIN\nhunter2"""',
        'url = "mqtts://h"\nusername = { password = "hunter2" }',
    ],
)
def test_a_misplaced_secret_is_never_shown(folder, line):
    report = folder.gateway(f"[uplink]\n{line}").machine(f"[sources.a]\n{line}").problems()
    assert "gateway.toml" in report
    assert "pump-1.toml" in report
    assert "hunter2" not in report


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(PUMP + "#" * MAX_FILE_BYTES, "limit of 1 MiB", id="size"),
        pytest.param("a = " + "[" * 9 + "]" * 9, "more than 8 deep", id="lists"),
        pytest.param("a = " + "{a=" * 100_000, "more than 8 deep", id="tables"),
        pytest.param("a." * 900 + "a = 1", "more than 8 deep", id="keys"),
        pytest.param("[" + '"a".' * 900 + "a]", "more than 8 deep", id="headers"),
        pytest.param(PUMP + "high = " + "9" * 5000, "too many digits", id="digits"),
        pytest.param(PUMP + "high = 0x" + "f" * 5000, "a huge number", id="hexadecimal"),
        pytest.param(b"PK\x03\x04\x00\x00\x81\x8d", "save it as UTF-8", id="binary"),
        pytest.param(PUMP + '"\\u001b[2J" = 1', '"\\x1b[2J"', id="escape"),
    ],
)
def test_clear_refusals(folder, content, message):
    report = folder.machine(content).problems()
    assert report.startswith("machines/pump-1.toml: ")
    assert message in report


def test_a_flood_of_mistakes_is_cut_short(folder):
    report = folder.machine("".join(f"k{i} = 1\n" for i in range(20_000))).problems()
    assert len(report.splitlines()) == MAX_PROBLEMS + 1


def test_a_pipe_or_dead_link_is_refused(folder):
    os.mkfifo(folder.path / "machines/pipe.toml")
    (folder.path / "machines/link.toml").symlink_to("gone")
    assert folder.problems().splitlines() == [
        "machines/link.toml: cannot be read: No such file or directory",
        "machines/pipe.toml: is not a plain file; put a TOML file in its place",
    ]


def test_a_missing_config_names_the_remedy(folder, tmp_path):
    with pytest.raises(InputError, match="offnorm init"):
        load_gateway(tmp_path / "nowhere")
    with pytest.raises(InputError, match="is not a folder"):
        load_gateway(folder.path / "gateway.toml")
    (folder.path / "gateway.toml").rename(folder.path / "gateway.toml.txt")
    assert "rename gateway.toml.txt to gateway.toml" in folder.problems()

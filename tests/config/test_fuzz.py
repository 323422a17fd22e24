"""Whatever a file holds, it gives sound settings or a report that names files; never a crash."""

import math
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offnorm.config.load import load_gateway, load_machine
from offnorm.config.read_plan import read_plan
from offnorm.config.sources import parse_source_url
from offnorm.errors import InputError
from offnorm_drivers.modbus.addresses import format_reference, reference_address
from tests.config.folders import EXAMPLES, REPOSITORY

FILES = sorted(str(path.relative_to(EXAMPLES)) for path in EXAMPLES.rglob("*.toml"))
KEYS = sorted(set(re.findall(r"`(\w+)`", (REPOSITORY / "docs/config.md").read_text("utf-8"))))

texts = st.text(max_size=12).map(lambda t: '"' + "".join(f"\\U{ord(c):08x}" for c in t) + '"')
scalars = st.one_of(
    texts,
    st.integers(-2, 70_000).map(str),
    st.integers().map(str),
    st.floats().map(repr),
    st.sampled_from(KEYS).map('"{}"'.format),
    st.sampled_from(
        [
            "true",
            "false",
            '""',
            '"0s"',
            '"1h"',
            '"1KiB"',
            "1979-05-27",
            "07:32:00",
            "1e308",
            "65535",
        ]
    ),
)
toml_values = st.one_of(
    scalars,
    scalars,
    st.lists(scalars, max_size=2).map(lambda items: f"[{', '.join(items)}]"),
    st.builds("{{ {} = {} }}".format, st.sampled_from(KEYS), scalars),
)


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz")


def load_with(workshop, file, content):
    shutil.copytree(EXAMPLES, workshop, dirs_exist_ok=True)
    (workshop / file).write_bytes(content)
    try:
        gateway = load_gateway(workshop)
    except InputError as error:
        for line in str(error).split("\n"):
            assert line.startswith(("gateway.toml: ", "machines/", "templates/"))
            assert line.isprintable()
        return
    for source in read_plan(gateway).data["modbus"]:
        for request in source.requests:
            assert 0 <= request.address < request.address + request.count <= 65536
    for machine in gateway.machines:
        assert load_machine(workshop / f"machines/{machine.name}.toml") == machine
        for signal in machine.signals:
            assert signal.source in machine.sources
            assert 0 < abs(signal.point.scale) < math.inf
            assert signal.counter_wrap is None or math.isfinite(signal.counter_wrap)


@settings(max_examples=150)
@given(st.sampled_from(FILES), st.data())
def test_any_value_under_any_key(workshop, file, data):
    lines = (EXAMPLES / file).read_text("utf-8").splitlines()
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(lines) - 1))
        own = re.match(r"#?(\w+) =", lines[at])
        key = own[1] if own else data.draw(st.sampled_from(KEYS))
        lines[at] = f"{key} = {data.draw(toml_values)}"
    load_with(workshop, file, "\n".join(lines).encode())


@settings(max_examples=150)
@given(st.sampled_from(FILES), st.integers(0, 2000), st.integers(0, 200), st.binary(max_size=8))
def test_any_damage_to_the_bytes(workshop, file, start, length, junk):
    content = (EXAMPLES / file).read_bytes()
    start %= len(content)
    load_with(workshop, file, content[:start] + junk + content[start + length :])


@settings(max_examples=300)
@given(
    st.sampled_from(["modbus-tcp", "modbus-rtu", "modbus-rtu-tcp", "mqtt", ""]),
    st.text("a0/:[]@.%?#- \0é", max_size=12),
)
def test_any_url(scheme, rest):
    try:
        address = parse_source_url(f"{scheme}://{rest}").address
    except ValueError as error:
        remedy = str(error)
        assert "write" in remedy or "password_file" in remedy
    else:
        assert address.host.encode("idna") or address.device.startswith("/")
        assert 0 < address.port < 65536


@given(st.sampled_from(["coil", "discrete", "input", "holding"]), st.integers(0, 65535))
def test_references_read_back(table, address):
    assert reference_address(format_reference(table, address)) == (table, address)

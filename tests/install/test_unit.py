import re
import subprocess
import sys
from pathlib import Path

import pytest

from offnorm.config.sources import MAX_ENDPOINTS

UNIT = (Path(__file__).parents[2] / "systemd/offnorm.service").read_text()


def values(key):
    return re.findall(rf"(?m)^{key}=(.*)$", UNIT)


def analyze(folder, text, *arguments):
    """Verification looks for the program, so the unit is pointed at the one under test."""
    unit = folder / "offnorm.service"
    unit.write_text(text.replace("/opt/offnorm/current/bin", str(Path(sys.executable).parent)))
    command = ["systemd-analyze", *arguments, unit]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_systemd_accepts_the_unit_and_would_notice_a_typo(tmp_path):
    verified = analyze(tmp_path, UNIT, "verify", "--recursive-errors=no")
    assert verified.returncode == 0, verified.stderr
    misspelt = UNIT.replace("WatchdogSec", "WatchdgoSec")
    assert analyze(tmp_path, misspelt, "verify", "--recursive-errors=no").returncode != 0


def test_exposure_is_at_most_2_5(tmp_path):
    rated = analyze(tmp_path, UNIT, "security", "--offline=true", "--threshold=25")
    assert rated.returncode == 0, rated.stdout


@pytest.mark.parametrize(
    "key",
    [
        "PrivateDevices",
        "PrivateUsers",
        "DynamicUser",
        "DeviceAllow",
        "DevicePolicy",
        "ProtectClock",
    ],
)
def test_nothing_takes_serial_ports_away(key):
    assert values(key) == []
    assert values("SupplementaryGroups") == ["dialout"]


def test_systemd_never_gives_up_except_on_a_bad_config():
    assert values("Type") == ["notify"]
    assert values("WatchdogSec") != []
    assert (values("Restart"), values("StartLimitIntervalSec")) == (["always"], ["0"])
    assert values("RestartPreventExitStatus") == ["2"]


def test_the_unit_allows_the_stated_number_of_endpoints():
    [tasks], [files] = values("TasksMax"), values("LimitNOFILE")
    assert int(tasks) > 2 * MAX_ENDPOINTS
    assert int(files) > 5 * MAX_ENDPOINTS  # what pyserial holds for a port


def test_the_unit_runs_no_program_that_a_small_system_may_lack():
    programs = {command.split()[0] for command in values(r"Exec\w+")}
    assert programs == {"/opt/offnorm/current/bin/offnorm"}

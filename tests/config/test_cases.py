"""Each folder in cases/ is a config, with the exact report that it must get in expected.txt."""

from pathlib import Path

import pytest

from offnorm.config.load import load_gateway
from offnorm.errors import InputError

CASES = sorted(Path(__file__).with_name("cases").iterdir())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_mistake_is_reported_once(case):
    with pytest.raises(InputError) as caught:
        load_gateway(case)
    report = str(caught.value).replace(str(case), "DIR")
    assert report.splitlines() == (case / "expected.txt").read_text("utf-8").splitlines()

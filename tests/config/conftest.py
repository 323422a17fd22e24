import pytest

from tests.config.folders import ConfigFolder


@pytest.fixture
def folder(tmp_path):
    return ConfigFolder(tmp_path / "config")

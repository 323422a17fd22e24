import contextlib
import itertools

import pytest

from tests.support.link import Link
from tests.support.mosquitto import Mosquitto
from tests.uplink.bench import Gateway
from tests.uplink.tahu import Host, Tahu


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path, persistence=True) as broker:
        yield broker


@pytest.fixture
def link(mosquitto):
    with Link(mosquitto.port) as link:
        yield link


@pytest.fixture
def gateways(tmp_path):
    """Makes gateways, not yet started. Those given the same `folder` share their outbox."""
    made = []
    numbers = itertools.count()

    def make(broker, folder=None, **options):
        made.append(Gateway(tmp_path / (folder or f"data-{next(numbers)}"), broker, **options))
        return made[-1]

    yield make
    for gateway in made:
        gateway.stop()
        gateway.store.close()


@pytest.fixture(scope="session")
def tahu():
    with contextlib.closing(Tahu()) as tahu:
        yield tahu


@pytest.fixture
def host(mosquitto, tahu):
    return Host(mosquitto, tahu)

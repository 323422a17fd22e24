import pytest

from offnorm_drivers.broker import connection
from tests.support.mosquitto import Mosquitto


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_RETRY_S", 0.02)


@pytest.fixture
def mosquitto(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


@pytest.fixture
def connect():
    started = []

    def start(broker, handler=None, client_id="gateway"):
        link = connection.Connection(
            broker, client_id, handler or connection.Handler(), tick_s=0.05, max_retry_s=0.2
        )
        started.append(link)
        link.start()
        return link

    yield start
    for link in started:
        link.stop()

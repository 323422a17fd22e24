import shutil
import subprocess

import pytest

from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.gateway.machine import VirtualGateway
from tests.install.bundles import CRASH, REPOSITORY, make_bundle, with_code

RELEASED = "cf3c224"  # 0.1.0
FATAL = 99  # the reading at which /media/crashing ends


@pytest.fixture(scope="session")
def units():
    return {1: Unit(), 2: Unit()}


@pytest.fixture(scope="session")
def booted(tmp_path_factory, units):
    folder = tmp_path_factory.mktemp("gateway")
    media, checkout = folder / "media", folder / "checkout"
    media.mkdir()
    subprocess.run(["git", "clone", "-q", "--no-checkout", REPOSITORY, checkout], check=True)
    subprocess.run(["git", "-C", checkout, "checkout", "-q", RELEASED], check=True)
    make_bundle(media / "released", "x86_64", checkout=checkout)
    new = make_bundle(media / "new", "x86_64")
    with_code(
        new, media / "crashing", {"daemon/service.py": CRASH.format(f"{FATAL} in block.values")}
    )
    with Server(units, "rtu-tcp") as bus:
        gateway = VirtualGateway(folder, media, bus.port)
        try:
            gateway.boot()
            yield gateway
        finally:
            gateway.cut_power()
            shutil.rmtree(folder)


@pytest.fixture
def gateway(booted):
    """The same one for each test, which takes it as the last one left it."""
    yield booted
    print(booted.run("journalctl --no-pager -u offnorm -n 80"))  # shown if the test has failed

"""Which driver serves which URL, and the four modules that each driver has.

Each is imported on first use: the daemon loads only the `driver` of the protocols in its config.
"""

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from offnorm_drivers.contract import Keys, Preview, Probe, Runtime

SCHEMES = {
    "modbus-tcp": "modbus",
    "modbus-rtu": "modbus",
    "modbus-rtu-tcp": "modbus",
    "mqtt": "mqtt",
    "mqtts": "mqtt",
}
DRIVERS = tuple(dict.fromkeys(SCHEMES.values()))


def keys_of(driver: str) -> "Keys":
    return cast("Keys", import_module(f"{__package__}.{driver}.keys"))


def preview_of(driver: str) -> "Preview":
    return cast("Preview", import_module(f"{__package__}.{driver}.preview"))


def probe_of(driver: str) -> "Probe":
    return cast("Probe", import_module(f"{__package__}.{driver}.probe"))


def runtime_of(driver: str) -> "Runtime":
    return cast("Runtime", import_module(f"{__package__}.{driver}.driver"))

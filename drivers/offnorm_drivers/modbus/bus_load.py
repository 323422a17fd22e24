"""How long requests occupy a serial bus."""

from collections.abc import Iterable

from msgspec import Struct

from offnorm_drivers.modbus.endpoints import endpoint_identity
from offnorm_drivers.modbus.plan import Request, plan_requests
from offnorm_drivers.modbus.settings import Endpoint, ModbusDevice

REQUEST_BYTES = 8
REPLY_OVERHEAD_BYTES = 5  # unit, function, byte count and CRC
TURNAROUND_S = 0.02  # assumed for a device to begin its reply and an adapter to pass it on
TIGHT_LOAD = 0.8  # above this, a slightly slower device makes polls overrun


class BusLoad(Struct, frozen=True, kw_only=True):
    port: str
    baudrate: int
    machines: tuple[str, ...]
    requests_per_second: float
    load: float  # the share of the time that the bus is busy; above 1 the polls cannot fit
    warning: str | None


def frame_gap_seconds(endpoint: Endpoint) -> float:
    """The silence between frames: 3.5 characters, which the standard fixes above 19200 baud."""
    return max(3.5 * _character_seconds(endpoint), 0.00175)


def wire_seconds(endpoint: Endpoint, request: Request) -> float:
    """How long a request and its reply take to send."""
    size = REQUEST_BYTES + REPLY_OVERHEAD_BYTES + request.reply_bytes
    return size * _character_seconds(endpoint)


def bus_loads(devices: Iterable[ModbusDevice]) -> list[BusLoad]:
    """An estimate for each serial port. A converter's baud rate is unknown, so it has none."""
    buses: dict[str, list[ModbusDevice]] = {}
    for device in devices:
        if device.source.endpoint.transport == "rtu" and device.points:
            buses.setdefault(endpoint_identity(device.source.endpoint), []).append(device)
    return [_bus_load(bus) for bus in buses.values()]


def _bus_load(devices: list[ModbusDevice]) -> BusLoad:
    endpoint = devices[0].source.endpoint
    gap = frame_gap_seconds(endpoint)
    load = rate = 0.0
    for device in devices:
        source = device.source
        overhead = gap + TURNAROUND_S + max(gap, source.request_pause_ms / 1000)
        for request in plan_requests(source, device.points):
            load += (wire_seconds(endpoint, request) + overhead) * 1000 / source.poll_ms
            rate += 1000 / source.poll_ms
    warning = None
    if load > TIGHT_LOAD:
        verdict = "cannot fit and some will be skipped" if load > 1 else "barely fit"
        warning = (
            f"{endpoint.device}: the polls need about {load:.0%} of the bus at "
            f"{endpoint.baudrate} baud, so they {verdict}; lengthen poll or raise the baud rate"
        )
    return BusLoad(
        port=endpoint.device,
        baudrate=endpoint.baudrate,
        machines=tuple(dict.fromkeys(device.machine for device in devices)),
        requests_per_second=rate,
        load=load,
        warning=warning,
    )


def _character_seconds(endpoint: Endpoint) -> float:
    bits = 1 + endpoint.bytesize + (endpoint.parity != "none") + endpoint.stopbits
    return bits / endpoint.baudrate

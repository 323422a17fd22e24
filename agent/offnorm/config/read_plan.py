"""What a config would read, worked out without touching a device."""

from msgspec import Struct

from offnorm.config.addresses import format_reference
from offnorm.config.settings import Gateway, Machine, Signal
from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.modbus.endpoints import endpoint_url
from offnorm_drivers.modbus.plan import Request, plan_requests
from offnorm_drivers.modbus.settings import ModbusDevice, ModbusPoint, Table
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint


class PlannedSignal(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    point: ModbusPoint | MqttPoint
    units: str
    reference: str | None = None  # the address as a manual would print it
    low: float | None = None
    high: float | None = None


class PlannedRequest(Struct, frozen=True, kw_only=True):
    table: Table
    address: int  # zero-based, as on the wire
    count: int
    signals: list[PlannedSignal]


class PolledSource(Struct, frozen=True, kw_only=True):
    machine: str
    source: str
    url: str
    serial: str | None  # such as "9600 8N1"
    unit_id: int
    poll_ms: int
    requests: list[PlannedRequest]


class SubscribedSource(Struct, frozen=True, kw_only=True):
    machine: str
    source: str
    url: str
    signals: list[PlannedSignal]


def polled_sources(gateway: Gateway) -> list[PolledSource]:
    machines = {machine.name: machine for machine in gateway.machines}
    return [_polled(device, machines[device.machine]) for device in gateway.modbus_devices()]


def subscribed_sources(gateway: Gateway) -> list[SubscribedSource]:
    machines = {machine.name: machine for machine in gateway.machines}
    return [_subscribed(feed, machines[feed.machine]) for feed in gateway.mqtt_feeds()]


def _polled(device: ModbusDevice, machine: Machine) -> PolledSource:
    def planned(request: Request) -> PlannedRequest:
        signals = [_signal(machine.signals[at], device.points[at]) for at in request.signals]
        return PlannedRequest(
            table=request.table, address=request.address, count=request.count, signals=signals
        )

    port = device.source.endpoint
    serial = f"{port.baudrate} {port.bytesize}{port.parity[0].upper()}{port.stopbits}"
    return PolledSource(
        machine=device.machine,
        source=device.name,
        url=endpoint_url(port),
        serial=serial if port.transport == "rtu" else None,
        unit_id=device.source.unit_id,
        poll_ms=device.source.poll_ms,
        requests=[planned(request) for request in plan_requests(device.source, device.points)],
    )


def _subscribed(feed: MqttFeed, machine: Machine) -> SubscribedSource:
    return SubscribedSource(
        machine=feed.machine,
        source=feed.name,
        url=broker_url(feed.source.broker),
        signals=[_signal(machine.signals[at], point) for at, point in feed.points.items()],
    )


def _signal(signal: Signal, point: ModbusPoint | MqttPoint) -> PlannedSignal:
    on_modbus = point if isinstance(point, ModbusPoint) else None
    return PlannedSignal(
        name=signal.name,
        point=point,
        units=signal.units,
        reference=format_reference(on_modbus.table, on_modbus.address) if on_modbus else None,
        low=signal.limits.low if signal.limits else None,
        high=signal.limits.high if signal.limits else None,
    )

"""What is allowed in a config, but is probably not what was meant."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from offnorm.config.load import GATEWAY_FILE
from offnorm.config.settings import SERVICE_CONFIG_DIR, SERVICE_DATA_DIR, Gateway, Machine
from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.broker.tls import CredentialsError, make_context
from offnorm_drivers.keys.folder import credentials_directory
from offnorm_drivers.modbus.bus_load import bus_loads
from offnorm_drivers.modbus.endpoints import endpoint_identity
from offnorm_drivers.modbus.settings import BIT_TABLES, ModbusPoint


def cautions(gateway: Gateway, directory: Path) -> list[str]:
    found = [*_folders(gateway, directory), *_serial_ports(gateway), *_copies(gateway)]
    for machine in gateway.machines:
        found += [*_references_as_addresses(machine), *_levels_out_of_reach(machine)]
    if gateway.uplink is None:
        found.append(f"{GATEWAY_FILE}: there is no [uplink], so alarms stay on this gateway")
    else:
        found += _login(gateway.uplink.broker)
        if gateway.uplink.broker.version == "3.1.1":
            found.append(
                f"{GATEWAY_FILE}: uplink.version: MQTT 3.1.1 acknowledges an alarm that the "
                'broker denied, so it could be lost unnoticed; write "5" if the broker has it'
            )
    for broker in dict.fromkeys(feed.source.broker for feed in gateway.mqtt_feeds()):
        found += _login(broker)
    return list(dict.fromkeys(found))


def _folders(gateway: Gateway, directory: Path) -> Iterator[str]:
    for path in sorted(directory.glob("*.toml")):
        if path.name != GATEWAY_FILE:
            yield f"{path.name}: is not read; if it is a machine, move it to machines/"
    is_service = directory.absolute() == SERVICE_CONFIG_DIR
    if is_service and not gateway.data_dir.is_relative_to(SERVICE_DATA_DIR):
        yield (
            f"{GATEWAY_FILE}: data_dir: the service can write to {gateway.data_dir} only if its "
            "user owns it and `systemctl edit offnorm` lists it in ReadWritePaths="
        )


def _serial_ports(gateway: Gateway) -> Iterator[str]:
    for bus in bus_loads(gateway.modbus_devices()):
        if bus.warning:
            yield bus.warning
        if not os.access(bus.port, os.F_OK):
            yield f"{bus.port}: there is no such port now; plug it in, or see /dev/serial/by-id/"


def _copies(gateway: Gateway) -> Iterator[str]:
    """A file that was copied and not given its own address watches the wrong machine."""
    readers: dict[object, str] = {}
    places: list[tuple[str, object]] = [
        (
            device.machine,
            (
                endpoint_identity(device.source.endpoint),
                device.source.unit_id,
                frozenset((p.table, p.address, p.bit) for p in device.points.values()),
            ),
        )
        for device in gateway.modbus_devices()
    ]
    places += [
        (
            feed.machine,
            (
                broker_url(feed.source.broker),
                frozenset((p.topic, p.field) for p in feed.points.values()),
            ),
        )
        for feed in gateway.mqtt_feeds()
    ]
    for machine, place in places:
        if (first := readers.setdefault(place, machine)) != machine:
            yield (
                f"machines/{machine}.toml: reads the very same values as {first}; "
                "if it is a copy, change its url, unit_id or topics"
            )


def _references_as_addresses(machine: Machine) -> Iterator[str]:
    """Some devices do use such addresses, so the first of a machine is enough."""
    for signal in machine.signals:
        point = signal.point
        if not isinstance(point, ModbusPoint) or point.table in BIT_TABLES:
            continue
        if 30_000 < point.address < 50_000:
            yield (
                f"machines/{machine.name}.toml: signals.{signal.name}: {point.address} is sent on "
                "the wire as it is; if the manual counts from 30001 or 40001, use the key reference"
            )
            return


def _levels_out_of_reach(machine: Machine) -> Iterator[str]:
    """A limit that no reading can pass looks like a healthy machine."""
    running = machine.detection.running
    for signal in machine.signals:
        if not isinstance(point := signal.point, ModbusPoint) or point.type.startswith("float"):
            continue
        is_bit = point.type == "bit" or point.bit is not None
        ends = (0, 1) if is_bit else (np.iinfo(point.type).min, np.iinfo(point.type).max)
        least, most = sorted(end * point.scale + point.offset for end in ends)
        levels = {
            "high": signal.limits.high if signal.limits else None,
            "low": signal.limits.low if signal.limits else None,
            "running.above": running.above if running and running.signal == signal.name else None,
        }
        for key, level in levels.items():
            if level is not None and (level <= least if key == "low" else level >= most):
                yield (
                    f"machines/{machine.name}.toml: signals.{signal.name}: {key} = {level:g} can "
                    f"never be passed, as this {'bit' if is_bit else point.type} reads from "
                    f"{least:g} to {most:g}; correct it, the type or the scale"
                )


def _login(broker: Broker) -> Iterator[str]:
    url = broker_url(broker)
    if broker.tls and not broker.verify:
        yield f"{url}: with verify = false anyone can pose as the broker; set ca_file instead"
    if broker.password_file and not broker.tls and broker.host not in ("localhost", "127.0.0.1"):
        yield f"{url}: the password crosses the network unencrypted; use mqtts://"
    files = (broker.ca_file, broker.cert_file, broker.key_file)
    if any(files) and not any(file and file.parent == credentials_directory() for file in files):
        try:
            make_context(broker)
        except CredentialsError as error:
            yield f"{url}: {error}"

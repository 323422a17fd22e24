"""Tells when two spellings name the same serial port or TCP endpoint."""

import ipaddress
import os
import socket

from offnorm_drivers.modbus.settings import Endpoint


def endpoint_identity(endpoint: Endpoint) -> str:
    """The serial port's real path, or `host:port`. Touches no device and no name server."""
    if endpoint.transport == "rtu":
        return os.path.realpath(endpoint.device)
    host = endpoint.host.lower().rstrip(".")
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return f"{host}:{endpoint.port}"
    return f"[{address}]:{endpoint.port}" if address.version == 6 else f"{address}:{endpoint.port}"


def resolved_identity(endpoint: Endpoint) -> str:
    """As `endpoint_identity`, but a converter's name is looked up: behind it is one serial bus."""
    if endpoint.transport == "rtu-tcp":
        try:
            return f"{min(socket.gethostbyname_ex(endpoint.host)[2])}:{endpoint.port}"
        except (OSError, UnicodeError):
            pass  # IPv6, or a name that will fail again when connecting
    return endpoint_identity(endpoint)


def endpoint_name(endpoint: Endpoint) -> str:
    """The endpoint as the user wrote it, for messages."""
    if endpoint.transport == "rtu":
        return endpoint.device
    host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
    return f"{host}:{endpoint.port}"


def endpoint_url(endpoint: Endpoint) -> str:
    return f"modbus-{endpoint.transport}://{endpoint_name(endpoint)}"

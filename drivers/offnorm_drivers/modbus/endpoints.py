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

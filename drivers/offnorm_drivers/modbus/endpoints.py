"""Tells when two spellings name the same serial port or TCP endpoint."""

import ipaddress
import os
import socket
from contextlib import suppress

from offnorm_drivers.modbus.settings import Endpoint


def endpoint_identity(endpoint: Endpoint) -> str:
    """The serial port's real path, or `host:port`. Touches no device and no name server."""
    if endpoint.transport == "rtu":
        return os.path.realpath(endpoint.device)
    host = endpoint.host.lower().rstrip(".")
    if ":" in host:  # an IPv4 address has only one spelling
        with suppress(ValueError):
            host = f"[{ipaddress.IPv6Address(host)}]"
    return f"{'127.0.0.1' if host == 'localhost' else host}:{endpoint.port}"


def resolved_identity(endpoint: Endpoint) -> str:
    """As `endpoint_identity`, but a converter's name is looked up: behind it is one serial bus."""
    if endpoint.transport == "rtu-tcp":
        try:
            return f"{min(socket.gethostbyname_ex(endpoint.host)[2])}:{endpoint.port}"
        except (OSError, UnicodeError):
            pass  # IPv6, or a name that will fail again when connecting
    return endpoint_identity(endpoint)

"""Where a value is: a Modbus URL, and the three spellings of a Modbus address."""

import re
from urllib.parse import urlsplit

from offnorm_drivers.keys import values
from offnorm_drivers.modbus.settings import ADDRESSES, Endpoint, Table, Transport

_TRANSPORTS: dict[str, Transport] = {"modbus-tcp": "tcp", "modbus-rtu-tcp": "rtu-tcp"}
_REFERENCE_TABLES: dict[str, Table] = {"0": "coil", "1": "discrete", "3": "input", "4": "holding"}
_HOST = re.compile(r"(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|[0-9a-f:.]*:[0-9a-f:.]*(?:%\w+)?", re.ASCII)

wire_address = values.integer(0, ADDRESSES - 1)
_one_based = values.integer(1, ADDRESSES)


def register_address(value: object) -> int:
    """The wire address of a register that is counted from 1."""
    return _one_based(value) - 1


def reference_address(value: object) -> tuple[Table, int]:
    """The table and wire address of a manual's 44597 or 404597."""
    digits = value.strip() if isinstance(value, str) else values.show(value)
    if not re.fullmatch("[0134][0-9]{4,5}", digits):
        raise ValueError(
            f"{values.show(value)} is not a reference; write 5 or 6 digits that start with "
            '4 (holding), 3 (input), 1 (discrete) or 0 (coil, in quotes: "00017")'
        )
    if not 1 <= (register := int(digits[1:])) <= ADDRESSES:
        raise ValueError(
            f"{values.show(value)} is not a reference; after the table's digit they count from 1 "
            f"to {ADDRESSES}. If the manual counts from 0, write address = {register}"
        )
    return _REFERENCE_TABLES[digits[0]], register - 1


def format_reference(table: Table, address: int) -> str:
    """The inverse of `reference_address`, in 5 digits where they are enough."""
    digit = next(digit for digit, name in _REFERENCE_TABLES.items() if name == table)
    return f"{digit}{address + 1:04}"


def parse_url(url: str) -> Endpoint:
    scheme, _, rest = url.strip().partition("://")
    if (scheme := scheme.lower()) in _TRANSPORTS:
        return _network_endpoint(scheme, rest)
    if not re.fullmatch("/[^?]+", rest) or not rest.isprintable():
        raise ValueError(
            'the URL is not just the full path of a serial port; write "modbus-rtu:///dev/ttyUSB0" '
            "with three slashes, and baudrate and parity as keys of their own"
        )
    return Endpoint(transport="rtu", device=rest)


def _network_endpoint(scheme: str, rest: str) -> Endpoint:
    remedy = f'write "{scheme}://host:502", and the unit as unit_id'
    invalid = ValueError(f"the URL's host or port is not valid; {remedy}")
    try:
        parts = urlsplit(f"//{rest}")
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise invalid from None
    if "@" in rest or parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError(f"the URL has more than a host and a port; {remedy}")
    if port == 0 or not _HOST.fullmatch(host):
        raise invalid
    # The resolver reads 192.168.001.010 as octal, and 192.168.1 as 192.168.0.1: other devices.
    if re.fullmatch("[0-9.]+", host) and not _is_plain_ipv4(host):
        raise ValueError(
            "the URL's IP address is not four numbers from 0 to 255; "
            "write it without leading zeros, as in 192.0.2.10"
        )
    return Endpoint(transport=_TRANSPORTS[scheme], host=host, port=port or 502)


def _is_plain_ipv4(host: str) -> bool:
    parts = host.split(".")
    return len(parts) == 4 and all(p and p == str(int(p)) and int(p) < 256 for p in parts)

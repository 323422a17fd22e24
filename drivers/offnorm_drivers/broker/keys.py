"""The keys that an MQTT source and the uplink share: TLS, login and protocol."""

from dataclasses import replace
from typing import Literal

from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.durations import HOUR, SECOND
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.table import Table

BROKER_REMEDIES = {
    "password": "keep the password in a file of its own, and set password_file",
    "tls": 'TLS is chosen by the URL: write "mqtts://host:8883"',
    "port": "write the port in the URL",
    "host": "write the host in the URL",
}

_VERSIONS: tuple[Literal["5", "3.1.1"], ...] = ("5", "3.1.1")
_version = values.choice("an MQTT version", _VERSIONS)
_keepalive = values.duration(SECOND, 18 * HOUR)  # the protocol counts 16 bits of seconds


def read_broker(table: Table, address: Broker | None, folder: Folder) -> Broker | None:
    """`address` is what the URL said, or None if it was wrong; the other keys are still checked."""
    base = address or Broker(host="")
    broker = replace(
        base,
        verify=table.get("verify", values.flag, base.verify),
        ca_file=table.get("ca_file", folder.file),
        cert_file=table.get("cert_file", folder.file),
        key_file=table.get("key_file", folder.secret_file),
        username=table.get("username", values.line) or base.username,
        password_file=table.get("password_file", folder.secret_file),
        version=table.get("version", _version, base.version),
        keepalive_s=table.get("keepalive", _keepalive, base.keepalive_s * SECOND) // SECOND,
        client_id=table.get("client_id", values.line),
    )
    if "key_file" in table and "cert_file" not in table:
        table.report("key_file", "has no certificate to go with it; add cert_file")
    if address is None:
        return None
    if "password_file" in table and "username" not in table and not address.username:
        table.report("password_file", "has no user name to go with it; add username")
    if not address.tls:
        for key in ("verify", "ca_file", "cert_file"):
            if key in table:
                message = (
                    f"{key} is set, but mqtt:// is not encrypted; write mqtts:// or drop {key}"
                )
                table.report(key, message, against=["url"])
    return broker

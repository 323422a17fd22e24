"""The keys that an MQTT source and the uplink share: TLS, login and protocol."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from offnorm.config import values
from offnorm.config.table import Table
from offnorm.times import HOUR, SECOND
from offnorm_drivers.mqtt.settings import Broker

CREDENTIAL = "credential:"
BROKER_REMEDIES = {
    "password": "keep the password in a file of its own, and set password_file",
    "tls": 'TLS is chosen by the URL: write "mqtts://host:8883"',
    "port": "write the port in the URL",
    "host": "write the host in the URL",
}

_VERSIONS: tuple[Literal["5", "3.1.1"], ...] = ("5", "3.1.1")
_version = values.choice("an MQTT version", _VERSIONS)
_keepalive = values.duration(SECOND, 18 * HOUR)  # the protocol counts 16 bits of seconds


@dataclass(frozen=True)
class Folder:
    """The config folder, from which relative paths start."""

    path: Path
    live: bool = True  # False for a replay, which needs no source, address or file

    def resolve(self, value: object) -> Path:
        written = values.line(value)
        if written.startswith("~"):
            raise ValueError('"~" differs for each user who runs a command; write the full path')
        return self.path / written

    def file(self, value: object, *, secret: bool = False) -> Path:
        if isinstance(value, str) and value.startswith(CREDENTIAL):
            return self._credential(values.topic_level(value.removeprefix(CREDENTIAL)))
        path = self.resolve(value)
        if self.live and _is_missing(path):
            found = "names no file" if secret else f"there is no file {path}"
            raise ValueError(f"{found}; write a full path, or one that starts in {self.path}")
        return path

    def secret_file(self, value: object) -> Path:
        """As `file`, but the value is never shown, in case it is the secret itself."""
        if not isinstance(value, str) or not value.isprintable() or value != value.strip():
            raise ValueError('is not a path; write one in quotes, such as "secrets/uplink"')
        return self.file(value, secret=True)

    def _credential(self, name: str) -> Path:
        path = credentials_directory() / name
        # Credentials exist only inside the service, so only there can they be missed.
        if "CREDENTIALS_DIRECTORY" in os.environ and self.live and _is_missing(path):
            raise ValueError(
                f'the service has no credential "{name}"; add LoadCredential={name}:FILE '
                "with `systemctl edit offnorm`, and restart it"
            )
        return path


def credentials_directory() -> Path:
    return Path(os.environ.get("CREDENTIALS_DIRECTORY", "/run/credentials/offnorm.service"))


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


def _is_missing(path: Path) -> bool:
    try:
        return not path.is_file()
    except PermissionError:
        return False  # the service may see what an operator may not
    except OSError:
        return True

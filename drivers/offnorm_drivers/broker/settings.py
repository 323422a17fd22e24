"""How to reach a broker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Broker:
    host: str
    port: int = 1883
    tls: bool = False
    verify: bool = True
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    username: str | None = None
    # Read at each connection, so the secret is in no settings object and can be rotated.
    password_file: Path | None = None
    version: Literal["5", "3.1.1"] = "5"
    keepalive_s: int = 60
    client_id: str | None = None  # None leaves the choice to whoever connects

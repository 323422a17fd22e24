"""A private certificate authority, made with the openssl command."""

import subprocess
from pathlib import Path
from typing import NamedTuple

NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]


class Identity(NamedTuple):
    cert_file: Path
    key_file: Path


class Authority:
    def __init__(self, directory, name="plant-ca", days=3650, parent=None):
        self.directory = Path(directory) / name
        self.directory.mkdir(parents=True)
        signer = ("-CA", parent.ca_file, "-CAkey", parent._key_file) if parent else ()
        usage = ("-addext", "keyUsage=keyCertSign")
        self.ca_file, self._key_file = self._make(name, days, *usage, *signer)

    def issue(self, name, days=365, hosts="IP:127.0.0.1,DNS:localhost"):
        """A certificate fit for a broker or a client."""
        return self._make(
            name,
            days,
            *("-CA", self.ca_file, "-CAkey", self._key_file),
            *("-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={hosts}"),
        )

    def _make(self, name, days, *options):
        made = Identity(self.directory / f"{name}.crt", self.directory / f"{name}.key")
        command = ["openssl", "req", "-x509", *NEW_KEY, "-subj", f"/CN={name}", "-days", str(days)]
        files = ["-out", made.cert_file, "-keyout", made.key_file]
        subprocess.run([*command, *files, *options], check=True, capture_output=True)
        return made

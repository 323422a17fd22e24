"""TLS contexts, and when their certificates run out."""

from __future__ import annotations  # so that a plain connection never loads ssl

import contextlib
import os
import ssl
import time
from codecs import BOM_UTF8
from datetime import UTC, datetime
from pathlib import Path

from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.keys.folder import credentials_directory

EXPIRY_NOTICE_S = 30 * 86_400


class CredentialsError(Exception):
    """A password, key or certificate file cannot be used."""


def require_credentials(broker: Broker) -> None:
    for path in (broker.ca_file, broker.cert_file, broker.key_file, broker.password_file):
        if path and path.parent == credentials_directory() and not os.access(path, os.R_OK):
            raise CredentialsError(
                f'there is no credential "{path.name}", which only the service can have; put it in '
                f"/etc/credstore/{path.name}, add LoadCredential={path.name} with "
                "`systemctl edit offnorm`, and restart"
            )


def read_password(path: Path) -> bytes:
    try:
        password = path.read_bytes().removeprefix(BOM_UTF8).rstrip(b"\r\n")
    except OSError as error:
        raise CredentialsError(f"cannot read the password file {path}: {error.strerror}") from None
    if len(password) > 65_535:
        raise CredentialsError(f"{path} is too long to be a password")
    return password


def make_context(broker: Broker) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if not broker.verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif broker.ca_file is None:
        context.load_default_certs()
    else:
        # Whichever CA was named is trusted, though it may not be a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        try:
            context.load_verify_locations(broker.ca_file)
        except OSError as error:
            why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else None
            raise CredentialsError(
                f"cannot use the CA file {broker.ca_file}: {why or error.strerror}"
            ) from None
    if broker.cert_file is not None:
        try:
            # With no password at all, OpenSSL would ask a terminal for one.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
        except OSError as error:
            why = None
            if isinstance(error, ssl.SSLError):
                why = "they must be PEM, belong together, and have no passphrase"
            raise CredentialsError(
                f"cannot use the client certificate {broker.cert_file} with the key "
                f"{broker.key_file or 'in it'}: {why or error.strerror}"
            ) from None
    return context


class Expiries:
    """The end of each certificate as last seen, kept through outages that it may have caused."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._ends: dict[str, float] = {}

    def note_own(self) -> None:
        if (path := self._broker.cert_file) is None:
            return
        from asn1crypto import pem, x509  # ssl shows every certificate but our own

        # OpenSSL has accepted the file, so whatever cannot be read here costs only the warning.
        with contextlib.suppress(OSError, ValueError):
            blocks = pem.unarmor(path.read_bytes().replace(BOM_UTF8, b""), multiple=True)
            self._ends[f"the client certificate {path}"] = min(
                x509.Certificate.load(der).not_valid_after.timestamp()
                for kind, _, der in blocks
                if kind.endswith("CERTIFICATE")
            )

    def note_peer(self, stream: ssl.SSLSocket) -> None:
        if not (peer := stream.getpeercert()):
            return  # not verified, so its end changes nothing
        self._ends["the broker's certificate"] = ssl.cert_time_to_seconds(str(peer["notAfter"]))
        if self._broker.ca_file is not None and (trusted := stream.context.get_ca_certs()):
            # A bundle may hold unrelated CAs, or an old one beside its renewal.
            issuers = [ca for ca in trusted if ca["subject"] == peer["issuer"]] or trusted
            self._ends[f"the CA certificate {self._broker.ca_file}"] = max(
                ssl.cert_time_to_seconds(str(ca["notAfter"])) for ca in issuers
            )

    def warnings(self) -> list[str]:
        now = time.time()
        return [
            f"{name} {'expired' if end < now else 'expires'} on "
            f"{datetime.fromtimestamp(end, UTC):%Y-%m-%d}; renew it"
            for name, end in self._ends.copy().items()
            if end - now < EXPIRY_NOTICE_S
        ]


def explain_failure(error: ssl.SSLError) -> str:
    if not isinstance(error, ssl.SSLCertVerificationError):
        reason = (getattr(error, "reason", None) or "closed").lower().replace("_", " ")
        return f"the TLS handshake failed ({reason}); check that this port speaks TLS 1.2 or later"
    found = error.verify_message.rstrip(".")
    if "expired" in found or "not yet valid" in found:
        remedy = "check this gateway's clock and the certificate's dates"
    elif "mismatch" in found:
        remedy = "write the host in the URL as the certificate names it"
    else:
        remedy = "set ca_file to the certificate of the CA that signed it"
    return f"the broker's TLS certificate is not trusted ({found}); {remedy}"

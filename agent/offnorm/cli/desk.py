"""The options with which a command at a desk reaches the fleet's broker."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offnorm.cli.common import duration
from offnorm.errors import InputError

if TYPE_CHECKING:
    from offnorm_drivers.broker.settings import Broker

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_LOGIN = "username", "password_file", "ca_file", "cert_file", "key_file", "no_verify", "client_id"
_OPTIONS = (
    click.option("--broker", "url", metavar="URL", help="mqtt://host or mqtts://host."),
    click.option("--username", help="The broker login."),
    click.option("--password-file", type=_FILE, help="A file that holds the login's password."),
    click.option("--ca-file", type=_FILE, help="The CA that signed the broker's certificate."),
    click.option("--cert-file", type=_FILE, help="A client certificate."),
    click.option("--key-file", type=_FILE, help="The client certificate's key."),
    click.option("--no-verify", is_flag=True, help="Do not verify the broker's certificate."),
    click.option("--client-id", help="For a broker that requires a certain one."),
    click.option(
        "--mqtt-version", type=click.Choice(["5", "3.1.1"]), default="5", show_default=True
    ),
    click.option(
        "--timeout",
        "timeout_ms",
        default="30s",
        show_default=True,
        callback=duration,
        metavar="DURATION",
        help="How long to wait for the broker.",
    ),
)


def broker_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def take_broker(options: dict[str, Any]) -> "Broker | None":
    """Takes these options, all but the timeout, out of a command's."""
    url, version = options.pop("url"), options.pop("mqtt_version")
    login = {name: options.pop(name) for name in _LOGIN}
    if url is None:
        if given := next(filter(login.get, login), None):
            raise InputError(f"--{given.replace('_', '-')} needs --broker")
        return None
    from offnorm_drivers.broker.address import parse_broker_url

    try:
        broker = parse_broker_url(url)
    except ValueError as error:
        raise InputError(f"--broker: {error}") from None
    login["username"], verify = login["username"] or broker.username, not login.pop("no_verify")
    broker = dataclasses.replace(broker, **login, verify=verify, version=version, keepalive_s=15)
    if not broker.tls and (broker.ca_file or broker.cert_file or broker.key_file or not verify):
        raise InputError("--broker: TLS options need a URL that starts with mqtts://")
    if broker.password_file and not broker.username:
        raise InputError("--password-file needs --username")
    if broker.key_file and not broker.cert_file:
        raise InputError("--key-file needs --cert-file")
    return broker

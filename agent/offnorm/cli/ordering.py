"""What the operator's commands share."""

import getpass
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from offnorm.alarms.orders import Action, Order, OrderResult
from offnorm.cli.common import config_option, json_option, print_json, printable
from offnorm.cli.desk import broker_options, take_broker
from offnorm.config.load import load_data_dir
from offnorm.control import give_order
from offnorm.errors import InputError
from offnorm.times import SECOND
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.keys import values

LONGEST_TEXT = 500


def order_options(function: Callable[..., None]) -> Callable[..., None]:
    by = click.option("--by", help="Your name, for the journal. Your account is noted as well.")
    reason = click.option("--reason", default="", help="Why, for the journal.")
    gateway = click.option("--gateway", metavar="NAME", help="Send it there, through --broker.")
    return config_option(by(reason(json_option(gateway(broker_options(function))))))


def send(
    action: Action,
    config_dir: Path,
    by: str | None,
    reason: str,
    as_json: bool,
    gateway: str | None,
    timeout_ms: int,
    **details: Any,
) -> None:
    broker, by = take_broker(details), by or os.environ.get("SUDO_USER", "")
    if (broker is None) != (gateway is None):
        raise InputError("An order from a desk needs both --broker URL and --gateway NAME.")
    if max(len(by), len(reason)) > LONGEST_TEXT:
        raise InputError(f"--by and --reason may each have at most {LONGEST_TEXT} characters.")
    by = by or (getpass.getuser() if broker else "")
    order = Order(id=secrets.token_hex(8), action=action, by=by, reason=reason, **details)
    try:
        if broker:
            result = _send_from_desk(broker, gateway, order, timeout_ms)
        else:
            result = give_order(load_data_dir(config_dir)[1], order)
    except UnicodeEncodeError:
        raise InputError("An argument is not UTF-8 text; set the terminal to UTF-8.") from None
    if as_json:
        print_json(result)
    if not result.ok:
        raise InputError(printable(result.message))
    if not as_json:
        click.echo(printable(result.message))


def _send_from_desk(broker: Broker, name: object, order: Order, timeout_ms: int) -> OrderResult:
    from offnorm.fleet.remote import give_remote_order  # slow to import

    try:
        gateway = values.topic_level(name)
    except ValueError as error:
        raise InputError(f"--gateway: {error}") from None
    return give_remote_order(broker, gateway, order, timeout_ms / SECOND)

"""What the operator's commands share."""

import getpass
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from offnorm.alarms.orders import Action, LocalOrder, Order, OrderResult
from offnorm.cli.common import config_option, json_option, print_json, printable
from offnorm.cli.desk import broker_options, take_broker
from offnorm.config.load import load_data_dir
from offnorm.control import give_order
from offnorm.errors import InputError, OffnormError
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
    order = LocalOrder(id=secrets.token_hex(8), action=action, by=by, reason=reason, **details)
    try:
        if broker:
            result = _send_from_desk(broker, gateway, order, timeout_ms)
        else:
            result = _send_here(load_data_dir(config_dir)[1], order)
    except UnicodeEncodeError:
        raise InputError("An argument is not UTF-8 text; set the terminal to UTF-8.") from None
    if as_json:
        print_json(replace(result, repeated=False))  # only this command has repeated it
    if not result.ok:
        raise InputError(printable(result.message))
    if not as_json:
        click.echo(printable(result.message))


def _send_here(data_dir: Path, order: Order) -> OrderResult:
    result = give_order(data_dir, order)
    while result.pending:
        _say_begun(result)
        time.sleep(0.5)
        try:
            result = give_order(data_dir, order)
        except OffnormError:
            raise OffnormError(
                "The daemon no longer answers. The order stands, and begins again after a "
                "restart; `offnorm alarms --journal` will have its outcome."
            ) from None
    return result


def _say_begun(result: OrderResult) -> None:
    if not result.repeated:
        click.echo(f"{printable(result.message)} Waiting; Ctrl-C leaves it at work.", err=True)


def _send_from_desk(broker: Broker, name: object, order: Order, timeout_ms: int) -> OrderResult:
    from offnorm.fleet.remote import give_remote_order  # slow to import

    try:
        gateway = values.topic_level(name)
    except ValueError as error:
        raise InputError(f"--gateway: {error}") from None
    return give_remote_order(broker, gateway, order, timeout_ms / SECOND, _say_begun)

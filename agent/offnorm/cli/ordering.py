"""What the operator's commands share."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from offnorm.alarms.orders import Action, Order
from offnorm.cli.common import config_option, json_option, print_json, printable
from offnorm.config.load import load_data_dir
from offnorm.control import give_order
from offnorm.errors import InputError

LONGEST_TEXT = 500


def order_options(function: Callable[..., None]) -> Callable[..., None]:
    by = click.option("--by", help="Your name, for the journal. Your account is noted as well.")
    reason = click.option("--reason", default="", help="Why, for the journal.")
    return config_option(by(reason(json_option(function))))


def send(
    action: Action, config_dir: Path, by: str | None, reason: str, as_json: bool, **details: Any
) -> None:
    by = by or os.environ.get("SUDO_USER", "")
    if max(len(by), len(reason)) > LONGEST_TEXT:
        raise InputError(f"--by and --reason may each have at most {LONGEST_TEXT} characters.")
    _, data_dir = load_data_dir(config_dir)
    order = Order(id=secrets.token_hex(8), action=action, by=by, reason=reason, **details)
    try:
        result = give_order(data_dir, order)
    except UnicodeEncodeError:
        raise InputError("An argument is not UTF-8 text; set the terminal to UTF-8.") from None
    if as_json:
        print_json(result)
    if not result.ok:
        raise InputError(result.message)
    if not as_json:
        click.echo(printable(result.message))

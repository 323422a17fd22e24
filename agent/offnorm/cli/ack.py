from typing import Any, get_args

import click

from offnorm.alarms.orders import Verdict
from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("alarm")
@click.option("--verdict", type=click.Choice(get_args(Verdict)), help="What it turned out to be.")
@order_options
def command(**options: Any) -> None:
    """Acknowledge an ALARM by its id. It stays active until its cause is gone.

    A verdict can be given later, and changed.
    """
    send("ack", **options)

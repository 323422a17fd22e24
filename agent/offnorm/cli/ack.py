from typing import Any

import click

from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("alarm")
@order_options
def command(**options: Any) -> None:
    """Acknowledge an ALARM by its id. It stays active until its cause is gone."""
    send("ack", **options)

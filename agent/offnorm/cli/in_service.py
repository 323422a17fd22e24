from typing import Any

import click

from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("machine")
@order_options
def command(**options: Any) -> None:
    """Put a MACHINE back in service, with the baselines that it had."""
    send("in-service", **options)

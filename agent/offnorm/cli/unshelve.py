from typing import Any

import click

from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("machine")
@order_options
def command(**options: Any) -> None:
    """End a MACHINE's shelf, and announce what is still active."""
    send("unshelve", **options)

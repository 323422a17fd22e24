from typing import Any

import click

from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("machine")
@order_options
def command(**options: Any) -> None:
    """Send a test alarm for a MACHINE. It clears by itself."""
    send("test-alarm", **options)

from typing import Any

import click

from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("machine")
@order_options
def command(**options: Any) -> None:
    """Take a MACHINE out of service, for any time: it raises nothing and learns nothing."""
    send("out-of-service", **options)

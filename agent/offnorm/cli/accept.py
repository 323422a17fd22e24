from typing import Any

import click

from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("alarm")
@click.option("--undo", is_flag=True, help="Take back the acceptance of this alarm.")
@order_options
def command(**options: Any) -> None:
    """Say that what a learned ALARM shows is normal too. What was normal before stays so."""
    send("accept", **options)

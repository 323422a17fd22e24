from typing import Any

import click

from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("machine")
@click.argument("signals", nargs=-1)
@order_options
def command(**options: Any) -> None:
    """Accept a lasting change: learn a MACHINE, or some of its SIGNALS, again."""
    send("relearn", **options)

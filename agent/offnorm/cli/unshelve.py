from typing import Any

import click

from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("machine")
@click.argument("signals", nargs=-1)
@order_options
def command(**options: Any) -> None:
    """End a MACHINE's shelves, or those of some SIGNALS, and announce what is still active."""
    send("unshelve", **options)

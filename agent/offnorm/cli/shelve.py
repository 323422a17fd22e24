from typing import Any

import click

from offnorm.cli.common import duration
from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("machine")
@click.argument("signals", nargs=-1)
@click.option(
    "--for",
    "duration_ms",
    required=True,
    callback=duration,
    metavar="DURATION",
    help="Such as 2h; at most 7d.",
)
@click.option("--limits", is_flag=True, help="Cover the machine's limits and codes too.")
@order_options
def command(**options: Any) -> None:
    """Hold back a MACHINE's learned alarms for a time, or all but no_data of some SIGNALS."""
    send("shelve", **options)

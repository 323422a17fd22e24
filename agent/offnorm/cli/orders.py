"""The orders that need only their arguments."""

from typing import Any, get_args

import click

from offnorm.alarms.orders import Verdict
from offnorm.cli.common import duration
from offnorm.cli.ordering import order_options, send


@click.command()
@click.argument("alarm")
@click.option(
    "--verdict",
    type=click.Choice(get_args(Verdict), case_sensitive=False),
    help="What it turned out to be.",
)
@order_options
def ack(**options: Any) -> None:
    """Acknowledge an ALARM by its id. It stays active until its cause is gone.

    A verdict can be given later, and changed.
    """
    send("ack", **options)


@click.command()
@click.argument("alarm")
@click.option("--undo", is_flag=True, help="Take back the acceptance of this alarm.")
@order_options
def accept(**options: Any) -> None:
    """Say that what a learned ALARM shows is normal too. What was normal before stays so."""
    send("accept", **options)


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
def shelve(**options: Any) -> None:
    """Hold back a MACHINE's learned alarms for a time, or all but no_data of some SIGNALS."""
    send("shelve", **options)


@click.command()
@click.argument("machine")
@click.argument("signals", nargs=-1)
@order_options
def unshelve(**options: Any) -> None:
    """End a MACHINE's shelves, or those of some SIGNALS, and announce what is still active."""
    send("unshelve", **options)


@click.command()
@click.argument("machine")
@order_options
def out_of_service(**options: Any) -> None:
    """Take a MACHINE out of service, for any time: it raises nothing and learns nothing."""
    send("out-of-service", **options)


@click.command()
@click.argument("machine")
@order_options
def in_service(**options: Any) -> None:
    """Put a MACHINE back in service, with the baselines that it had."""
    send("in-service", **options)


@click.command()
@click.argument("machine")
@order_options
def test_alarm(**options: Any) -> None:
    """Send a test alarm for a MACHINE. It clears by itself."""
    send("test-alarm", **options)

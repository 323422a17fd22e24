import click

from offnorm import demo
from offnorm_drivers.broker.address import parse_broker_url


@click.command()
@click.option("--broker", metavar="URL", help="Send the alarms to it, such as mqtt://127.0.0.1.")
def command(broker: str | None) -> None:
    """Catch a fault on simulated machines, in under a minute."""
    if broker:
        try:
            parse_broker_url(broker)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--broker") from None
    demo.run(broker, click.echo)

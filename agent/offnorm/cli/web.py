"""`offnorm web`: the live page."""

import errno
from contextlib import suppress
from pathlib import Path

import click

from offnorm.cli.common import config_option
from offnorm.errors import OffnormError


@click.command()
@config_option
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8765,
    show_default=True,
    help="The port on 127.0.0.1; 0 picks a free one.",
)
def command(config_dir: Path, port: int) -> None:
    """Serve a read-only page of health, alarms and charts."""
    # Imported here, so that `offnorm --help` does not wait for them.
    from offnorm.web.live import LiveView
    from offnorm.web.server import WebServer

    view = LiveView(config_dir)
    try:
        server = WebServer(view, port)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        raise OffnormError(f"Port {port}: {error.strerror}; choose another with --port.") from None
    with server, suppress(KeyboardInterrupt):
        port = server.server_port
        click.echo(f"Serving {server.url} until you press Ctrl-C.")
        click.echo(f"From another computer, first run: ssh -L {port}:127.0.0.1:{port} GATEWAY")
        server.serve_forever()

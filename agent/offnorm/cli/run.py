from pathlib import Path

import click

from offnorm.cli.common import config_option
from offnorm.daemon.launch import launch


@click.command()
@config_option
@click.option("--verbose", is_flag=True, help="Log every detail.")
def command(config_dir: Path, verbose: bool) -> None:
    """Run the daemon. SIGHUP reloads the config, and SIGTERM stops it cleanly."""
    launch(config_dir, verbose)

import logging
import os
from pathlib import Path

import click

from offnorm.cli.common import config_option
from offnorm.daemon import footprint
from offnorm.daemon.settings_reader import read_settings


@click.command()
@config_option
@click.option("--verbose", is_flag=True, help="Log every detail.")
def command(config_dir: Path, verbose: bool) -> None:
    """Run the daemon. SIGHUP reloads the config, and SIGTERM stops it cleanly."""
    # In this order, so that the child that reads the config is gone before the large imports.
    gateway = read_settings(config_dir)
    footprint.keep_small()
    from offnorm.daemon import service

    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    level = logging.DEBUG if verbose else logging.INFO
    logging.basicConfig(level=level, format=f"{stamp}%(levelname)s %(message)s")
    service.run(config_dir, gateway)

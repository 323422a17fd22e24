import os
import signal
from pathlib import Path

import click

from offnorm.cli.common import config_option
from offnorm.config.load import load_data_dir
from offnorm.control import give_order
from offnorm.errors import InputError, OffnormError


@click.command()
@config_option
def command(config_dir: Path) -> None:
    """Have the daemon read the config again. Fails if it keeps the old one."""
    try:
        result = give_order(load_data_dir(config_dir)[1], "reload")
    except OffnormError:
        # gateway.toml no longer leads to the daemon, which should still raise its alarm about that.
        if pid := os.environ.get("MAINPID"):
            os.kill(int(pid), signal.SIGHUP)
        raise
    if not result.ok:
        raise InputError(f"{result.message}\nThe old config still runs.")

import logging
import os
from pathlib import Path

import click

from offnorm.cli.common import config_option


@click.command()
@config_option
@click.option("--verbose", is_flag=True, help="Log every detail.")
def command(config_dir: Path, verbose: bool) -> None:
    """Run the daemon. SIGHUP reloads the config, and SIGTERM stops it cleanly."""
    # Nothing here gains from linear algebra on several threads, and each one costs memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from offnorm import daemon

    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    level = logging.DEBUG if verbose else logging.INFO
    logging.basicConfig(level=level, format=f"{stamp}%(levelname)s %(message)s")
    daemon.run(config_dir)

import logging
import os
import resource
from pathlib import Path

import click

from offnorm.cli.common import config_option, printable
from offnorm.daemon import footprint
from offnorm.daemon.systemd import JournalFormatter


@click.command()
@config_option
@click.option("--verbose", is_flag=True, help="Log every detail.")
def command(config_dir: Path, verbose: bool) -> None:
    """Run the daemon. SIGHUP reloads the config, and SIGTERM stops it cleanly."""
    footprint.keep_small()
    from offnorm.daemon.last_config import read_or_recall

    # In this order, so that the child that reads the config is gone before the large imports.
    gateway, refusal = read_or_recall(config_dir)
    from offnorm.daemon import service

    footprint.drop_docstrings()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    handler = logging.StreamHandler()
    handler.addFilter(_keep_as_text)
    if "JOURNAL_STREAM" in os.environ:
        handler.setFormatter(JournalFormatter("%(levelname)s %(message)s"))
    logging.basicConfig(
        level=logging.DEBUG if verbose else logging.INFO,
        format="%(asctime)s %(levelname)s %(message)s",
        handlers=[handler],
    )
    service.run(config_dir, gateway, refusal)


def _keep_as_text(record: logging.LogRecord) -> bool:
    """What an operator or a device wrote must not forge a line, or steer a terminal."""
    if isinstance(record.args, tuple):
        record.args = tuple(printable(a) if isinstance(a, str) else a for a in record.args)
    return True

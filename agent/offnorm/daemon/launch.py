"""Sets up the daemon's process. Its imports come late, as their order decides its size."""

import os
import resource

from offnorm.daemon import footprint


def launch(config: str | os.PathLike[str], verbose: bool = False) -> None:
    footprint.keep_small()
    from pathlib import Path

    from offnorm.daemon.last_config import read_or_recall

    # The child that reads the config is gone before the large imports.
    gateway, refusal = read_or_recall(Path(config))
    from offnorm.daemon import service, systemd

    footprint.drop_docstrings()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    systemd.start_logging(verbose)
    service.run(Path(config), gateway, refusal)

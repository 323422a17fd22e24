"""The `offnorm` command."""

import os
import sys

from offnorm.errors import OffnormError

CONFIG_DIR = "/etc/offnorm"
ORDERS = "ack", "accept", "shelve", "unshelve", "out-of-service", "in-service", "test-alarm"
COMMANDS = (
    "init",
    "check",
    "probe",
    "run",
    "reload",
    "status",
    "alarms",
    "export",
    "replay",
    "web",
    *ORDERS,
    "relearn",
    "backup",
    "restore",
    "fleet",
    "demo",
)


def main() -> None:
    # Before numpy loads. On arrays as small as ours, more threads only spin and take memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    match sys.argv[1:]:
        # As a service is started. click would stay in its memory, and take 1.5 MiB.
        case ["run"]:
            _run(CONFIG_DIR)
        case ["run", "--config", config_dir]:
            _run(config_dir)
        case _:
            from offnorm.cli.group import commands

            commands(prog_name="offnorm")


def _run(config_dir: str) -> None:
    from offnorm.daemon.launch import launch

    try:
        launch(config_dir)
    except KeyboardInterrupt:
        sys.exit("Aborted!")
    except (OffnormError, OSError) as error:
        from offnorm.cli.group import explain

        sys.exit(explain(error))

"""The `offnorm` command. Each subcommand's module is imported only when it is needed."""

import os
from importlib import import_module
from typing import Any

import click

from offnorm.errors import OffnormError
from offnorm.version import VERSION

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


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        own = cmd_name.replace("-", "_")
        module, name = ("orders", own) if cmd_name in ORDERS else (own, "command")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # Before numpy loads. On arrays as small as ours, more threads only spin and take memory.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        try:
            return super().invoke(ctx)
        except OffnormError as error:
            click.echo(str(error), err=True)
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            raise  # click ends quietly, as `offnorm export | head` should
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            click.echo(f"{place}{error.strerror or error}", err=True)
            ctx.exit(1)


@click.group(cls=_LazyGroup)
@click.version_option(VERSION)
def main() -> None:
    """Watch machines from a gateway, and forward only confirmed alarms."""

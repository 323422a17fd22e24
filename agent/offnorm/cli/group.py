"""The subcommands. Each one's module is imported only when it is needed."""

from importlib import import_module
from typing import Any

import click

from offnorm.cli import COMMANDS, ORDERS
from offnorm.errors import OffnormError
from offnorm.version import VERSION


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        own = cmd_name.replace("-", "_")
        module, name = ("orders", own) if cmd_name in ORDERS else (own, "command")
        command: click.Command = getattr(import_module(f"{__package__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `offnorm export | head` should
        except (OffnormError, OSError) as error:
            ctx.exit(explain(error))


@click.group(cls=_LazyGroup)
@click.version_option(VERSION)
def commands() -> None:
    """Watch machines from a gateway, and forward only confirmed alarms."""


def explain(error: OffnormError | OSError) -> int:
    """Gives the exit code."""
    if isinstance(error, OffnormError):
        click.echo(str(error), err=True)
        return error.exit_code
    place = f"{error.filename}: " if error.filename else ""
    click.echo(f"{place}{error.strerror or error}", err=True)
    return 1

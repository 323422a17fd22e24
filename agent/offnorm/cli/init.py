import os
import shlex
import socket
from collections.abc import Callable
from pathlib import Path

import click

from offnorm.cli.common import config_option
from offnorm.config import starter
from offnorm.config.load import GATEWAY_FILE, machine_name
from offnorm.config.settings import SERVICE_CONFIG_DIR, SERVICE_DATA_DIR
from offnorm.config.sources import parse_source_url
from offnorm.errors import InputError, OffnormError
from offnorm.store.files import move_into_place
from offnorm_drivers.broker.address import parse_broker_url
from offnorm_drivers.keys import values


def _checked(
    parse: Callable[[str], object],
) -> Callable[[click.Context, click.Parameter, str | None], str | None]:
    def callback(_ctx: click.Context, _option: click.Parameter, text: str | None) -> str | None:
        if text is None:
            return None
        try:
            parse(text)
            return values.line(text.strip())
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


@click.command()
@config_option
@click.option(
    "--name",
    callback=_checked(values.topic_level),
    help="The gateway's name, unique in the fleet.  [default: the host name]",
)
@click.option(
    "--broker", metavar="URL", callback=_checked(parse_broker_url), help="Where alarms go."
)
@click.option(
    "--machine", callback=_checked(machine_name), help="The machine's name.  [default: pump-1]"
)
@click.option(
    "--source",
    metavar="URL",
    callback=_checked(parse_source_url),
    help="Where the machine's readings come from, such as modbus-tcp://HOST:502.",
)
def command(
    config_dir: Path, name: str | None, broker: str | None, machine: str | None, source: str | None
) -> None:
    """Write a commented config, or add a machine to one. Never overwrites a file."""
    is_service = config_dir.absolute() == SERVICE_CONFIG_DIR
    gateway_file, machines = config_dir / GATEWAY_FILE, config_dir / "machines"
    files = {}
    if not os.path.lexists(gateway_file):
        data_dir = SERVICE_DATA_DIR if is_service else Path("data")
        files[gateway_file] = starter.gateway_text(name or _host_name(), data_dir, broker)
    elif name or broker:
        raise InputError(f"{gateway_file} exists and is left as it is; edit its name and url there")
    if machine or source or not any(machines.glob("*.toml")):
        machine_file = machines / f"{machine or 'pump-1'}.toml"
        if os.path.lexists(machine_file):
            raise InputError(f"{machine_file} exists and is left as it is; give another --machine")
        files[machine_file] = starter.machine_text(source)
    if not files:
        click.echo(f"{config_dir} already holds a config. `--machine NAME` adds a machine to it.")
        return
    _write(files)
    option = "" if is_service else f" --config {shlex.quote(str(config_dir))}"
    click.echo(
        f"Next: edit the signals, then run `offnorm check{option}` and `offnorm probe{option}`."
    )


def _host_name() -> str:
    try:
        return values.topic_level(socket.gethostname().partition(".")[0])
    except ValueError:
        raise InputError("The host name cannot serve as the gateway's name; give --name") from None


def _write(files: dict[Path, str]) -> None:
    for path, text in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{path.name}.new")  # hidden, so never read as a machine
            draft.write_text(text, encoding="utf-8")
            move_into_place(draft, path)
        except PermissionError:
            raise OffnormError(
                f"{path}: permission denied; use sudo, or --config with a folder of your own"
            ) from None
        click.echo(f"Wrote {path}")

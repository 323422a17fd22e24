"""`offnorm probe`. The drivers declare its options, and do the reading."""

import difflib
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from offnorm.cli.common import config_option, json_option, print_json, print_output, printable
from offnorm.cli.probe_machine import probe_machines
from offnorm.config.load import load_gateway
from offnorm.config.settings import Gateway, Machine
from offnorm.config.sources import parse_source_url
from offnorm.errors import InputError
from offnorm_drivers.options import Options
from offnorm_drivers.registry import DRIVERS, probe_of
from offnorm_drivers.shown import Shown

_OPTIONS = [option for driver in DRIVERS for option in probe_of(driver).OPTIONS]


@click.command(params=[*_OPTIONS])
@click.argument("target", required=False, metavar="[MACHINE|URL]")
@config_option
@json_option
def command(target: str | None, config_dir: Path, as_json: bool, **values: Any) -> None:
    """Read devices once, and show what they send.

    With a machine, or with nothing for all machines, it shows each signal's value. With a Modbus
    URL or a range of registers it shows the raw words and every decoding. With an MQTT URL it shows
    the topics and fields that arrive, and TOML to paste.
    It exits 1 if something could not be read.

    \b
        offnorm probe pump-1
        offnorm probe modbus-tcp://192.0.2.10 --reference 40101-40110
        offnorm probe mqtt://127.0.0.1 --topic 'sensors/#'
    """
    context = click.get_current_context()
    given = {
        str(option.name): option.opts[0]
        for option in _OPTIONS
        if context.get_parameter_source(str(option.name)) is ParameterSource.COMMANDLINE
    }
    options = Options(values, given)
    if target and "://" in target:
        shown = _probe_url(target, options)
    else:
        shown = _probe_configured(load_gateway(config_dir), target, options)
    print_json(shown.data) if as_json else print_output(shown.output)
    context.exit(0 if shown.succeeded else 1)


def _probe_url(url: str, options: Options) -> Shown[object]:
    try:
        driver, address = parse_source_url(url)
    except ValueError as error:
        raise InputError(str(error)) from None
    return probe_of(driver).probe_url(address, options)


def _probe_configured(gateway: Gateway, name: str | None, options: Options) -> Shown[object]:
    machines = gateway.machines
    if name:
        machines = (_machine(gateway, name),)
        for driver in DRIVERS:
            if shown := probe_of(driver).probe_raw(name, machines[0].feeds(driver), options):
                return shown
    allowed = [option for driver in DRIVERS for option in probe_of(driver).FEED_OPTIONS]
    options.allow_only("configured signals", *allowed)
    return probe_machines(gateway, machines, options)


def _machine(gateway: Gateway, name: str) -> Machine:
    machines = {machine.name: machine for machine in gateway.machines}
    if name not in machines:
        close = difflib.get_close_matches(name, machines, 1)
        remedy = f"name one of {', '.join(machines)}, or a URL such as modbus-tcp://192.0.2.10"
        remedy = f'did you mean "{close[0]}"?' if close else remedy
        raise InputError(f'there is no machine "{printable(name)}"; {remedy}')
    return machines[name]

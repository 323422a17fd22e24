"""`offnorm probe`: its options, and which kind of probe they ask for."""

import difflib
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import click
from click.core import ParameterSource
from msgspec import structs

from offnorm.cli.common import config_option, duration, json_option, print_json, printable
from offnorm.cli.probe_broker import probe_broker, show_survey
from offnorm.cli.probe_machine import probe_machines, show_machines
from offnorm.cli.probe_range import address_range, probe_range, show_range
from offnorm.config.addresses import parse_source_url
from offnorm.config.load import load_gateway
from offnorm.config.settings import Gateway, Machine
from offnorm.errors import InputError
from offnorm.times import MINUTE
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.modbus.settings import Endpoint, ModbusSource, Parity, Table, ValueType
from offnorm_drivers.modbus.survey import NUMBER_TYPES

_RANGE = ("address", "register", "reference", "count", "table", "types")
_SERIAL = ("baudrate", "parity", "stopbits")
_LISTEN = ("topics", "listen")
_LOGIN = ("password_file", "ca_file", "cert_file", "key_file", "mqtt_version")
_file = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("target", required=False, metavar="[MACHINE|URL]")
@click.option("--address", metavar="N[-M]", help="Registers to show, counted from 0.")
@click.option("--register", metavar="N[-M]", help="The same, counted from 1.")
@click.option("--reference", metavar="N[-M]", help="The same, as a manual's 40001.")
@click.option("--count", type=int, help="How many, if no last one is given.  [default: 10]")
@click.option("--table", type=click.Choice(get_args(Table), False), help="[default: holding]")
@click.option(
    "--type", "types", type=click.Choice(NUMBER_TYPES, False), multiple=True, help="Show only this."
)
@click.option("--source", help="Which of a machine's sources holds the registers.")
@click.option("--unit-id", "--unit", type=click.IntRange(0, 255), default=1, show_default=True)
@click.option("--timeout", default="1s", callback=duration, show_default=True)
@click.option("--baudrate", type=click.IntRange(50, 4_000_000), default=9600, show_default=True)
@click.option(
    "--parity", type=click.Choice(get_args(Parity), False), default="none", show_default=True
)
@click.option("--stopbits", type=click.IntRange(1, 2), default=1, show_default=True)
@click.option("--topic", "topics", multiple=True, help="An MQTT topic filter to listen to.")
@click.option("--listen", default="5s", callback=duration, show_default=True, help="For how long.")
@click.option("--password-file", type=_file, help="For a broker; the user goes in its URL.")
@click.option("--ca-file", type=_file)
@click.option("--cert-file", type=_file)
@click.option("--key-file", type=_file)
@click.option("--mqtt-version", type=click.Choice(["5", "3.1.1"]), default="5", show_default=True)
@config_option
@json_option
def command(
    target: str | None,
    address: str | None,
    register: str | None,
    reference: str | None,
    count: int | None,
    table: Table | None,
    types: tuple[ValueType, ...],
    source: str | None,
    unit_id: int,
    timeout: int,
    baudrate: int,
    parity: Parity,
    stopbits: int,
    topics: tuple[str, ...],
    listen: int,
    password_file: Path | None,
    ca_file: Path | None,
    cert_file: Path | None,
    key_file: Path | None,
    mqtt_version: Literal["5", "3.1.1"],
    config_dir: Path,
    as_json: bool,
) -> None:
    """Read devices once, and show what they send.

    With a machine, or with nothing for all machines, it shows each signal's value. With a Modbus
    URL or a range of registers it shows the raw words and every decoding. With an MQTT URL it shows
    the topics and fields that arrive. It exits 1 if something could not be read.

    \b
        offnorm probe pump-1
        offnorm probe modbus-tcp://192.0.2.10 --reference 40101-40110
        offnorm probe mqtt://127.0.0.1 --topic 'sensors/#'
    """
    if not 0 < listen <= 60 * MINUTE:
        raise InputError("--listen: write a time up to 1h, such as 30s")
    place = _parse_url(target) if target and "://" in target else None
    if isinstance(place, Broker):
        _allow_only("an MQTT URL", *_LISTEN, *_LOGIN)
        broker = replace(
            place,
            password_file=password_file,
            ca_file=ca_file,
            cert_file=cert_file,
            key_file=key_file,
            version=mqtt_version,
        )
        heard = probe_broker(broker, topics or ("#",), listen / 1000)
        print_json(heard) if as_json else show_survey(heard)
        succeeded = heard.problem is None and bool(heard.topics)
    elif place is not None or (target and (address, register, reference) != (None, None, None)):
        if place is None:
            _allow_only("a machine's registers", *_RANGE, "source")
            device = _modbus_source(_machine(load_gateway(config_dir), str(target)), source)
        else:
            serial = _SERIAL if place.transport == "rtu" else ()
            _allow_only(f"a modbus-{place.transport} URL", *_RANGE, *serial, "unit_id", "timeout")
            endpoint = structs.replace(place, baudrate=baudrate, parity=parity, stopbits=stopbits)
            device = _bare_source(endpoint, unit_id, timeout)
        read = probe_range(device, *address_range(address, register, reference, count, table))
        print_json(read) if as_json else show_range(read, types or NUMBER_TYPES)
        succeeded = read.problem is None
    else:
        _allow_only("configured signals", *_LISTEN)
        gateway = load_gateway(config_dir)
        machines = (_machine(gateway, target),) if target else gateway.machines
        report = probe_machines(gateway, machines, topics, listen / 1000)
        print_json(report) if as_json else show_machines(report)
        succeeded = report.all_read
    click.get_current_context().exit(0 if succeeded else 1)


def _parse_url(url: str) -> Endpoint | Broker:
    try:
        return parse_source_url(url)
    except ValueError as error:
        raise InputError(str(error)) from None


def _allow_only(what: str, *names: str) -> None:
    """An option that were silently ignored would have the user trust the wrong reading."""
    context = click.get_current_context()
    allowed = (*names, "target", "config_dir", "as_json")
    for option in context.command.params:
        given = context.get_parameter_source(str(option.name)) is ParameterSource.COMMANDLINE
        if given and option.name not in allowed:
            raise InputError(f"{option.opts[0]} does not apply when probing {what}; leave it out")


def _machine(gateway: Gateway, name: str) -> Machine:
    machines = {machine.name: machine for machine in gateway.machines}
    if name not in machines:
        close = difflib.get_close_matches(name, machines, 1)
        remedy = f"name one of {', '.join(machines)}, or a URL such as modbus-tcp://192.0.2.10"
        remedy = f'did you mean "{close[0]}"?' if close else remedy
        raise InputError(f'there is no machine "{printable(name)}"; {remedy}')
    return machines[name]


def _modbus_source(machine: Machine, name: str | None) -> ModbusSource:
    sources = {n: s for n, s in machine.sources.items() if isinstance(s, ModbusSource)}
    if not sources:
        raise InputError(f"{machine.name} has no Modbus source; give a URL instead")
    if name is None and len(sources) == 1:
        [name] = sources
    if name not in sources:
        raise InputError(f"--source: name a Modbus source of {machine.name}: {', '.join(sources)}")
    return sources[name]


def _bare_source(endpoint: Endpoint, unit_id: int, timeout_ms: int) -> ModbusSource:
    if endpoint.transport != "tcp" and not 1 <= unit_id <= 247:
        raise InputError(f"--unit-id: no unit on a serial bus answers to {unit_id}; write 1 to 247")
    if not 10 <= timeout_ms <= MINUTE:
        raise InputError("--timeout: write a time from 10ms to 1m")
    return ModbusSource(endpoint=endpoint, unit_id=unit_id, timeout_ms=timeout_ms)

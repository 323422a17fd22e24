from collections import Counter
from contextlib import suppress
from pathlib import Path

import click

from offnorm.alarms.events import Alarm
from offnorm.alarms.wording import quantity
from offnorm.cli.common import (
    config_option,
    json_option,
    now_ms,
    print_json,
    print_table,
    printable,
)
from offnorm.config.load import load_data_dir
from offnorm.control import ask_status
from offnorm.errors import OffnormError
from offnorm.status import MachineStatus, SignalStatus, Status
from offnorm.times import format_time, rough_duration
from offnorm.version import VERSION

MOST_SIGNALS_LISTED = 60


@click.command()
@config_option
@click.option("--all", "every_signal", is_flag=True, help="List every signal, however many.")
@json_option
def command(config_dir: Path, every_signal: bool, as_json: bool) -> None:
    """Show what is being watched, and why not. Exits with 1 if the daemon is down."""
    name, data_dir = load_data_dir(config_dir)
    status = ask_status(data_dir) or _status_when_down(name, data_dir)
    if as_json:
        print_json(status)
    else:
        _describe(status, every_signal)
    if not status.running:
        raise click.exceptions.Exit(1)


def _status_when_down(name: str, data_dir: Path) -> Status:
    from offnorm.store.history import AlarmHistory  # slow to import, and rarely needed

    alarms: list[Alarm] = []
    queued = 0
    with suppress(OffnormError), AlarmHistory(data_dir) as history:
        alarms, queued = history.alarms(active=True), history.queued_events()
    return Status(
        gateway=name,
        version=VERSION,
        config_hash="",
        time=format_time(now_ms()),
        running=False,
        health="down",
        problems=["the daemon is not running, so nothing is being watched"],
        machines=[],
        alarms=alarms,
        queued_events=queued,
    )


def _describe(status: Status, every_signal: bool) -> None:
    config = f", config {status.config_hash}" if status.config_hash else ""
    click.echo(f"{status.gateway}: {status.health} (offnorm {status.version}{config})")
    for problem in status.problems:
        click.echo(f"  ! {printable(problem)}")
    if uplink := status.uplink:
        link = "connected to" if uplink.connected else "not connected to"
        click.echo(f"Uplink: {link} {uplink.url}; {status.queued_events} event(s) queued")
    elif status.running:
        click.echo("Uplink: none is configured, so events stay on this gateway")
    if buffer := status.buffer:
        held = f"; it now goes back {rough_duration(buffer.held_ms)}" if buffer.held_ms else ""
        click.echo(f"Buffer: holds {buffer.told}{held}")
    few = sum(len(machine.signals) for machine in status.machines) <= MOST_SIGNALS_LISTED
    for machine in status.machines:
        _describe_machine(machine, every_signal or few)
    alarms = status.alarms + [alarm for machine in status.machines for alarm in machine.alarms]
    if alarms:
        click.echo("\nActive alarms" if status.running else "\nAlarms active when it stopped")
        print_table(
            ["ALARM", "KIND", "STATE", "MESSAGE"],
            [(alarm.alarm, alarm.kind, alarm.state, alarm.told) for alarm in alarms],
        )
    elif status.running:
        click.echo("\nNo active alarms")


def _describe_machine(machine: MachineStatus, every_signal: bool) -> None:
    states = Counter(signal.state for signal in machine.signals)
    counted = ", ".join(f"{n} {state}" for state, n in states.items())
    out = machine.out_of_service
    click.echo("\n" + printable(f"{machine.name}: {out.told if out else counted}"))
    if machine.shelf:
        click.echo(printable(machine.shelf.told))
    for name, shelf in machine.shelved_signals.items():
        click.echo(printable(f"{name} is {shelf.told}"))
    if machine.advice:
        click.echo(printable(machine.advice))
    for source in machine.sources:
        if counts := [f"{n} {what.replace('_', ' ')}" for what, n in source.counts.items() if n]:
            click.echo(printable(f"source {source.source}: {', '.join(counts)}"))
    if listed := [s for s in machine.signals if every_signal or s.state in ("stale", "bad")]:
        print_table(
            ["SIGNAL", "STATE", "LAST VALUE", "WHY"],
            [(s.name, _state(s), _value(s), s.reason) for s in listed],
        )


def _state(signal: SignalStatus) -> str:
    return f"{signal.state} ({signal.role})" if signal.role else signal.state


def _value(signal: SignalStatus) -> str | None:
    return None if signal.value is None else signal.words or quantity(signal.value, signal.units)

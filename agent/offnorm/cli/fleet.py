"""offnorm fleet"""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Literal

import click
from msgspec.structs import replace

from offnorm.cli.common import duration, json_option, print_json, print_table, printable
from offnorm.errors import InputError, OffnormError
from offnorm.fleet.view import FleetReport, GatewayReport
from offnorm.fleet.watcher import Watcher
from offnorm.times import SECOND
from offnorm_drivers.broker.address import parse_broker_url

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--broker", "url", required=True, metavar="URL", help="mqtt://host or mqtts://host.")
@click.option("--live", is_flag=True, help="Keep watching, until Ctrl-C.")
@json_option
@click.option("--username", help="The broker login.")
@click.option("--password-file", type=_FILE, help="A file that holds the login's password.")
@click.option("--ca-file", type=_FILE, help="The CA that signed the broker's certificate.")
@click.option("--cert-file", type=_FILE, help="A client certificate.")
@click.option("--key-file", type=_FILE, help="The client certificate's key.")
@click.option("--no-verify", is_flag=True, help="Do not verify the broker's certificate.")
@click.option("--mqtt-version", type=click.Choice(["5", "3.1.1"]), default="5", show_default=True)
@click.option(
    "--timeout",
    "timeout_ms",
    default="30s",
    show_default=True,
    callback=duration,
    metavar="DURATION",
    help="How long to wait for the broker.",
)
def command(
    url: str,
    live: bool,
    as_json: bool,
    username: str | None,
    password_file: Path | None,
    ca_file: Path | None,
    cert_file: Path | None,
    key_file: Path | None,
    no_verify: bool,
    mqtt_version: Literal["5", "3.1.1"],
    timeout_ms: int,
) -> None:
    """Show every gateway on a broker, and its active alarms."""
    try:
        broker = parse_broker_url(url)
    except ValueError as error:
        raise InputError(f"--broker: {error}") from None
    broker = dataclasses.replace(
        broker,
        username=username or broker.username,
        password_file=password_file,
        ca_file=ca_file,
        cert_file=cert_file,
        key_file=key_file,
        verify=not no_verify,
        version=mqtt_version,
        keepalive_s=15,
    )
    if not broker.tls and (ca_file or cert_file or key_file or no_verify):
        raise InputError("--broker: TLS options need a URL that starts with mqtts://")
    if password_file and not broker.username:
        raise InputError("--password-file needs --username")
    if key_file and not cert_file:
        raise InputError("--key-file needs --cert-file")

    watcher = Watcher(broker)
    watcher.connection.start()
    try:
        _wait_for(watcher, timeout_ms / SECOND)
        if live:
            with contextlib.suppress(KeyboardInterrupt):
                _follow(watcher, as_json)
        else:
            (print_json if as_json else _show)(watcher.report())
    finally:
        watcher.connection.stop()


def _wait_for(watcher: Watcher, timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while not watcher.settled and time.monotonic() < deadline:
        if failure := watcher.failure():
            raise OffnormError(failure)
        time.sleep(0.02)
    if not watcher.connection.connected:
        raise OffnormError(f"{watcher.connection.url}: no MQTT broker answered in time")


def _follow(watcher: Watcher, as_json: bool) -> None:
    shown = None
    while True:
        report = watcher.report()
        undated = replace(report, time="", gateways=[replace(g, time="") for g in report.gateways])
        if undated != shown:
            shown = undated
            if as_json:
                print_json(report)
            else:
                click.clear()
                click.echo(f"Last change: {report.time}")
                _show(report)
        time.sleep(1)


def _show(report: FleetReport) -> None:
    gateways = report.gateways
    alarms = [(gateway, alarm) for gateway in gateways for alarm in gateway.alarms]
    if gateways:
        online = sum(gateway.online for gateway in gateways)
        click.echo(f"Gateways online: {online} of {len(gateways)}. Active alarms: {len(alarms)}.\n")
        print_table(
            ["GATEWAY", "STATE", "VERSION", "CONFIG", "SIGNALS", "NOT WATCHED", "ALARMS", "QUEUED"],
            map(_row, gateways),
        )
    if alarms:
        click.echo()
        print_table(
            ["GATEWAY", "MACHINE", "SEVERITY", "KIND", "SINCE", "STATE", "ALARM", "MESSAGE"],
            [
                [
                    gateway.gateway,
                    alarm.machine,
                    alarm.severity,
                    alarm.kind,
                    alarm.since,
                    (
                        "shelved"
                        if alarm.shelved
                        else "acknowledged"
                        if alarm.acknowledged
                        else "new"
                    )
                    + ("" if gateway.online else " (last known)"),
                    alarm.alarm,
                    alarm.told,
                ]
                for gateway, alarm in alarms
            ],
        )
    notes = [f"{gateway.gateway}: {note}" for gateway in gateways for note in _notes(gateway)]
    notes += report.problems
    if report.foreign_messages:
        notes.append(f"messages ignored as not from a gateway: {report.foreign_messages}")
    if gateways and notes:
        click.echo()
    for note in notes:
        click.echo(printable(note))


def _row(gateway: GatewayReport) -> list[object]:
    unwatched = "all"
    if gateway.online:
        counts = [(n, state) for state, n in gateway.signals.items() if n and state != "watching"]
        unwatched = ", ".join(f"{n} {state}" for n, state in counts) or "none"
    state = "degraded" if gateway.online and gateway.degraded else gateway.state
    return [
        gateway.gateway,
        f"offline ({state})" if state in ("lost", "stopped") else state,
        gateway.version,
        gateway.config_hash,
        sum(gateway.signals.values()) if gateway.signals else None,
        unwatched,
        len(gateway.alarms),
        gateway.queued_events,
    ]


def _notes(gateway: GatewayReport) -> list[str]:
    shelves = [f"{machine} is shelved until {until}" for machine, until in gateway.shelved.items()]
    stops = [f"stopped: {', '.join(gateway.stopped)}"] if gateway.stopped else []
    return gateway.problems + shelves + stops

"""offnorm fleet"""

import contextlib
import time
from typing import Any

import click
from msgspec.structs import replace

from offnorm.alarms.wording import name_list
from offnorm.cli.common import json_option, print_json, print_table, printable
from offnorm.cli.desk import broker_options, take_broker
from offnorm.cli.review import false_share, print_lines, print_rates
from offnorm.errors import OffnormError
from offnorm.fleet.summary import FleetSummary, summarise_fleet
from offnorm.fleet.view import FleetReport, GatewayReport
from offnorm.fleet.watcher import Watcher
from offnorm.times import SECOND


@click.command()
@broker_options
@click.option("--live", is_flag=True, help="Keep watching, until Ctrl-C.")
@click.option("--summary", "summarise", is_flag=True, help="The last 30 days' alarms.")
@json_option
def command(live: bool, summarise: bool, as_json: bool, timeout_ms: int, **options: Any) -> None:
    """Show every gateway on a broker, and its active alarms."""
    if not (broker := take_broker(options)):
        raise click.UsageError("Missing option '--broker'.")
    if live and summarise:
        raise click.UsageError("give only one of --live and --summary")
    watcher = Watcher(broker)
    watcher.connection.start()
    try:
        _wait_for(watcher, timeout_ms / SECOND)
        if live:
            with contextlib.suppress(KeyboardInterrupt):
                _follow(watcher, as_json)
        elif summarise:
            (print_json if as_json else _show_summary)(summarise_fleet(watcher.report()))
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
        gateways = [replace(gateway, time="", month=None) for gateway in report.gateways]
        undated = replace(report, time="", gateways=gateways)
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
    _show_templates(gateways)
    notes = [f"{gateway.gateway}: {note}" for gateway in gateways for note in _notes(gateway)]
    notes += report.problems
    if report.foreign_messages:
        notes.append(f"messages ignored as not from a gateway: {report.foreign_messages}")
    if gateways and notes:
        click.echo()
    for note in notes:
        click.echo(printable(note))


def _show_templates(gateways: list[GatewayReport]) -> None:
    users: dict[tuple[str, str], list[str]] = {}
    for gateway in gateways:
        for template in gateway.templates.values():
            users.setdefault((template.name, template.hash), []).append(gateway.gateway)
    if users:
        click.echo()
        print_table(
            ["TEMPLATE", "HASH", "MACHINES", "GATEWAYS"],
            [
                (*template, len(names), name_list(list(dict.fromkeys(names))))
                for template, names in sorted(users.items())
            ],
        )


def _show_summary(summary: FleetSummary) -> None:
    click.echo(
        f"{summary.alarms} alarm(s) on {len(summary.gateways)} gateway(s) in the last 30 days, "
        f"not counting tests. Found false: {false_share(summary.total)}."
    )
    print_lines("By gateway", summary.gateways, ["gateway"], len(summary.gateways))
    print_lines("By machine", summary.machines, ["gateway", "machine"])
    print_lines("By signal", summary.signals, ["gateway", "machine", "signal", "kind"])
    print_rates(summary.rates)
    if summary.problems:
        click.echo("\n" + "\n".join(map(printable, summary.problems)))


def _row(gateway: GatewayReport) -> list[object]:
    unwatched = "all"
    if gateway.online:
        counts = [(n, state) for state, n in gateway.signals.items() if n and state != "watching"]
        unwatched = ", ".join(f"{n} {state}" for n, state in counts) or "none"
        if out := len(gateway.out_of_service):
            unwatched += f" ({out} machine(s) out of service)"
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
    shelves += [
        f"{name_list(signals)} of {machine}: shelved"
        for machine, signals in gateway.shelved_signals.items()
    ]
    outages = [f"{machine} is {out.told}" for machine, out in gateway.out_of_service.items()]
    stopped = [machine for machine in gateway.stopped if machine not in gateway.out_of_service]
    stops = [f"stopped: {', '.join(stopped)}"] if stopped else []
    unseen = [
        f"{alarm.alarm} cleared at {alarm.cleared}, and nobody has acknowledged it: {alarm.told}"
        for alarm in gateway.unacknowledged
    ]
    return gateway.problems + outages + shelves + stops + unseen

from pathlib import Path

import click

from offnorm.alarms import summary
from offnorm.alarms.events import Alarm, HeldAlarm
from offnorm.cli.common import config_option, duration, json_option, now_ms, print_json, print_table
from offnorm.cli.review import false_share, print_lines, print_rates
from offnorm.config.load import load_data_dir
from offnorm.control import is_running
from offnorm.errors import InputError
from offnorm.store.history import AlarmHistory
from offnorm.times import DAY, format_duration

LONGEST_SPAN_MS = 3650 * DAY


@click.command()
@click.argument("machine", required=False)
@config_option
@click.option("--active", is_flag=True, help="Only the alarms that stand now.")
@click.option(
    "--last",
    "span_ms",
    default="30d",
    show_default=True,
    callback=duration,
    metavar="DURATION",
    help="How far back to look.",
)
@click.option("--summary", "summarise", is_flag=True, help="By machine and signal, with rates.")
@click.option("--journal", is_flag=True, help="Orders, and changes of config.")
@json_option
def command(
    machine: str | None,
    config_dir: Path,
    active: bool,
    span_ms: int,
    summarise: bool,
    journal: bool,
    as_json: bool,
) -> None:
    """List active and past alarms, of one MACHINE or of all."""
    if active + summarise + journal > 1:
        raise click.UsageError("give only one of --active, --summary and --journal")
    _, data_dir = load_data_dir(config_dir)
    now = now_ms()
    since = now - min(span_ms, LONGEST_SPAN_MS)
    with AlarmHistory(data_dir) as history:
        if machine and machine not in (known := history.machines()):
            raise InputError(f'There is no machine "{machine}"; try {", ".join(known)}.')
        alarms = [] if summarise else history.alarms(machine, since, active=active or None)
        records = (
            history.records(HeldAlarm, since, now + LONGEST_SPAN_MS, machine) if summarise else []
        )
        entries = history.journal(machine=machine, since=since) if journal else []
        watching_since = history.watching_since()
    if not is_running(data_dir):
        click.echo("The daemon is not running, so nothing is being watched now.", err=True)
    if summarise:
        report = summary.summarise(records, since, now, watching_since)
        (print_json if as_json else _print_summary)(report)
    elif as_json:
        print_json(entries if journal else alarms)
    elif journal:
        print_table(
            ["TIME", "BY", "MACHINE", "ORDER", "REASON", "RESULT"],
            [
                (
                    e.time,
                    e.order.by,
                    e.order.machine,
                    e.order.action,
                    e.order.reason,
                    e.result.message,
                )
                for e in entries
            ],
        )
    elif alarms:
        _print_alarms(alarms)
    else:
        click.echo("No active alarms." if active else f"No alarms in {format_duration(span_ms)}.")


def _print_alarms(alarms: list[Alarm]) -> None:
    print_table(
        ["RAISED", "ALARM", "KIND", "SEVERITY", "STATE", "MESSAGE"],
        [(a.raised, a.alarm, a.kind, a.severity, a.state, a.told) for a in alarms],
    )


def _print_summary(report: summary.Summary) -> None:
    click.echo(
        f"{report.alarms} alarm(s) since {report.since}, not counting tests. "
        f"Found false: {false_share(report.total)}.\n"
    )
    days = [(day, count) for day, count in report.per_day.items() if count]
    if days:
        print_table(["DAY (UTC)", "ALARMS"], days)
    print_lines("By machine", report.machines, ["machine"])
    print_lines("By signal", report.signals, ["machine", "signal", "kind"])
    print_rates(report.rates)
    burst = f"{summary.CHATTER_RAISES} or more raises in {format_duration(summary.CHATTER_MS)}"
    click.echo(f"\nChattering ({burst}){'' if report.chattering else ': none'}")
    if report.chattering:
        rows = [(o.machine, o.signal, o.kind, o.alarms) for o in report.chattering]
        print_table(["MACHINE", "SIGNAL", "KIND", "ALARMS"], rows)
    title = f"Stale (active for {format_duration(summary.STANDING_MS)} or more)"
    click.echo(f"\n{title}{'' if report.standing else ': none'}")
    if report.standing:
        _print_alarms(report.standing)

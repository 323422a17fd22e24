from contextlib import suppress
from pathlib import Path

import click

from offnorm.checks.code import code_severity
from offnorm.cli.common import config_option, json_option, print_json, print_output, printable
from offnorm.config.cautions import cautions
from offnorm.config.load import files_read, load_gateway
from offnorm.config.read_plan import planned_signals, read_plan
from offnorm.config.settings import Codes, Gateway, Severity
from offnorm.engine.baselines import SET_ASIDE_MS, dropped
from offnorm.engine.saved import decode_stages
from offnorm.errors import InputError, OffnormError
from offnorm.signals.codes import in_words
from offnorm.store.database import require_sqlite
from offnorm.store.history import AlarmHistory
from offnorm.store.room import expected_outlook
from offnorm.times import format_duration
from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.sparkplug.topics import NO_PROTOBUF, has_protobuf


@click.command()
@config_option
@json_option
@click.option("--quiet", is_flag=True, help="Print only problems and warnings.")
def command(config_dir: Path, as_json: bool, quiet: bool) -> None:
    """Check the config and print the read plan. Touches no device."""
    try:
        gateway = load_gateway(config_dir)
        _require_extras(gateway)
        require_sqlite()
    except InputError as error:
        if as_json:
            print_json({"ok": False, "problems": str(error).splitlines()})
        raise
    warnings = cautions(gateway, config_dir) + _baselines_dropped(gateway)
    if as_json:
        print_json(_report(gateway, config_dir, warnings))
        return
    if not quiet:
        _print_plan(gateway)
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)


def _require_extras(gateway: Gateway) -> None:
    if gateway.uplink and gateway.uplink.sparkplug and not has_protobuf():
        raise InputError(f"gateway.toml: uplink.sparkplug: {NO_PROTOBUF}")


def _baselines_dropped(gateway: Gateway) -> list[str]:
    stages: dict[str, bytes] = {}
    with suppress(OffnormError, OSError), AlarmHistory(gateway.data_dir) as history:
        stages = history.saved_stages()
    machines, warnings = {machine.name: machine for machine in gateway.machines}, []
    for name, saved in stages.items():
        with suppress(ValueError):
            if lost := dropped(decode_stages(saved).baselines, machines.get(name)):
                warnings.append(
                    f"machines/{name}.toml: {'this edit' if name in machines else 'its removal'} "
                    f"drops the baselines of {', '.join(lost)}; undoing it within "
                    f"{format_duration(SET_ASIDE_MS)} brings them back"
                )
    return warnings


def _report(gateway: Gateway, config_dir: Path, warnings: list[str]) -> dict[str, object]:
    return {
        "ok": True,
        "problems": [],
        "warnings": warnings,
        "gateway": gateway.name,
        "config_hash": gateway.config_hash,
        "data_dir": str(gateway.data_dir),
        "files": [str(path) for path in files_read(gateway, config_dir)],
        "uplink": broker_url(gateway.uplink.broker) if gateway.uplink else None,
        "buffer": expected_outlook(gateway),
        "machines": [machine.name for machine in gateway.machines],
        "detection": {machine.name: machine.detection for machine in gateway.machines},
        "formulas": [
            {"machine": machine.name, "signal": s.name, "formula": s.formula.text}
            | (s.limits.levels() if s.limits else {})
            | ({"only_running": True} if s.limits and s.limits.only_running else {})
            for machine in gateway.machines
            for s in machine.signals
            if s.formula
        ],
        "codes": [
            {"machine": machine.name, "signal": s.name}
            | {"bits": s.codes.bits, "ok": s.codes.ok, "faults": s.codes.faults}
            for machine in gateway.machines
            for s in machine.signals
            if s.codes
        ],
        **read_plan(gateway).data,
    }


def _print_plan(gateway: Gateway) -> None:
    print_output(read_plan(gateway).output)
    plan = planned_signals(gateway)
    for machine in gateway.machines:
        click.echo(printable(f"{machine.name}: {'; '.join(machine.settings_told())}"))
        for signal, planned in zip(machine.signals, plan[machine.name], strict=True):
            if signal.formula:
                _, units, limits = planned.value_cells()
                text = "; ".join(filter(None, (signal.formula.text, units, limits)))
                click.echo(printable(f"{machine.name}: {signal.name} = {text}"))
            if signal.codes:
                text = _faults(signal.codes, code_severity(machine, signal))
                click.echo(printable(f"{machine.name}: {signal.name} {text}"))
    if gateway.uplink:
        topic = f"offnorm/{gateway.name}/<machine>/event"
        click.echo(f"Alarms go to {broker_url(gateway.uplink.broker)}, on {topic}")
    polled = all(s.period_ms or s.formula for machine in gateway.machines for s in machine.signals)
    assumed = "" if polled else ", if signals that are not polled report once a second"
    click.echo(f"The buffer should hold {expected_outlook(gateway).told}{assumed}")
    signals = sum(len(machine.signals) for machine in gateway.machines)
    click.echo(
        f"The config of {gateway.name} is valid: {signals} signal(s) of "
        f"{len(gateway.machines)} machine(s), hash {gateway.config_hash}"
    )


def _faults(codes: Codes, severity: Severity) -> str:
    what, ok = "set bit" if codes.bits else "code", ", ".join(map(str, codes.ok))
    named = [
        f"{in_words(codes, 1 << number if codes.bits else number)}, {fault.severity or severity}"
        for number, fault in codes.faults.items()
        if number not in codes.ok
    ]
    rest = f"any {'other ' * bool(named)}{what}{f' but {ok}' * bool(ok)}, {severity}"
    return f"alarms on {'; '.join([*named, rest])}"

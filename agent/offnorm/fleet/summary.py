"""The month's alarms across all gateways, from the figures that each keeps on the broker."""

from msgspec import Struct
from msgspec.structs import asdict

from offnorm.alarms.figures import Line, added, by_machine, most_first
from offnorm.alarms.summary import Rate, rates
from offnorm.fleet.view import FleetReport


class GatewayLine(Line, frozen=True, kw_only=True):
    gateway: str


class FleetSummary(Struct, frozen=True, kw_only=True):
    """The output of `offnorm fleet --summary --json`."""

    schema: int = 1
    time: str
    alarms: int
    total: Line
    gateways: list[GatewayLine]
    machines: list[GatewayLine]
    signals: list[GatewayLine]
    rates: list[Rate]
    problems: list[str]


def summarise_fleet(report: FleetReport) -> FleetSummary:
    months = {one.gateway: one.month for one in report.gateways if one.month}
    problems = list(report.problems)
    for one in report.gateways:
        if not one.month:
            why = "it runs version 0.1.0, or the broker limits the size of messages"
            problems.append(f"{one.gateway} is left out, as it has sent no figures: {why}")
        elif not one.online:
            problems.append(f"{one.gateway} is {one.state}; its figures are of {one.month.time}")
    total = added(line for month in months.values() for line in month.lines)
    return FleetSummary(
        time=report.time,
        alarms=total.alarms,
        total=total,
        gateways=_ranked({name: [added(month.lines)] for name, month in months.items()}),
        machines=_ranked({name: by_machine(month.lines) for name, month in months.items()}),
        signals=_ranked({name: list(month.lines) for name, month in months.items()}),
        rates=rates(list(months.values())),
        problems=problems,
    )


def _ranked(lines: dict[str, list[Line]]) -> list[GatewayLine]:
    named = (GatewayLine(gateway=name, **asdict(one)) for name in lines for one in lines[name])
    return sorted(named, key=most_first)

"""What a config would read, worked out without touching a device."""

from offnorm.config.settings import Gateway
from offnorm_drivers.contract import SignalsByMachine
from offnorm_drivers.registry import DRIVERS, preview_of
from offnorm_drivers.shown import Output, PlannedSignal, Shown


def read_plan(gateway: Gateway) -> Shown[dict[str, object]]:
    signals = planned_signals(gateway)
    data: dict[str, object] = {}
    output: list[Output] = []
    for driver in DRIVERS:
        plan = preview_of(driver).read_plan(gateway.feeds(driver), signals)
        data |= plan.data
        output += plan.output
    return Shown(data, output)


def planned_signals(gateway: Gateway) -> SignalsByMachine:
    return {
        machine.name: [
            PlannedSignal(
                name=signal.name,
                point=signal.point,
                units=signal.units,
                high=levels.get("high"),
                warn_high=levels.get("warn_high"),
                warn_low=levels.get("warn_low"),
                low=levels.get("low"),
                only_running=bool(signal.limits and signal.limits.only_running),
            )
            for signal in machine.signals
            for levels in [signal.limits.levels() if signal.limits else {}]
        ]
        for machine in gateway.machines
    }

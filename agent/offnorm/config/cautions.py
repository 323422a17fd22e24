"""What is allowed in a config, but is probably not what was meant."""

import re
from collections.abc import Iterator
from pathlib import Path

from offnorm.config.load import GATEWAY_FILE
from offnorm.config.read_plan import planned_signals
from offnorm.config.settings import SERVICE_CONFIG_DIR, SERVICE_DATA_DIR, Gateway, Machine
from offnorm_drivers.broker.cautions import login_cautions
from offnorm_drivers.registry import DRIVERS, preview_of

_NOT_IN_A_TAG = re.compile(r"^\W|[^\w ()':-]")  # Ignition's rule for the name of a tag or folder


def cautions(gateway: Gateway, directory: Path) -> list[str]:
    found = list(_folders(gateway, directory))
    signals = planned_signals(gateway)
    for driver in DRIVERS:
        found += preview_of(driver).cautions(gateway.feeds(driver), signals)
        found += _copies(gateway, driver)
    for machine in gateway.machines:
        found += _levels_out_of_reach(machine)
    found += _sparkplug(gateway)
    if gateway.uplink is None:
        found.append(f"{GATEWAY_FILE}: there is no [uplink], so alarms stay on this gateway")
    else:
        found += login_cautions(gateway.uplink.broker)
        if gateway.uplink.broker.version == "3.1.1":
            found.append(
                f"{GATEWAY_FILE}: uplink.version: MQTT 3.1.1 acknowledges an alarm that the "
                'broker denied, so it could be lost unnoticed; write "5" if the broker has it'
            )
    return list(dict.fromkeys(found))


def _folders(gateway: Gateway, directory: Path) -> Iterator[str]:
    for path in sorted(directory.glob("*.toml")):
        if path.name != GATEWAY_FILE:
            yield f"{path.name}: is not read; if it is a machine, move it to machines/"
    is_service = directory.absolute() == SERVICE_CONFIG_DIR
    if is_service and not gateway.data_dir.is_relative_to(SERVICE_DATA_DIR):
        yield (
            f"{GATEWAY_FILE}: data_dir: the service can write to {gateway.data_dir} only if its "
            "user owns it and `systemctl edit offnorm` lists it in ReadWritePaths="
        )


def _sparkplug(gateway: Gateway) -> Iterator[str]:
    if not (gateway.uplink and (sparkplug := gateway.uplink.sparkplug)):
        return
    if sparkplug.client_id and sparkplug.client_id == gateway.uplink.broker.client_id:
        yield (
            f"{GATEWAY_FILE}: uplink.sparkplug.client_id: is also the uplink's, so the two "
            "connections will evict each other; give it one of its own"
        )
    names = {
        f"{GATEWAY_FILE}: name": gateway.name,
        f"{GATEWAY_FILE}: uplink.sparkplug.group": sparkplug.group,
        **{f"machines/{machine.name}.toml": machine.name for machine in gateway.machines},
    }
    for place, name in names.items():
        if odd := _NOT_IN_A_TAG.search(name):
            yield (
                f'{place}: Sparkplug hosts such as Ignition make no tags of "{name}", for its '
                f'"{odd[0]}"; use letters, digits, _ and -, and do not start with -'
            )


def _copies(gateway: Gateway, driver: str) -> Iterator[str]:
    """A file that was copied and not given its own address watches the wrong machine."""
    readers: dict[object, str] = {}
    for feed in gateway.feeds(driver):
        first = readers.setdefault(preview_of(driver).values_read(feed), feed.machine)
        if first != feed.machine:
            yield (
                f"machines/{feed.machine}.toml: reads the very same values as {first}; "
                "if it is a copy, change its url, unit_id or topics"
            )


def _levels_out_of_reach(machine: Machine) -> Iterator[str]:
    """A limit that no reading can pass looks like a healthy machine."""
    running = machine.detection.running
    for signal in machine.signals:
        if signal.formula and signal.formula.is_yes_or_no:
            least, most, kind, remedy = 0.0, 1.0, "formula", "write 0.5"
        elif (point := signal.point) and (reach := point.reach):
            least, most = sorted(map(point.scaled, (reach.least, reach.most)))
            kind, remedy = reach.kind, "correct it, the type or the scale"
        else:
            continue
        levels = signal.limits.levels() if signal.limits else {}
        if running and running.signal == signal.name:
            levels["running.above"] = running.above
        for key, level in levels.items():
            if level <= least if key.endswith("low") else level >= most:
                yield (
                    f"machines/{machine.name}.toml: signals.{signal.name}: {key} = {level:g} can "
                    f"never be passed, as this {kind} reads from {least:g} to {most:g}; {remedy}"
                )

"""Converters, buses and brokers through which none of several machines can be read."""

from collections.abc import Collection, Mapping

from offnorm.checks.no_data import LostLink
from offnorm.engine.monitor import Monitor

Member = tuple[str, str]  # a machine and one of its sources


def lost_links(
    monitors: Mapping[str, Monitor], failing: Collection[Member]
) -> dict[str, dict[str, LostLink]]:
    """By machine and source. A unit that still waits for its turn on a dead bus is lost too."""
    members: dict[str, list[Member]] = {}
    for name, monitor in monitors.items() if failing else ():
        for key, source in monitor.machine.sources.items():
            members.setdefault(source.link, []).append((name, key))
    lost: dict[str, dict[str, LostLink]] = {}
    for url, own in members.items():
        link = LostLink(url, len({name for name, _ in own if not monitors[name].out_of_service}))
        others = [(name, key) for name, key in own if (name, key) not in failing]
        if (
            link.machines > 1
            and others != own
            and all(monitors[n].is_overdue(k) for n, k in others)
        ):
            for name, key in own:
                lost.setdefault(name, {})[key] = link
    return lost

"""What a config would take from brokers, worked out without connecting."""

from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct

from offnorm_drivers.broker.cautions import login_cautions
from offnorm_drivers.contract import SignalsByMachine
from offnorm_drivers.mqtt.settings import MqttFeed
from offnorm_drivers.shown import VALUE_HEADERS, Grid, Output, PlannedSignal, Shown


class SubscribedSource(Struct, frozen=True, kw_only=True):
    machine: str
    source: str
    url: str
    signals: list[PlannedSignal]


def read_plan(feeds: Sequence[MqttFeed], signals: SignalsByMachine) -> Shown[dict[str, object]]:
    sources = []
    output: list[Output] = []
    for feed in feeds:
        url, own = feed.source.url, [signals[feed.machine][at] for at in feed.points]
        sources.append(
            SubscribedSource(machine=feed.machine, source=feed.name, url=url, signals=own)
        )
        rows = [
            (signal.name, *point.address, *signal.value_cells())
            for signal, point in zip(own, feed.points.values(), strict=True)
        ]
        grid = Grid(("signal", "topic", "field", *VALUE_HEADERS), rows)
        output += [f"{feed.machine}, source {feed.name}: {url}", grid, ""]
    return Shown({"mqtt": sources}, output)


def cautions(feeds: Sequence[MqttFeed], signals: SignalsByMachine) -> Iterator[str]:
    for broker in dict.fromkeys(feed.source.broker for feed in feeds):
        yield from login_cautions(broker)


def values_read(feed: MqttFeed) -> Hashable:
    return feed.source.url, frozenset(point.address for point in feed.points.values())

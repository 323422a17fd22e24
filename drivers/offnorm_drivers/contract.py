"""What the modules `keys`, `preview`, `probe` and `driver` of a driver's package offer.

`Any` stands for the driver's own types of address, source and point, which only it looks into.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from offnorm_drivers.driver import Clock, Deliver, Driver, Keeper, Recall
from offnorm_drivers.feed import Feed, Point, Source
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.table import Table
from offnorm_drivers.shown import FeedRead, PlannedSignal, Shown

if TYPE_CHECKING:  # reading config should not wait for click
    import click

    from offnorm_drivers.options import Options

Feeds = Sequence[Feed[Any, Any]]
SignalsByMachine = Mapping[str, Sequence[PlannedSignal]]
# The running daemon's latest readings of a feed. Raises OffnormError with what to do instead.
AskDaemon = Callable[[Feed[Any, Any]], FeedRead]


class SourceEntry(NamedTuple):
    table: Table
    settings: Any  # a Source, or None if the URL is wrong, or absent in a replay


class Keys(Protocol):
    NAME: str
    URL_FORMS: Sequence[str]
    EXAMPLE_MACHINE: str  # what `offnorm init` starts from
    POINT_KEYS: Sequence[str]
    MAIN_POINT_KEYS: str  # what to write in place of another protocol's keys
    SOURCE_REMEDIES: Mapping[str, str]  # for keys that people bring from other tools
    POINT_REMEDIES: Mapping[str, str]

    def parse_url(self, url: str) -> Any:
        """The address. Raises ValueError, which never repeats the URL."""

    def read_source(self, table: Table, address: Any, folder: Folder) -> Source | None:
        """With None for an address, the keys are still checked."""

    def read_point(
        self, table: Table, source: SourceEntry | None, machine: str, scaling: Point
    ) -> Point | None:
        """None if the signal does not say where its value is."""

    def require_place(self, table: Table, source: Any) -> None: ...

    def check_together(self, sources: Sequence[SourceEntry]) -> None:
        """Reports what this driver's sources, of all machines, disagree on."""


class Preview(Protocol):
    """For `offnorm check`, which touches no device."""

    def read_plan(self, feeds: Feeds, signals: SignalsByMachine) -> Shown[dict[str, object]]: ...

    def cautions(self, feeds: Feeds, signals: SignalsByMachine) -> Iterable[str]: ...

    def values_read(self, feed: Feed[Any, Any]) -> Hashable:
        """Equal for two feeds that read the very same values."""


class Probe(Protocol):
    OPTIONS: Sequence["click.Option"]
    FEED_OPTIONS: Sequence[str]  # the names of those that apply to configured signals

    def probe_url(self, address: Any, options: "Options") -> Shown[object]: ...

    def probe_raw(self, machine: str, feeds: Feeds, options: "Options") -> Shown[object] | None:
        """None unless the options ask for more of a machine than its configured signals."""

    def probe_feeds(
        self, feeds: Feeds, options: "Options", ask_daemon: AskDaemon
    ) -> list[FeedRead]: ...


class Runtime(Protocol):
    def make_driver(
        self,
        feeds: Feeds,
        deliver: Deliver,
        clock: Clock,
        client_prefix: str,
        recall: Recall,
        keeper: Keeper,
    ) -> Driver: ...

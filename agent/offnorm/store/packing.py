"""Makes a machine's chunks: a fresh one at each commit, and in time a packed one of them all.

A commit is too short to pay for its row, its times and each signal's first value. A packed chunk
shares those among many commits, and has a summary from which long charts are drawn.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offnorm.config.settings import Machine
from offnorm.signals.charts import Charts
from offnorm.store import chunks, coding, scales
from offnorm.store.chunks import BUCKETS, COMMITS, RANGES, Kind, Part, Table, part_of
from offnorm.store.coding import encode_table
from offnorm.store.room import expected_bytes_per_ms
from offnorm_drivers.block import Block

PACK_READINGS = 16_000  # or ranges; their arrays stay under the size at which malloc maps memory
PACK_COMMITS = 128
_SLACK_BYTES = 500  # that SQLite takes for a packed chunk, mostly in a page left part empty
_LEAST_IN_A_BUCKET = 32  # readings on average, or the summary is not worth its room


class Commit(NamedTuple):
    chunk: int
    block: Block | None
    ranges: Table | None

    @property
    def size(self) -> int:
        return len(self.block or ()) + (0 if self.ranges is None else len(self.ranges))


class Chunk(NamedTuple):
    kind: Kind
    first: int
    last: int
    body: bytes


class Packer:
    def __init__(self, machine: Machine, layout: int, uptime: int) -> None:
        self.layout = layout
        self.fresh: list[int] = []  # the chunks that wait to be packed
        self._machine = machine
        self._charts = Charts(dict(enumerate(machine.signals)))
        self._declared = scales.declared(machine.signals)
        self._scales = b""  # found anew for each pack, and used until the next
        self._size = self._since = 0  # of the fresh chunks
        self._began, self._packed_size, self._packed_bytes = uptime, 0, 0

    def bytes_per_ms(self, uptime: int) -> float:
        """The rate at which it has filled the file since it began."""
        if not self._packed_size or uptime <= self._began:
            return expected_bytes_per_ms(self._machine)
        each = self._packed_bytes / self._packed_size
        return (self._packed_bytes + each * self._size) / (uptime - self._began)

    def is_due(self, commit: Commit) -> bool:
        """Whether this commit completes a pack."""
        return self._size + commit.size >= PACK_READINGS or len(self.fresh) + 1 >= PACK_COMMITS

    def add(self, commit: Commit, uptime: int) -> Chunk:
        self._since = self._since if self.fresh else uptime
        self.fresh.append(commit.chunk)
        self._size += commit.size
        parts = {}
        if block := commit.block:
            self._scales = self._scales or coding.find_scales(block, self._declared)
            parts[Part.READINGS] = coding.encode_fresh(block, self._scales)
        if commit.ranges is not None:
            parts[Part.RANGES] = encode_table(commit.ranges)
        return _chunk(Kind.FRESH, block, commit.ranges, parts)

    def pack(self, stored: dict[int, bytes], commit: Commit) -> Chunk:
        """One chunk in place of the `stored` fresh ones, with a new commit."""
        readings = {
            at: part for at, body in stored.items() if (part := part_of(body, Part.READINGS))
        }
        expected = filter(None, (part_of(body, Part.RANGES) for body in stored.values()))
        tables = [coding.decode_table(part, RANGES) for part in expected]
        ranges = chunks.joined(
            tables if commit.ranges is None else [*tables, commit.ranges], RANGES
        )
        block, commits = self._joined(readings, commit)
        parts = {Part.RANGES: encode_table(ranges)} if len(ranges) else {}
        if block:
            self._scales = coding.find_scales(block, self._declared)
            parts[Part.READINGS] = coding.encode_packed(block, self._scales)
            parts |= {
                Part.COMMITS: encode_table(np.array(commits, COMMITS)),
                **self._summary(block),
            }
        packed = _chunk(Kind.PACKED, block, ranges if len(ranges) else None, parts)
        self.fresh, self._size = [], 0
        self._packed_size += len(block or ()) + len(ranges)
        self._packed_bytes += len(packed.body) + _SLACK_BYTES
        return packed

    def forget(self, older_than: int) -> None:
        """Leave the fresh chunks as they are for good, if the first is that old."""
        if self._since <= older_than:
            self.fresh, self._size = [], 0

    def _joined(
        self, readings: dict[int, bytes], commit: Commit
    ) -> tuple[Block | None, Sequence[tuple[int, int]]]:
        blocks, commits = [], []
        if readings:
            block, sizes = coding.decode_fresh(self._machine.name, list(readings.values()))
            blocks, commits = [block], list(zip(readings, sizes, strict=True))
        if commit.block:
            blocks.append(commit.block)
            commits.append((commit.chunk, len(commit.block)))
        return Block.join(blocks) if blocks else None, commits

    def _summary(self, block: Block) -> dict[Part, bytes]:
        if (block.times[1:] < block.times[:-1]).any():
            block = block.take(block.times.argsort(kind="stable"))
        rows = self._charts.readings(block).rows(chunks.SUMMARY_MS)
        if len(rows.chart) * _LEAST_IN_A_BUCKET > len(block):
            return {}
        table = chunks.table_of(BUCKETS, [getattr(rows, name) for name in BUCKETS.names or ()])
        parts = {Part.SUMMARY: encode_table(table)}
        if self._charts.counters:
            parts[Part.COUNTERS] = encode_table(np.array(self._charts.counters, chunks.COUNTERS))
        return parts


def _chunk(
    kind: Kind, block: Block | None, ranges: Table | None, parts: dict[Part, bytes]
) -> Chunk:
    times = [block.times] if block else []
    times += [] if ranges is None else [ranges["time"], ranges["time"] + ranges["span"]]
    first, last = min(own.min() for own in times), max(own.max() for own in times)
    return Chunk(kind, int(first), int(last), chunks.body_of(parts))

"""Which chunks of readings go. Those around an alarm outlast the rest, within a bound."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from typing import cast

from offnorm.store.connection import Database
from offnorm.store.database import pragma
from offnorm.store.losses import note_loss
from offnorm.times import HOUR, MINUTE

MOST_DELETED_AT_ONCE = 2000  # chunks, so that a shorter retention never stalls polling
AROUND_MS = 15 * MINUTE
SPARED_SHARE = 0.2  # of the room for readings
MOST_SPARED = 50_000  # chunks, since each start looks through them
MOST_MOMENTS = 20_000  # of a machine
_ROW_BYTES = 80  # that a chunk takes beside its body

_Chunk = tuple[int, int, int, str, int, int]


class Retention:
    """Chunks are passed in order of age. All that are left behind `passed` were spared."""

    def __init__(self) -> None:
        self._moments: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
        self.rewind()

    def keep_around(self, machine: str, time: int) -> None:
        moments = self._moments[machine]
        at = bisect_left(moments, time)
        if moments[at : at + 1].tolist() != [time]:
            moments.insert(at, time)
            del moments[:-MOST_MOMENTS]

    def rewind(self) -> None:
        """Call for another file, or after a transaction has failed."""
        self.passed = self._spared = self._spared_bytes = 0
        self._last_spared: dict[str, int] = {}  # by machine
        self.oldest_uptime: int | None = None  # from which the readings have no hole

    def retire(self, db: Database, least_uptime: int, most_pages: int) -> None:
        room = SPARED_SHARE * most_pages * pragma(db, "page_size")
        for _ in range(MOST_DELETED_AT_ONCE):
            if self._spared and (self._spared_bytes > room or self._spared > MOST_SPARED):
                chunk, size, _, machine, first, last = cast(_Chunk, self._next(db, 0))
                self._count(-1, size)
                after = 0
            elif not (oldest := self._next(db, self.passed)):
                return
            else:
                chunk, size, uptime, machine, first, last = oldest
                used = pragma(db, "page_count") - pragma(db, "freelist_count")
                self.oldest_uptime = uptime - min(last - first, HOUR)  # the clock may have stepped
                if uptime >= least_uptime and used <= most_pages:
                    return
                self.passed = chunk
                if self._is_near_an_alarm(machine, first, last):
                    self._count(1, size)
                    self._last_spared[machine] = chunk
                    continue
                after = self._last_spared.get(machine, 0)
            db.execute("DELETE FROM chunks WHERE id = ?", [chunk])
            if machine:
                note_loss(db, machine, after, chunk, (first, last))

    def _next(self, db: Database, after: int) -> _Chunk | None:
        row: _Chunk | None = db.execute(
            "SELECT chunks.id, length(body), uptime, machine, first, last FROM chunks"
            " LEFT JOIN layouts ON layouts.id = layout WHERE chunks.id > ? ORDER BY 1 LIMIT 1",
            [after],
        ).fetchone()
        return row

    def _is_near_an_alarm(self, machine: str, first: int, last: int) -> bool:
        if not (moments := self._moments.get(machine)):
            return False
        at = bisect_left(moments, first - AROUND_MS)
        return at < len(moments) and moments[at] <= last + AROUND_MS

    def _count(self, chunks: int, size: int) -> None:
        self._spared += chunks
        self._spared_bytes += chunks * (size + _ROW_BYTES)

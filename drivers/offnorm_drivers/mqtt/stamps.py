"""A sensor's own timestamps: reading them, and telling news from repeats and wrong clocks."""

from datetime import UTC, datetime, tzinfo

from offnorm_drivers.mqtt.refusals import Refusal, RefusedError
from offnorm_drivers.mqtt.values import Reading, as_number

MAX_AHEAD_MS = 30_000  # a sensor's clock may lead ours by this much
AGREE_MS = 1500  # clocks this close count as the same, since many stamp whole seconds


def as_time(raw: object, now: int, zone: tzinfo | None = None) -> int | None:
    """Milliseconds since the epoch, from RFC 3339 or an epoch count.

    Text with no offset is in `zone`, or else the gateway's. In the hour that repeats each autumn
    it is the instant nearer to now.
    """
    try:
        if isinstance(raw, str) and ":" in raw:
            written = datetime.fromisoformat(raw.strip().upper())
            zone = written.tzinfo or zone
            both = (written.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
            return min((round(s * 1000) for s in both), key=lambda stamp: abs(stamp - now))
        if isinstance(raw, bool) or (count := as_number(raw)) is None or count < 0:
            return None
        # From 1973 to 5138, the size tells seconds from milli-, micro- and nanoseconds.
        if count < 1e11:
            return round(count * 1000)
        for per_ms in (1, 1000, 1_000_000):
            if count < 1e14 * per_ms:
                return int(count // per_ms)
    except (ValueError, OverflowError, OSError):
        pass
    return None


def is_fresh(stamp: int, now: int, max_age_ms: int) -> bool:
    return now - max_age_ms <= stamp <= now + MAX_AHEAD_MS


def check_fresh(stamp: int, now: int, max_age_ms: int) -> None:
    if stamp < now - max_age_ms:
        why = "which is older than max_age; check that clock and the source's timezone"
        raise RefusedError(Refusal.LATE, f"{_clock_says(stamp)}, {why}")
    if stamp > now + MAX_AHEAD_MS:
        why = "which is in the future; check both clocks and the source's timezone"
        raise RefusedError(Refusal.FUTURE, f"{_clock_says(stamp)}, {why}")


class Timeline:
    """One signal's timestamps. `stored` is the time and value of its latest earlier reading."""

    __slots__ = ("_behind", "_floor", "_latest", "_max_age_ms", "_previous", "_stored")

    def __init__(self, max_age_ms: int, stored: tuple[int, float] | None = None) -> None:
        self._max_age_ms = max_age_ms
        self._stored = stored
        self._floor = stored[0] if stored else -1  # anything older is out of order
        self._latest: tuple[int, Reading | None] = (-1, None)
        self._previous: tuple[int, Reading | None] = (-1, None)
        self._behind: tuple[int, int] | None = None  # the first stamp below the floor, and when

    def admit(
        self, stamp: int, reading: Reading, now: int, in_fresh_batch: bool, is_news: bool
    ) -> None:
        """Raises RefusedError unless this is a fresh reading, or an older one that `is_news`."""
        entry, latest = (stamp, reading), self._latest
        # A fast sensor that stamps whole seconds gives several readings one time.
        if entry == latest or (stamp != latest[0] and entry == self._previous):
            raise RefusedError(Refusal.DUPLICATE)
        if self._stored and self._was_stored(stamp, reading, now, *self._stored):
            self._latest, self._stored = entry, None
            raise RefusedError(Refusal.DUPLICATE)
        # A logger's batch may span more than max_age, going on from where the last one ended.
        if not (is_news or (in_fresh_batch and 0 <= self._floor < stamp <= now)):
            check_fresh(stamp, now, self._max_age_ms)
        # The floor is too far ahead only if our clock has been set back since.
        if stamp < self._floor <= now + MAX_AHEAD_MS and not self._was_set_back(stamp, now):
            raise RefusedError(Refusal.OUT_OF_ORDER)
        # One stamp that is ahead may be a glitch, so it shuts nothing out until the next agrees.
        self._floor = stamp if stamp <= now + AGREE_MS else min(stamp, latest[0])
        self._latest, self._previous = entry, latest
        self._behind = self._stored = None

    @staticmethod
    def _was_stored(stamp: int, reading: Reading, now: int, time: int, value: float) -> bool:
        """A stamp that was ahead has been stored as the time of its arrival."""
        was_ahead = time < stamp <= time + MAX_AHEAD_MS and abs(stamp - now) > AGREE_MS
        return stamp == time or (was_ahead and reading.value == value)

    def _was_set_back(self, stamp: int, now: int) -> bool:
        """Stamps that stay behind but keep pace with ours are live; old messages come at once."""
        first, arrived = self._behind or (stamp, now)
        waited = now - arrived
        if abs(stamp - first - waited) > max(waited / 2, AGREE_MS):
            first, arrived, waited = stamp, now, 0
        self._behind = first, arrived
        return waited >= AGREE_MS and stamp > first


def _clock_says(stamp: int) -> str:
    try:
        return f"the sensor's clock says {datetime.fromtimestamp(stamp // 1000, UTC):%F %T} UTC"
    except (ValueError, OverflowError, OSError):
        return "the sensor's clock is off by millennia"

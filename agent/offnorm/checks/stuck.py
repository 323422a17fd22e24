"""A live signal that repeats one value for far longer than it ever has."""

from collections.abc import Sequence

import numpy as np

from offnorm.alarms.findings import SignalValue
from offnorm.alarms.incidents import Member, News, Rank
from offnorm.checks.anomaly.margins import STRICTNESS
from offnorm.checks.firsts import YOUNG_MS, may_be_the_weekend
from offnorm.checks.words import Figures, as_read
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal, Series
from offnorm.signals.pace import Pace
from offnorm.signals.tracks import Track
from offnorm.times import rough_duration

LEAST_READINGS = 30
FACTOR = 4  # times the longest that the signal has held still
YOUTH = 20  # over the root of the number of changes seen, on top of that
LIVE_CHANGES = 50
THAW_CHANGES = 5
FORGETTING = 0.99  # of the longest stillness, at each review of a signal that is watched


class Stuck(PerSignal):
    last = Column(np.nan)
    still = Column(0)  # readings since the value changed
    still_since = Column(0)
    readings = Column(0)
    changes = Column(0)
    longest = Column(0.0)
    rest = Column(np.nan)  # a value that it was seen to rest at, such as 0 while stopped
    limit = Column(np.inf)
    unusual = Column(np.inf, dtype=np.float32)  # equal readings, long before that limit
    frozen = Column(0)  # for how many readings, while that stands
    frozen_since = Column(0)
    frozen_at = Column(np.nan)
    may_stop = Column(False)  # it is young, and has not rested yet
    thawing = Column(0)

    def __init__(self, tracks: Sequence[Track], pace: Pace) -> None:
        super().__init__(len(tracks))
        self._tracks, self._pace = tracks, pace
        self._watched = np.array([t.signal.detect and not t.feature for t in tracks], np.bool_)
        self._strictness = np.array([STRICTNESS[track.signal.sensitivity] for track in tracks])

    def follow(self, series: Series) -> tuple[Flags, list[News]]:
        """Which values are frozen, and the news."""
        runs, values, signals = series.runs, series.values, series.runs.signals
        before = runs.previous(values, self.last)
        changed, earlier = values != before, self.still.copy()
        still = runs.since(changed, self.still)
        rests, limits = runs.spread(self.rest[signals]), runs.spread(self.limit[signals])
        if self.may_stop.any():
            rests = np.where(self._first_stop(series, still), 0, rests)
        stayed = np.where(changed & (before != rests), runs.previous(still, earlier), 0)
        longest = np.maximum.reduceat(np.where(stayed < limits, stayed, 0), runs.starts)
        self.longest[signals] = np.maximum(self.longest[signals], longest)
        self.readings[signals] += runs.counts
        self.changes[signals] += runs.sums(changed.astype(np.int64))
        frozen, news = (still >= limits) & (values != rests), []
        if frozen.any() or self.frozen.any():
            troubled = np.logical_or.reduceat(frozen, runs.starts) | (self.frozen[signals] > 0)
            for signal in signals[troubled].tolist():
                news += self._follow_one(signal, series, still, frozen)
        began = runs.ends - self.still[signals]
        here = began >= runs.starts
        self.still_since[signals[here]] = series.times[began[here]]
        return frozen, news

    def review(self, ready: Flags, doubt: Floats) -> None:
        rests = np.isnan(self.rest) & ~ready & (self.still >= LEAST_READINGS)
        self.rest[rests] = self.last[rests]
        still = np.where(self.last == self.rest, 0, self.still)
        # Stillness that could not have raised an alarm is normal, even before it ends.
        unjudged = np.isinf(self.limit)
        self.longest[:] = np.where(
            unjudged, np.maximum(self.longest, still), self.longest * FORGETTING
        )
        # A setpoint is not live, however often it was once moved.
        live = (self.changes >= LIVE_CHANGES) & (10 * self.longest <= self.readings)
        caution = (1 + YOUTH / np.sqrt(np.maximum(self.changes, 1))) * doubt * self._strictness
        wanted = np.ceil(np.maximum(LEAST_READINGS, FACTOR * self.longest) * caution)
        wanted[~(live & ready & self._watched)] = np.inf
        self.limit[:] = np.where(self.frozen > 0, self.limit, wanted)
        self.unusual[:] = np.where(np.isinf(wanted), np.inf, np.maximum(self.longest + 1, 3))
        self.may_stop[:] = np.isnan(self.rest) & np.isfinite(wanted) & (self._pace.age <= YOUNG_MS)

    def _first_stop(self, series: Series, still: Ints) -> Flags:
        """Signals that hold 0 together have stopped. Gives their readings from then on."""
        runs = series.runs
        idle = runs.spread(self.may_stop[runs.signals]) & (series.values == 0)
        times = np.sort(series.times[(idle := idle & (still >= LEAST_READINGS))])
        idle &= times.searchsorted(series.times, "right") - times.searchsorted(series.times) > 1
        firsts = np.minimum.reduceat(np.where(idle, np.arange(len(idle)), len(idle)), runs.starts)
        self.rest[runs.signals[firsts < len(idle)]] = 0
        return np.arange(len(idle)) >= runs.spread(firsts)

    def release(self, signals: Ints) -> None:
        self.frozen[signals] = 0

    def _follow_one(self, signal: int, series: Series, still: Ints, frozen: Flags) -> list[News]:
        part, news = series.runs.part(signal), []
        track, period = self._tracks[signal], float(self._pace.period[signal])
        edges = (still[part] == 1) | np.diff(frozen[part], prepend=False)
        edges[-1] = True
        for at in (part.start + np.flatnonzero(edges)).tolist():
            place, value = int(series.places[at]), float(series.values[at])
            if frozen[at] and not self.frozen[signal]:
                first = at - int(still[at]) + 1
                since = int(
                    series.times[first] if first >= part.start else self.still_since[signal]
                )
                self.frozen_since[signal], self.frozen_at[signal] = since, value
                now, is_cycle = int(series.times[at]), self._is_cycle(track)
                member = _explain(track, value, int(still[at]), since, now, is_cycle)
                news.append(News(place, "stuck", track.name, period, member, sudden=True))
            if frozen[at]:
                self.frozen[signal], self.thawing[signal] = still[at], 0
            elif self.frozen[signal] and still[at] == 1:
                self.thawing[signal] += 1
                if self.thawing[signal] >= THAW_CHANGES:
                    since, now = int(self.frozen_since[signal]), int(series.times[at])
                    if self.may_stop[signal] and not self.frozen_at[signal]:
                        self.rest[signal] = 0
                    elif may_be_the_weekend(int(self.readings[signal] * period), since, now):
                        self.longest[signal] = max(self.longest[signal], (now - since) / period)
                    elif self.frozen[signal] < FACTOR * self.limit[signal]:  # it may only pause
                        self.longest[signal] = max(self.longest[signal], self.frozen[signal] / 2)
                        self.limit[signal] = max(self.limit[signal], 2 * self.frozen[signal])
                    self.frozen[signal] = 0
                    news.append(
                        News(place, "stuck", track.name, period, value=as_read(track, value))
                    )
        return news

    def _is_cycle(self, track: Track) -> bool:
        return any(one.feature == "length" and one.signal == track.signal for one in self._tracks)


def _explain(
    track: Track, value: float, readings: int, since: int, now: int, is_cycle: bool
) -> Member:
    lasted, advice = rough_duration(max(now - since, 0)), None
    figure = Figures(track, value, digits=7)(value)  # all that a 32-bit float has
    summary = f"{track.subject} has stayed at exactly {figure} for over {lasted}."
    if halted := is_cycle and not (track.is_rate and value):
        summary = f"No cycle of {track.subject} has come for over {lasted}."
        advice = "Check whether the machine is jammed, or has stopped without `running` saying so."
    elif track.is_rate and value == 0:
        summary = f"{track.subject} has stopped counting, for over {lasted}."
        advice = "Check whether the machine is running, and then the counter."
    return Member(
        kind="stuck",
        signal=SignalValue(track.signal.name, as_read(track, value), None, track.units),
        since=min(since, now),
        summary=summary,
        reason=f"{track.subject}: {readings} readings in a row are the same, which is several "
        "times longer than it has held still before.",
        trace=[as_read(track, value)] * 2,
        measured=as_read(track, value),
        advice=advice,
        rank=Rank.HALT if halted else Rank.SIGNAL,
    )

"""Learning each view's range, and the margin by which a reading must pass it."""

import math

import numpy as np

from offnorm.config.settings import Machine
from offnorm.detect.state import HALVES, SEGMENT, Flags, Floats, Ints, Records
from offnorm.detect.tuning import BRIEF, DAILY, STRICTNESS, SUDDEN, Tuning, View
from offnorm.times import MINUTE

LONGEST_SEGMENT = 256  # readings; an old baseline on a fast signal is updated less often
LONGEST_SEGMENT_MS = 5 * MINUTE
BLOCK_READINGS = 500  # a block holds a day, and at least this many
LEAST_SAMPLES = 32  # before a view is judged
LEAST_DAILY_AGE = 5  # half-days: one day to fill the profile, and one to see how well it fits

WEEKLY_DELAY = 3  # half-days: too late for a fault that returns tomorrow, in time for a weekend

MOST_YOUTH = 50.0  # divided by the age: however smooth, a signal seen for weeks is known
SWEEPS, SWEPT_SMOOTHNESS = 4, 0.625
MOST_GLITCH = 12.0
GLITCH_FREE_MS = 5 * MINUTE  # a machine with one reading in this time is taken at its word
BURST_GROWTH = 2.0  # widths that a range may gain from one episode
# The least margins
COUNTS = 1.25  # of the smallest change seen, so that one count is never enough
CONSTANT_MARGIN = 0.05  # of the value, for a signal that has never changed
COUNTER_MARGIN = 0.01  # of the rate: a large count has few digits left for its differences
# A mean resolves less than a count.
FINENESS = np.array([0.5 if view in (View.MEAN, View.DAILY_MEAN) else 1 for view in View])
MEDIANS = [view for view in View if view != View.SLOW_LEVEL]

STUCK_READINGS = 30
STUCK_FACTOR = 4  # times the longest that the signal has held still
LIVE_CHANGES = 50


class Baselines:
    def __init__(self, machine: Machine, tuning: Tuning) -> None:
        signals = machine.signals
        self._tuning = tuning
        self._size = max(1, sum(signal.detect for signal in signals))
        crowd = 1 + tuning.crowd * math.log(self._size)
        self._margins = crowd * np.array([tuning.margins[view] for view in View])
        self.strictness = np.array([STRICTNESS[signal.sensitivity] for signal in signals])
        self._least_margin = np.array([COUNTER_MARGIN if s.counter else 1e-12 for s in signals])

    def close_segment(self, records: Records, signals: Ints, in_episode: Flags) -> None:
        """Learn the segment before the one now ending. The delay keeps a ramp from being learned
        as it climbs, and the start of a fault from being learned before it is confirmed."""
        normal, learning = ~in_episode, ~records["watching"]
        _measure(records, normal)
        fresh, waiting = records["open"], records["waiting"]
        held = in_episode[:, None, None]
        episode = np.maximum(records["episode"], np.maximum(fresh, waiting))
        records["episode"] = np.where(held, episode, -np.inf)
        waiting[learning] = np.maximum(waiting, fresh)[learning]
        newest = records["blocks"][:, 0]
        newest[:] = np.where(held, newest, np.maximum(newest, waiting))
        records["waiting"] = np.where(held, -np.inf, fresh)
        records["open"] = -np.inf

        finest = np.where(learning, records["open_resolution"], records["waiting_resolution"])
        records["resolution"] = np.minimum(records["resolution"], np.where(normal, finest, np.inf))
        records["waiting_resolution"] = np.where(normal, records["open_resolution"], np.inf)
        records["open_resolution"] = np.inf

        records["block_readings"] += records["segment_readings"] * normal
        records["segment_readings"] = 0
        _age_blocks(records, normal)
        longest = np.minimum(records["readings"] / 512, LONGEST_SEGMENT_MS / records["period"])
        records["segment_length"] = (longest * normal).clip(SEGMENT, LONGEST_SEGMENT)
        caution = 1 + self._tuning.youth * _youth(records, self._tuning.smoothness)
        self._set_margins(records, signals, normal, caution)
        _set_stuck_limits(records, caution[:, View.READING] * self.strictness[signals])

    def end_episode(self, record: Records, *, burst: bool, weekly: bool) -> None:
        """Decide how much of one signal's finished episode is normal from now on.

        A fault is forgotten, so that it alarms when it returns. Spikes and short bursts are part of
        life for many signals: a spike is learned at once, and a burst when it comes a second time.
        """
        episode = np.maximum(record["episode"], np.maximum(record["open"], record["waiting"]))[0]
        usual, bursts = record["usual"][0], record["bursts"][0]
        learned = np.minimum(episode, bursts) if burst else np.full_like(episode, -np.inf)
        learned[:, BRIEF] = episode[:, BRIEF]
        resolution = np.nan_to_num(record["resolution"][0], posinf=0)
        learned = np.minimum(learned, usual + BURST_GROWTH * np.maximum(_width(usual), resolution))
        if not self._tuning.forget_faults:
            learned = episode
        newest = record["blocks"][0, 0]
        np.maximum(newest, learned, out=newest)
        if burst:
            np.maximum(bursts, episode, out=bursts)
        if weekly:
            record["weekly"] = np.maximum(record["weekly"], episode)
            record["weekly_due"] = record["weekly_due"][0] or record["age"] + WEEKLY_DELAY
        record["open"] = record["waiting"] = -np.inf
        record["open_resolution"] = record["waiting_resolution"] = np.inf

    def _set_margins(self, records: Records, signals: Ints, normal: Flags, caution: Floats) -> None:
        usual = records["blocks"].max(axis=1)
        usual[:, :, SUDDEN] = usual[:, :, SUDDEN].max(axis=1, keepdims=True)  # steps get undone
        reach, width = np.maximum(usual, records["episode"]), _width(usual)
        # Glitches come with the number of readings, and faults do not.
        rate = self._size * GLITCH_FREE_MS / records["period"]
        glitches = np.sqrt(rate).clip(1, MOST_GLITCH)[:, None]

        share = self._shares(records, width, caution, glitches) * self.strictness[signals, None]
        margin = share * np.maximum(_width(reach), self._least_widths(records, width, glitches))
        size = np.abs(np.nan_to_num(usual[:, 0, View.LEVEL], neginf=0))
        constant = np.isinf(records["resolution"])
        finest = np.where(constant, CONSTANT_MARGIN * size, COUNTS * records["resolution"])
        finest = np.maximum(finest, self._least_margin[signals] * size + 1e-300)
        margin = np.maximum(margin, finest[:, None] * FINENESS)

        margin[(records["samples"] < LEAST_SAMPLES) | np.isinf(usual[:, 0])] = np.inf
        margin[records["age"] < LEAST_DAILY_AGE, DAILY] = np.inf
        margin[constant, BRIEF] = margin[:, self._tuning.ignored] = np.inf
        records["usual"][normal], records["usual_margin"][normal] = usual[normal], margin[normal]
        # Until a weekend has been seen, this view may hold an alarm but not raise one.
        margin[records["age"] <= HALVES, View.DAILY_LEVEL] = np.inf
        records["reach"], records["margin"] = np.where(np.isinf(reach), np.nan, reach), margin

    def _shares(self, records: Records, width: Floats, caution: Floats, glitches: Floats) -> Floats:
        """Each view's margin, as a share of its range."""
        tuning = self._tuning
        days = records["blocks"][:, 1:].sum(axis=2)
        full = (days >= 0).sum(axis=1)
        typical = np.maximum(days, 0).sum(axis=1) / np.maximum(full, 1)
        unfilled = np.where(full > 1, 1 - _ratio(typical, width), 0.5)
        share: Floats = self._margins * caution * (1 + tuning.unevenness * unfilled)

        # A signal that has been over its whole range several times has shown how fast it moves.
        swept = records["travel"] >= SWEEPS * width[:, View.LEVEL]
        youth = _youth(records, SWEPT_SMOOTHNESS * tuning.smoothness)
        uneven = 1 + tuning.unevenness * unfilled * (full > 1)
        eased = self._margins * (1 + tuning.youth * youth) * uneven
        share[swept, View.STEP] = eased[swept, View.STEP]

        samples = np.maximum(records["samples"][:, BRIEF], 1)
        share[:, BRIEF] = self._margins[BRIEF] * (1 + tuning.youth * 100 / samples)
        share[:, BRIEF] += tuning.glitch * (glitches - 1) * caution[:, BRIEF]
        return share

    def _least_widths(self, records: Records, width: Floats, glitches: Floats) -> Floats:
        """Medians hide spikes and flicker, and so can make a range too narrow to measure by."""
        spikes = _ratio(width[:, View.READING], width[:, View.LEVEL])[:, None]
        least: Floats = width * np.minimum(spikes, self._tuning.spikiness / glitches)
        least[:, MEDIANS] = np.maximum(least[:, MEDIANS], noise(records)[:, None])
        least[:, BRIEF] = np.nan_to_num(records["resolution"], posinf=0)[:, None]
        return least


def _ratio(part: Floats, whole: Floats) -> Floats:
    ratio: Floats = np.divide(part, whole, out=np.ones_like(whole), where=whole > 0)
    return ratio


def _youth(records: Records, smoothness: float) -> Floats:
    """How little stands behind each view's range: 1 after 100 independent readings.

    A smooth signal repeats itself, so its readings say less about where it may wander.
    """
    freshness = np.maximum(records["freshness_sum"] / np.maximum(records["segments"], 1), 0.05)
    youth: Floats = (
        np.sqrt(100 / np.maximum(records["samples"], 1)) / freshness[:, None] ** smoothness
    )
    return youth.clip(max=MOST_YOUTH / np.maximum(records["age"], 1)[:, None])


def _set_stuck_limits(records: Records, caution: Floats) -> None:
    longest, limit = records["longest_still"], records["stuck_after"]
    latest, rest = records["values"][:, -1], records["rest"]
    rests = np.isnan(rest) & ~records["watching"] & (records["still"] >= STUCK_READINGS)
    rest[rests] = latest[rests]
    still = np.where(latest == rest, 0, records["still"])
    # Stillness that could not have raised an alarm is normal, even before it ends.
    unjudged = np.isinf(limit) | ~records["watching"]
    longest[unjudged] = np.maximum(longest, still)[unjudged]
    # A setpoint is not live, however often it was once moved.
    live = (records["changes"] >= LIVE_CHANGES) & (10 * longest <= records["readings"])
    wanted = np.ceil(np.maximum(STUCK_READINGS, STUCK_FACTOR * longest) * caution)
    limit[:] = np.where((still >= limit) & ~unjudged, limit, np.where(live, wanted, np.inf))


def _width(ranges: Floats) -> Floats:
    width: Floats = np.maximum(ranges[..., 0, :] + ranges[..., 1, :], 0)
    return width


def _measure(records: Records, normal: Flags) -> None:
    """Take the period, the noise, the freshness and the travel from the latest readings."""
    intervals = np.sort(np.abs(records["intervals"]), axis=1)[:, :-2]  # less a gap or two
    records["period"] = np.maximum(intervals.mean(axis=1, dtype=np.float64), 1)
    moves = np.sort(np.abs(np.diff(records["values"][:, -SEGMENT - 1 :])), axis=1)
    move = moves.mean(axis=1)
    error = np.abs(records["errors"][:, -SEGMENT:]).mean(axis=1, dtype=np.float64)
    known = normal & ~np.isnan(error)
    # 1 where each reading is news, and near 0 where the last reading predicts far better than WTM.
    freshness = np.divide(move, error, out=np.ones_like(move), where=error > move)
    so_far = noise(records)
    large = np.minimum(moves[:, -5], np.where(so_far > 0, 8 * so_far, np.inf))
    records["segments"] += known
    travel = np.abs(records["levels"][:, -1] - records["levels"][:, -SEGMENT - 1])
    records["travel"] += np.where(known & ~np.isnan(travel), travel, 0)
    records["freshness_sum"] += np.where(known, freshness, 0)
    records["noise_sum"] += np.where(known, large, 0)


def noise(records: Records) -> Floats:
    """The usual fifth largest of 32 moves: two deviations of normal noise, or one count of flicker.

    It leaves out two glitches, and a worse run of them is cut down to size.
    """
    mean: Floats = records["noise_sum"] / np.maximum(records["segments"], 1)
    return mean


def _age_blocks(records: Records, normal: Flags) -> None:
    blocks, age = records["blocks"], records["age"]
    full = (age - records["block_began"] >= 2) & (records["block_readings"] >= BLOCK_READINGS)
    if (full := full & normal).any():
        blocks[full, 1:] = blocks[full, :-1]
        blocks[full, 0] = -np.inf
        records["block_began"][full] = age[full]
        records["block_readings"][full] = 0
        records["longest_still"][full] *= 1 - 0.5 / HALVES
    if (due := normal & (records["weekly_due"] > 0) & (age >= records["weekly_due"])).any():
        blocks[due, 0] = np.maximum(blocks[due, 0], records["weekly"][due])
        records["weekly"][due] = -np.inf
        records["weekly_due"][due] = 0

"""Weighing the evidence, reading by reading, for the few signals that have any."""

import math

import numpy as np
from msgspec import Struct, field

from offnorm.alarms.findings import Finding
from offnorm.config.settings import Machine, Signal
from offnorm.detect import explain
from offnorm.detect.incidents import GATHER, Incidents, Moment
from offnorm.detect.state import HALVES, MEAN, MEDIAN, SLOW, TREE, Flags, Floats, Records
from offnorm.detect.tuning import ABRUPT, HOLDING, LASTING, Tuning, View
from offnorm.detect.views import LONGEST_SPAN, Table
from offnorm.methods.exact import cornered
from offnorm.times import DAY, HOUR

NOTICE = 0.25  # weaker evidence is not put to the tree
CLEAR_MARGIN = 0.5  # of the margin, within which a view is back to normal
CALM_READINGS = 40
BURST_READINGS = 12  # an episode that is out for fewer is a burst
AGREE_READINGS = 6
THAW_CHANGES = 5
LONGEST_STEP_HOLD = DAY  # for a step that no other view can see
FIRST_WEEK = HALVES + 2  # half-days, of which the first and last may be scraps
WEEKLY_LENGTH = 4 * HOUR  # the least that may be a weekend


class Episode(Struct):
    """One signal's time out of the normal."""

    clock: int
    age: int
    before: float  # what WTM expected
    step: float = 0  # from there, until it is undone
    left_range: bool = False
    readings: int = 0
    readings_out: int = 0
    calm: int = 0
    ended: int | None = None  # it is kept until its range has been dealt with

    @property
    def may_be_weekly(self) -> bool:
        """In the first week, a long episode that ends by itself may be the weekend."""
        return self.age <= FIRST_WEEK and (self.ended or 0) - self.clock >= WEEKLY_LENGTH


class Freeze(Struct):
    clock: int
    length: int
    changes: int = 0


class Conditions(Struct):
    """By signal name."""

    episodes: dict[str, Episode] = {}
    freezes: dict[str, Freeze] = {}
    suspects: dict[str, float] = {}  # the clock until which each can agree with another
    incidents: Incidents = field(default_factory=Incidents)


class Confirmation:
    """One table's decisions."""

    def __init__(
        self,
        machine: Machine,
        tuning: Tuning,
        conditions: Conditions,
        table: Table,
        records: Records,
    ) -> None:
        self._machine, self._tuning, self._conditions = machine, tuning, conditions
        self._table, self._records = table, records
        self.findings: list[Finding] = []
        self.candidates: Flags = np.zeros_like(table.filled)
        self.normal: Flags = table.filled & ~table.frozen

    def run(self, troubled: Flags) -> None:
        """`troubled` marks the columns that have an episode or a freeze already."""
        table, records, conditions = self._table, self._records, self._conditions
        noticed = table.extremes - records["reach"] >= NOTICE * records["margin"][:, None]
        wanted = troubled | noticed.any(axis=(1, 2)) | table.frozen.any(axis=0)
        columns = np.flatnonzero(wanted & records["watching"])
        if not len(columns):
            return
        views = table.views[:, :, columns]
        scores = _excess(views, records["reach"][columns], records["margin"][columns])
        beyond = _excess(views, records["usual"][columns], records["usual_margin"][columns])
        away = beyond > CLEAR_MARGIN
        rows, chosen = np.nonzero(table.watched[:, columns])
        order = table.places[rows, columns[chosen]].argsort()
        rows, chosen = rows[order], chosen[order]
        places = table.places[rows, columns[chosen]]
        signals = [self._machine.signals[position] for position in table.signals[columns]]
        periods = records["period"][columns].tolist()
        per_reading = (
            scores.max(axis=0),
            scores[LASTING].max(axis=0),
            scores[ABRUPT].max(axis=0),
            beyond[HOLDING].max(axis=0) > CLEAR_MARGIN,
            away[View.LEVEL] | away[View.ROUGHNESS],
            table.frozen[:, columns],
        )
        for row, index, time, clock, score, lasting, abrupt, outside, out, frozen in zip(
            rows.tolist(),
            chosen.tolist(),
            table.readings.times[places].tolist(),
            table.readings.clocks[places].tolist(),
            *(measure[rows, chosen].tolist() for measure in per_reading),
            strict=True,
        ):
            signal = signals[index]
            episode = conditions.episodes.get(signal.name)
            if episode and episode.ended is not None:
                episode = None
            freezing = frozen or signal.name in conditions.freezes
            if not (episode or freezing or score >= NOTICE):
                continue
            cell, now = (row, int(columns[index])), Moment(time, clock, periods[index])
            if freezing:
                self._follow_freeze(signal, cell, now, episode)
            if episode:
                score = lasting
            agreed = abrupt >= self._tuning.agreement and self._agree(signal.name, now)
            if score >= (1 if episode else NOTICE):
                evidence = scores[:, row, index], away[:, row, index]
                self._weigh(signal, cell, now, episode, *evidence, agreed=agreed)
            if episode:
                self._follow(signal, cell, now, episode, outside=outside or score >= 1, out=out)
            if episode or freezing:
                self.findings += conditions.incidents.announce(time, clock)

    def _agree(self, name: str, now: Moment) -> bool:
        suspects = self._conditions.suspects
        for lapsed in [other for other, until in suspects.items() if until < now.clock]:
            del suspects[lapsed]
        suspects[name] = now.clock + AGREE_READINGS * now.period
        return len(suspects) > 1

    def _weigh(
        self,
        signal: Signal,
        cell: tuple[int, int],
        now: Moment,
        episode: Episode | None,
        scores: Floats,
        away: Flags,
        *,
        agreed: bool,
    ) -> None:
        conditions, record = self._conditions, self._records[cell[1]]
        if episode and conditions.incidents.prolong("anomaly", now):
            return
        if episode:
            scores = scores[LASTING]
        self.candidates[cell] = candidate = self._tuning.tree and self._is_cornered(cell)
        weight = 1 if candidate else self._tuning.uncornered
        if scores.max() * weight < 1 and not (agreed and candidate):
            return
        if not episode:
            before = explain.before_onset(self._table, *cell)
            episode = Episode(now.clock, int(record["age"]), before)
            self._follow_step(cell, now, episode)
            if earlier := conditions.episodes.get(signal.name):
                episode.readings_out = earlier.readings_out
            conditions.episodes[signal.name] = episode
            self.normal[cell] = False
        member = explain.anomaly(
            signal, self._table, cell, record, scores, cornered=candidate, agreed=agreed
        )
        sudden = bool(away[ABRUPT].any()) or scores.argmax() == View.READING
        self.findings += conditions.incidents.add("anomaly", member, now, sudden=sudden)

    def _is_cornered(self, cell: tuple[int, int]) -> bool:
        """Whether UVMGTree flags a large error among the readings that the views now rest on."""
        errors = np.abs(self._table.until(self._table.errors, *cell, TREE))
        known = errors[~np.isnan(errors)]
        recent = np.count_nonzero(~np.isnan(errors[-MEAN:]))
        if not recent:
            return False
        flagged = cornered(known, resolution=1e-6 * float(known.max())) & (known > known.mean())
        return bool(flagged[-recent:].any())

    def _follow(
        self,
        signal: Signal,
        cell: tuple[int, int],
        now: Moment,
        episode: Episode,
        *,
        outside: bool,
        out: bool,
    ) -> None:
        """Count towards the end of an episode. A view that is unknown is not back to normal."""
        table = self._table
        self.normal[cell] = False
        episode.readings += 1
        episode.left_range |= out
        if episode.step or episode.readings <= MEDIAN:
            self._follow_step(cell, now, episode)
        stepped = episode.step != 0
        episode.readings_out += out or stepped
        if outside or stepped:
            episode.calm = 0
        elif table.unbroken[cell] >= MEDIAN:
            episode.calm += 1
        if episode.calm >= CALM_READINGS and table.unbroken[cell] >= LONGEST_SPAN:
            episode.ended = now.clock
            value = float(table.views[View.READING][cell])
            self.findings += self._conditions.incidents.release(
                "anomaly", signal.name, value, now.time
            )

    def _follow_step(self, cell: tuple[int, int], now: Moment, episode: Episode) -> None:
        """The forecast soon follows a step, which stands all the same until it is half undone."""
        views, record = self._table.views, self._records[cell[1]]
        offset = float(views[View.LEVEL][cell]) - episode.before
        change = float(views[View.STEP][cell])
        if episode.readings <= MEDIAN and abs(offset) > abs(episode.step):
            usual = record["usual"][0, View.STEP] + CLEAR_MARGIN * record["usual_margin"][View.STEP]
            if abs(change) > usual:
                episode.step = offset
        half, direction = abs(episode.step) / 2, math.copysign(1, episode.step)
        # Within the usual range, the day's load may carry the level back while the fault stands.
        # A step back that came during a stop or a gap shows only in the level.
        may_return = episode.left_range or min(episode.readings, self._table.unbroken[cell]) <= SLOW
        undone = change * direction <= -half or (may_return and offset * direction <= half)
        if undone or now.clock - episode.clock > LONGEST_STEP_HOLD:
            episode.step = 0

    def _follow_freeze(
        self, signal: Signal, cell: tuple[int, int], now: Moment, episode: Episode | None
    ) -> None:
        table, conditions, record = self._table, self._conditions, self._records[cell[1]]
        still = int(table.still[cell])
        if not (freeze := conditions.freezes.get(signal.name)):
            began = now.clock - round(still * now.period)
            freeze = conditions.freezes[signal.name] = Freeze(began, still)
            # A jump to a fixed value is one fault, and has been raised.
            if not episode or not -SLOW <= (began - episode.clock) / now.period <= GATHER:
                member = explain.stuck(signal, table, cell, record)
                together = any(
                    abs(other.clock - began) <= GATHER * now.period and other is not freeze
                    for other in conditions.freezes.values()
                )
                self.findings += conditions.incidents.add("stuck", member, now, sudden=not together)
        if table.frozen[cell]:
            freeze.length, freeze.changes = max(freeze.length, still), 0
        freeze.changes += still == 1
        if freeze.changes >= THAW_CHANGES:
            del conditions.freezes[signal.name]
            if record["age"] <= FIRST_WEEK and now.clock - freeze.clock >= WEEKLY_LENGTH:
                record["longest_still"] = max(record["longest_still"], freeze.length)
            value = float(table.until(table.values, *cell, 1)[0])
            self.findings += conditions.incidents.release("stuck", signal.name, value, now.time)


def _excess(views: Floats, ranges: Floats, margins: Floats) -> Floats:
    """How many margins each view lies outside its range; 0 where that is unknown."""
    high, low = ranges[:, 0].T[:, None], -ranges[:, 1].T[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        excess = np.maximum(views - high, low - views) / margins.T[:, None]
    return np.fmin(np.fmax(excess, 0), 1e6)

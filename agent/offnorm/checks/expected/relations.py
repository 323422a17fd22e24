"""Each signal as expected from the machine's conditions or, with none, from its other signals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from offnorm.checks.expected.lags import LAGS_MS, SHAPES, moved
from offnorm.checks.expected.model import GAIN, LEAST_SAMPLES, Model, Roles
from offnorm.checks.expected.residuals import Residuals
from offnorm.checks.expected.samples import FIRST_WEEK_MS, Samples, Sampling
from offnorm.checks.expected.suggestion import likely_conditions
from offnorm.checks.expected.transit import Transit
from offnorm.checks.expected.trust import Trust, are_unsure
from offnorm.config.settings import Machine
from offnorm.signals.arrays import Column, Flags, Floats, Ints, PerSignal, among, share_of
from offnorm.signals.frame import Frame
from offnorm.signals.pace import GAP
from offnorm.signals.rows import Aligner, Readings, Rows
from offnorm.signals.tracks import Track
from offnorm.times import SECOND

ROW_MS = 15 * SECOND  # unless readings are slower, or learning has too few such rows
ROWS_LEARNED = 256
MAIN = 8  # signals that have lags, where no conditions are declared
FIRST_FIT = 0.2, 0.4  # of the learning period: without conditions, and with them
LEAST_UNDECLARED = 128  # samples
LEAST_SPREAD = 1e-3  # of a signal's swing: even a copy of another is not held tighter
CAUTION = 4  # times the doubt of a new load more, fading over a week
STRANGE = 0.5  # deviations of an input from any sample
SHIFTED = 1  # spreads
AT_WORK = 0.05  # of a half-day
IDLE_WEIGHT = 1 / 32  # of an error, as most wear shows only under load
CALM = 3  # spreads
UPPER_QUARTILE = 1.15  # of the size of normal noise, in deviations


@dataclass(frozen=True, slots=True)
class Related:
    """By row and signal, in the signals' units, starting with the row before."""

    rows: Rows
    inputs: Floats
    expected: Floats  # NaN where it is unknown
    spread: Floats
    novel_at: Ints  # the latest moment at a load that had not been sampled
    residuals: Residuals | None


class Relations(PerSignal):
    held = Column(np.nan)  # each signal's latest value, and when it came
    held_at = Column(0)
    expected = Column(np.nan)  # for the latest row
    spread = Column(np.nan)
    unfamiliar = Column(False)
    resolution = Column(0.0)
    counts = Column(0.0)  # the same in the frame, at the latest fit
    zero = Column(0.0)  # up to this, a reading is as good as 0
    drifting = Column(False)
    shifted = Column(0.0)  # over the last week, as the drift check finds it
    patience = Column(np.inf)
    errors = Column(0.0, 4)  # for drift: their weighted sum, weight, number, and number at work

    def __init__(self, machine: Machine, tracks: Sequence[Track], frame: Frame) -> None:
        super().__init__(len(tracks))
        self._names, self._frame = [track.name for track in tracks], frame
        self._learn_ms, self._conditions = machine.detection.learn_ms, machine.detection.conditions
        self._running = [running.signal] if (running := machine.detection.running) else []
        self.declared = bool(self._conditions)
        self.roles = _roles(machine, tracks)
        self.main, self._shapes = self.roles.main, SHAPES if self.declared else 1
        self.aligner, self._transit = Aligner(len(tracks)), Transit(len(tracks), self._learn_ms)
        self.trust = Trust(len(tracks))
        self.samples = Samples(len(tracks), len(self.main) * self._shapes, self._learn_ms)
        self.samples.state.conditions = self._conditions
        self.model = None
        # By an operator: below and above what is expected, each in units and as a share of it.
        self.accepted, self.changed = np.zeros((len(tracks), 2, 2)), np.zeros(len(tracks), np.bool_)

    def tables(self) -> Iterator[tuple[str, PerSignal]]:
        yield "state", self
        yield "row", self.aligner
        yield "trust", self.trust
        yield "transit", self._transit
        yield "samples", self.samples.values

    def lagged(self) -> list[tuple[int, int]]:
        """The signal and shape behind each row of the lags."""
        return [(int(signal), shape) for signal in self.main for shape in range(self._shapes)]

    def resume(self, state: Sampling) -> None:
        """The model is not saved, since the same samples give the same one."""
        if state.conditions == self._conditions:
            self.samples.state = state
            if state.explains:
                vars(self).pop("model", None)

    @cached_property
    def model(self) -> Model | None:
        """Fitted when it is first needed, so that limits do not wait for it at a start."""
        return self._fit()

    def reopen(self) -> None:
        """Sample for a new signal too. The model stays as it is until the next commit."""
        self.model = self.model
        self.samples.reopen()

    def follow(self, readings: Readings, with_open_row: bool) -> Related | None:
        state = self.samples.state
        if not (state.span and len(self.main)):
            self.held[readings.signals] = readings.values
            self.held_at[readings.signals] = readings.moments
            return None
        rows = self.aligner.add(readings, state.span)
        closed = len(rows.places)
        if not (count := closed + with_open_row):
            return None
        means, moments = rows.means[:count], rows.moments[:count]
        earlier, (held, ages) = self.held, self._hold(means, moments, closed)
        inputs = np.where(ages > self.patience + state.span, np.nan, held)
        waits = np.abs(np.diff(moments, prepend=state.moment or moments[0]))
        framed, main = self._frame.inside(inputs), self.main
        tamed = self.trust.tamed(main, self._frame.inside(held)[:, main], rows.running[:count])
        lags = self._lags(tamed, (np.abs(held) <= self.zero)[:, main], waits, closed)
        doubts = self.trust.follow(main, tamed + 0 * framed[:, main], waits, state.span, closed)

        expected = spread = np.full(means.shape, np.nan)
        novel: Flags = np.zeros(count, np.bool_)
        harmless = new_code = novel
        familiar = np.ones(means.shape, np.bool_)
        if model := self.model:
            youth = max(1 - state.committed[0] / FIRST_WEEK_MS, 0)
            found = model.expect(framed, self._shaped(lags), 1 + CAUTION * youth)
            # Not in the first week, whose records must come to show how a young fit errs.
            far = np.where(np.isnan(tamed) | (youth > 0), 0, found.novelty[:, main])
            lately = self.trust.follow_novelty(main, far, waits, closed)
            spread = found.spreads + model.lag_widening(doubts + lately)
            at_work = np.where(rows.running[:count, None], found.values, np.nan)
            least = self._transit.follow(model, framed, at_work, waits, closed)
            least = np.maximum(least, LEAST_SPREAD * model.swings)
            spread = np.maximum(spread, least) * self._frame.unit
            spread, familiar = np.maximum(spread, self.resolution / 2), found.familiar
            expected, novelty = (
                self._frame.outside(found.values),
                found.novelty[:, self.roles.inputs],
            )
            new_code = found.novelty[:, model.labels].sum(axis=1) > STRANGE
            # A new load moves several signals, and wear may move one.
            novel, strange = ((novelty > far).sum(1) > (not self.declared) for far in (0, STRANGE))
            harmless = strange | ~(np.abs(means - expected) > CALM * spread).any(axis=1)
        before = np.vstack([self.expected, expected]), np.vstack([self.spread, spread])
        novel_at = np.maximum.accumulate(np.append(state.novel_at, moments * novel))
        tables = np.vstack([earlier, inputs]), *before, novel_at
        if not closed:
            return Related(rows, *tables, residuals=None)

        state.moment, last = int(moments[closed - 1]), closed - 1
        self.expected[:], self.spread[:] = expected[last], spread[last]
        self.unfamiliar[:], state.novel_at = ~familiar[last], int(novel_at[closed])
        residuals = None
        if len(own := np.flatnonzero(rows.running[:closed])):
            credit = np.minimum(waits[own], GAP * state.span)
            stale = self.trust.stale(ages[:closed], state.span) & self.roles.inputs
            unsure = (are_unsure(doubts) & ~np.isnan(inputs[:, self.main]))[:closed].any(axis=1)
            unsure |= self.trust.all_stale(self.roles.inputs, stale, state.span) & self.declared
            sure = ~unsure[own]
            # New loads go on being sampled, and the fit would learn any wear along with them.
            healthy = framed[own] - self.shifted / self._frame.unit
            healthy[:, self.changed | self.drifting & (self.shifted == 0)] = np.nan
            if self.changed.any() and self.samples.fewest(self.changed) < 3 * LEAST_SAMPLES:
                sure &= novel[own]  # or they would thin out the only ones of its old behaviour
            # Nothing foretells a new recipe, so its alarm must never keep it from being learned.
            harmless = harmless[own] & (state.age + credit.cumsum() < FIRST_WEEK_MS) | new_code[own]
            self.samples.offer(healthy, lags[own], credit, novel[own], harmless, sure)
            if self.model:
                actual = np.where(rows.running[:closed, None], means[:closed], np.nan)
                if len(at := np.flatnonzero(stale.any(axis=1))):
                    early = self.trust.outpacing(ages[at], stale[at])
                    actual[at] = np.where(early & self.model.rest_on(stale[at]), np.nan, actual[at])
                middle, spread = expected[:closed], spread[:closed]
                band = self.band(middle)
                residuals = Residuals.of(
                    actual, middle, band, spread, moments[:closed], rows.places
                )
                errors = np.where(familiar[:closed], (actual - middle) / self._frame.unit, np.nan)
                self._add_errors(errors, *self.model.stops.resting(framed[:closed]))
        return Related(rows, *tables, residuals=residuals)

    def review(
        self,
        periods: Floats,
        standing: Flags,
        lately: Flags,
        needed: Flags,
        seasonal: Flags,
        moment: int,
        ending: bool,
    ) -> None:
        """`needed` marks the signals whose alarm rests on their relation."""
        state = self.samples.state
        if not state.span and not np.isnan(period := float(share_of(periods, 0.5))):
            each = int(min(ROW_MS, self._learn_ms / ROWS_LEARNED) / period)
            # A little under the period, so that each poll is a row whatever its jitter.
            state.span = max(1, round(period * (each if each > 1 else 0.75)))
        labelled = bool(self.model and len(self.model.labels))
        names = [self._names[at] for at in np.flatnonzero(seasonal)]
        changed, state.seasonal = names != state.seasonal, names
        changed |= self.samples.review(bool((standing & ~self.drifting).any()), labelled, ending)
        state.begun |= state.committed[0] >= FIRST_FIT[self.declared] * self._learn_ms
        missing = self.missing(state.moment or moment)  # a gap in all signals excludes none
        if self.declared and self.samples.lacks(self.roles.inputs & ~missing, LEAST_SAMPLES):
            self.reopen()
        lost = (standing | lately | self.changed | missing) & (not self.declared)
        lost = np.isin(self.roles.families, self.roles.families[lost])  # by a feature of its cycles
        needed = needed | self.accepted.any(axis=(1, 2))
        roles = [[self._names[at] for at in np.flatnonzero(flags)] for flags in (lost, needed)]
        if changed or (roles[0] != state.excluded and self._rests_on_any(lost)):
            state.excluded, state.needed = roles
            self.counts[:] = self.resolution / self._frame.unit
            self._fit()

    def band(self, expected: Floats) -> tuple[Floats, Floats]:
        """What counts as expected, with the changes that were accepted, and with a drift: that is
        another check's, and in spreads that differ from load to load it would seem to jump."""
        if not (self.changed.any() or self.shifted.any()):
            return expected, expected
        shares = np.abs(expected)[..., None] * self.accepted[..., 1]
        leeway = np.maximum(self.accepted[..., 0], shares)
        leeway = np.maximum(leeway, self.shifted[:, None] * [-1, 1])
        return expected - leeway[..., 0], expected + leeway[..., 1]

    def note_drift(self, drifting: Flags, shifts: Floats) -> None:
        """A week that was spoiled or at new loads has no shift, and the band must not jump back."""
        held = self.shifted * (self.model.explains if self.model else 0)
        shifts = np.where(np.isnan(shifts), held, shifts * self._frame.unit)
        self.drifting[:] = drifting
        self.shifted[:] = np.where(np.abs(shifts) > SHIFTED * self.usual_spreads(), shifts, 0)

    def missing(self, moment: int) -> Flags:
        """The inputs that have no current value."""
        late = moment - self.held_at > self.patience + 2 * self.samples.state.span
        missing: Flags = self.roles.inputs & (late | np.isnan(self.held))
        return missing

    def sampled(self, signal: int) -> Floats:
        """Its kept samples, with 0 for those that only rounding sets apart from it."""
        kept = self.samples.values.samples[signal, : self.samples.state.kept].astype(float)
        values = self._frame.origin[signal] + self._frame.unit[signal] * kept[~np.isnan(kept)]
        return np.where(np.abs(values) > self.resolution[signal] / 2, values, 0)

    def refute(self, signal: int, error: float, condition: int, side: int, reached: Floats) -> bool:
        """As `Extremes` does, in the signals' units."""
        if not (self.model and (extremes := self.model.extremes)):
            return False
        origin, unit, at = self._frame.origin, self._frame.unit, self.main.tolist().index(condition)
        reached = (reached - origin[condition]) / unit[condition]
        return extremes.refute(signal, error / unit[signal], at, side, reached)

    def usual_spreads(self) -> Floats:
        spreads = self.model.usual_spreads * self._frame.unit if self.model else np.nan
        return np.asarray(np.fmax(spreads, self.resolution / 2 + 1e-300))

    def looseness(self, noise: Floats) -> Floats:
        """A signal that is far cleaner than its relation is likely a cause, such as the weather."""
        return np.asarray(self.usual_spreads() / (np.fmax(noise, self.resolution / 2) + 1e-300))

    def followers(self, gain: float = GAIN) -> Flags:
        """The signals that their load explains well."""
        return self.model.gains < gain if self.model else np.zeros(len(self._names), np.bool_)

    def makeshift_errors(self) -> Floats:
        """In spreads, while inputs are left out. The records are those of the usual relations."""
        if self.model and self.samples.state.excluded:
            return self.model.rare_errors
        return np.zeros(len(self._names))

    def means(self) -> Floats:
        """Of each signal's samples; NaN while no signal follows another."""
        return self._frame.outside(self.model.means if self.model else np.full(1, np.nan))

    def swings(self) -> Floats:
        """The deviation of what is expected of each signal."""
        return np.asarray((self.model.swings if self.model else 0) * self._frame.unit)

    def knock_on(self, row: Floats, signals: Ints, changes: Floats) -> Floats:
        """For a lasting change in each of these signals, the change in all that is expected."""
        assert self.model
        rows = np.tile(np.nan_to_num(self._frame.inside(row)), (len(signals) + 1, 1))
        rows[np.arange(1, len(rows)), signals] += changes / self._frame.unit[signals]
        values, _ = self.model.values(rows, rows[:, self.main, None, None].repeat(len(LAGS_MS), 3))
        return np.asarray((values[1:] - values[0]) * self._frame.unit)

    def take_errors(self) -> Floats:
        """Each signal's mean residual since the last time, in its frame. Half-days at rest say
        nothing of wear, and on one shift they would outvote the others."""
        total, weight, count, at_work = self.errors.T.copy()
        self.errors[:] = 0
        return np.asarray(total / np.where(at_work > AT_WORK * count, weight, np.nan))

    def relearn(self, signals: Ints) -> None:
        for _, table in self.tables():
            table.forget(signals)
        self.samples.lags.forget(np.flatnonzero(np.isin(self.main.repeat(self._shapes), signals)))
        if len(signals) == len(self._names):
            self.samples.state = Sampling(self._conditions)
        else:
            self.samples.reopen()
        self._fit()

    def borrow(self, teacher: "Relations", signals: Ints) -> Ints:
        """Fill in these signals' samples as the teacher expects them at those loads, with its
        scatter. The others' samples stay as they are. Gives those that it has a relation for."""
        teacher.samples.state.excluded = [self._names[at] for at in signals]
        if not (self.samples.state.kept and (model := teacher._fit())):
            return signals[:0]
        related = model.explains & ((model.gains < GAIN) | self.declared)
        signals = np.intersect1d(signals, np.flatnonzero(related))
        (rows, lags), own, other = self.samples.kept(), self._frame, teacher._frame
        offsets, factors = other.inside(own.origin), own.unit / other.unit
        lags = moved(self._shaped(lags.astype(float)), offsets[self.main], factors[self.main])
        found = model.expect(offsets + factors * rows, lags)
        scatter = np.random.default_rng(0).normal(size=rows.shape) / UPPER_QUARTILE
        values = own.inside(other.outside(found.values + found.spreads * scatter))
        self.samples.values.samples[signals, : len(rows)] = values.T[signals]
        self._fit()
        return signals

    def likely_conditions(self, noise: Floats) -> list[str]:
        if self.declared or not (self.model and (self.model.gains < 1).any()):
            return []
        rows, lags = self.samples.kept()
        noise = noise / self._frame.unit * ~among(self._names, self._running)
        found = likely_conditions(rows.astype(float), self._shaped(lags), self.roles, noise)
        return [self._names[at] for at in found]

    def _add_errors(self, errors: Floats, idle: Flags, resting: Flags) -> None:
        known = ~np.isnan(errors)
        weights = np.where(idle, IDLE_WEIGHT, 1) * known
        sums = errors * weights, weights, known, known & ~resting
        self.errors += np.array([np.nansum(one, axis=0) for one in sums]).T

    def _rests_on_any(self, lost: Flags) -> bool:
        returned = set(self.samples.state.excluded).difference(np.array(self._names)[lost])
        return bool(returned) or bool(self.model and self.model.rest_on(lost).any())

    def _fit(self) -> Model | None:
        state, self.model = self.samples.state, None
        enough = state.kept >= (LEAST_SAMPLES if self.declared else LEAST_UNDECLARED)
        begun = state.begun
        if enough and begun and len(self.main):
            inputs = self.roles.inputs & ~among(self._names, state.excluded)
            needed = self.roles.needed | among(self._names, state.needed)
            rows, lags = self.samples.kept()
            zeros = self._frame.inside(np.zeros(len(inputs)))
            roles = replace(
                self.roles,
                inputs=inputs,
                needed=needed,
                counts=self.counts,
                zeros=zeros,
                seasonal=among(self._names, state.seasonal),
            )
            model = Model(rows, self._shaped(lags), roles)
            self.model = model if model.explains.any() else None
        state.explains = self.model is not None
        return self.model

    def _shaped(self, lags: Floats) -> Floats:
        return lags.reshape(len(lags), len(self.main), self._shapes, -1)

    def _hold(self, means: Floats, moments: Ints, closed: int) -> tuple[Floats, Ints]:
        """Each row with every signal's latest value, and the age of that."""
        known = ~np.isnan(means)
        held, times = means, np.broadcast_to(moments[:, None], means.shape)
        if not known.all():
            latest = np.maximum.accumulate(known * np.arange(1, len(means) + 1)[:, None])
            held = np.take_along_axis(np.vstack([self.held, means]), latest, 0)
            times = np.where(latest, moments[latest - 1], self.held_at)
        if closed:
            self.held, self.held_at = held[closed - 1].copy(), times[closed - 1].copy()
        return held, moments[:, None] - times

    def _lags(self, main: Floats, idle: Flags, waits: Ints, closed: int) -> Floats:
        shapes = np.dstack([main, main**2, idle + 0 * main])[:closed, :, : self._shapes]
        span = self.samples.state.span
        lags = self.samples.lags.follow(shapes, waits[:closed], span) if closed else None
        open_row = np.repeat(self.samples.lags.latest[None], len(main) - closed, axis=0)
        return open_row if lags is None else np.concatenate([lags, open_row])


def _roles(machine: Machine, tracks: Sequence[Track]) -> Roles:
    targets = np.array([track.judged for track in tracks], np.bool_)
    if conditions := machine.detection.conditions:
        main = np.array([machine.position(name) for name in conditions])
        inputs = np.isin(np.arange(len(tracks)), main)
    else:  # a formula would only explain its own inputs
        inputs = targets & [not (track.signal.formula or track.feature) for track in tracks]
        main = np.flatnonzero(inputs)[:MAIN]
    positions = {signal.name: at for at, signal in enumerate(machine.signals)}
    families = np.array([positions[track.signal.name] for track in tracks])
    if not conditions:
        targets = targets & [not track.signal.formula for track in tracks]
    return Roles(
        main,
        inputs,
        targets,
        targets & bool(conditions),
        np.zeros(len(tracks), np.bool_),
        families,
        bool(conditions),
        counts=np.zeros(len(tracks)),
        zeros=np.full(len(tracks), np.nan),
    )

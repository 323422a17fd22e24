"""A bounded store of healthy rows, to which the relations between signals are fitted."""

import numpy as np
from msgspec import Struct

from offnorm.checks.expected.lags import CAPACITY, Lags
from offnorm.signals.arrays import Array, Column, Flags, Floats, Ints, PerSignal
from offnorm.times import DAY, SECOND

FULL = 0.85
REFERENCE_MS = 14 * DAY  # after this only new loads are sampled, so that wear is not learned
FIRST_WEEK_MS = 7 * DAY  # after this an alarm is likelier to be a fault than a poor fit
GROWTH = 0.2  # of the age, and at most a day, from one commit to the next
GOLDEN = 0.6180339887  # whose multiples fall evenly
NOVEL_RATE = 4  # times as many samples of a load that is new
LEAST_NEW_ROWS = 32
REST_MS = 4 * SECOND  # for each signal, from one commit to the next, since a wide fit is dear


class Sampling(Struct):
    conditions: tuple[str, ...] = ()
    span: int = 0  # of a row; 0 until the machine's pace is known
    moment: int | None = None  # of the latest row
    rows: int = 0
    age: int = 0  # running time since the sampling began
    stride: int = 1
    # Samples up to `kept` are fitted to. Those up to `ripe` will be at the next commit.
    kept: int = 0
    ripe: int = 0
    filled: int = 0
    committed: tuple[int, int] = (0, 0)  # at what age, and after how many rows
    novel_at: int = 0  # the moment of the latest row whose load was new
    begun: bool = False  # relations are being fitted
    explains: bool = False  # the latest fit found any
    harmless: set[int] = set()  # samples that are kept whatever alarm comes
    on_trial: bool = False  # each standing alarm may yet turn out to be a spell of weather
    in_spell: bool = False  # that, or the weather excuses a signal
    taught: bool = False  # an alarm has turned out to be normal since the last review
    spoiled: bool = False  # by an alarm since the last review
    excluded: list[str] = []  # as inputs
    needed: list[str] = []
    seasonal: list[str] = []


class Values(PerSignal):
    samples = Column(np.nan, CAPACITY, dtype=np.float32)


class Samples:
    def __init__(self, signals: int, lagged: int, learn_ms: int) -> None:
        self.values, self.lags, self._learn_ms = Values(signals), Lags(lagged), learn_ms
        self._reference_ms = max(REFERENCE_MS, learn_ms)
        self.state = Sampling()

    def offer(
        self, rows: Floats, lags: Floats, waits: Ints, novel: Flags, harmless: Flags, sure: Flags
    ) -> None:
        """Take some of these running rows: one from each stride, in no fixed place of it."""
        state = self.state
        numbers, ages = state.rows + np.arange(len(rows)), state.age + waits.cumsum()
        state.rows, state.age = state.rows + len(rows), int(ages[-1])
        sampling_all = (ages < self._reference_ms) | (numbers < CAPACITY)
        lengths = np.where(novel & sampling_all, max(state.stride // NOVEL_RATE, 1), state.stride)
        strides, ranks = np.divmod(numbers, lengths)
        drawn = ranks == (strides * 2654435761 >> 8) % lengths
        chosen = np.flatnonzero(drawn & sure & (novel | sampling_all | state.in_spell))
        if len(chosen := chosen[: CAPACITY - state.filled]):
            places = slice(state.filled, state.filled + len(chosen))
            self.values.samples[:, places] = rows[chosen].T
            self.lags.samples[:, places] = lags[chosen].swapaxes(0, 1)
            state.harmless.update((state.filled + np.flatnonzero(harmless[chosen])).tolist())
            state.filled = places.stop

    def follow_spells(self, on_trial: bool, excused: bool, passed: bool) -> None:
        """The rows of a spell are all that shows a new season, so they wait for its verdict."""
        state = self.state
        state.spoiled &= not (passed and state.on_trial)
        state.on_trial, state.in_spell = on_trial, on_trial or excused

    def review(self, troubled: bool, labelled: bool, ending: bool) -> bool:
        """Whether the kept samples have changed. Newer ones wait, as a fault may have begun."""
        state, before = self.state, self.state.kept
        if state.on_trial:
            return False
        if state.spoiled:  # a poor fit may be the cause, and would then never be mended
            self._keep(
                [at for at in range(state.filled) if at < state.kept or at in state.harmless]
            )
        state.spoiled = troubled
        age, rows = state.committed
        learning = age < self._learn_ms
        rest = REST_MS * len(self.values.samples)
        due = state.age - age >= max(0.9 * min(GROWTH * state.age, DAY), rest)
        due = due and state.rows - rows >= LEAST_NEW_ROWS
        taught, state.taught = state.taught, False
        if taught and not troubled:
            state.ripe = state.filled
        if due or taught or ending or (learning and state.age >= self._learn_ms):
            state.kept, state.ripe = state.filled if learning else state.ripe, state.filled
            state.committed = max(state.age, self._learn_ms * ending), state.rows
            if (
                (state.seasonal or labelled)
                and state.age >= self._reference_ms
                and state.kept > before
            ):
                self._mix_in(before)
        if state.filled < FULL * CAPACITY:
            return state.kept != before
        sampling_all = state.age < self._reference_ms
        state.stride *= 1 + sampling_all
        self._thin(2 if sampling_all else 8)
        return True

    def reopen(self) -> None:
        """A signal learns afresh, so sampling begins again beside half of what is kept."""
        if self.state.filled > CAPACITY / 2:
            self._thin(2)
        wanted = self._learn_ms // max(self.state.span * CAPACITY // 4, 1)
        self.state.stride = max(1, min(self.state.stride, wanted))
        self.state.age, self.state.committed = 0, (0, self.state.rows)

    def fewest(self, signals: Flags) -> int:
        """The kept samples of whichever of these has the fewest."""
        return int((~np.isnan(self.values.samples[signals, : self.state.kept])).sum(axis=1).min())

    def lacks(self, signals: Flags, least: int) -> bool:
        """Whether the sampling has ended without one of these."""
        ended = self.state.age >= self._reference_ms and self.state.rows >= CAPACITY
        return ended and bool(signals.any()) and self.fewest(signals) < least

    def kept(self) -> tuple[Array, Array]:
        """Views of the rows and their lags, in float32."""
        kept = slice(self.state.kept)
        return self.values.samples[:, kept].T, self.lags.samples[:, kept].swapaxes(0, 1)

    def _mix_in(self, first: int) -> None:
        """A season or a recipe that lay in one fold could never be shown to hold."""
        state = self.state
        at = int(first * (first * GOLDEN % 1))
        for table in (self.values.samples, self.lags.samples):
            table[:, at : state.kept] = np.roll(table[:, at : state.kept], at - first, axis=1)

    def _thin(self, one_in: int) -> None:
        self._keep([at for at in range(self.state.filled) if at % one_in != one_in - 1])

    def _keep(self, places: list[int]) -> None:
        state, left = self.state, np.array(places, np.int64)
        state.harmless = {new for new, old in enumerate(places) if old in state.harmless}
        for table in (self.values.samples, self.lags.samples):
            table[:, : len(left)] = table[:, left]
        state.kept, state.ripe = left.searchsorted([state.kept, state.ripe]).tolist()
        state.filled = len(left)

"""Whether a machine runs: by its running signal, or else by those that show its starts and stops.

A reading as in service proves nothing, since a thermometer or a full tank gives that at rest too.
So only signals that have been seen to switch have a vote, and those whose units measure motion.
"""

import re
from typing import Literal

import numpy as np
from msgspec import Struct

from offnorm.config.settings import Machine
from offnorm.signals.arrays import Floats
from offnorm.times import MINUTE

Sign = Literal["runs", "rests", "unsure"]

WINDOW_MS = 20 * MINUTE  # a level counts once it is held for so long, unlike noise or a spike
WINDOWS = 6  # in which a bearing cools by half, and the weather does not
LOW_WINDOWS = 12  # out of service, after which low is taken to mean at rest
FAINT = 1  # in a signal's units: a smaller change may be a contact, or a sensor's offset
# Currents, powers and rates, but not those of wind and rain.
MOTION = re.compile(r"k?a|[km]w|hp|rpm|gpm|cfm|(?!m/s|km/h|mm/h).+/(s|min|h)", re.IGNORECASE)


class SavedSigns(Struct, frozen=True):
    window: int = 0
    figures: dict[str, list[float]] = {}  # by signal: a column of `RunSigns._figures`


class RunSigns:
    def __init__(self, machine: Machine, saved: SavedSigns, out_of_service: bool) -> None:
        self._machine, self._window, self._out_of_service = machine, saved.window, out_of_service
        self._voters = [
            at
            for at, signal in enumerate(machine.signals)
            if not (machine.detection.running or signal.counter or signal.codes or signal.wraps_at)
        ]
        signals = [machine.signals[at] for at in self._voters]
        self._identities = [signal.identity for signal in signals]
        self._motion = np.array([bool(MOTION.fullmatch(s.units)) for s in signals], bool)
        new = [0.0] * 4 + [np.nan] * 2 * WINDOWS
        columns = [saved.figures.get(identity, new) for identity in self._identities]
        self._figures = np.array(columns).reshape(len(signals), len(new)).T
        # The most that it has held, its largest switch, and the lower end of its latest.
        self._peak, self._switch, self._rest = self._figures[:3]
        self._low_windows = self._figures[3]  # since the order
        self._floors, self._ceilings = np.split(self._figures[4:], 2)  # the open window first

    def save(self) -> SavedSigns:
        columns = self._figures.T.tolist()
        return SavedSigns(self._window, dict(zip(self._identities, columns, strict=True)))

    def follow(self, now: int, values: Floats) -> None:
        """Takes each signal's present value, or NaN, about once a minute."""
        if passed := abs(now // WINDOW_MS - self._window):
            self._window = now // WINDOW_MS
            self._close_window()
            for windows in (self._floors, self._ceilings):
                windows[passed:] = windows[:-passed]
                windows[:passed] = np.nan
        sizes = abs(values[self._voters])
        self._floors[0] = np.fmin(self._floors[0], sizes)
        self._ceilings[0] = np.fmax(self._ceilings[0], sizes)

    def sign(self, values: Floats) -> Sign:
        if running := self._machine.detection.running:
            value = values[self._machine.position(running.signal)]
            return "runs" if value > running.above else "rests"
        span = self._peak - self._rest
        switches = self._switch > np.maximum(self._peak / 2, FAINT)
        vanishes = self._motion | (switches & (self._rest < self._peak / 20))
        # What only falls by half may be low at work, as chilled water is.
        votes = vanishes | (switches & (self._low_windows >= LOW_WINDOWS))
        risen = np.nan_to_num(abs(values[self._voters])) - self._rest  # what is silent is off
        up = votes & (risen > np.maximum(span / np.where(vanishes, 5, 2), FAINT))
        down = votes & (risen <= np.maximum(span / 10, FAINT))
        if up.sum() > 2 * down.sum():
            return "runs"
        still = vanishes & (risen <= span / 10)
        moves = self._motion & (risen > FAINT)  # perhaps far more gently than before
        rests = 2 * still.sum() > vanishes.sum() and not moves.any()
        return "rests" if rests or not np.nan_to_num(values).any() else "unsure"

    def _close_window(self) -> None:
        high, low = np.fmax.reduce(self._floors), np.fmin.reduce(self._ceilings)
        self._peak[:] = np.fmax(self._peak, high)
        self._switch[:] = np.fmax(self._switch, high - low)
        np.copyto(self._rest, low, where=high - low > self._peak / 2)
        self._low_windows += self._ceilings[0] < self._peak / 2
        self._low_windows *= self._out_of_service

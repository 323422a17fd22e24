"""Whether a machine runs: by its running signal, or else as far as its other signals can tell.

Only a turning shaft proves it. A standby has its idle current, its seal flow and its neighbour's
vibration, so any other signal shows at most, by coming up from near 0, that it was switched on.
"""

import re
from typing import Literal

import numpy as np
from msgspec import Struct

from offnorm.config.settings import Machine, Signal
from offnorm.signals.arrays import Floats, share_of
from offnorm.times import DAY, MINUTE

Sign = Literal["rests", "unsure", "on", "runs"]  # the least telling first

WINDOW_MS = 20 * MINUTE  # a level counts once it is held for so long, unlike noise or a spike
WINDOWS = 6  # within which a start or a stop is over, unlike a change of the weather
FAINT = 1  # in a signal's units: a smaller change may be a contact, or a sensor's offset
BETWEEN = 24  # times the mean move between windows, which noise may reach within weeks
TURNING_RPM = 100  # well above a tachometer's offset
TURNS = "rpm|r/min"
MOVES = f"{TURNS}|gpm|cfm|(?!m/s|km/h|mm/h).+/(s|min|h)"  # but not wind and rain
WORKS = f"{MOVES}|k?a|[km]w|hp"
TEMPERATURE = "(°|deg)? ?[cf]"  # whose 0 means nothing


class SavedSigns(Struct, frozen=True):
    window: int = 0
    levels: dict[str, list[float]] = {}  # by signal: a column of `RunSigns._levels`


class RunSigns:
    def __init__(self, machine: Machine, saved: SavedSigns) -> None:
        self._machine, self._window = machine, saved.window
        self._voters = [
            at
            for at, signal in enumerate(machine.signals)
            if not (machine.detection.running or signal.counter or signal.codes or signal.wraps_at)
            and not _has(signal, TEMPERATURE)
        ]
        signals = [machine.signals[at] for at in self._voters]
        self._identities = [signal.identity for signal in signals]
        self._turns, self._moves, self._works = (
            np.array([_has(signal, units) for signal in signals], bool)
            for units in (TURNS, MOVES, WORKS)
        )
        new = [0.0] * 4 + [np.nan] * 2 * WINDOWS
        columns = [saved.levels.get(identity, new) for identity in self._identities]
        self._levels = np.array(columns).reshape(len(signals), len(new)).T
        # The most that it has held, its largest switch, the lower end of its latest, and how large
        # a switch its noise can mimic.
        self._peak, self._switch, self._rest, self._chance = self._levels[:4]
        self._floors, self._ceilings = np.split(self._levels[4:], 2)  # the open window first

    def save(self) -> SavedSigns:
        columns = self._levels.T.tolist()
        return SavedSigns(self._window, dict(zip(self._identities, columns, strict=True)))

    def witnesses(self) -> list[str]:
        """What would show it running, in words, if anything can."""
        if running := self._machine.detection.running:
            return [f"{running.signal} above {running.above:.7g}"]
        shafts = (self._machine.signals[self._voters[at]] for at in np.flatnonzero(self._turns))
        return [f"{shaft.name} above {TURNING_RPM} rpm" for shaft in shafts]

    def follow(self, now: int, values: Floats, out_of_service: bool) -> None:
        """Takes each signal's present value, or NaN, about once a minute."""
        if passed := abs(now // WINDOW_MS - self._window):
            self._window = now // WINDOW_MS
            self._close_window()
            for windows in (self._floors, self._ceilings):
                windows[passed:] = windows[:-passed]
                windows[:passed] = np.nan
        sizes = abs(values[self._voters])
        sizes[np.isnan(sizes) & self._works & out_of_service] = 0  # it has been isolated
        self._floors[0] = np.fmin(self._floors[0], sizes)
        self._ceilings[0] = np.fmax(self._ceilings[0], sizes)

    def sign(self, values: Floats) -> Sign:
        running = self._machine.detection.running
        if running and not np.isnan(value := values[self._machine.position(running.signal)]):
            return "runs" if value > running.above else "rests"
        if not np.nan_to_num(values).any():
            return "rests"
        risen, span = abs(values[self._voters]) - self._rest, self._peak - self._rest
        switches = self._switch > np.fmax(self._peak / 3, FAINT + self._chance)
        moves = self._moves
        # What moves at all may run, perhaps far more gently than before.
        still = moves & (risen <= np.fmin(span / 5, FAINT))
        moving = moves & (risen > np.fmax(span / 5, FAINT))
        if (moving & self._turns & (risen > TURNING_RPM)).any() and moving.sum() > still.sum():
            return "runs"
        up = switches & (risen > np.fmax(span / 3, FAINT))
        down = switches & (risen <= span / 20)
        if up.sum() > 2 * down.sum():  # power and pressure also return to a machine that stands
            return "on" if (up & moves).any() or not moves.any() else "unsure"
        if moves.any():
            return "rests" if still.any() and not (moves & (risen > FAINT)).any() else "unsure"
        return "rests" if 2 * down.sum() > switches.sum() else "unsure"

    def _close_window(self) -> None:
        high, low = np.fmax.reduce(self._floors), np.fmin.reduce(self._ceilings)
        self._peak[:] = np.fmax(self._peak, high)
        ranges = np.nan_to_num(self._ceilings - self._floors)
        noise = 2 * share_of(ranges.T, 0.5)
        # The noise of a signal that is seldom read shows only from one window to the next.
        between = np.fmax(abs(self._floors[0] - self._floors[1]) - ranges[:2].max(axis=0), 0)
        self._chance += (noise + BETWEEN * between - self._chance) * WINDOW_MS / DAY
        # A switch is kept for good, so `_chance`, which fades with the noise, is not enough here.
        switch = np.where((low < high / 5) & (high - low > noise), high - low, 0)
        self._switch[:] = np.fmax(self._switch, switch)
        np.copyto(self._rest, low, where=switch > self._peak / 3)


def _has(signal: Signal, units: str) -> bool:
    return bool(re.fullmatch(units, signal.units, re.IGNORECASE))

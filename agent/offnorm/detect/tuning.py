"""The views of a signal, and how much evidence each must give."""

from dataclasses import dataclass, field
from enum import IntEnum

from offnorm.config.settings import Sensitivity


class View(IntEnum):
    # One reading can move these...
    READING = 0
    MEAN = 1
    DAILY_MEAN = 2
    # ...and it takes five of nine to move these.
    DAILY_LEVEL = 3
    LEVEL = 4
    SLOW_LEVEL = 5
    ROUGHNESS = 6
    ERROR = 7
    STEP = 8


BRIEF = slice(View.READING, View.DAILY_LEVEL)
HOLDING = slice(View.DAILY_MEAN, None)  # must be back in range for an alarm to clear
DAILY = slice(View.DAILY_MEAN, View.LEVEL)
ABRUPT = slice(View.ROUGHNESS, None)
# Sudden views also answer when a fault ends, so they say nothing new while one stands.
SUDDEN = slice(View.ERROR, None)
LASTING = slice(View.READING, View.ERROR)

# How far a view must pass its learned range, as a share of that range's width.
MARGINS = {
    View.READING: 0.04,
    View.MEAN: 0.15,
    View.DAILY_MEAN: 0.2,
    View.DAILY_LEVEL: 0.8,
    View.LEVEL: 0.5,
    View.SLOW_LEVEL: 0.6,
    View.ROUGHNESS: 0.7,
    View.ERROR: 0.4,
    View.STEP: 0.3,
}
STRICTNESS: dict[Sensitivity, float] = {"low": 1.6, "normal": 1.0, "high": 0.6}


@dataclass(frozen=True)
class Tuning:
    """The weights of the evidence. The ablation switches each off in turn; users never set them."""

    margins: dict[View, float] = field(default_factory=MARGINS.copy)
    ignored: tuple[View, ...] = ()
    youth: float = 2.0  # widens margins while few independent readings stand behind a range
    smoothness: float = 2.0  # the power by which a smooth signal's readings count for less
    unevenness: float = 1.0  # widens them where the usual day fills little of the range
    spikiness: float = 5.0  # the most that spikes widen the margins of sustained views
    crowd: float = 0.25  # widens them with the logarithm of the number of signals
    glitch: float = 0.5  # widens those of brief views with the machine's rate of readings
    tree: bool = True
    uncornered: float = 0.8  # what evidence is worth when the tree did not corner it
    agreement: float = 0.5  # the evidence that is enough when two signals jump together
    forget_faults: bool = True

"""What is charted of a signal: its readings, and a counter's rate too, which is what is judged."""

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from offnorm.config.settings import Detection, Role, Signal
from offnorm.signals.charts import shown_as_rate
from offnorm.signals.codes import named
from offnorm.signals.counters import rate_units
from offnorm.signals.tracks import OF_TRIGGER, Feature, Track
from offnorm.web.buckets import Piece
from offnorm.web.cycles import feature_chart


class Caption(Struct, frozen=True, kw_only=True):
    name: str
    rate: bool = False
    feature: Feature = ""  # of the cycles that it starts
    units: str = ""
    description: str | None = None
    limits: dict[str, float] = {}  # by their keys, such as "warn_high"
    states: list[tuple[float, str]] = []  # the readings that stand for words
    judged: bool = True  # against a baseline
    former: bool = False  # only the buffer still knows it
    role: Role | None = None  # the others can be drawn against it
    period: int | None = None
    stale_after: int | None = None


def captions(signal: Signal, detection: Detection | None = None) -> list[Caption]:
    limits, detection = signal.limits, detection or Detection()
    role = detection.role(signal.name)
    own = Caption(
        name=signal.name,
        units=signal.units,
        description=signal.description,
        limits=limits.levels() if limits else {},
        states=[
            (n, named(signal, n) or "") for n in (signal.words or {}).values() if n is not None
        ],
        judged=signal.detect and not (signal.counter or role),
        role=role,
        period=signal.period_ms,
        stale_after=signal.stale_after_ms,
    )
    features = [
        Caption(
            name=signal.name,
            feature=feature,
            units=units,
            description=Track(signal, feature, units, True).subject,
            judged=False,
            period=signal.period_ms,
        )
        for feature, units in OF_TRIGGER.items()
        if role == "cycle"
    ]
    if not shown_as_rate(signal):
        return [*features, own]
    units = rate_units(signal.units)[0]
    rate = replace(own, rate=True, units=units, limits={}, judged=not own.role)
    return [*features, rate, own]


def worded(drawn: Piece, signal: Signal, caption: Caption) -> Piece:
    """With what each bucket's code or state means, where it holds only one."""
    if caption.feature or not (signal.codes or signal.words):
        return drawn
    steady = np.where(drawn.min == drawn.max, drawn.min, np.nan).tolist()
    words = {code: named(signal, code) for code in set(steady) if not math.isnan(code)}
    return replace(drawn, words=[words.get(code) for code in steady])


def chart_of(position: int, caption: Caption) -> int:
    return feature_chart(caption.feature) if caption.feature else 2 * position + caption.rate

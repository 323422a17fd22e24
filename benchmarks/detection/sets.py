"""Labelled sets through the engine in this process, scored by the scorecard's own functions."""

import json
import runpy
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from offnorm.alarms.events import Event
from offnorm.alarms.findings import LEARNED_KINDS
from offnorm.config.settings import Detection, Gateway, Machine, Signal
from offnorm.engine.engine import Engine
from offnorm.times import DAY, parse_time
from offnorm_drivers.block import Block

Result = dict[str, Any]
PAGE = 200_000  # readings


@dataclass(frozen=True)
class Series:
    names: list[str]
    times: np.ndarray
    values: np.ndarray

    @classmethod
    def read(cls, path: Path) -> Self:
        header, *rows = (line.split(",") for line in path.read_text().splitlines())
        times = [round(1000 * datetime.fromisoformat(row[0]).timestamp()) for row in rows]
        values = [[float(cell or "nan") for cell in row[1:]] for row in rows]
        return cls(header[1:], np.array(times), np.array(values))

    def events(self, learn_rows: int, conditions: list[str], **settings: Any) -> list[Event]:
        first, latest = int(self.times[0]), np.maximum.accumulate(self.times)
        detection = Detection(
            learn_ms=int(latest[learn_rows]) - first, conditions=tuple(conditions)
        )
        signals = tuple(Signal(name=name, **settings) for name in self.names)
        gateway = Gateway(
            name="g", machines=(Machine(name="m", signals=signals, detection=detection),)
        )
        engine = Engine(gateway, first, "run", patience_ms=1000 * DAY)
        for start, stop in pairwise([*range(0, len(latest), PAGE // len(signals)), len(latest)]):
            engine.ingest(Block.from_rows("m", self.times[start:stop], self.values[start:stop]))
            engine.advance(int(latest[stop - 1]))
        engine.finish()
        return [one for one in engine.take_changes().events if one.kind in LEARNED_KINDS]

    def active(self, events: list[Event]) -> list[range]:
        """The rows during which each alarm stood."""
        latest = np.maximum.accumulate(self.times)
        rows: dict[str, dict[str, int]] = {"raised": {}, "updated": {}, "cleared": {}}
        for one in events:
            rows[one.event][one.alarm] = int(latest.searchsorted(parse_time(one.time), "right")) - 1
        ends = rows["cleared"]
        return [range(row, ends.get(alarm, len(latest))) for alarm, row in rows["raised"].items()]


@dataclass(frozen=True)
class LabelledSet:
    name: str
    labels: dict[str, Any]
    series: dict[str, Series]
    told: bool = False  # its conditions

    @classmethod
    def read(cls, folder: Path) -> Self:
        labels = json.loads((folder / "labels.json").read_text())
        series = {name: Series.read(folder / name) for name in labels["series"]}
        return cls(folder.name, labels, series)

    def period(self) -> float:
        return float(np.median(np.diff(next(iter(self.series.values())).times)))

    def later(self, rows: int) -> Self:
        """The same set, with learning begun so many rows on."""
        labels, series = {}, {}
        for name, one in self.series.items():
            own = self.labels["series"][name]
            events = [[a - rows, b - rows, *rest] for a, b, *rest in own["events"] if b >= rows]
            labels[name] = {**own, "events": events}
            series[name] = Series(one.names, one.times[rows:], one.values[rows:])
        return type(self)(self.name, {**self.labels, "series": labels}, series, self.told)

    def events(self, **settings: Any) -> dict[str, list[Event]]:
        return {
            name: self.series[name].events(
                own["learn_rows"], own.get("conditions", []) if self.told else [], **settings
            )
            for name, own in self.labels["series"].items()
        }

    def score(self, scorecard: Path, events: dict[str, list[Event]]) -> Result:
        scoring, runs = runpy.run_path(str(scorecard)), {}
        for name, series in self.series.items():
            learn_rows = self.labels["series"][name]["learn_rows"]
            spans = [span for span in series.active(events[name]) if span.start >= learn_rows]
            runs[name] = len(series.times), spans
        alarms = {name: [span.start for span in spans] for name, (_, spans) in runs.items()}
        standing = scoring["standing"](self.labels, runs)
        return {**scoring["score"](self.labels, alarms), "standing": standing}

import time
from dataclasses import dataclass

import pytest

from offnorm.history import history as reader
from offnorm.history import text
from offnorm.history.history import read_history
from offnorm.history.notes import describe, doubts
from offnorm.history.options import ReadOptions
from offnorm_drivers.block import Block


@dataclass
class Reading:
    """A file as the engine gets it. A bad reading's value is None."""

    readings: list[tuple[int, str, float | None]]
    units: dict[str, str]
    notes: str

    def values(self, signal):
        return [value for _, name, value in self.readings if name == signal]

    def times(self, signal):
        return [time for time, name, _ in self.readings if name == signal]


@pytest.fixture(autouse=True)
def local_zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    move_to("UTC")
    yield move_to
    monkeypatch.undo()
    time.tzset()


@pytest.fixture(params=[400_000, 150], ids=["one page", "many pages"])
def read(request, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "_PAGE_CHARACTERS", request.param)
    monkeypatch.setattr(reader, "_BATCH_CELLS", request.param // 10)

    def read(content, **options):
        path = tmp_path / "export.csv"
        if isinstance(content, list):
            content = "\n".join(content) + "\n"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with read_history(path, ReadOptions(**options)) as history:
            series = history.survey.series
            pages = list(history.blocks("m", {one.slot: at for at, one in enumerate(series)}))
        for (_, until), (following, _) in zip(pages, pages[1:], strict=False):  # noqa: RUF007
            assert (following.times > until).all()
        block = Block.join([block for block, _ in pages])
        arrays = block.times.tolist(), block.signals.tolist(), block.values.tolist()
        readings = [
            (t, series[s].name, v if v == v else None) for t, s, v in zip(*arrays, strict=True)
        ]
        return Reading(
            readings,
            {one.name: one.units for one in series},
            "\n".join(describe(history) + doubts(history)),
        )

    return read

"""A machine's file, laid over its template."""

import json
from collections.abc import Callable
from functools import partial
from hashlib import blake2s
from pathlib import Path

from offnorm.config.codes import severity
from offnorm.config.document import DENIED_REMEDY, read_document
from offnorm.config.formulas import link_formulas, no_such_signal
from offnorm.config.gateway import TO_THE_TOP
from offnorm.config.settings import MOST_CONDITIONS, Detection, Machine, Running, Template
from offnorm.config.signals import MachineContext, read_signal, sensitivity
from offnorm.config.sources import read_source
from offnorm.times import DAY, HOUR
from offnorm_drivers.contract import SourceEntry
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.problems import Problems, suggest
from offnorm_drivers.keys.table import Document, Table

_IN_DETECTION = "move it under [detection]"
_TOP_REMEDIES = {
    "name": "drop it, since a machine is named after its file",
    "uplink": "move it to gateway.toml",
    "storage": "move it to gateway.toml",
    "url": "move it under a header such as [sources.plc]",
} | dict.fromkeys(
    ("every", "learn", "running", "sensitivity", "conditions", "cycle"), _IN_DETECTION
)
_DETECTION_REMEDIES = dict.fromkeys(("severity", "action", "description", "template"), TO_THE_TOP)


class MachineReader:
    """Reads the machines of one config folder."""

    def __init__(self, folder: Folder, problems: Problems) -> None:
        self._folder = folder
        self._problems = problems
        self._templates: dict[str, Document | None] = {}
        self.sources: list[SourceEntry] = []  # those that are sound and in use
        self.tables: dict[str, Table] = {}  # by machine

    def read(self, path: Path, file: str) -> Machine | None:
        """`file` is the name for messages. None if the file or its template cannot be read."""
        if (table := self._layered(path, file)) is None:
            return None
        source_tables, signal_tables = table.table("sources"), table.table("signals")
        detection_table = table.table("detection")
        context = MachineContext(
            name=path.stem,
            sources={
                name: read_source(source_tables.table(name), self._folder) for name in source_tables
            },
            sensitivity=detection_table.get("sensitivity", sensitivity, "normal"),
            has_running="running" in detection_table,
            live=self._folder.live,
        )
        signals = tuple(
            signal
            for name in signal_tables
            if (signal := read_signal(name, signal_tables.table(name), context))
        )
        signals = link_formulas(signals, signal_tables, self._folder.live)
        if self._folder.live:
            if not context.sources and source_tables.sound:
                table.report("", "has no source; add [sources.plc] with the device's url")
            if not signals and signal_tables.sound:
                table.report("", "has no signal to watch; add [signals.NAME] or a template")
        used = {signal.source for signal in signals}
        sources = {}
        for name, source in context.sources.items():
            if source.settings and name in used:
                sources[name] = source.settings
                if source.table.sound:
                    self.sources.append(source)
        # A replay takes signals from its file too, so there `running` may name any column.
        names = [signal.name for signal in signals] if self._folder.live else None
        machine = Machine(
            name=path.stem,
            signals=signals,
            sources=sources,
            detection=_read_detection(detection_table, partial(_signal_name, names, signal_tables)),
            severity=table.get("severity", severity),
            action=table.get("action", values.prose) or None,
            description=table.get("description", values.prose) or None,
            template=self._template_of(table),
        )
        table.finish(_TOP_REMEDIES)
        self.tables[machine.name] = table
        return machine

    def _layered(self, path: Path, file: str) -> Table | None:
        if (document := read_document(path, file, self._problems)) is None:
            return None
        table = Table([(file, document)], self._problems)
        if (name := table.get("template", self._template_name)) is None:
            return table if table.sound else None
        template_file = f"templates/{name}.toml"
        if name not in self._templates:
            template_path = self._folder.path / template_file
            self._templates[name] = read_document(template_path, template_file, self._problems)
        if (template := self._templates[name]) is None:
            return None
        if "template" in template:
            message = "a template cannot use another; copy in the keys that it needs"
            self._problems.add(template_file, "template", message)
        table = Table([(template_file, template), (file, document)], self._problems)
        table.allow(["template"])
        return table

    def _template_of(self, table: Table) -> Template | None:
        if (name := table.get("template", self._template_name)) is None:
            return None
        text = json.dumps(self._templates[name], sort_keys=True, default=str)
        return Template(name, blake2s(text.encode(), digest_size=4).hexdigest())

    def _template_name(self, value: object) -> str:
        name = values.line(value).removeprefix("templates/").removesuffix(".toml")
        if name in self._templates:
            return name
        folder = self._folder.path / "templates"
        try:  # glob() would take a folder that may not be read for an empty one
            names = sorted(path.stem for path in folder.iterdir() if path.suffix == ".toml")
        except PermissionError as error:
            raise ValueError(
                f"{folder} cannot be read: {error.strerror}; {DENIED_REMEDY}"
            ) from None
        except OSError:
            names = []
        if name not in names:
            remedy = suggest(name, names) if names else f"put {name}.toml there"
            raise ValueError(f"{values.show(value)} is not a template in {folder}; {remedy}")
        return name


def _read_detection(table: Table, signal_name: Callable[[object], str]) -> Detection:
    base, running = Detection(), None
    if "running" in table:
        example = '{ signal = "speed", above = 100 }'
        running = _read_running(table.table("running", example), signal_name)
    detection = Detection(
        every_ms=table.get("every", values.duration(10, HOUR), base.every_ms),
        learn_ms=table.get("learn", values.duration(0, 365 * DAY), base.learn_ms),
        running=running,
        conditions=table.get("conditions", partial(_conditions, signal_name), ()),
        cycle=table.get("cycle", signal_name),
    )
    table.allow(["running"])
    table.finish(_DETECTION_REMEDIES)
    return detection


def _signal_name(signals: list[str] | None, tables: Table, value: object) -> str:
    name = values.line(value)
    if signals and name not in signals:
        remedy = suggest(name, signals)
        operators = set(name).intersection("<>=(*+")
        # A near name that has them too was misspelt. One that lacks them is the formula's input.
        if operators and (remedy.startswith("write one of") or not operators.issubset(remedy)):
            remedy = "give a formula a [signals.NAME] of its own, and write that name here"
        raise ValueError(no_such_signal(name, tables, remedy))
    return name


def _conditions(signal_name: Callable[[object], str], value: object) -> tuple[str, ...]:
    listed = value if isinstance(value, list) else [value]
    names = tuple(dict.fromkeys(map(signal_name, listed)))
    if len(names) > MOST_CONDITIONS:
        raise ValueError(f"names {len(names)} signals; keep the {MOST_CONDITIONS} that matter most")
    return names


def _read_running(table: Table, signal_name: Callable[[object], str]) -> Running | None:
    if not table.sound:
        return None
    signal = table.require("signal", signal_name, '"speed"')
    above = table.require("above", values.number, "100")
    settle_ms = table.get("settle", values.duration(0, DAY), 0)
    sleep_ms = table.get("sleep", values.duration(0, 365 * DAY), 0)
    table.finish()
    if signal is None or above is None:
        return None
    return Running(signal=signal, above=above, settle_ms=settle_ms, sleep_ms=sleep_ms)

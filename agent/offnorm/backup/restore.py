"""Putting a backup in place. Nothing is changed until all of it has been found sound."""

import fcntl
import json
import os
import re
import secrets
import sqlite3
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from offnorm.alarms.events import OutOfService
from offnorm.alarms.orders import note
from offnorm.backup import archive
from offnorm.backup.make import settings_files
from offnorm.config.document import read_text
from offnorm.config.load import GATEWAY_FILE, load_data_dir
from offnorm.config.settings import GATEWAY_MACHINE
from offnorm.control import is_running
from offnorm.errors import InputError, OffnormError
from offnorm.store import chunks, told
from offnorm.store.files import replace_file
from offnorm.store.state import StateStore
from offnorm.store.state_schema import FILE_NAME, RESTORED
from offnorm.times import SECOND, format_time

# The old gateway went on counting after the backup. No machine keeps up an event a second.
SEQ_MARGIN = 1_000_000
_DATA_DIR = re.compile(r"""^[ \t]*["']?data_dir["']?[ \t]*=.*\n?""", re.MULTILINE)


class Restored(NamedTuple):
    manifest: archive.Manifest
    data_dir: Path
    set_aside: list[Path]  # folders that hold what was here before
    missing: list[Path]  # files that the config names
    out_of_service: dict[str, OutOfService]  # by machine, which may have been put back since


def restore_backup(path: Path, config_dir: Path, replace: bool, now: int) -> Restored:
    config_dir = config_dir.absolute()
    with ExitStack() as stack:
        staged = Path(stack.enter_context(TemporaryDirectory(prefix="offnorm-")))
        manifest = archive.unpack(path, staged)
        try:
            state = stack.enter_context(closing(_successor(staged, manifest, now)))
            data_dir = _choose_data_dir(staged / archive.CONFIG, config_dir)
        except (InputError, sqlite3.Error) as error:
            raise InputError(f"{path}: cannot be restored: {error}") from None
        _refuse_if_in_use(data_dir, replace)
        config_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        data_dir.mkdir(mode=0o750, parents=True, exist_ok=True)
        for folder in (config_dir, data_dir):
            if not os.access(folder, os.W_OK):
                raise OffnormError(f"{folder}: permission denied; use sudo")
        _lock(data_dir, stack)
        sources = sorted(p for p in (staged / archive.CONFIG).rglob("*") if p.is_file())
        files = {config_dir / p.relative_to(staged / archive.CONFIG): p for p in sources}
        patterns = f"{FILE_NAME}*", f"{chunks.FILE_NAME}*", told.FILE_NAME
        set_aside = [
            _set_aside(data_dir, {old for one in patterns for old in data_dir.glob(one)}),
            _set_aside(config_dir, {*settings_files(config_dir), *filter(Path.exists, files)}),
        ]
        _put_state(state, data_dir)
        out = {n: one.out_of_service for n, one in state.ledgers().items() if one.out_of_service}
        # Without gateway.toml nothing starts, so a restore that was cut short cannot run.
        for target in sorted(files, key=lambda file: file.name == GATEWAY_FILE):
            target.parent.mkdir(mode=0o750, parents=True, exist_ok=True)
            replace_file(target, files[target].read_bytes())
    missing = [file for name in manifest.left_out if not os.path.lexists(file := config_dir / name)]
    return Restored(manifest, data_dir, list(filter(None, set_aside)), missing, out)


def _successor(staged: Path, manifest: archive.Manifest, now: int) -> StateStore:
    """The state as a gateway must have it that takes over from the one that was backed up."""
    if FILE_NAME not in manifest.files:
        raise InputError(f"it has no {FILE_NAME}")
    state = StateStore(staged)
    if state.set_aside_as:
        state.close()
        raise InputError(f"its {FILE_NAME} is damaged")
    ledgers = list(state.ledgers().values())
    for ledger in ledgers:
        for entry in ledger.active.values():
            entry.backed_up_at = ledger.seq
        ledger.seq += SEQ_MARGIN + max(now - manifest.time, 0) // SECOND
    message = f"Restored from the backup of {format_time(manifest.time)}."
    noted = note(secrets.token_hex(8), "restore", GATEWAY_MACHINE, message, now)
    facts = {"identity": secrets.token_hex(8), RESTORED: str(now)}
    state.commit(ledgers=ledgers, journal=[noted], facts=facts)
    return state


def _choose_data_dir(staged: Path, config_dir: Path) -> Path:
    """A config that is here already knows this gateway's disks better than the backup does."""
    _, data_dir = load_data_dir(staged)
    if data_dir.is_relative_to(staged):
        data_dir = config_dir / data_dir.relative_to(staged)
    try:
        _, own = load_data_dir(config_dir)
    except InputError:
        return data_dir
    if own != data_dir:
        file = staged / GATEWAY_FILE
        line = f"data_dir = {json.dumps(str(own), ensure_ascii=False)}\n"
        file.write_text(line + _DATA_DIR.sub("", read_text(file)), encoding="utf-8")
    return own


def _refuse_if_in_use(data_dir: Path, replace: bool) -> None:
    if is_running(data_dir):
        raise InputError(f"offnorm is running on {data_dir}; stop it first.")
    if (data_dir / FILE_NAME).exists() and not replace:
        raise InputError(
            f"{data_dir} already holds alarms and baselines; give --replace to set them aside."
        )


def _lock(data_dir: Path, stack: ExitStack) -> None:
    """As the daemon does, so that none starts meanwhile."""
    descriptor = os.open(data_dir, os.O_RDONLY | os.O_DIRECTORY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"offnorm is running on {data_dir}; stop it first.") from None


def _set_aside(folder: Path, files: set[Path]) -> Path | None:
    if not files:
        return None
    aside = next(p for n in count(1) if not (p := folder / f"before-restore-{n}").exists())
    for file in files:
        target = aside / file.relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        file.rename(target)
    return aside


def _put_state(state: StateStore, data_dir: Path) -> None:
    state.copy_to(data_dir)
    owner = data_dir.stat()  # the service, where root restores for it
    for file in (data_dir / FILE_NAME, data_dir / told.FILE_NAME):
        file.chmod(0o640)
        with suppress(PermissionError):
            os.chown(file, owner.st_uid, owner.st_gid)

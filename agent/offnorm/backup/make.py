"""Making a backup, beside a running daemon or a stopped one."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from offnorm.backup import archive
from offnorm.config.load import GATEWAY_FILE, load_gateway
from offnorm.config.settings import Gateway
from offnorm.control import ask_to_save, working_folder
from offnorm.errors import InputError
from offnorm.store.files import move_into_place
from offnorm.store.history import AlarmHistory
from offnorm.store.state_schema import FILE_NAME
from offnorm.version import VERSION


def make_backup(config_dir: Path, path: Path, with_secrets: bool, now: int) -> archive.Manifest:
    config_dir = Path(os.path.normpath(config_dir.absolute()))
    gateway = load_gateway(config_dir)
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no folder {path.parent}")
    if path.exists() and not (path.is_file() and _may_replace(path)):
        raise InputError(f"{path}: exists, and is not an earlier backup; name another file")
    kept, left_out = settings_files(config_dir), []
    for file in _named_files(gateway):
        inside = file.is_relative_to(config_dir)
        if inside and (with_secrets or _is_public(file)):
            kept.append(file)
        else:
            left_out.append(str(file.relative_to(config_dir) if inside else file))
    ask_to_save(gateway.data_dir)
    with TemporaryDirectory(prefix=".offnorm-", dir=path.parent) as private:
        state, draft = Path(private, FILE_NAME), Path(private, "backup")
        with AlarmHistory(working_folder(gateway.data_dir)) as history:
            history.copy_to(state)
        files = {f"{archive.CONFIG}/{file.relative_to(config_dir)}": file for file in kept}
        files[FILE_NAME] = state
        manifest = archive.Manifest(
            format=archive.FORMAT,
            version=VERSION,
            gateway=gateway.name,
            time=now,
            files=list(files),
            left_out=left_out,
        )
        draft.touch(0o600)
        archive.pack(draft, manifest, files)
        move_into_place(draft, path)
    return manifest


def settings_files(config_dir: Path) -> list[Path]:
    patterns = GATEWAY_FILE, "machines/[!.]*.toml", "templates/[!.]*.toml"
    return [file for pattern in patterns for file in sorted(config_dir.glob(pattern))]


def _may_replace(path: Path) -> bool:
    return not path.stat().st_size or archive.is_backup(path)


def _named_files(gateway: Gateway) -> list[Path]:
    """Certificates, keys and passwords, whichever source or uplink names them."""
    found: set[Path] = set()
    msgspec.to_builtins([gateway.machines, gateway.uplink], enc_hook=found.add)
    return sorted({Path(os.path.normpath(file)) for file in found})


def _is_public(file: Path) -> bool:
    """By its content, since a certificate's file may hold its key as well."""
    try:
        content = file.read_bytes()
    except PermissionError:
        return False
    return b"-----BEGIN CERTIFICATE-----" in content and b"PRIVATE KEY" not in content

"""The file: a gzipped tar of a manifest, state.db and the config. Its checksum covers them all."""

import gzip
import io
import re
import shutil
import tarfile
import zlib
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec
from msgspec import Struct

from offnorm.errors import InputError
from offnorm.times import SECOND
from offnorm.version import VERSION

FORMAT = 1
MANIFEST, CONFIG = "offnorm-backup.json", "config"
LARGEST_BYTES = 8 * 2**30  # unpacked
_LARGEST_MANIFEST = 4 * 2**20


class _Origin(Struct, frozen=True, kw_only=True):
    """What every format begins with."""

    format: int
    version: str


class Manifest(_Origin, frozen=True, kw_only=True):
    gateway: str
    time: int
    files: list[str]
    left_out: list[str]  # files that the config names, as it names them


def pack(path: Path, manifest: Manifest, files: Mapping[str, Path]) -> None:
    """`files` are by their names in the archive."""
    with tarfile.open(path, "w:gz", compresslevel=3) as archive:
        text = msgspec.json.encode(manifest)
        archive.addfile(_member(MANIFEST, len(text), manifest), io.BytesIO(text))
        for name, source in files.items():
            with source.open("rb") as content:
                archive.addfile(_member(name, source.stat().st_size, manifest), content)


def is_backup(path: Path) -> bool:
    try:
        with tarfile.open(path, "r|gz") as archive:
            return (first := archive.next()) is not None and first.name == MANIFEST
    except (tarfile.TarError, OSError, EOFError, zlib.error):
        return False


def unpack(path: Path, folder: Path) -> Manifest:
    """Raises InputError unless it is whole, and of this version or an earlier one."""
    if not is_backup(path):
        raise InputError(f"{path}: is not a backup made by `offnorm backup`, or is damaged")
    try:
        with gzip.open(path) as stream:
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                manifest = _extract(archive, folder, path)
            while stream.read(2**20):  # the checksum is at the very end
                pass
    except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"{path}: is damaged ({error}); use another backup") from None
    return manifest


def _extract(archive: tarfile.TarFile, folder: Path, path: Path) -> Manifest:
    members = iter(archive)
    text = _content(archive, next(members)).read(_LARGEST_MANIFEST)
    origin = msgspec.json.decode(text, type=_Origin)
    if origin.format > FORMAT or _numbers(origin.version) > _numbers(VERSION):
        raise InputError(
            f"{path}: was made by a newer offnorm ({origin.version}, format {origin.format}); "
            f"this is {VERSION}, so install that version first"
        )
    manifest, size = msgspec.json.decode(text, type=Manifest), 0
    missing = set(manifest.files)
    for member in members:
        name = PurePosixPath(member.name)
        if member.name not in missing or name.is_absolute() or ".." in name.parts:
            raise ValueError(f"it holds a stray {member.name!r}")
        if (size := size + member.size) > LARGEST_BYTES:
            raise ValueError(f"it holds more than {LARGEST_BYTES >> 30} GiB")
        missing.remove(member.name)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("wb") as file:
            shutil.copyfileobj(_content(archive, member), file)
    if missing:
        raise ValueError(f"it lacks {min(missing)!r}")
    return manifest


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> IO[bytes]:
    if not (member.isfile() and (content := archive.extractfile(member))):
        raise ValueError(f"{member.name!r} is not a plain file")
    return content


def _member(name: str, size: int, manifest: Manifest) -> tarfile.TarInfo:
    member = tarfile.TarInfo(name)
    member.size, member.mode, member.mtime = size, 0o600, manifest.time // SECOND
    return member


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]

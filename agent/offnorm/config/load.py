"""Loads a config folder. Every function raises InputError, with a line for each problem."""

import re
from hashlib import blake2s
from pathlib import Path

import msgspec

from offnorm.config.document import DENIED_REMEDY, read_document
from offnorm.config.gateway import read_gateway, read_identity
from offnorm.config.settings import GATEWAY_MACHINE, Gateway, Machine
from offnorm.config.written import pack
from offnorm.errors import InputError
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder, credentials_directory
from offnorm_drivers.keys.problems import Problems
from offnorm_drivers.keys.table import Table

GATEWAY_FILE = "gateway.toml"

# What editors, merge tools and file managers leave, and what people set aside on purpose.
_NOT_A_MACHINE = re.compile(
    r"\..*|.*~|#.*#|.*\.(bak|orig|old|save|swp|disabled|md)|readme(\.txt)?|thumbs\.db|desktop\.ini",
    re.IGNORECASE,
)


def load_gateway(directory: Path) -> Gateway:
    # Not at the top: `status` needs only `load_data_dir`, and should not wait for the drivers.
    from offnorm.config.machines import MachineReader
    from offnorm.config.sources import check_together

    problems, folder = Problems(), Folder(directory.absolute())
    table = _gateway_table(folder, problems)
    gateway = Gateway(name="") if table is None else read_gateway(table, folder)
    reader = MachineReader(folder, problems)
    machines = tuple(
        machine
        for path in _machine_files(folder.path / "machines", problems)
        if (machine := reader.read(path, f"machines/{path.name}"))
    )
    check_together(reader.sources)
    problems.raise_any()
    gateway = msgspec.structs.replace(gateway, machines=machines)
    assert table is not None  # or there was a problem
    tables = {GATEWAY_MACHINE: table, **reader.tables}
    written = pack({name: own.written() for name, own in tables.items()})
    return msgspec.structs.replace(
        gateway, config_hash=_config_hash(gateway, folder), written=written
    )


def load_machine(path: Path) -> Machine:
    """For a replay: sources and addresses are optional, and TLS files need not exist."""
    from offnorm.config.machines import MachineReader

    problems, home = Problems(), path.resolve().parent
    if home.name in ("machines", "templates"):
        home = home.parent
    machine = MachineReader(Folder(home, live=False), problems).read(path, str(path))
    problems.raise_any()
    assert machine is not None  # or there was a problem
    return machine


def load_data_dir(directory: Path) -> tuple[str, Path]:
    """The gateway's name and data folder, whatever is wrong with the rest."""
    problems, folder = Problems(), Folder(directory.absolute())
    table = _gateway_table(folder, problems)
    identity = ("", Path()) if table is None else read_identity(table, folder)
    problems.raise_any()
    return identity


def files_read(gateway: Gateway, directory: Path) -> list[Path]:
    """The files and folders that the daemon must be able to read, apart from credentials."""
    names = [GATEWAY_FILE, "machines"]
    for machine in gateway.machines:
        names.append(f"machines/{machine.name}.toml")
        if machine.template:
            names += "templates", f"templates/{machine.template.name}.toml"
    paths = [directory.absolute() / name for name in names]
    msgspec.to_builtins(gateway, enc_hook=paths.append, str_keys=True)  # meets every Path in it
    return sorted(
        {p for p in paths if p != gateway.data_dir and p.parent != credentials_directory()}
    )


def machine_name(name: str) -> str:
    """Raises ValueError for a name that a machine cannot have."""
    if name == GATEWAY_MACHINE:
        raise ValueError(f'"{name}" is reserved for alarms about the gateway; choose another name')
    if name.startswith("."):
        raise ValueError(f'"{name}" would be a hidden file, which is not read; drop the dot')
    return values.topic_level(name)


def _gateway_table(folder: Folder, problems: Problems) -> Table | None:
    path = folder.path / GATEWAY_FILE
    try:
        path.stat()
    except NotADirectoryError:
        raise InputError(
            f"{folder.path}: is not a folder; give --config the folder that holds {GATEWAY_FILE}"
        ) from None
    except FileNotFoundError:
        alike = [p.name for p in folder.path.glob("*") if p.name.lower().startswith(GATEWAY_FILE)]
        remedy = "run `offnorm init`, or name the config folder with --config"
        if alike and not path.is_symlink():
            remedy = f"rename {min(alike)} to {GATEWAY_FILE}"
        raise InputError(f"{path}: there is no such file; {remedy}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}; {DENIED_REMEDY}") from None
    document = read_document(path, GATEWAY_FILE, problems)
    return None if document is None else Table([(GATEWAY_FILE, document)], problems)


def _machine_files(folder: Path, problems: Problems) -> list[Path]:
    try:
        entries = sorted(p for p in folder.iterdir() if not _NOT_A_MACHINE.fullmatch(p.name))
    except FileNotFoundError:
        entries = []
    except OSError as error:
        problems.add(
            "machines/", "", f"cannot be read: {error.strerror}; make it a readable folder"
        )
        return []
    if not entries:
        problems.add("machines/", "", "holds no machine to watch; add a file such as pump-1.toml")
    files = []
    for path in entries:
        if mistake := _file_name_mistake(path):
            problems.add(f"machines/{path.name}", "", mistake)
        if path.suffix == ".toml":
            files.append(path)
    return files


def _file_name_mistake(path: Path) -> str | None:
    if path.suffix != ".toml":
        if path.is_dir():
            return (
                "is a folder, whose machines would not be watched; move its files up to machines/"
            )
        stem = re.sub(r"(?i)(\.toml.*|\.[^.]*)$", "", path.name)
        return f"would not be watched; rename it to {stem}.toml, or move it out of machines/"
    try:
        machine_name(path.stem)
    except ValueError as error:
        return f"a machine is named after its file, and {error}"
    return None


def _config_hash(gateway: Gateway, folder: Folder) -> str:
    """The same for the same settings, wherever the folder is. Secrets are in no setting."""

    def portable(path: Path) -> str:
        for base in (folder.path, credentials_directory()):
            if path.is_relative_to(base):
                return str(path.relative_to(base))
        return str(path)

    plain = msgspec.to_builtins(gateway, enc_hook=portable, str_keys=True)
    encoded = msgspec.json.encode(plain, order="deterministic")
    return blake2s(encoded, digest_size=6).hexdigest()

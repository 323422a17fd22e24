"""`offnorm probe` for a range of Modbus addresses."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import replace

from offnorm_drivers.errors import InputError, OffnormError
from offnorm_drivers.keys import values
from offnorm_drivers.modbus.addresses import (
    format_reference,
    reference_address,
    register_address,
    wire_address,
)
from offnorm_drivers.modbus.draft import draft_config
from offnorm_drivers.modbus.failures import BusTakenError
from offnorm_drivers.modbus.hints import plausible
from offnorm_drivers.modbus.settings import (
    ADDRESSES,
    BIT_TABLES,
    ModbusPoint,
    ModbusSource,
    Table,
    ValueType,
)
from offnorm_drivers.modbus.survey import BINARY_TYPES, MAX_ADDRESSES, RangeRead, Surveyor
from offnorm_drivers.shown import Complaint, Grid, Output, Shown

_DEFAULT_COUNT = 10


def address_range(
    address: str | None,
    register: str | None,
    reference: str | None,
    count: int | None,
    table: Table | None,
) -> tuple[Table, range]:
    area = table or "holding"
    spellings: list[tuple[str, str | None, Callable[[str], tuple[Table, int]]]] = [
        ("--address", address, lambda text: (area, wire_address(_whole_number(text)))),
        ("--register", register, lambda text: (area, register_address(_whole_number(text)))),
        ("--reference", reference, reference_address),
    ]
    given = [spelling for spelling in spellings if spelling[1] is not None] or spellings[:1]
    if len(given) > 1:
        raise InputError("give only one of --address, --register and --reference")
    [(option, text, parse)] = given
    try:
        ends = [parse(end) for end in ("0" if text is None else text).split("-", 1)]
    except ValueError as error:
        raise InputError(f"{option}: {error}") from None
    (area, first), (last_area, last) = ends[0], ends[-1]
    if last_area != area or table not in (None, area):
        raise InputError(f"{option}: it starts in the {area} table; keep to one table")
    if len(ends) == 1:
        last = min(first + (_DEFAULT_COUNT if count is None else count), ADDRESSES) - 1
    elif count is not None:
        raise InputError(f"--count: {option} already has a last one; leave one of them out")
    if not 0 <= last - first < MAX_ADDRESSES:
        raise InputError(f"probe reads 1 to {MAX_ADDRESSES} addresses, written lowest first")
    return area, range(first, last + 1)


def probe_range(
    source: ModbusSource,
    source_name: str | None,
    first: ModbusPoint,
    count: int,
    types: Sequence[ValueType],
) -> Shown[RangeRead]:
    """`source_name` is None for a source that is not yet in the config."""
    try:
        with Surveyor() as surveyor:
            read = surveyor.read_range(source, first, count, [*BINARY_TYPES, *types])
    except BusTakenError as error:
        raise OffnormError(
            f"{error}, and a serial bus can have only one master. If that is the daemon, "
            "`offnorm probe MACHINE` shows its readings; to read other addresses, "
            "run `systemctl stop offnorm` first."
        ) from None
    if read.problem is not None:
        return Shown(read, [Complaint(read.problem)], False)
    draft = draft_config(source, source_name, first, read, types)
    output = [*_output(read, first.register_bytes, types or BINARY_TYPES), "", *draft]
    return Shown(replace(read, toml="\n".join(draft)), output)


def _output(read: RangeRead, size: int, types: Sequence[ValueType]) -> Iterator[Output]:
    layout = "{}" if read.table in BIT_TABLES else f"0x{{:0{2 * size}X}}"
    yield Grid(
        ["address", "reference", "raw", ""],
        [
            [
                found.address,
                format_reference(read.table, found.address),
                "-" if found.raw is None else layout.format(found.raw),
                found.problem,
            ]
            for found in read.addresses
        ],
    )
    marked = False
    for kind in types:
        decoded = {a.address: a.decodings[kind] for a in read.addresses if kind in a.decodings}
        if decoded:
            rows = [[at, *map(_cell, by_order.values())] for at, by_order in decoded.items()]
            marked |= any(str(cell).endswith("?") for row in rows for cell in row)
            yield ""
            yield Grid([kind, *next(iter(decoded.values()))], rows)
    if marked or read.hints:
        yield ""
    if marked:
        yield "? marks a value that is implausible for a measurement."
    for hint in read.hints:
        yield f"hint: {hint}"


def _cell(value: float) -> str:
    return str(value) if isinstance(value, int) or plausible(value) else f"{value:.2g} ?"


def _whole_number(text: str) -> int:
    try:
        return int(text, 16 if text.strip().lower().startswith("0x") else 10)
    except ValueError:
        raise ValueError(
            f"{values.show(text)} is not a number; write 100, 0x64 or 100-109"
        ) from None

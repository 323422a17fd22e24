"""A sheet of a workbook as CSV, so that it is read like any other export.

The library holds a whole sheet in memory, up to its farthest cell, and aborts where that does not
fit. So this module runs as a process of its own, with a limit.
"""

import csv
import resource
import subprocess
import sys
from typing import BinaryIO, TextIO

from offnorm.history.problems import UnreadableError, listed, quoted

_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
_MOST_MEMORY = 2 * 2**30
_REFUSED = 2


def is_workbook(file: BinaryIO) -> bool:
    file.seek(0)
    return file.read(4) in _SIGNATURES


def convert(workbook: BinaryIO, sheet: str | None, out: BinaryIO) -> str:
    """Write the sheet to `out` in UTF-8, a line per row. Gives words for which sheet it was."""
    command = [sys.executable, "-P", "-X", "utf8", "-m", __name__, sheet or ""]
    done = subprocess.run(command, stdin=workbook, stdout=out, stderr=subprocess.PIPE)
    said = done.stderr.decode().strip()
    if done.returncode == _REFUSED:
        raise UnreadableError(said)
    if done.returncode:
        cause = f"the sheet is damaged, or takes more than {_MOST_MEMORY >> 30} GiB of memory"
        raise UnreadableError(f"{cause}; save it as CSV")
    return said


def _write_sheet(file: BinaryIO, wanted: str, out: TextIO) -> str:
    import python_calamine as calamine

    try:
        book = calamine.CalamineWorkbook.from_filelike(file)
        names = [wanted] if wanted else book.sheet_names
        if wanted and wanted not in book.sheet_names:
            cause = f"--sheet: no sheet {quoted(wanted)}; there are {listed(book.sheet_names)}"
            raise UnreadableError(cause)
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda one: one.height)
    except calamine.CalamineError as error:
        cause = f"an archive, or a workbook that cannot be opened ({quoted(str(error))})"
        raise UnreadableError(f"{cause}; unpack it or save it as CSV") from None
    if not sheet.height:
        raise UnreadableError(f"the sheet {quoted(sheet.name)} is empty")
    rows = sheet.iter_rows(preserve_errors=True)
    csv.writer(out).writerows([_text(cell) for cell in row] for row in rows)
    others = [name for name in book.sheet_names if name != sheet.name]
    unread = f" (not {listed(others)}; --sheet names another)" if others else ""
    return f"the sheet {quoted(sheet.name)}{unread}"


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(getattr(cell, "value", cell)).replace("\n", " ").replace("\r", "")
    text = repr(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and "e" not in text else text  # 1.234 is ambiguous


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_MEMORY, _MOST_MEMORY))
    sys.stdin.buffer.seek(0)
    try:
        print(_write_sheet(sys.stdin.buffer, sys.argv[1], sys.stdout), file=sys.stderr)
    except UnreadableError as refusal:
        print(refusal, file=sys.stderr)
        sys.exit(_REFUSED)

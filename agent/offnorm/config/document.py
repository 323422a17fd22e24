"""A TOML file as people save it, parsed within stated limits."""

import re
import stat
from pathlib import Path

import chardet
import tomli

from offnorm_drivers.keys.problems import Problems
from offnorm_drivers.keys.table import Document

MAX_FILE_BYTES = 2**20
MAX_NESTING = 8
DENIED_REMEDY = "use sudo; the service needs it to be readable by the group offnorm"

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")  # what Windows editors offer
_TOO_DEEP = f"is nested more than {MAX_NESTING} deep; no setting needs more than 4 levels"
# A key's cost in the parser grows with the square of its parts, so it is refused beforehand.
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_DEEP_KEY = re.compile(rf"^[ \t\[]*+(?:{_KEY_PART}\.){{{MAX_NESTING}}}", re.MULTILINE)
# The faulty line is never quoted, since it could hold a password.
_SYNTAX_REMEDIES = (
    (r"[\u201c\u201d\u201e\u2018\u2019]", 'write straight quotes (") in place of curly ones'),
    (r"[\u00a0\u202f\u200b\ufeff]", "retype the line, which holds an invisible character"),
    (r"^\s*```", "delete the line, which came with text pasted from a page"),
    (r"\u2212|=\s*\u2013", "write a plain hyphen as the minus sign"),
    (r"=\s*[-+]?\d+,\d", "write decimals with a point, and no thousands separator"),
    (r"=\s*0\d", "leave out the leading zero, or put a reference in quotes"),
    (r"=\s*(?:True|False|TRUE|FALSE)\b", "write true or false in lower case"),
    (r'=\s*"[^"]*\\', "write text that has backslashes in 'single quotes'"),
    (r"=\s*(?!true\b|false\b)[\d.]*[^\W\d]", 'put text in quotes, such as "10s"'),
    (r"^\s*\[", 'write each header once, and quote odd names: [signals."flow rate"]'),
    (r"", 'write each key once, as key = value, with text in "quotes" and # before comments'),
)


def read_document(path: Path, file: str, problems: Problems) -> Document | None:
    """None if the file cannot be used, in which case `problems` says why under the name `file`."""
    try:
        document = _parse(read_text(path))
    except OSError as error:
        remedy = f"; {DENIED_REMEDY}" if isinstance(error, PermissionError) else ""
        problems.add(file, "", f"cannot be read: {error.strerror}{remedy}")
    except tomli.TOMLDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1][:500]
        remedy = next(text for pattern, text in _SYNTAX_REMEDIES if re.search(pattern, line))
        place = f"line {error.lineno}, column {error.colno}"
        problems.add(file, place, f"not valid TOML ({error.msg[:200]}); {remedy}")
    except ValueError as error:
        problems.add(file, "", str(error))
    else:
        return document
    return None


def read_text(path: Path) -> str:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would hang
        raise ValueError("is not a plain file; put a TOML file in its place")
    with path.open("rb") as stream:
        raw = stream.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError("is larger than the limit of 1 MiB; split the machine into several")
    encoding = chardet.detect(
        raw, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS, no_match_encoding=None
    )["encoding"]
    if not encoding or "\0" in (text := raw.decode(encoding)):
        raise ValueError("is not text in a known encoding; save it as UTF-8")
    return re.sub("\r\n?", "\n", text)


def _parse(text: str) -> Document:
    if _DEEP_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    try:
        document: Document = tomli.loads(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except tomli.TOMLDecodeError:
        raise
    except ValueError:  # Python's own bound on reading an integer
        raise ValueError("holds a number with too many digits; shorten it") from None
    level: list[object] = [document]
    for _ in range(MAX_NESTING + 1):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
        ]
    if level:
        raise ValueError(_TOO_DEEP)
    return document

"""Spelling paths of RFC 9535, and saying what to write for one in another tool's style."""

import re

from offnorm_drivers.mqtt.paths import compile_path, is_rfc_9535

_EXAMPLE = "$.values[?@.id=='Pressure'].v"
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Brackets alone prove nothing, since keys such as `temp[C]` and `DB1.v[2]` are common.
_SELECTS = re.compile(r"""\[(?:[?*'"]|[^\]]*=)|(?:^|\.)\*(?:\.|$)""")
_STEP = re.compile(r"\[([^\]]*)\]|[^.\[]+")
_EQUALS = re.compile(r"""\??\(?\s*(?:@\.?)?([^=\s]+)\s*==?\s*(['"]?)(.*?)\2\s*\)?""")


def check_path(path: str) -> None:
    """Raises ValueError with what to say after the path itself."""
    if is_rfc_9535(path):
        try:
            compile_path(path)
        except ValueError as error:
            raise ValueError(f"is no path of RFC 9535 ({error}); {_remedy(path)}") from None
    elif _SELECTS.search(path):
        raise ValueError(
            f"would never match, as a path that selects starts with $; {_remedy(path)}"
        )


def child(key: str | int) -> str:
    if isinstance(key, int):
        return f"[{key}]"
    return f".{key}" if _NAME.fullmatch(key) else f"[{literal(key)}]"


def literal(value: str | int) -> str:
    if isinstance(value, int):
        return str(value)
    return "'{}'".format(value.replace("\\", "\\\\").replace("'", "\\'"))


def _remedy(path: str) -> str:
    respelled = "$" + "".join(map(_respell, _STEP.finditer(path.removeprefix("$"))))
    try:
        compile_path(respelled)
    except ValueError:
        respelled = path
    unsure = respelled == path or path.count("[") != path.count("]")
    return f'write one such as "{_EXAMPLE}"' if unsure else f'write "{respelled}"'


def _respell(step: re.Match[str]) -> str:
    if (inside := step[1]) is None:
        if step[0].isascii() and step[0].isdigit():
            return f"[{step[0]}]"
        return ".*" if step[0] == "*" else child(step[0])
    if not (test := _EQUALS.fullmatch(inside)):
        return step[0]
    key, quote, wanted = test.groups()
    is_number = not quote and re.fullmatch(r"-?(?:0|[1-9][0-9]*)", wanted)
    return f"[?@{''.join(map(child, key.split('.')))}=={wanted if is_number else literal(wanted)}]"

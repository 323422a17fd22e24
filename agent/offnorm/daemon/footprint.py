"""What keeps the daemon small, and trades nothing that it needs for memory."""

import ctypes
import gc
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from threading import Lock
from types import FunctionType, ModuleType
from typing import Any

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
# Libraries import these for features that the daemon seldom or never uses. They take 10 MiB.
SELDOM_USED = (
    "asyncio",  # pymodbus
    "bz2",  # shutil
    "ipaddress",  # urllib.parse
    "locale",  # subprocess
    "lzma",  # shutil
    "serial",
    "ssl",
    "tempfile",  # dateutil
    "tokenize",  # inspect, linecache
    "urllib.request",  # paho
)
# The same, where functions are imported by name, which would count as a use.
SELDOM_CALLED = {"difflib": ("SequenceMatcher", "get_close_matches")}
# It never uses these, which take 1.3 MiB. They are empty but for the names that others import.
NEVER_USED = {
    "numpy._core._add_newdocs": (),  # only the text of help()
    "numpy._core._add_newdocs_scalars": (),
    "pymodbus.datastore": ("ModbusServerContext",),  # a server's, which requests name as a type
}
_LONG_DOC = 200  # characters. A function might also use a shorter text as a value.
_loading = Lock()


def keep_small() -> None:
    """Call before the large imports and before any thread starts."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # only glibc has it
        # Left to itself, glibc raises this after the first large block and then keeps them all.
        mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
        mallopt(_M_ARENA_MAX, 1)
    if find_spec("_sha256") or find_spec("_sha2"):  # hashlib can do without loading OpenSSL
        sys.modules.setdefault("_hashlib", None)  # type: ignore[arg-type]
    for name in SELDOM_USED:
        load_on_first_use(name)
    for name, functions in SELDOM_CALLED.items():
        load_on_first_use(name, functions)
    for name, imported in NEVER_USED.items():
        empty = ModuleType(name)
        vars(empty).update(dict.fromkeys(imported, object))
        sys.modules.setdefault(name, empty)


def drop_docstrings() -> None:
    """Call after the large imports, so that the baselines take their room, which is 1.2 MiB.

    `python -OO` would need every module compiled a second time, and would drop assertions too.
    """
    for found in gc.get_objects():
        if type(found) is FunctionType and len(found.__doc__ or "") > _LONG_DOC:
            if (code := found.__code__).co_consts[:1] == (found.__doc__,):
                found.__code__ = code.replace(co_consts=(None, *code.co_consts[1:]))
            found.__doc__ = None
    for module in ("numpy", "numpy.linalg"):  # whose functions have wrappers with the same text
        for name, found in vars(import_module(module)).items():
            # numpy.ma, which may yet be imported, cannot do without that one.
            if callable(found) and hasattr(found, "__wrapped__") and name != "apply_over_axes":
                found.__doc__ = None


def release_free_memory() -> None:
    """Left to itself, glibc gives back only what lies above everything that is still in use."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def load_on_first_use(name: str, functions: Sequence[str] = ()) -> None:
    """importlib's `LazyLoader` will not do: each `import` statement counts as a use."""
    if name in sys.modules:
        return

    def attribute(wanted: str) -> Any:
        with _loading:
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
        return getattr(import_module(name), wanted)

    def call(function: str, /, *args: object, **options: object) -> object:
        return attribute(function)(*args, **options)

    sys.modules[name] = stand_in = ModuleType(name)
    vars(stand_in)["__getattr__"] = attribute
    if functions:  # `from` asks for the path too
        vars(stand_in).update({own: partial(call, own) for own in functions}, __path__=[])
    package, _, own_name = name.rpartition(".")
    if package:
        setattr(import_module(package), own_name, stand_in)

"""Process-wide settings that trade nothing the daemon needs for memory."""

import ctypes
import os

_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def keep_small() -> None:
    """Call before numpy is imported and before any thread starts."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # only glibc has it
        # Left to itself, glibc raises this after the first large block and then keeps them all.
        mallopt(_M_MMAP_THRESHOLD, 128 * 1024)
        mallopt(_M_ARENA_MAX, 1)

"""Pieces of the sentences that operators read."""

from collections.abc import Sequence

NAMES_SHOWN = 3


def quantity(value: float, units: str) -> str:
    return f"{value:.7g} {units}".rstrip()


def name_list(names: Sequence[str]) -> str:
    """Such as "a", "a and b" or "a, b, c and 47 more"."""
    parts = list(names[:NAMES_SHOWN])
    if len(names) > NAMES_SHOWN:
        parts.append(f"{len(names) - NAMES_SHOWN} more")
    return parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"

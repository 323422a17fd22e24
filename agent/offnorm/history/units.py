"""Units that differ only in size, as where a dashboard writes 970 W and then 1.08 kW."""

import unicodedata
from collections import Counter

_PREFIXES = {"n": 1e-9, "μ": 1e-6, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9}
_BASES = "W Wh W/m2 VA VAh var varh V A Ah Ω Hz J N Nm Pa g m s l B b B/s b/s"
_STEMS = {base: (base, 1) for base in _BASES.split()}
_STEMS |= {"VAr": ("var", 1), "L": ("l", 1), "bps": ("b/s", 1), "bar": ("Pa", 100_000)}
# Each unit's base, and its size in that.
_SIZES: dict[str, tuple[str, float]] = {
    **{p + s: (base, k * size) for s, (base, k) in _STEMS.items() for p, size in _PREFIXES.items()},
    **{f"{p}iB": ("B", 1024**power) for power, p in enumerate("KMGT", 1)},
    **dict.fromkeys(("min", "mins"), ("s", 60)),
    **dict.fromkeys(("h", "hour", "hours"), ("s", 3600)),
    **dict.fromkeys(("day", "days"), ("s", 86400)),
    "hPa": ("Pa", 100),
    "cm": ("m", 0.01),
    # A plain number, shortened
    **{unit: ("", 1000**power) for power, unit in enumerate(("", "K", "Mil", "Bil"))},
    "k": ("", 1000),
}
# Each is another unit than the rest, and than any of the above.
_OTHERS = "c f psi inhg hp gpm cfm m3/h m3/min m3/s l/h l/min l/s kg/h kg/s t/h mm/s in/s rpm ft in"


def differ(one: str, other: str) -> bool:
    """Whether they are known to be different units, and not two spellings of one."""
    if one in _SIZES and other in _SIZES:
        return bool(one and other) and _SIZES[one] != _SIZES[other]
    known = (unit and (unit in _SIZES or _plain(unit) in _OTHERS.split()) for unit in (one, other))
    return all(known) and _plain(one) != _plain(other)


def _plain(unit: str) -> str:
    return unicodedata.normalize("NFKC", unit).lower().removeprefix("deg").strip("° ")


def converted(value: float, written: str, wanted: str) -> float | None:
    """None where the two measure different things. A bare number is in the wanted unit."""
    base, size = _SIZES.get(written, (written, 1))
    wanted_base, wanted_size = _SIZES.get(wanted, (wanted, 1))
    if base != wanted_base:
        return None if written else value
    return value if size == wanted_size else float(f"{value * size / wanted_size:.15g}")


def usual_unit(written: Counter[str], numbers: int) -> str:
    """That of a series, from the units after its cells and how many were read without one."""
    if not written:
        return ""
    [(unit, count)] = written.most_common(1)
    if converted(1, unit, "") is not None:  # "K" is kelvin only where every number has it
        return unit if count == numbers else ""
    return unit if written.total() > numbers else ""

"""The keys of a config as they were written, so that the journal can say what an edit changed."""

import base64
import zlib

import msgspec

Keys = dict[str, tuple[str, str]]  # by place, the file that sets it and its value
Written = dict[str, Keys]  # by machine, with the gateway's own under its name for itself

CHANGES_LISTED = 20


def pack(written: Written) -> str:
    """Small, since the daemon holds it all the time and needs it only after an edit."""
    return base64.b64encode(zlib.compress(msgspec.json.encode(written, order="sorted"))).decode()


def differences(before: str, after: str) -> dict[str, str]:
    """A sentence for each machine whose keys differ. Raises ValueError for damage."""
    old, new = _unpack(before), _unpack(after)
    found = {machine: "Removed from the config." for machine in old if machine not in new}
    for machine, keys in new.items():
        if machine not in old:
            found[machine] = "Added to the config."
        elif changes := _changes(old[machine], keys):
            more = len(changes) - CHANGES_LISTED
            found[machine] = "; ".join(changes[:CHANGES_LISTED]) + (
                f"; and {more} more" * (more > 0)
            )
    return found


def _changes(old: Keys, new: Keys) -> list[str]:
    changes = []
    for place in {**old, **new}:
        was, now = (keys[place][1] if place in keys else "(not set)" for keys in (old, new))
        if was != now:
            file = (new.get(place) or old[place])[0]
            changes.append(f"{file}: {place}: {was} -> {now}")
    return changes


def _unpack(packed: str) -> Written:
    try:
        return msgspec.json.decode(zlib.decompress(base64.b64decode(packed)), type=Written)
    except (zlib.error, msgspec.DecodeError) as error:
        raise ValueError(str(error)) from None

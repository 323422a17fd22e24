"""Hands a source's keys, and those that place a signal in it, to the driver of its URL."""

from typing import NamedTuple

from offnorm.config.settings import Words
from offnorm_drivers.contract import SourceEntry
from offnorm_drivers.feed import Point
from offnorm_drivers.keys import values
from offnorm_drivers.keys.folder import Folder
from offnorm_drivers.keys.table import Table
from offnorm_drivers.registry import DRIVERS, SCHEMES, keys_of

MAX_ENDPOINTS = 1000  # systemd/offnorm.service allows the threads and files for them

_EXAMPLE_URL = '"modbus-tcp://192.0.2.10:502"'
_KEYS = {driver: keys_of(driver) for driver in DRIVERS}

POINT_KEYS = sorted({"scale", "offset", "sentinels"}.union(*(k.POINT_KEYS for k in _KEYS.values())))
POINT_REMEDIES = {key: text for keys in _KEYS.values() for key, text in keys.POINT_REMEDIES.items()}


class SourceUrl(NamedTuple):
    driver: str
    address: object


def parse_source_url(value: object) -> SourceUrl:
    """No error repeats the URL, which could hold a password."""
    if not isinstance(value, str) or len(value) > values.MAX_TEXT:
        raise ValueError(f"is not a URL; write one in quotes, such as {_EXAMPLE_URL}")
    if (driver := SCHEMES.get(value.strip().partition("://")[0].lower())) is None:
        *forms, last = (form for keys in _KEYS.values() for form in keys.URL_FORMS)
        raise ValueError(
            f"the URL does not start with a known protocol; write {', '.join(forms)} or {last}"
        )
    return SourceUrl(driver, _KEYS[driver].parse_url(value))


def read_source(table: Table, folder: Folder) -> SourceEntry:
    if folder.live and table.sound:
        url = table.require("url", parse_source_url, _EXAMPLE_URL)
    else:
        url = table.get("url", parse_source_url)
    settings, remedies = None, dict[str, str]()
    # Without a usable URL the protocol is unknown, and the keys of all are checked.
    for keys in [_KEYS[url.driver]] if url else _KEYS.values():
        settings = keys.read_source(table, url.address if url else None, folder)
        remedies |= keys.SOURCE_REMEDIES
    table.finish(remedies)
    return SourceEntry(table, settings)


def read_point(table: Table, source: SourceEntry | None, machine: str, live: bool) -> Point | None:
    """None if the signal has no place. With no source, the keys of all protocols are checked."""
    scaling = _read_scaling(table)
    if source is None or source.settings is None:
        points = [keys.read_point(table, source, machine, scaling) for keys in _KEYS.values()]
        return next(filter(None, points), None)
    own = _KEYS[source.settings.driver]
    for other in _KEYS.values():
        if foreign := [
            key for key in other.POINT_KEYS if key in table and key not in own.POINT_KEYS
        ]:
            message = f"is for {other.NAME}, but the source is {own.NAME}"
            table.refuse(foreign, f"{message}; use {own.MAIN_POINT_KEYS}")
    point = own.read_point(table, source, machine, scaling)
    if live:
        own.require_place(table, source.settings)
    return point


def read_words(table: Table) -> Words | None:
    """Also of a signal with no place, as in a replay."""
    if "words" not in table or not (words := table.get("words", values.words)):
        return None
    point = _read_scaling(table)
    return {w: None if raw in point.sentinels else point.scaled(raw) for w, raw in words.items()}


def _read_scaling(table: Table) -> Point:
    return Point(
        scale=table.get("scale", _scale, 1.0),
        offset=table.get("offset", values.number, 0.0),
        sentinels=table.get("sentinels", values.numbers) or (),
    )


def check_together(sources: list[SourceEntry]) -> None:
    endpoints = list({source.settings.link: source.table for source in sources}.values())
    if len(endpoints) > MAX_ENDPOINTS:
        endpoints[MAX_ENDPOINTS].report(
            "url",
            f"the config names {len(endpoints)} ports, hosts and brokers, and a gateway serves at "
            f"most {MAX_ENDPOINTS}; move some machines to another gateway",
        )
    for driver, keys in _KEYS.items():
        keys.check_together([source for source in sources if source.settings.driver == driver])


def _scale(value: object) -> float:
    if (scale := values.number(value)) == 0:
        raise ValueError("0 would make every reading the same; write a factor such as 0.1")
    return scale

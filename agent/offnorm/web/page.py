"""Assembles the front end into one page that needs no other file."""

import gzip
from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import Literal, NamedTuple

import msgspec
import numpy as np

_SHARED_SCRIPTS = "text time view series plot measure chart overlays trends alarms explanation"
_OWN_SCRIPTS = {"report": "report", "live": "feed health live"}


class Page(NamedTuple):
    html: str
    policy: str  # a content security policy that admits the page's own code and nothing else


def build_page(view: Literal["report", "live"], title: str, data: object = None) -> Page:
    library = f"/*\n{_read('vendor/uPlot.LICENSE')}*/\n{_read('vendor/uPlot.iife.min.js')}"
    names = f"{_SHARED_SCRIPTS} {_OWN_SCRIPTS[view]}".split()
    script = "\n".join(_read(f"{name}.js") for name in names)
    style = _read("vendor/uPlot.min.css") + _read("page.css")
    policy = (
        f"default-src 'none'; script-src {_hash(library)} {_hash(script)}; "
        f"style-src {_hash(style)}; img-src data:; base-uri 'none'; form-action 'none'"
    )
    if view == "live":
        policy += "; connect-src 'self'"
    html = Template(_read("page.html")).substitute(
        policy=policy,
        title=escape(title),
        style=style,
        data=b64encode(gzip.compress(to_json(data), 4, mtime=0)).decode(),
        library=library,
        script=script,
    )
    return Page(html, policy)


def to_json(data: object) -> bytes:
    """Arrays become lists one at a time, since lists take four times the memory."""
    return msgspec.json.encode(data, enc_hook=np.ndarray.tolist)


def _read(name: str) -> str:
    return files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def _hash(code: str) -> str:
    return f"'sha256-{b64encode(sha256(code.encode()).digest()).decode()}'"

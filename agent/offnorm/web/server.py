"""Serves the live page on loopback. Nothing here can change the gateway."""

import gzip
import logging
import re
import secrets
import sqlite3
import sys
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from typing import Any
from urllib.parse import parse_qs

from offnorm.errors import InputError, OffnormError
from offnorm.store.buffer import LATEST
from offnorm.web.live import LiveView
from offnorm.web.page import build_page, to_json

log = logging.getLogger(__name__)

# Any port, because an SSH tunnel may end on another. Any other name may be DNS rebinding.
_LOOPBACK_HOST = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,14}")


class _Query:
    def __init__(self, text: str) -> None:
        self._values = parse_qs(text)

    def all(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def text(self, name: str) -> str:
        if len(values := self.all(name)) != 1:
            raise InputError(f"give {name} once")
        return values[0]

    def optional(self, name: str) -> str | None:
        return self.text(name) if self.all(name) else None

    def number(self, name: str, default: int | None = None) -> int:
        if default is not None and not self.all(name):
            return default
        if not _WHOLE_NUMBER.fullmatch(text := self.text(name)):
            raise InputError(f"{name} must be a whole number of milliseconds")
        return int(text)

    def span(self) -> tuple[int, int]:
        return self.number("since"), self.number("until")


class WebServer(ThreadingHTTPServer):
    def __init__(self, view: LiveView, port: int) -> None:
        self._view = view
        # Any user of the gateway can reach the port, but only one who was told this gets an answer.
        self.token = secrets.token_urlsafe(16)
        self.page = build_page("live", "offnorm")
        self.routes: dict[str, Callable[[_Query], object]] = {
            "/api/overview": lambda query: view.overview(
                query.optional("machine"), query.number("journal", LATEST)
            ),
            "/api/signals": lambda query: view.captions(query.text("machine")),
            "/api/alarm": lambda query: view.incident(query.text("id")),
            "/api/alarms": lambda query: view.alarms(query.optional("machine"), *query.span()),
            "/api/losses": lambda query: view.losses(query.text("machine"), *query.span()),
            "/api/find": lambda query: view.find(query.text("text")),
            "/api/charts": self._charts,
        }
        self._reading = Lock()
        super().__init__(("127.0.0.1", port), _Handler)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.token}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A browser hangs up on answers that it no longer wants.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)

    def _charts(self, query: _Query) -> object:
        with self._reading:  # however many pages are open, the daemon keeps the other cores
            return self._view.charts(
                query.text("machine"),
                *query.span(),
                query.number("step"),
                query.all("signal"),
                bool(query.all("cycles")),
            )


class _Handler(BaseHTTPRequestHandler):
    server: WebServer
    protocol_version = "HTTP/1.1"
    timeout = 30
    disable_nagle_algorithm = True  # or each answer waits 40 ms between its headers and its body

    def do_GET(self) -> None:
        place, _, query = self.path.partition("?")
        token, slash, rest = place.removeprefix("/").partition("/")
        path = slash + rest
        if not _LOOPBACK_HOST.fullmatch(self.headers.get("Host", "")):
            self._refuse(HTTPStatus.FORBIDDEN, "open this page as localhost or 127.0.0.1")
        elif not secrets.compare_digest(token.encode(), self.server.token.encode()):
            why = "open the address that `offnorm web` printed; it is new at each start"
            self._refuse(HTTPStatus.FORBIDDEN, why)
        elif not path:
            self._send(HTTPStatus.FOUND, "text/plain", b"", Location=f"/{token}/")
        elif path == "/":
            self._send(HTTPStatus.OK, "text/html", self.server.page.html.encode())
        elif path not in self.server.routes:
            self._refuse(HTTPStatus.NOT_FOUND, "no such page")
        elif self.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            self._refuse(HTTPStatus.FORBIDDEN, "other sites may not ask for this")
        else:
            self._answer(self.server.routes[path], _Query(query))

    def log_message(self, format: str, *args: Any) -> None:
        log.debug("%r", (format % args).replace(self.server.token, "TOKEN"))

    def _answer(self, route: Callable[[_Query], object], query: _Query) -> None:
        try:
            answer = route(query)
        except InputError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except (OffnormError, OSError, sqlite3.Error) as error:
            self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
        else:
            self._send(HTTPStatus.OK, "application/json", to_json(answer))

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, "text/plain", why.encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes, **headers: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, 3)
            self.send_header("Content-Encoding", "gzip")
        policy = f"{self.server.page.policy}; frame-ancestors 'none'"
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", policy)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "no-referrer")
        self.end_headers()
        self.wfile.write(body)

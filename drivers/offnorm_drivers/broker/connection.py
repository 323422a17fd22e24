"""A broker connection that keeps itself up, and says in plain words why it is not."""

import contextlib
import logging
import random
import socket
import ssl
import threading
import time

from offnorm_drivers.broker.address import broker_url
from offnorm_drivers.broker.client import MAX_PAYLOAD_BYTES, Message
from offnorm_drivers.broker.session import Handler, Session
from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.broker.tls import CredentialsError, Expiries, explain_failure

__all__ = ["CONNECTING", "MAX_PAYLOAD_BYTES", "Connection", "Handler", "Message", "Session"]

log = logging.getLogger(__name__)

CONNECTING = "connecting"  # the problem until the first attempt has ended
FIRST_RETRY_S = 0.5
GOODBYE_S = 2.0
HUNG_AFTER_S = 60.0
# Two clients with one id evict each other for ever, and some brokers never say why.
_EVICTIONS_TO_SUSPECT = 3
_EVICTED_RETRY_S = 8.0
_STEADY_AFTER_S = 20.0
_WILL_REFUSED = (
    "the broker takes a connection only without its last will; it must offer QoS 1 and retained "
    "messages, and let this login publish {size} bytes to {topic}"
)


class _StoppedError(Exception):
    pass


class Connection:
    """Runs a handler on a thread of its own. Every method may be called from any thread."""

    def __init__(
        self,
        broker: Broker,
        client_id: str,
        handler: Handler,
        *,
        tick_s: float = 1.0,
        max_retry_s: float = 30.0,
        quiet: bool = False,  # for a caller that shows `problem` itself
    ) -> None:
        self.url = broker_url(broker)
        self.problem: str | None = CONNECTING  # None while connected
        self.connects = 0
        self._broker = broker
        self.client_id = broker.client_id or client_id  # read at each attempt, so it may be changed
        self._handler = handler
        self._tick_s = min(tick_s, 1.0)
        self._max_retry_s = max_retry_s
        self._expiries = Expiries(broker)
        self._stopping = threading.Event()
        self._busy_since: float | None = None  # None while waiting for a dial or a retry
        self._failures = 0
        self._evictions = 0
        self._will_refused = False
        self._quiet = quiet
        self._logged: set[str] = set()
        self._waker, self._wake_end = socket.socketpair()
        self._waker.setblocking(False)
        self._wake_end.setblocking(False)
        self._thread = threading.Thread(target=self._run, name=f"mqtt {self.url}", daemon=True)

    @property
    def connected(self) -> bool:
        return self.problem is None

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        """Has the handler's `tick` called soon, if connected."""
        with contextlib.suppress(OSError):  # full, so a wake is pending; or stopped
            self._wake_end.send(b"!")

    def stop(self) -> None:
        """Says goodbye if connected. Returns within seconds, whatever the network does."""
        self._stopping.set()
        self.wake()
        # A dial cannot be interrupted, but it will see the flag before it sends or calls anything.
        if self._busy_since is not None:
            self._thread.join(GOODBYE_S + 1)

    def alive(self) -> bool:
        since = self._busy_since
        hung = since is not None and time.monotonic() - since > HUNG_AFTER_S
        return self._thread.is_alive() and not hung

    def warnings(self) -> tuple[str, ...]:
        found = self._expiries.warnings()
        if self._broker.tls and not self._broker.verify:
            found.append("the broker's certificate is not verified")
        if self._evictions >= _EVICTIONS_TO_SUSPECT:
            found.append(
                "the broker keeps closing the connection; "
                f'another client may be using the id "{self.client_id}"'
            )
        return tuple(found)

    def _run(self) -> None:
        try:
            with contextlib.suppress(_StoppedError):
                while not self._stopping.is_set():
                    self._attempt()
                    self._busy_since = None
                    self._stopping.wait(self._retry_delay())
        finally:
            self.problem = "stopped" if self._stopping.is_set() else "the MQTT worker has crashed"
            self._waker.close()
            self._wake_end.close()

    def _retry_delay(self) -> float:
        longest = max(
            FIRST_RETRY_S * 2 ** min(self._failures, 16),
            min(FIRST_RETRY_S * 2 ** min(self._evictions // 2, 16), _EVICTED_RETRY_S),
        )
        return min(longest, self._max_retry_s) * random.uniform(0.5, 1.0)

    def _attempt(self) -> None:
        session = Session(self._broker, self.client_id, self._handler, self.connects > 0)
        with contextlib.closing(session):
            if (why := self._dial(session)) is None:
                self._converse(session)
        if not (session.leaving or self._stopping.is_set()):
            why = why or self._blame_will(session)
            self._report(why or session.ended or "the connection was lost")
        elif session.leaving:
            self.problem = CONNECTING
        self._failures = 0 if session.accepted else self._failures + 1
        self._evictions = self._evictions + 1 if session.closed_by_broker else 0
        if session.accepted:
            self._handler.disconnected()

    def _blame_will(self, failed: Session) -> str | None:
        """MQTT 3.1.1 has no way to say that a will is refused, so this tries without one."""
        if not (failed.unanswered and failed.will):
            self._will_refused = False
            return None
        if self._failures.bit_count() <= 1:  # ever more seldom
            self._busy_since = None
            trial = Session(self._broker, self.client_id, Handler(), proven=False)
            with contextlib.closing(trial):
                if self._dial(trial) is None:
                    while not (trial.accepted or trial.ended or self._stopping.is_set()):
                        self._turn(trial, self._tick_s)
                    trial.say_goodbye()
            self._will_refused = trial.accepted
        topic, payload, *_ = failed.will
        return _WILL_REFUSED.format(size=len(payload), topic=topic) if self._will_refused else None

    def _dial(self, session: Session) -> str | None:
        try:
            session.dial(self._expiries, self._proceed)
        except CredentialsError as error:
            return str(error)
        except socket.gaierror:
            return f"the broker is unreachable: the name {self._broker.host} does not resolve"
        except OSError as error:
            if self._broker.tls and isinstance(error, ssl.SSLError):
                return explain_failure(error)
            if self._broker.tls and isinstance(error, ConnectionResetError):
                return "the TLS handshake was cut off; check that this port speaks TLS"
            return f"the broker is unreachable: {(error.strerror or 'no answer').lower()}"
        return None

    def _proceed(self) -> None:
        self._busy_since = time.monotonic()  # before the check, so that `stop` sees one or other
        if self._stopping.is_set():
            raise _StoppedError

    def _converse(self, session: Session) -> None:
        began = time.monotonic()
        while not (session.ended or session.leaving or self._stopping.is_set()):
            self._turn(session, self._tick_s)
            if session.accepted and not session.ended:
                if self.problem is not None:
                    self.problem = None
                    self.connects += 1
                if time.monotonic() - began > _STEADY_AFTER_S:
                    self._evictions = 0
                if self._logged and self._evictions < _EVICTIONS_TO_SUSPECT:
                    self._logged.clear()
                    log.info("%s: connected again", self.url)
                self._handler.tick(session)
        if session.accepted and not session.ended:
            self._handler.closing(session)
            deadline = time.monotonic() + GOODBYE_S
            while not (session.settled or session.ended) and time.monotonic() < deadline:
                self._turn(session, 0.05)
            if session.settled:  # otherwise the last words may be lost, and the will must stand
                session.say_goodbye()

    def _turn(self, session: Session, timeout_s: float) -> None:
        self._busy_since = time.monotonic()
        session.turn(self._waker, timeout_s)
        with contextlib.suppress(BlockingIOError):
            self._waker.recv(4096)

    def _report(self, problem: str) -> None:
        self.problem = problem
        if problem not in self._logged and not self._quiet:
            self._logged.add(problem)
            log.warning("%s: %s", self.url, problem)

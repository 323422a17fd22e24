"""What systemd expects of a service: signs of life, and a priority on each line of its log."""

import logging
import os
import socket

from offnorm_drivers.shown import printable

log = logging.getLogger(__name__)

_PRIORITIES = {"CRITICAL": 2, "ERROR": 3, "WARNING": 4, "INFO": 6}  # as in syslog


class JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_PRIORITIES.get(record.levelname, 7)}>"
        return "\n".join(prefix + line for line in super().format(record).split("\n"))


def start_logging(verbose: bool) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_keep_as_text)
    if "JOURNAL_STREAM" in os.environ:
        handler.setFormatter(JournalFormatter("%(levelname)s %(message)s"))
    logging.basicConfig(
        level=logging.DEBUG if verbose else logging.INFO,
        format="%(asctime)s %(levelname)s %(message)s",
        handlers=[handler],
    )


def _keep_as_text(record: logging.LogRecord) -> bool:
    """What an operator or a device wrote must not forge a line, or steer a terminal."""
    if isinstance(record.args, tuple):
        record.args = tuple(printable(a) if isinstance(a, str) else a for a in record.args)
    return True


def notify(*assignments: str) -> None:
    if not (address := os.environ.get("NOTIFY_SOCKET")):
        return
    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as channel:
            abstract = address.startswith("@")
            channel.sendto(
                "\n".join(assignments).encode(), f"\0{address[1:]}" if abstract else address
            )
    except OSError as error:
        log.debug("cannot notify systemd: %s", error)


def watchdog_period_ms(longest_ms: int) -> int:
    """Often enough that two pings in a row may be late."""
    allowed_us = int(os.environ.get("WATCHDOG_USEC") or 0)
    return min(longest_ms, max(1, allowed_us // 4000)) if allowed_us else longest_ms

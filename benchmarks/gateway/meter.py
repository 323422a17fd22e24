"""What a process and its children have used, from /proc."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.gateway.plant import Plant
from tests.support.link import Link


def _family(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for listing in lists for child in listing.read_text().split()]
    return [pid, *(member for child in children for member in _family(child))]


def _total(pid, file, field):
    texts = (Path(f"/proc/{member}/{file}").read_text() for member in _family(pid))
    return sum(int(re.search(rf"^{field}:\s+(\d+)", text, re.MULTILINE)[1]) for text in texts)


def cpu_seconds(pid):
    # The kernel's id for another process's CPU clock, which is exact where ticks are not.
    return sum(time.clock_gettime(~member << 3 | 2) for member in _family(pid))


def peak_rss_mib(pid):
    return round(_total(pid, "status", "VmHWM") / 1024, 1)


def rss_mib(pid):
    return round(_total(pid, "status", "VmRSS") / 1024, 1)


def bytes_written(pid):
    """Pages dirtied in files, and bytes handed to write calls. Flash sees at most the larger."""
    return _total(pid, "io", "write_bytes"), _total(pid, "io", "wchar")


def bytes_written_since(pid, before):
    return max(now - then for now, then in zip(bytes_written(pid), before, strict=True))


def peak_rss_mib_during(pid, action):
    """The highest sum for a process and its children. Pages that they share count twice."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # resets its peak
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(action)
        while not done.done():
            with suppress(OSError, TypeError):  # a child has just ended
                # Until it has a program of its own, a child shows its parent's memory.
                if len({Path(f"/proc/{m}/cmdline").read_text() for m in _family(pid)}) > 1:
                    peak = max(peak, rss_mib(pid))
            time.sleep(0.002)
        done.result()
    return max(peak, peak_rss_mib(pid))


class Poller(NamedTuple):
    pid: int
    plant: Plant
    link: Link | None = None  # to its broker

    def totals(self):
        sent = self.link.bytes_up if self.link else 0
        return self.plant.readings_served, cpu_seconds(self.pid), sent


def watch(seconds, *pollers):
    """The cost to each of one steady stretch of polling."""
    time.sleep(1 - (time.monotonic() + 0.1) % 1)  # between two polls
    before = [poller.totals() for poller in pollers]
    time.sleep(seconds)
    used = np.subtract([poller.totals() for poller in pollers], before).tolist()
    return [
        {
            "cpu_ms_per_1000": round(cpu * 1e6 / readings, 2),
            "peak_rss_mib": peak_rss_mib(poller.pid),
            "upstream_bytes": round(sent),
        }
        for poller, (readings, cpu, sent) in zip(pollers, used, strict=True)
    ]

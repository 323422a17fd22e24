"""What a process and its children have used, from /proc."""

import re
import time
from pathlib import Path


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


def watch(pid, plant, seconds, link=None):
    """The cost of a steady stretch of polling."""
    served, cpu, sent = plant.readings_served, cpu_seconds(pid), link and link.bytes_up
    time.sleep(seconds)
    readings = plant.readings_served - served
    figures = {
        "readings": readings,
        "cpu_ms_per_1000": round((cpu_seconds(pid) - cpu) * 1e6 / readings, 2),
        "peak_rss_mib": peak_rss_mib(pid),
    }
    return figures | ({"upstream_bytes": link.bytes_up - sent} if link else {})

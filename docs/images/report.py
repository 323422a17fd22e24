"""Draws report.png from a simulated pump: python docs/images/report.py"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

MACHINE = """
[detection]
learn = "3d"
conditions = ["speed"]

[signals.vibration]
units = "mm/s"
high = 4.5

[signals.current]
units = "A"

[signals.pressure]
units = "bar"

[signals.speed]
units = "rpm"
"""
DAY = 1440  # readings


def write_history(path: Path) -> None:
    """Three weeks of a changing speed, with a few glitches, an outage and two faults."""
    random = np.random.default_rng(7)
    minutes = np.arange(21 * DAY)
    load = np.interp(minutes, minutes[::15], random.uniform(-1, 1, len(minutes) // 15))
    values = random.normal([2.4, 21.5, 4.2, 2200], [0.04, 0.15, 0.03, 3], (len(minutes), 4))
    values += load[:, None] * [0.5, 4, 0.6, 400]
    values[random.integers(4 * DAY, len(minutes), 25), 2] += 0.2
    values[9 * DAY + 600 : 9 * DAY + 660, 0] += np.linspace(0.5, 1, 60)
    values[9 * DAY + 608 : 9 * DAY + 660, 1] += np.linspace(1.5, 3, 52)
    values[17 * DAY + 300 : 17 * DAY + 420, 2] -= 0.9
    times = np.datetime64("2025-03-03T00:00:00") + minutes * np.timedelta64(60, "s")
    present = (minutes < 13 * DAY) | (minutes > 13 * DAY + 300)
    rows = np.column_stack([times.astype(str), values.round(3).astype(str)])[present]
    header = "timestamp,vibration,current,pressure,speed"
    np.savetxt(path, rows, fmt="%s", delimiter=",", header=header, comments="")


with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
    names = "simulated-pump.csv", "pump-1.toml", "report.html"
    history, machine, report = (Path(scratch, name) for name in names)
    write_history(history)
    machine.write_text(MACHINE)
    replay = ["replay", history, "--machine", machine, "--report", report]
    subprocess.run([sys.executable, "-m", "offnorm", *replay], check=True)
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"),
        args=["--disable-background-networking", "--disable-component-update", "--disable-quic"],
    )
    page = browser.new_page(viewport={"width": 1300, "height": 800})
    page.goto(report.as_uri())
    page.locator("button.alarm", has_text="vibration").first.click()
    page.mouse.move(0, 0)
    page.screenshot(path=Path(__file__).with_suffix(".png"), full_page=True)

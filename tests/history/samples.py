"""A small clean history, which the tests write out in many ways."""

from datetime import UTC, datetime, timedelta

START = datetime(2024, 3, 4, 22, 0, tzinfo=UTC)
MOMENTS = [START + timedelta(minutes=30 * row) for row in range(32)]
ROWS = [(moment, 20.25 + row, 1400.5 - 100 * row) for row, moment in enumerate(MOMENTS)]


def ms(moment):
    return round(moment.timestamp() * 1000)


CLEAN = [
    reading
    for moment, heat, speed in ROWS
    for reading in ((ms(moment), "heat", heat), (ms(moment), "speed", speed))
]


def table(header="time,heat,speed", row="{t:%Y-%m-%d %H:%M:%S},{heat},{speed}"):
    return [header, *(row.format(t=t, heat=heat, speed=speed) for t, heat, speed in ROWS)]


def column(cells, separator=";", start=START, step=60):
    """One signal, `x`, with a row for each of the cells."""
    times = (start + timedelta(seconds=step * row) for row in range(len(cells)))
    rows = (f"{t:%Y-%m-%d %H:%M:%S}{separator}{c}" for t, c in zip(times, cells, strict=True))
    return [f"time{separator}x", *rows]


def stamped(stamps):
    """One signal, `x`, whose value is the number of its row."""
    return ["time;x", *(f"{stamp};{row}" for row, stamp in enumerate(stamps))]

"""Fills a buffer through its writer, in this version or in 0.1.0."""

import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from offnorm.config.load import load_gateway
from offnorm.store import chunks
from offnorm.store.buffer_writer import BufferWriter
from offnorm.times import MINUTE
from offnorm_drivers.block import Block

SCALINGS = [(0.1, 0), (0.01, 0), (0.1, -273.15), (1, 0), (0.25, -40)]


def machine_file(width, kind, poll="1s"):
    """`kind` is a Modbus type; whole numbers get a scale and an offset."""
    lines = ["[sources.plc]", 'url = "modbus-tcp://127.0.0.1:502"', f'poll = "{poll}"']
    for n in range(width):
        lines += [f"[signals.s{n}]", f"address = {2 * n}", f'type = "{kind}"']
        if kind != "float32":
            lines += ["scale = {}\noffset = {}".format(*SCALINGS[n % len(SCALINGS)])]
    return "\n".join(lines) + "\n"


def _add_band(writer, block, low, high):
    if hasattr(chunks, "Band"):  # 0.1.0
        band = chunks.Band(int(block.times[0]), low, high, np.zeros(len(low), np.int64))
        writer.add_band(block.machine, band)
        return
    from offnorm.checks.judged import Judged
    from offnorm.daemon.bands import Bands

    bands, at, nothing = Bands(), block.signals, np.zeros(len(block), np.bool_)
    times = np.full(len(block), block.times[0])
    np.minimum.at(low, at, block.values)
    np.maximum.at(high, at, block.values)
    bands.add(Judged(block.machine, times, at, block.values, low[at], high[at], nothing))
    writer.add_ranges(block.machine, bands.take())


def fill(config, readings, end=None):
    """Of the first machine, with a band each minute. Polls come up to 20 ms late.

    Whole numbers have a count of noise, and floats 1%.
    """
    gateway, random = load_gateway(Path(config)), np.random.default_rng(0)
    machine, width = gateway.machines[0], len(gateway.machines[0].signals)
    period, is_float = machine.signals[0].period_ms, machine.signals[0].point.type == "float32"
    scales, offsets = np.array([(s.point.scale, s.point.offset) for s in machine.signals]).T
    levels = random.uniform(100, 30_000, width)
    noise = levels / 100 if is_float else 1
    every = max(period, gateway.storage.commit_every_ms)
    end = end or round(time.time() * 1000)
    start = end - readings // width * period
    gateway.data_dir.mkdir(exist_ok=True)
    with closing(BufferWriter(gateway.data_dir, gateway.storage)) as writer:
        writer.configure(gateway.machines, gateway.storage)
        for since in range(start, end, every):
            times = np.arange(since, since + every, period)
            raw = random.normal(levels, noise, (len(times), width))
            rows = raw.astype("f4").astype(float) if is_float else raw.round() * scales + offsets
            times += random.integers(0, 20, len(times))
            block = Block.from_rows(machine.name, times, rows if is_float else rows.round(2))
            writer.add(block)
            if (since - start) % MINUTE == 0:
                low, high = random.normal([levels - 4 * noise, levels + 4 * noise], noise / 10)
                _add_band(writer, block, low * scales + offsets, high * scales + offsets)
            writer.commit(since - start)
    assert writer.stored == readings


if __name__ == "__main__":
    fill(sys.argv[1], *map(int, sys.argv[2:]))

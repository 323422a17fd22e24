"""MQTT input: evenly spaced JSON messages into the real daemon."""

import json
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import paho.mqtt.client as paho

from benchmarks.gateway import meter
from benchmarks.gateway.live import ONE_CORE
from benchmarks.gateway.plant import SIGNALS, healthy
from offnorm.control import ask_status
from offnorm.store.buffer import BufferReader
from tests.support.daemon import Daemon
from tests.support.waiting import wait_until

MACHINES, RATE, TICKS_PER_S = 10, 5000, 200
TAGS_RATE, LARGE_RATE, LARGE_VALUES = 100, 30, 62_000
# Its values are the times of sending, so its readings show how long it was held up.
WITNESS = '[signals.sent]\ntopic = "witness"\ndetect = false\n'


class Load(NamedTuple):
    machines: dict[str, str]  # their signals, in TOML
    messages: Iterable[tuple[str, str]]
    rate: int
    readings_each: int = 1
    qos: int = 0


def plain(seconds, qos=0):
    machines = {
        f"m{m}": "".join(
            f'[signals.s{n}]\ntopic = "m{m}/s{n}"\nfield = "value"\n' for n in range(SIGNALS)
        )
        for m in range(MACHINES)
    }
    values = healthy(np.random.default_rng(4), seconds * RATE // SIGNALS).ravel().tolist()
    messages = (
        (f"m{n // SIGNALS % MACHINES}/s{n % SIGNALS}", f'{{"value": {value:.4f}, "unit": "bar"}}')
        for n, value in enumerate(values)
    )
    return Load(machines, messages, RATE, qos=qos)


def watched(seconds):
    """Each signal has a limit that it keeps within, and one in ten feeds a formula."""
    load = plain(seconds, qos=1)
    formulas = "".join(
        f'[signals.f{n}]\nformula = "s{n} - s{n + 1}"\ndetect = false\n'
        for n in range(0, SIGNALS, 20)
    )
    limited = {m: text.replace("field", "high = 1e6\nfield") for m, text in load.machines.items()}
    return load._replace(machines={name: text + formulas for name, text in limited.items()})


def tags(seconds):
    """As from an OPC gateway, in a new order each time, with each tag's own time and quality."""
    keys = {"field": "v", "time_field": "t", "quality_field": "q"}
    signals = "".join(
        f'[signals.s{n}]\ntopic = "opc"\n'
        + "".join(f"{key} = \"$.values[?@.id=='Line.S{n}'].{at}\"\n" for key, at in keys.items())
        for n in range(SIGNALS)
    )
    random = np.random.default_rng(4)

    def messages():
        for index, row in enumerate(healthy(random, seconds * TAGS_RATE).round(4).tolist()):
            if index == 0:
                began = time.time_ns() // 1_000_000
            at, order = began + index * 1000 // TAGS_RATE, random.permutation(SIGNALS).tolist()
            values = [{"id": f"Line.S{n}", "v": row[n], "q": True, "t": at} for n in order]
            yield "opc", json.dumps({"timestamp": at, "values": values})

    return Load({"m0": signals}, messages(), TAGS_RATE, readings_each=SIGNALS)


def large(seconds, filler):
    """248 KB each, at three quarters of the rate limit."""
    rest = ",".join([filler] * LARGE_VALUES)
    messages = (("large", f'{{"v": {n}, "rest": [{rest}]}}') for n in range(seconds * LARGE_RATE))
    return Load({"m0": '[signals.v]\ntopic = "large"\nfield = "v"\n'}, messages, LARGE_RATE)


LOADS = {
    "plain fields": plain,
    "plain fields at QoS 1": lambda seconds: plain(seconds, qos=1),
    "the same with limits and formulas": watched,
    "100 tags by id": tags,
    "248 KB of numbers": lambda seconds: large(seconds, "1.5"),
    "248 KB of nan": lambda seconds: large(seconds, "nan"),
}


def measure(broker, folder, seconds, make_load):
    load = make_load(seconds)
    head = f'[sources.air]\nurl = "{broker.url}"\n[detection]\nlearn = "{seconds // 2}s"\n'
    files = {name: head + text for name, text in (load.machines | {"witness": WITNESS}).items()}
    daemon = Daemon(folder, files).start(command=ONE_CORE)
    try:
        wait_until(lambda: not ask_status(daemon.data_dir).machines[0].sources[0].problem)
        time.sleep(1)
        began, cpu = time.monotonic(), meter.cpu_seconds(daemon.process.pid)
        sent = publish(broker, load)
        took = time.monotonic() - began
        time.sleep(2)
        cpu = meter.cpu_seconds(daemon.process.pid) - cpu
        peak = meter.peak_rss_mib(daemon.process.pid)
        daemon.stop()
    finally:
        daemon.kill()
    with BufferReader(daemon.data_dir) as buffer:
        stored = sum(len(block) for name in load.machines for block in buffer.blocks(name))
        delays = np.concatenate([block.times - block.values for block in buffer.blocks("witness")])
    return {
        "messages_per_s": round(sent / took),
        "readings_sent": sent * load.readings_each,
        "stored": stored,
        "share_of_core": round(cpu / seconds, 2),
        "peak_rss_mib": peak,
        "other_topic_median_ms": round(float(np.median(delays))),
        "other_topic_slowest_ms": round(float(delays.max())),
    }


def publish(broker, load):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.max_inflight_messages_set(0)
    client.connect("127.0.0.1", broker.port, keepalive=0)
    client.loop_start()
    began, per_tick = time.monotonic(), max(1, load.rate // TICKS_PER_S)
    for index, (topic, payload) in enumerate(load.messages):
        if index % per_tick == 0:
            time.sleep(max(0, began + index / load.rate - time.monotonic()))
        last = client.publish(topic, payload, load.qos)
        if index % (load.rate // 10) == 0:
            client.publish("witness", str(time.time_ns() // 1_000_000))
    last.wait_for_publish(60)
    client.disconnect()
    client.loop_stop()
    return index + 1

"""MQTT input: a JSON message per reading, evenly spaced, into the real daemon."""

import time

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


def measure(broker, folder, seconds):
    head = f'[sources.air]\nurl = "{broker.url}"\n[detection]\nlearn = "{seconds // 2}s"\n'
    files = {
        f"m{m}": head
        + "".join(f'[signals.s{n}]\ntopic = "m{m}/s{n}"\nfield = "value"\n' for n in range(SIGNALS))
        for m in range(MACHINES)
    }
    values = healthy(np.random.default_rng(4), seconds * RATE // SIGNALS).ravel().tolist()
    daemon = Daemon(folder, files).start(command=ONE_CORE)
    try:
        wait_until(lambda: not ask_status(daemon.data_dir).machines[0].sources[0].problem)
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", broker.port, keepalive=0)
        time.sleep(1)
        began, cpu = time.monotonic(), meter.cpu_seconds(daemon.process.pid)
        for sent, value in enumerate(values):
            if sent % (RATE // TICKS_PER_S) == 0:
                time.sleep(max(0, began + sent / RATE - time.monotonic()))
            topic = f"m{sent // SIGNALS % MACHINES}/s{sent % SIGNALS}"
            client.publish(topic, f'{{"value": {value:.4f}, "unit": "bar"}}')
        took = time.monotonic() - began
        share = (meter.cpu_seconds(daemon.process.pid) - cpu) / took
        time.sleep(2)
        client.disconnect()
        peak = meter.peak_rss_mib(daemon.process.pid)
        daemon.stop()
    finally:
        daemon.kill()
    with BufferReader(daemon.data_dir) as buffer:
        stored = sum(len(block) for name in files for block in buffer.blocks(name))
    return {
        "messages_per_s": round(len(values) / took),
        "sent": len(values),
        "stored": stored,
        "share_of_core": round(share, 2),
        "peak_rss_mib": peak,
    }

"""A Sparkplug host that decodes with Eclipse Tahu's npm package, and checks the sequence rules."""

import json
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.support.waiting import wait_until

HERE = Path(__file__).parent


class Tahu:
    def __init__(self):
        assert (HERE / "node_modules").is_dir(), f"run: npm ci --prefix {HERE}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._node = subprocess.Popen(["node", HERE / "codec.js"], text=True, **pipes)

    def decode(self, payload):
        return json.loads(self._ask(payload.hex()))

    def encode(self, payload):
        return bytes.fromhex(self._ask(json.dumps(payload)))

    def close(self):
        self._node.communicate()

    def _ask(self, line):
        print(line, file=self._node.stdin, flush=True)
        return self._node.stdout.readline()


class Heard(NamedTuple):
    kind: str
    device: str | None
    payload: dict
    qos: int

    @property
    def values(self):
        return {metric["name"]: metric["value"] for metric in self.payload.get("metrics", [])}

    @property
    def historical(self):
        return any(metric.get("isHistorical") for metric in self.payload.get("metrics", []))


class Host:
    def __init__(self, mosquitto, tahu):
        self.recorder = mosquitto.record("spBv1.0/plant-1/#", lasting=True)
        self._tahu = tahu
        self._heard = []

    def heard(self, *kinds):
        for message in self.recorder.messages[len(self._heard) :]:
            _, _, kind, _, *device = message.topic.split("/")
            payload = {} if kind == "NCMD" else self._tahu.decode(message.payload)
            self._heard.append(Heard(kind, device[0] if device else None, payload, message.qos))
        return [h for h in self._heard if (h.kind in kinds if kinds else h.kind != "NCMD")]

    def wait_for(self, kind, count=1):
        wait_until(lambda: len(self.heard(kind)) >= count, f"{count} {kind}")
        return self.heard(kind)[count - 1]

    def tags(self, device=None):
        """Current values as a host would show them, and none for a dead device."""
        tags = {}
        for heard in self.heard():
            if heard.kind == "NDEATH" or (heard.device == device and heard.kind == "DDEATH"):
                tags = {}
            elif heard.device == device and not heard.historical:
                tags |= heard.values
        return tags

    def ask_for_rebirth(self, **options):
        metric = {"name": "Node Control/Rebirth", "type": "Boolean", "value": True}
        payload = self._tahu.encode({"timestamp": 1, "metrics": [metric]})
        self.recorder.publish("spBv1.0/plant-1/NCMD/hall-a", payload, **options)

    def check_rules(self, since=0):
        declared, expected = {}, None
        for heard in self.heard()[since:]:
            metrics = heard.payload.get("metrics", [])
            types = {metric["name"]: metric["type"] for metric in metrics}
            assert heard.payload["timestamp"] > 0
            if heard.kind == "NDEATH":
                assert (heard.qos, types) == (1, {"bdSeq": "Int64"})
                assert "seq" not in heard.payload
                expected = None
                continue
            if heard.kind == "NBIRTH":
                declared, expected = {}, 0
            assert (heard.qos, heard.payload["seq"]) == (0, expected)
            assert all(metric["timestamp"] > 0 for metric in metrics)
            expected = (expected + 1) % 256
            if heard.kind.endswith("BIRTH"):
                assert not heard.historical
                declared[heard.device] = types
            elif heard.kind == "DDEATH":
                del declared[heard.device]
            else:
                assert types
                assert types.items() <= declared[heard.device].items()

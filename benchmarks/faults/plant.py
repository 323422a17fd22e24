"""Machines that keep raising alarms, and remember every value that they serve."""

import json
import random
import time
from contextlib import ExitStack

import numpy as np
import paho.mqtt.client as paho

from offnorm_drivers.modbus.settings import ModbusPoint
from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.support.serial import SerialPair

# A lone unit is the harder case for a late reply, which then fits the very next request.
TRANSPORTS = {"tcp": (1, 2), "rtu": (1, 2), "rtu-tcp": (1,)}
TIMEOUT_S, QUIET_S = 0.2, 1.0
# Far apart and of one size, so that each is a request whose reply would fit any other.
ADDRESSES = {"swinging": 0, "held": 200, "learned": 400}
LIMIT, EXCURSION = 20, 40  # above a signal's level, where its noise is 1


class Machine:
    """`swinging` passes its limit on a timer, so events queue during outages. `held` stays on each
    side of its limit until the broker has heard of it. `learned` has bursts for the detector.
    """

    def __init__(self, name, number, seed, source):
        self.name, self.source = name, source
        self.levels = {signal: 1000 * number + 100 * n for n, signal in enumerate(ADDRESSES)}
        self.served = {signal: set() for signal in ADDRESSES}
        self.calm = False
        self.excursions = 0
        self._holding_high = False
        self._random = random.Random(f"{seed} {name}")
        self._phase = self._random.random()

    def config(self):
        text = f'[sources.main]\n{self.source}\n[detection]\nevery = "500ms"\nlearn = "10s"\n'
        for signal, address in ADDRESSES.items():
            text += f"[signals.{signal}]\n"
            if self.source.startswith('url = "mqtt:'):
                text += f'topic = "sensors/{self.name}"\nfield = "{signal}"\nstale_after = "5s"\n'
            else:
                text += f'address = {address}\ntype = "float32"\n'
            if signal != "learned":
                text += f"high = {self.levels[signal] + LIMIT}\ndeadband = 5\ndetect = false\n"
        return text

    def read(self, signal):
        count = len(self.served[signal])
        high = {
            "swinging": not self.calm and (time.monotonic() + self._phase) % 1 < 0.5,
            "held": self._holding_high,
            "learned": not self.calm and count > 600 and count % 600 < 30,
        }[signal]
        value = self._random.gauss(self.levels[signal] + EXCURSION * high, 1)
        self.served[signal].add(value := float(np.float32(value)))
        return value

    def hear(self, event):
        if event["kind"] == "limit" and event["signals"][0]["name"] == "held":
            if event["event"] == "raised":
                self._holding_high = False
            elif event["event"] == "cleared":
                self.begin_excursion()

    def begin_excursion(self):
        if not self.calm:
            self.excursions += 1
            self._holding_high = True

    @property
    def at_rest(self):
        return self.calm and not self._holding_high

    def on_read(self, unit, _table, address, _count):
        for signal, own in ADDRESSES.items():
            if own == address:
                unit.set(ModbusPoint(address=address, type="float32"), self.read(signal))


class Plant(ExitStack):
    """Units on each Modbus transport, and one machine that publishes over MQTT."""

    def __init__(self, folder, mosquitto, seed):
        super().__init__()
        self.machines, self.servers = {}, {}
        line = self.enter_context(SerialPair(folder))
        for transport in TRANSPORTS:
            server = self.enter_context(Server({}, transport, device=line.far))
            self.servers[transport] = server
            url = f"modbus-rtu://{line.near}" if transport == "rtu" else server.url
            timing = f'poll = "50ms"\ntimeout = "{TIMEOUT_S}s"\n'
            timing += f'quiet = "{QUIET_S}s"\n' if transport != "tcp" else ""
            timing += "baudrate = 115200\n" if transport == "rtu" else ""
            for unit in TRANSPORTS[transport]:
                source = f'url = "{url}"\nunit_id = {unit}\n{timing}'
                server.units[unit] = Unit(self._add(f"{transport}-{unit}", seed, source).on_read)
        self._radio = self._add("radio", seed, f'url = "{mosquitto.url}"')
        self._sender = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self._sender.reconnect_delay_set(0.05, 0.2)
        self._sender.connect("127.0.0.1", mosquitto.open_port)
        self._sender.loop_start()
        self.callback(self._sender.loop_stop)
        self.callback(self._sender.disconnect)
        self._next_message = 0.0

    def _add(self, name, seed, source):
        self.machines[name] = machine = Machine(name, len(self.machines) + 1, seed, source)
        machine.begin_excursion()
        return machine

    def tick(self):
        if time.monotonic() >= self._next_message:
            self._next_message = time.monotonic() + 0.05
            self.publish(json.dumps({signal: self._radio.read(signal) for signal in ADDRESSES}))

    def publish(self, payload):
        self._sender.publish("sensors/radio", payload)

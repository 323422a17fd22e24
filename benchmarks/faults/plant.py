"""The machines on real sockets, a real serial line and a real broker."""

import time
from contextlib import ExitStack

import paho.mqtt.client as paho

from benchmarks.faults.machines import ADDRESSES, Pump, sensors_on
from offnorm_drivers.modbus.settings import ModbusPoint
from offnorm_drivers.simulator.server import Server
from offnorm_drivers.simulator.unit import Unit
from tests.support.serial import SerialPair
from tests.support.waiting import wait_until

# A lone unit is the harder case for a late reply, which then fits the very next request.
TRANSPORTS = {"tcp": (1, 2), "rtu": (1, 2), "rtu-tcp": (1,)}
TIMEOUT_S, QUIET_S = 0.2, 1.0
PERIOD_S = 0.05


class Plant(ExitStack):
    """Units on each Modbus transport, and machines that publish over MQTT."""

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
                server.units[unit] = _unit(self._add(f"{transport}-{unit}", seed, source))
        self._radio = self._add("radio", seed, f'url = "{mosquitto.url}"')
        # On the port with an ACL, a restarted Mosquitto queues nothing until its client is back.
        self._meter, self.doors = sensors_on(f'url = "mqtt://127.0.0.1:{mosquitto.open_port}"')
        self.machines |= {machine.name: machine for machine in (self._meter, *self.doors)}
        self.doors_wait = True  # while the broker knows of no subscriber to keep anything for
        self._mosquitto = mosquitto
        self._sender = paho.Client(paho.CallbackAPIVersion.VERSION2)
        self._sender.reconnect_delay_set(0.05, 0.2)
        self._sender.connect("127.0.0.1", mosquitto.open_port)
        self._sender.loop_start()
        self.callback(self._sender.loop_stop)
        self.callback(self._sender.disconnect)
        self._next_message = 0.0

    def _add(self, name, seed, source):
        number = len(self.machines) + 1
        self.machines[name] = Pump(name, source, number, seed, time.monotonic, PERIOD_S)
        return self.machines[name]

    def tick(self):
        if time.monotonic() >= self._next_message:
            self._next_message = time.monotonic() + PERIOD_S
            self.publish(self._radio.message())
            if self._sender.is_connected():
                for sensor in (self._meter, *(() if self.doors_wait else self.doors)):
                    if message := sensor.message():
                        self._sender.publish(*message[:4])

    def stop_broker(self):
        """So that the sensors themselves lose nothing, and send nothing twice."""
        if self._sender.is_connected():
            self._sender.publish("elsewhere", qos=1).wait_for_publish(30)
        self._mosquitto.stop()
        wait_until(lambda: not self._sender.is_connected())

    def publish(self, payload):
        self._sender.publish("sensors/radio", payload)


def _unit(pump):
    def on_read(unit, _table, address, _count):
        if address in ADDRESSES.values():
            unit.set(ModbusPoint(address=address, type="float32"), pump.read_at(address))

    return Unit(on_read)

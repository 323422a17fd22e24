from pathlib import Path

import pytest

from offnorm.config.load import load_gateway
from offnorm.errors import InputError

REPOSITORY = Path(__file__).parents[2]
EXAMPLES = REPOSITORY / "config"
PLC = '[sources.plc]\nurl = "modbus-tcp://192.0.2.10"\n'
SENSORS = '[sources.air]\nurl = "mqtt://sensors.example"\n'
PUMP = PLC + "[signals.speed]\naddress = 100\n"


class ConfigFolder:
    """A valid config folder, whose files a test replaces."""

    def __init__(self, path):
        self.path = path
        self.gateway("").machine(PUMP)

    def write(self, name, content):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self

    def gateway(self, text):
        return self.write("gateway.toml", f'name = "hall-a"\n{text}')

    def machine(self, content, name="pump-1"):
        return self.write(f"machines/{name}.toml", content)

    def load(self):
        return load_gateway(self.path)

    def signal(self, keys, source=PLC):
        return self.machine(f"{source}\n[signals.x]\n{keys}").load().machines[0].signals[0]

    def problems(self):
        with pytest.raises(InputError) as caught:
            self.load()
        return str(caught.value)

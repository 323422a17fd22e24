"""The drivers that a gateway's settings call for."""

from collections.abc import Sequence

from offnorm.config.settings import Gateway
from offnorm_drivers.driver import Clock, Deliver, Driver, SourceHealth


class Sources:
    def __init__(self, deliver: Deliver, clock: Clock, client_prefix: str) -> None:
        self._deliver, self._clock, self._client_prefix = deliver, clock, client_prefix
        self._running: dict[str, tuple[Sequence[object], Driver]] = {}

    def stop(self, keep_for: Gateway | None = None) -> None:
        """Stop every driver, or only those whose work is different under `keep_for`."""
        wanted: dict[str, Sequence[object]] = {}
        if keep_for:
            wanted = {"modbus": keep_for.modbus_devices(), "mqtt": keep_for.mqtt_feeds()}
        for protocol, (work, driver) in list(self._running.items()):
            if wanted.get(protocol) != work:
                driver.stop()
                del self._running[protocol]

    def start(self, gateway: Gateway) -> None:
        """A driver that no machine uses is not even imported, to save its memory."""
        if "modbus" not in self._running and (devices := gateway.modbus_devices()):
            from offnorm_drivers.modbus.driver import ModbusDriver

            self._launch("modbus", devices, ModbusDriver(devices, self._deliver, self._clock))
        if "mqtt" not in self._running and (feeds := gateway.mqtt_feeds()):
            from offnorm_drivers.mqtt.driver import MqttDriver

            driver = MqttDriver(feeds, self._deliver, self._clock, self._client_prefix)
            self._launch("mqtt", feeds, driver)

    def dead(self) -> list[str]:
        return [protocol for protocol, (_, driver) in self._running.items() if not driver.alive()]

    def health(self) -> list[SourceHealth]:
        return [health for _, driver in self._running.values() for health in driver.health()]

    def _launch(self, protocol: str, work: Sequence[object], driver: Driver) -> None:
        driver.start()
        self._running[protocol] = work, driver

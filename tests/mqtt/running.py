from offnorm_drivers.driver import Keeper, recall_nothing
from offnorm_drivers.mqtt.driver import MqttDriver
from tests.mqtt.feeds import NOW, readings_of
from tests.support.waiting import wait_until

LOG_SUBSCRIPTIONS = "log_type subscribe\nlog_type unsubscribe\nlog_type notice"


class Running:
    def __init__(self, feeds, clock=lambda: NOW, recall=recall_nothing, keeper=None):
        self.blocks = []
        self.driver = MqttDriver(
            feeds, self.blocks.append, clock, "hall-a", recall, keeper or Keeper()
        )
        self.driver.start()

    def values(self, machine="pump"):
        return [v for block in self.blocks[:] if block.machine == machine for v in block.values]

    def readings(self, signal=0):
        return readings_of(self.blocks[:], signal)

    def health(self):
        return self.driver.health()[0]


def wait_subscribed(mosquitto, count=1):
    wait_until(lambda: mosquitto.log().count(": hall-a-in") >= count, "the subscription")

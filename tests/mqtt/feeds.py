from offnorm_drivers.broker.settings import Broker
from offnorm_drivers.mqtt.settings import MqttFeed, MqttPoint, MqttSource

NOW = 1_800_000_000_000  # 2027-01-15T08:00:00Z
NOWHERE = Broker(host="127.0.0.1", port=1)


def point(field=None, topic="t", **options):
    return MqttPoint(topic=topic, field=field, **options)


def feed(*points, broker=NOWHERE, machine="pump"):
    source = MqttSource(broker=broker)
    return MqttFeed(machine=machine, name="radio", source=source, points=dict(enumerate(points)))

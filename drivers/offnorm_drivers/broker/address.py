"""Broker URLs and topic names. Config imports this, so it does not import paho."""

from urllib.parse import unquote, urlsplit

from offnorm_drivers.broker.settings import Broker

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}
_EXAMPLE = 'write "mqtt://host:1883", or "mqtts://host:8883" for TLS'
MAX_TOPIC_BYTES = 65_535


def parse_broker_url(url: str) -> Broker:
    """No error repeats any of the URL, because a mistyped one may hold a password anywhere."""
    url = url.strip()
    login, at, _ = url.split("://", 1)[-1].rpartition("@")
    if at and ":" in login:
        raise ValueError(
            "a password does not belong in a URL, where logs would show it; "
            "put it in a file and set password_file"
        )
    try:
        parts = urlsplit(url)
        port = parts.port
        host = parts.hostname or ""
        host.encode("idna")  # as the resolver will
    except ValueError:
        raise ValueError(f"the URL's host or port is not valid; {_EXAMPLE}") from None
    if parts.scheme not in _DEFAULT_PORTS:
        raise ValueError(f"the URL does not start with mqtt:// or mqtts://; {_EXAMPLE}")
    if not host or " " in host or not host.isprintable() or port == 0:
        raise ValueError(f"the URL's host or port is not valid; {_EXAMPLE}")
    if parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError(f"a broker's URL ends after the port, with no topic or option; {_EXAMPLE}")
    return Broker(
        host=host,
        port=port or _DEFAULT_PORTS[parts.scheme],
        tls=parts.scheme == "mqtts",
        username=unquote(parts.username) if parts.username else None,
    )


def broker_url(broker: Broker) -> str:
    """For messages: it holds no login."""
    host = f"[{broker.host}]" if ":" in broker.host else broker.host
    return f"{'mqtts' if broker.tls else 'mqtt'}://{host}:{broker.port}"


def check_topic_filter(topic: str) -> None:
    """Raises ValueError for what a broker would hang up on."""
    if any(ord(letter) < 0x20 or 0x7F <= ord(letter) <= 0x9F for letter in topic):
        raise ValueError("a topic cannot hold control characters; remove them")
    if not 0 < len(topic.encode()) <= MAX_TOPIC_BYTES:
        raise ValueError(f'a topic has 1 to {MAX_TOPIC_BYTES} bytes, such as "sensors/pump-1"')
    levels = topic.split("/")
    if "#" in levels[:-1] or any(len(x) > 1 and ("+" in x or "#" in x) for x in levels):
        raise ValueError('+ stands for one whole level and # for the last, as in "hall/+/rms/#"')


def check_topic(topic: str) -> None:
    """Raises ValueError unless this names exactly one topic, as a signal's must."""
    if "+" in topic or "#" in topic:
        raise ValueError(
            "a wildcard would mix several sensors into one signal; "
            "write the full topic, as `offnorm probe` shows it"
        )
    if topic.startswith("$share/"):
        raise ValueError("a shared subscription gets only some readings; write the plain topic")
    check_topic_filter(topic)

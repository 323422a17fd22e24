"""Real Mosquitto on loopback, and a plain paho client that records what it hears."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import threading
import uuid
from pathlib import Path

import paho.mqtt.client as paho

from offnorm_drivers.broker.settings import Broker
from tests.support.waiting import free_port, wait_until


class Mosquitto:
    """A context manager. `port` has the logins, ACL and TLS that were asked for; `open_port` is
    the same broker with none of them, for the test's own clients.

    passwords: {user: password}. acl: the text of an acl_file. tls: an Authority, which signs the
    broker's certificate unless `identity` gives one. config: more lines for `port`.
    """

    def __init__(
        self,
        directory,
        *,
        persistence=False,
        passwords=None,
        acl=None,
        tls=None,
        identity=None,
        require_certificate=False,
        config="",
    ):
        self.port, self.open_port = free_port(), free_port()
        self.directory = Path(directory) / f"mosquitto-{self.port}"
        self.directory.mkdir(parents=True)
        self.url = f"{'mqtts' if tls else 'mqtt'}://127.0.0.1:{self.port}"
        self._tls = tls
        self._process = None
        self._recorders = []
        lines = [
            "per_listener_settings true",
            f"user {getpass.getuser()}",
            f"persistence {str(persistence).lower()}",
            f"persistence_location {self.directory}/",
            "max_queued_messages 100000" if persistence else "",
            f"listener {self.open_port} 127.0.0.1",
            "allow_anonymous true",
            f"listener {self.port} 127.0.0.1",
            f"allow_anonymous {str(not passwords).lower()}",
        ]
        if passwords:
            self.set_passwords(passwords)
            lines.append(f"password_file {self.directory}/passwords")
        if acl is not None:
            self.set_acl(acl)
            lines.append(f"acl_file {self.directory}/acl")
        if tls:
            cert_file, key_file = identity or tls.issue("broker")
            lines += [f"cafile {tls.ca_file}", f"certfile {cert_file}", f"keyfile {key_file}"]
            lines.append(f"require_certificate {str(require_certificate).lower()}")
        (self.directory / "mosquitto.conf").write_text("\n".join([*lines, config, ""]))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        for recorder in self._recorders:
            recorder.close()
        self.stop()

    def broker(self, **changes):
        """Settings that reach `port`."""
        tls = {"tls": True, "ca_file": self._tls.ca_file} if self._tls else {}
        return Broker(**{"host": "127.0.0.1", "port": self.port, **tls, **changes})

    def set_passwords(self, passwords):
        """Takes effect at the next start."""
        path = self.directory / "passwords"
        path.write_text("".join(f"{user}:{word}\n" for user, word in passwords.items()))
        subprocess.run(["mosquitto_passwd", "-U", path], check=True, capture_output=True)

    def set_acl(self, acl):
        """Takes effect at the next start."""
        (self.directory / "acl").write_text(acl + "\n")

    def log(self):
        return (self.directory / "log").read_text()

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "install Debian's mosquitto"
        with (self.directory / "log").open("a") as log:
            command = [program, "-c", self.directory / "mosquitto.conf"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_until(self._listening, "Mosquitto to listen")

    def _listening(self):
        assert self._process.poll() is None, self.log()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        """Cleanly, so that a persistent broker saves its sessions."""
        if self._process:
            # Mosquitto can miss a signal that comes as it starts.
            wait_until(lambda: self._process.terminate() or self._process.poll() is not None)
            self._process = None

    def restart(self):
        self.stop()
        self.start()

    def record(self, *topics, lasting=False):
        """A Recorder that is already subscribed, and is closed with the broker."""
        self._recorders.append(Recorder(self.open_port, topics, lasting))
        return self._recorders[-1]

    def publish(self, topic, *payloads, retain=False):
        """Returns once the broker has taken them all, in order."""
        sender = Recorder(self.open_port, ())
        try:
            for payload in payloads:
                sender.publish(topic, payload, retain=retain)
        finally:
            sender.close()

    def pour(self, topic, lines):
        """Publishes each line of some bytes, as fast as Mosquitto's own client can."""
        self._run_client("-t", topic, "-l", lines=lines)

    def publish_file(self, topic, path):
        self._run_client("-t", topic, "-f", path)

    def _run_client(self, *options, lines=b""):
        command = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(self.open_port), "-q", "1"]
        subprocess.run([*command, *options], input=lines, check=True, timeout=120)


class Recorder:
    """Reconnects by itself. A `lasting` one misses nothing while a persistent broker restarts."""

    def __init__(self, port, topics, lasting=False):
        self.messages = []  # paho's: topic, payload, qos, retain
        self._ready = threading.Event()
        self._topics = [(topic, 1) for topic in topics]
        self._client = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2, f"test-{uuid.uuid4().hex}", clean_session=not lasting
        )
        client.reconnect_delay_set(0.05, 0.2)
        client.on_connect = self._on_connect
        client.on_subscribe = lambda *_: self._ready.set()
        client.on_disconnect = lambda *_: self._ready.clear()
        client.on_message = lambda _client, _data, message: self.messages.append(message)
        client.connect("127.0.0.1", port)
        client.loop_start()
        self.wait_ready()

    def _on_connect(self, client, _data, flags, *_):
        if self._topics and not flags.session_present:
            client.subscribe(self._topics)
        else:
            self._ready.set()

    def wait_ready(self):
        wait_until(self._ready.is_set, "the recorder to subscribe")

    def payloads(self, topic="#"):
        return [m.payload for m in self.messages[:] if paho.topic_matches_sub(topic, m.topic)]

    def json(self, topic="#"):
        """Decoded payloads, leaving out the empty ones that clear a retained message."""
        return [json.loads(payload) for payload in self.payloads(topic) if payload]

    def publish(self, topic, payload, retain=False, qos=1):
        """At QoS 1 it waits for the broker. A dict or list goes as JSON."""
        if isinstance(payload, dict | list):
            payload = json.dumps(payload)
        self.wait_ready()
        sent = self._client.publish(topic, payload, qos, retain)
        sent.wait_for_publish(30)
        assert sent.is_published()

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

"""A real mosquitto broker on loopback, and a subscriber that records its messages."""

import json
import os
import shutil
import socket
import subprocess
from collections import defaultdict

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.helpers.waiting import wait_until

MOSQUITTO_PATH = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
USERNAME = "shop"
PASSWORD = "s3cret/#?"

requires_mosquitto = pytest.mark.skipif(not MOSQUITTO_PATH, reason="requires mosquitto")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class MqttBroker:
    """Runs mosquitto, which requires a login, while its `with` block runs.

    `certificate` is a result of `create_self_signed_certificate`, and enables TLS.
    """

    def __init__(self, directory, certificate=None):
        self.port = find_free_port()
        self.certificate = certificate
        self.url = (
            f"{'mqtts' if certificate else 'mqtt'}://{USERNAME}:{PASSWORD}@127.0.0.1:{self.port}"
        )
        self._process = None
        self._subscribers = []

        password_path = directory / "mosquitto.passwd"
        subprocess.run(
            ["mosquitto_passwd", "-b", "-c", password_path, USERNAME, PASSWORD], check=True
        )
        config_lines = [f"password_file {password_path}", f"listener {self.port} 127.0.0.1"]
        if os.geteuid() == 0:  # It would switch to a user who cannot read `directory`.
            config_lines.insert(0, "user root")
        if certificate:
            config_lines += [f"certfile {certificate[0]}", f"keyfile {certificate[1]}"]
        self._config_path = directory / "mosquitto.conf"
        self._config_path.write_text("\n".join(config_lines) + "\n")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_exception_info):
        self.stop()

    def start(self):
        self._process = subprocess.Popen(
            [MOSQUITTO_PATH, "-c", self._config_path], stderr=subprocess.DEVNULL
        )
        wait_until(self._is_listening)

    def stop(self):
        """Kill the broker, which forgets all retained messages."""
        while self._subscribers:
            self._subscribers.pop().close()
        self._process.kill()
        self._process.wait()

    def subscribe(self):
        """Return a subscriber to all topics."""
        self._subscribers.append(MqttSubscriber(self))
        return self._subscribers[-1]

    def _is_listening(self):
        assert self._process.poll() is None, "mosquitto has exited"
        with socket.socket() as connection:
            return connection.connect_ex(("127.0.0.1", self.port)) == 0


class MqttSubscriber:
    """Records every message. `payloads` maps each topic to its payloads, in order."""

    def __init__(self, broker):
        self.payloads = defaultdict(list)
        acknowledgments = []
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.username_pw_set(USERNAME, PASSWORD)
        if broker.certificate:
            self._client.tls_set(str(broker.certificate[0]))
        self._client.on_message = self._record_message
        self._client.on_subscribe = lambda *arguments: acknowledgments.append(arguments)
        self._client.connect("127.0.0.1", broker.port)
        self._client.subscribe("#", qos=1)
        self._client.loop_start()
        wait_until(lambda: acknowledgments)

    def get_last_text(self, topic):
        return self.payloads[topic][-1] if self.payloads[topic] else None

    def get_last_json(self, topic):
        return json.loads(self.get_last_text(topic) or "{}")

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

    def _record_message(self, _client, _userdata, message):
        self.payloads[message.topic].append(message.payload.decode())

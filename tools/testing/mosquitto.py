"""A real Mosquitto on a free loopback port, and two clients that record the messages that they receive."""

import getpass
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, topic_matches_sub
from paho.mqtt.enums import CallbackAPIVersion

from tools.testing.polling import DEFAULT_TIMEOUT_SECONDS, find_free_port, is_listening, wait_until

HOME_ASSISTANT_STATUS_TOPIC = "homeassistant/status"
HOME_ASSISTANT_RECONNECT_SECONDS = 10


class Mosquitto:
    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.port = find_free_port()
        self._process: subprocess.Popen[bytes] | None = None

    def start(self, *settings: str, persistent: bool = False) -> "Mosquitto":
        """Start the broker, with each of `settings` as a line of its config file."""
        lines = [f"listener {self.port} 127.0.0.1", "allow_anonymous true", f"user {getpass.getuser()}", *settings]
        if persistent:
            lines += ["persistence true", f"persistence_location {self.directory}/", "max_queued_messages 100000"]
        config_path = self.directory / "mosquitto.conf"
        config_path.write_text("\n".join(lines) + "\n")
        executable = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin") or "mosquitto"
        with (self.directory / "mosquitto.log").open("ab") as log_file:
            self._process = subprocess.Popen([executable, "-c", config_path], stdout=log_file, stderr=log_file)
        wait_until(lambda: is_listening(self.port), "Mosquitto to start")
        return self

    def stop(self, signal_number: signal.Signals = signal.SIGTERM) -> None:
        if self._process:
            self._process.send_signal(signal_number)
            self._process.wait(DEFAULT_TIMEOUT_SECONDS)
            self._process = None

    def create_password_setting(self, username: str, password: str) -> str:
        """Write a password file, and return the config line that names it."""
        path = self.directory / "passwords"
        subprocess.run(["mosquitto_passwd", "-c", "-b", path, username, password], check=True)
        return f"password_file {path}"

    def create_acl_setting(self, *lines: str) -> str:
        """Write an ACL file, and return the config line that names it."""
        path = self.directory / "acl"
        path.write_text("\n".join(lines) + "\n")
        return f"acl_file {path}"


@dataclass(frozen=True)
class ReceivedMessage:
    topic: str
    text: str
    retained: bool
    qos: int


class Subscriber:
    """Records what is published. It keeps its session, so a persistent broker queues messages for it during a restart.

    That hides any message that a real consumer would miss, so tests of delivery use `FakeHomeAssistant`.
    """

    def __init__(self, port: int, topic: str = "#") -> None:
        self.received: list[ReceivedMessage] = []
        self._topic, self._subscribed = topic, threading.Event()
        self._client = client = self._create_client()
        client.on_connect = lambda *_: client.subscribe(topic, qos=1)
        client.on_subscribe = lambda *_: self._handle_subscription()
        client.on_message = lambda _client, _userdata, message: self._handle_message(message)
        client.connect("127.0.0.1", port)
        client.loop_start()
        wait_until(self._subscribed.is_set, "the subscription")

    def get_payloads(self, pattern: str) -> list[str]:
        return [message.text for message in list(self.received) if topic_matches_sub(pattern, message.topic)]

    def get_json_payloads(self, pattern: str) -> list[dict[str, Any]]:
        return [json.loads(text) for text in self.get_payloads(pattern) if text]

    def wait_for_json(self, pattern: str, **fields: object) -> dict[str, Any]:
        """Return the first JSON payload that has all of `fields`, on a topic that matches `pattern`."""
        return wait_until(
            lambda: next((payload for payload in self.get_json_payloads(pattern) if payload | fields == payload), None),
            f"{fields} on {pattern}",
        )

    def wait_for_last_payload(self, pattern: str, text: str) -> None:
        wait_until(lambda: self.get_payloads(pattern)[-1:] == [text], f"{text!r} on {pattern}")

    def publish(self, topic: str, payload: str | bytes, retain: bool = False) -> None:
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(DEFAULT_TIMEOUT_SECONDS)

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _create_client(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, secrets.token_hex(8), clean_session=False)
        client.reconnect_delay_set(1, 1)
        return client

    def _handle_subscription(self) -> None:
        self._subscribed.set()

    def _handle_message(self, message: MQTTMessage) -> None:
        text = message.payload.decode(errors="replace")
        self.received.append(ReceivedMessage(message.topic, text, bool(message.retain), message.qos))


class FakeHomeAssistant(Subscriber):
    """Connects as Home Assistant does: with a clean session, a last will and a birth message, and a retry every 10 s.

    With `sends_acknowledgments`, it acknowledges each alert as the blueprint config/blueprints/notify.yaml does.
    """

    def __init__(self, port: int, sends_acknowledgments: bool = False, sends_birth: bool = True) -> None:
        self._sends_acknowledgments, self._sends_birth = sends_acknowledgments, sends_birth
        super().__init__(port)

    def publish_birth(self) -> None:
        self._client.publish(HOME_ASSISTANT_STATUS_TOPIC, "online")

    def drop_connection(self) -> None:
        """Stop without a DISCONNECT packet, so that the broker publishes the last will."""
        self._client.on_disconnect = lambda client, *_: client.disconnect()
        if isinstance(connection := self._client.socket(), socket.socket):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._client.loop_stop()

    def _create_client(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, secrets.token_hex(8), clean_session=True)
        client.reconnect_delay_set(HOME_ASSISTANT_RECONNECT_SECONDS, HOME_ASSISTANT_RECONNECT_SECONDS)
        client.will_set(HOME_ASSISTANT_STATUS_TOPIC, "offline")
        return client

    def _handle_subscription(self) -> None:
        if self._sends_birth:
            self.publish_birth()
        super()._handle_subscription()

    def _handle_message(self, message: MQTTMessage) -> None:
        if self._sends_acknowledgments and topic_matches_sub("edgeguard/+/alert", message.topic):
            alert = json.loads(message.payload)
            self._client.publish(f"edgeguard/{alert['place']}/set/ack", alert["id"], qos=1)
        super()._handle_message(message)

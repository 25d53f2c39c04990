"""Drives an edgeguard checkout through its command line and a real broker, and records what it publishes.

`record_fixtures.py` runs this against a release, and the tests run it against the working tree.
"""

import json
import shutil
import subprocess
import sys
import threading
import time
import wave
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from edgeguard.sources.synthetic import synthesize_room_noise, synthesize_siren
from tools.testing.polling import wait_until

FIXTURE_DIRECTORY = Path(__file__).with_name("released")
WORKING_TREE = Path(__file__).parents[2]
SAMPLE_RATE_HZ = 16_000
REQUEST_TOPIC = "edgeguard-opinion/anonymous/request"
VERDICT_TOPIC = "edgeguard-opinion/anonymous/verdict/formats"
DEFAULT_LABELS = ("smoke_alarm", "co_alarm", "glass_breaking", "gunshot", "scream", "siren", "baby_crying")
LOUD_NOISE_ONLY = {"sounds": dict.fromkeys(DEFAULT_LABELS, "off") | {"loud_noise": "on"}}
SECOND_OPINION = {"mode": "worker", "deadline_seconds": 5, "zones": {"siren": {"low": 0.3, "high": 1}}}
COMMANDS = (
    ("siren/threshold", "0.45"),
    ("baby_crying/enabled", "OFF"),
    ("false_alarm", "PRESS"),
    ("undo_false_alarm", "PRESS"),
    ("test", "PRESS"),
    ("mute", "ON"),
)


class RecordedMessage(msgspec.Struct, frozen=True):
    topic: str
    retain: bool
    payload: object
    """The decoded JSON, or the text of a payload that is not JSON."""


class MqttRecorder:
    """Records every message with the retain flag that it was published with. Answers requests with `verdict`."""

    def __init__(self, port, verdict=None):
        self.port, self.messages, self.requests, self._verdict = port, [], [], verdict
        subscribed = threading.Event()
        self._client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTProtocolVersion.MQTTv5)
        self._client.on_subscribe = lambda *_: subscribed.set()
        self._client.on_message = self._on_message
        self._client.connect("127.0.0.1", port)
        self._client.subscribe("#", options=SubscribeOptions(qos=1, noLocal=True, retainAsPublished=True))
        self._client.loop_start()
        wait_until(subscribed.is_set, "SUBACK")

    def publish_message(self, topic, payload, response_topic=None):
        properties = Properties(PacketTypes.PUBLISH)
        if response_topic:
            properties.ResponseTopic = response_topic
        self._client.publish(topic, payload, qos=1, properties=properties)

    def get_payloads(self, topic):
        return [message.payload for message in list(self.messages) if message.topic == topic]

    def wait_for_payload(self, topic, predicate=bool):
        return wait_until(lambda: [payload for payload in self.get_payloads(topic) if predicate(payload)], topic)[0]

    def close(self):
        self._client.disconnect()
        self._client.loop_stop()

    def _on_message(self, _client, _userdata, message):
        if message.topic == REQUEST_TOPIC:
            self.requests.append(message)
            if self._verdict:
                verdict = self._verdict | {"id": msgspec.msgpack.decode(message.payload)["id"]}
                self.publish_message(message.properties.ResponseTopic, json.dumps(verdict))
            return
        text = message.payload.decode()
        payload = json.loads(text) if text.startswith("{") else text
        self.messages.append(RecordedMessage(message.topic, bool(message.retain), payload))


def copy_released_state(directory):
    # copyfile gives the clip a current mtime, so that it has not expired.
    shutil.copytree(FIXTURE_DIRECTORY / "state", directory / "state", copy_function=shutil.copyfile)


def synthesize_noise_burst(seconds=0.512):
    return np.random.default_rng(0).uniform(-0.7, 0.7, round(seconds * SAMPLE_RATE_HZ))


def write_wav(path, *segments):
    """Concatenate `segments` into `path`. A number stands for that many seconds of room tone."""
    samples = np.concatenate([segment if np.ndim(segment) else synthesize_room_noise(segment) for segment in segments])
    with wave.open(str(path), "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE_HZ, 0, "NONE", ""))
        writer.writeframes((samples * 32767).astype("<i2").tobytes())
    return path.name


def write_config(directory, port, **sections):
    """Write a config whose `state_dir` is `directory`/state. JSON is a subset of YAML."""
    path = directory / "edgeguard.yaml"
    defaults = {"state_dir": "state", "device_id": "pi", "mqtt": {"host": "127.0.0.1", "port": port}}
    path.write_text(json.dumps(defaults | sections))
    return path


def _build_process_options(checkout, arguments):
    # `python -m` imports the package from the working directory first.
    command = [sys.executable, "-m", "edgeguard", *map(str, arguments)]
    return {"args": command, "cwd": checkout}


def run_json_command(checkout, *arguments):
    output = subprocess.check_output(**_build_process_options(checkout, arguments))
    return [json.loads(line) for line in output.splitlines() if line.startswith(b"{")]


@contextmanager
def start_process(checkout, *arguments):
    with subprocess.Popen(**_build_process_options(checkout, arguments), stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def build_hall_place(directory):
    """Return a place that raises one loud_noise alert, on identical audio in every run."""
    return {"microphone": write_wav(directory / "hall.wav", 3.072, synthesize_noise_burst(), 1.024), **LOUD_NOISE_ONLY}


def run_audio_scenario(checkout, directory, recorder):
    """Start from the fixtures in `directory`/state, and publish every payload of a place with a microphone.

    The hall's noise matches a stored mark. The street's siren is verified, and then the street receives each command.
    """
    config_path = write_config(
        directory,
        recorder.port,
        places={
            "hall": build_hall_place(directory),
            "street": {"microphone": write_wav(directory / "street.wav", 2, synthesize_siren(4), 0.5)},
        },
        second_opinion=SECOND_OPINION,
    )
    with start_process(checkout, "run", "-c", config_path):
        recorder.wait_for_payload("edgeguard/hall/suppressed")
        recorder.wait_for_payload("edgeguard/street/alert_end", lambda end: end["label"] == "siren")
        for name, payload in COMMANDS:
            recorder.publish_message(f"edgeguard/street/set/{name}", payload)
            if name.endswith("false_alarm"):
                wait_until(
                    lambda name=name: any(
                        marks["notice"] and bool(marks["active"]) == (name == "false_alarm")
                        for marks in recorder.get_payloads("edgeguard/street/marks")
                    ),
                    f"the result of {name}",
                )
        recorder.wait_for_payload("edgeguard/street/alert_end", lambda end: end["test"])
        recorder.wait_for_payload("edgeguard/street/settings", lambda settings: settings["muted"])
    recorder.wait_for_payload("edgeguard/pi/status", lambda status: status == "offline")


def run_camera_scenario(checkout, directory, recorder):
    """Publish the discovery, health and scores of a place with both a camera and a microphone."""
    place = {
        "microphone": write_wav(directory / "porch.wav", 60),
        "camera": {"source": str(FIXTURE_DIRECTORY / "wall.mp4"), "max_faces": 4},
    }
    with start_process(checkout, "run", "-c", write_config(directory, recorder.port, places={"porch": place})):
        recorder.wait_for_payload("edgeguard/porch/scores", lambda scores: scores["fused"] is not None)
        recorder.wait_for_payload("edgeguard/porch/health", lambda health: health["hearing"] and health.get("seeing"))
    recorder.wait_for_payload("edgeguard/pi/status", lambda status: status == "offline")


def run_worker_scenario(checkout, directory, recorder, request):
    """Return the verdict of `edgeguard worker` on the MessagePack `request`."""

    def request_verdict():
        # Requests are not queued for a worker that has not subscribed yet.
        recorder.publish_message(REQUEST_TOPIC, request, VERDICT_TOPIC)
        time.sleep(0.5)
        return recorder.get_payloads(VERDICT_TOPIC)

    with start_process(checkout, "worker", "-c", write_config(directory, recorder.port)):
        return wait_until(request_verdict, "a verdict")[0]

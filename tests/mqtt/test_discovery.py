import json

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.schema import Place
from edgeguard.health import AudioHealth, CameraHealth, HealthCode
from edgeguard.labels import LabelRegistry
from edgeguard.mqtt.discovery import build_discovery_messages, build_removal_message
from edgeguard.mqtt.messages import build_health_message
from tests.support.pipeline import REGISTRY


def build_messages(registry=REGISTRY, max_payload_bytes=float("inf")):
    return build_discovery_messages(
        Place("Hall"), registry, "pi", "homeassistant", lambda message: len(message.payload) <= max_payload_bytes
    )


def list_components(messages):
    return [item for message in messages for item in json.loads(message.payload)["components"].items()]


def test_discovery_takes_title_and_device_class_from_registry():
    changed_spec = msgspec.structs.replace(REGISTRY["siren"], title="Klaxon", device_class="safety")
    components = dict(list_components(build_messages(LabelRegistry([*{**REGISTRY, "siren": changed_spec}.values()]))))
    sensor = components["siren"]
    assert (sensor["name"], sensor["device_class"], sensor["unique_id"]) == (
        "Klaxon",
        "safety",
        "edgeguard_pi_hall_siren",
    )
    assert components["siren_threshold"]["name"] == "Klaxon threshold"


@given(st.integers(1000, 40_000))
def test_split_discovery_fits_limit_and_has_each_entity_once(max_payload_bytes):
    messages = build_messages(max_payload_bytes=max_payload_bytes)
    assert max(len(message.payload) for message in messages) <= max_payload_bytes
    assert len({message.topic for message in messages}) == len(messages)
    assert list_components(messages) == list_components(build_messages())


def test_health_message_has_code_beside_each_fault_and_warning():
    audio_health = AudioHealth(None, warning="20% of the audio is lost", warning_code=HealthCode.PACKET_LOSS)
    health = json.loads(build_health_message("hall", audio_health, CameraHealth("dark", HealthCode.DARK), "pi").payload)
    expected = {"hearing": True, "problem_code": None, "warning_code": "packet_loss", "camera_problem_code": "dark"}
    assert health.items() >= expected.items()


def test_removal_message_lists_removed_entity_by_platform_and_keeps_all_others():
    [message] = build_messages()
    removal_message = build_removal_message(message, {"faces": "sensor"})
    assert list_components([removal_message]) == [*list_components([message]), ("faces", {"platform": "sensor"})]

"""The working tree must read what release 0caeb91 stored, and keep every key that it published.

A failure here is an incompatible change. Restore the serialized name or add a migration; never edit `released/`.
"""

import json
import os
import shutil
from contextlib import closing

import msgspec
import numpy as np
import pytest
import soundfile

from tests.formats import scenario
from tests.formats.scenario import FIXTURE_DIRECTORY, WORKING_TREE, MqttRecorder, RecordedMessage, copy_released_state
from tools.testing.mosquitto import Mosquitto

PINNED_ENTITY_KEYS = (
    *("platform", "unique_id", "name", "device_class", "unit_of_measurement"),
    *("state_topic", "command_topic", "json_attributes_topic"),
)
"""Home Assistant derives entity IDs, history and automations from these values."""


def load_json(name):
    return json.loads((FIXTURE_DIRECTORY / name).read_bytes())


def load_messages(name):
    return msgspec.json.Decoder(RecordedMessage).decode_lines((FIXTURE_DIRECTORY / name).read_bytes())


def flatten_keys(value, prefix=""):
    """Return the (dotted key, JSON type) pairs of `value`. A string that is a whole payload stands for itself."""
    if isinstance(value, dict):
        return {pair for key, item in value.items() for pair in flatten_keys(item, f"{prefix}.{key}")}
    if not prefix:
        return {("payload", value)}
    return {(prefix, "number" if type(value) in (int, float) else type(value).__name__)}


def assert_messages_are_compatible(released_messages, messages):
    """Each topic must still carry each released key, with its type and its retain flag."""

    def collect_keys(messages):
        return {(message.topic, message.retain, *key) for message in messages for key in flatten_keys(message.payload)}

    # Whether a nullable key happens to be null in one run depends on timing.
    keys = collect_keys(messages)
    keys |= {(*key[:-1], "NoneType") for key in keys}
    assert collect_keys(released_messages) - keys == set()


def assert_entities_are_unchanged(released_messages, recorder):
    discovery_messages = [message for message in released_messages if "components" in message.payload]
    assert discovery_messages
    for released in discovery_messages:
        discovery = recorder.get_payloads(released.topic)[-1]
        for key in ("identifiers", "name"):
            assert discovery["device"][key] == released.payload["device"][key]
        for name, released_entity in released.payload["components"].items():
            entity = discovery["components"][name]
            assert {key: entity.get(key) for key in PINNED_ENTITY_KEYS if key in released_entity} == {
                key: released_entity[key] for key in PINNED_ENTITY_KEYS if key in released_entity
            }
            assert set(entity.get("event_types", ())) >= set(released_entity.get("event_types", ()))


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    """The messages of one daemon that started on the released state directory."""
    directory = tmp_path_factory.mktemp("upgrade")
    copy_released_state(directory)
    broker = Mosquitto(directory / "broker").start()
    try:
        with closing(MqttRecorder(broker.port, load_json("verdict.json"))) as recorder:
            scenario.run_audio_scenario(WORKING_TREE, directory, recorder)
    finally:
        broker.stop()
    return recorder


def test_daemon_with_microphones_keeps_every_topic_and_key(recorder):
    assert_messages_are_compatible(load_messages("audio_messages.jsonl"), recorder.messages)


def test_daemon_with_microphones_keeps_every_entity(recorder):
    assert_entities_are_unchanged(load_messages("audio_messages.jsonl"), recorder)


@pytest.mark.parametrize(
    "topic",
    [
        pytest.param("shed/alert", id="start of open alert"),
        pytest.param("shed/alert_end", id="end of open alert"),
        pytest.param("attic/alert", id="start of ended alert"),
        pytest.param("attic/alert_end", id="end of ended alert"),
        pytest.param("cellar/alert_end", id="end of open alert whose start was delivered"),
        pytest.param("garage/alert_end", id="end of ended alert whose start was delivered"),
    ],
)
def test_released_outbox_record_is_delivered_with_its_values(recorder, topic):
    topic = f"edgeguard/{topic}"
    [expected] = (message.payload for message in load_messages("audio_messages.jsonl") if message.topic == topic)
    payload = recorder.get_payloads(topic)[0]
    assert payload | expected | {"late": payload["late"]} == payload


def test_released_outbox_record_with_delivered_start_is_not_raised_again(recorder):
    assert recorder.get_payloads("edgeguard/cellar/alert") == recorder.get_payloads("edgeguard/garage/alert") == []


def test_released_overrides_stay_in_effect(recorder):
    sounds = recorder.get_payloads("edgeguard/hall/settings")[0]["sounds"]
    assert (sounds["gunshot"]["threshold"], sounds["dog_bark"]["enabled"]) == (0.77, True)


def test_released_discovery_records_remove_their_devices(recorder):
    for slug in ("cellar", "garage", "attic", "shed", "yard"):
        assert recorder.get_payloads(f"homeassistant/device/edgeguard_pi_{slug}/config")[-1] == ""


def test_released_mark_still_suppresses_its_sound(recorder):
    [mark] = load_json("marks.json")
    assert recorder.get_payloads("edgeguard/hall/marks")[-1]["active"] == [mark["id"]]
    assert recorder.get_payloads("edgeguard/hall/suppressed")[0]["mark"] == mark["id"]
    assert recorder.get_payloads("edgeguard/hall/alert") == []


def test_released_commands_change_settings(recorder):
    settings = recorder.get_payloads("edgeguard/street/settings")[-1]
    sounds = settings["sounds"]
    assert (settings["muted"], sounds["siren"]["threshold"], sounds["baby_crying"]["enabled"]) == (True, 0.45, False)


def test_request_keeps_released_keys_and_released_verdict_decides(recorder):
    released_request = msgspec.msgpack.decode((FIXTURE_DIRECTORY / "request.msgpack").read_bytes())
    assert flatten_keys(msgspec.msgpack.decode(recorder.requests[0].payload)) >= flatten_keys(released_request)
    alert, verdict = recorder.get_payloads("edgeguard/street/alert")[0], load_json("verdict.json")
    assert (alert["detector"], alert["caption"]) == ("second_opinion", verdict["caption"])
    assert alert["score"] == round(verdict["scores"]["siren"], 3)


def test_worker_answers_released_request_with_released_keys(mock_models, minilm_directory, broker, tmp_path):
    shutil.copytree(
        minilm_directory, os.environ["EDGEGUARD_MODELS"], dirs_exist_ok=True, ignore=shutil.ignore_patterns("yamnet*")
    )
    with closing(MqttRecorder(broker.port)) as recorder:
        request = (FIXTURE_DIRECTORY / "request.msgpack").read_bytes()
        verdict = scenario.run_worker_scenario(WORKING_TREE, tmp_path, recorder, request)
    released_verdict = load_json("verdict.json")
    assert flatten_keys(verdict) >= flatten_keys(released_verdict)
    assert verdict["id"] == released_verdict["id"] and verdict["refusal"] is None


def test_daemon_with_camera_keeps_every_topic_key_and_entity(mock_models, broker, tmp_path):
    with closing(MqttRecorder(broker.port)) as recorder:
        scenario.run_camera_scenario(WORKING_TREE, tmp_path, recorder)
    assert_messages_are_compatible(load_messages("camera_messages.jsonl"), recorder.messages)
    assert_entities_are_unchanged(load_messages("camera_messages.jsonl"), recorder)


@pytest.mark.parametrize("command", ["alerts", "marks"])
def test_released_history_is_listed_with_every_value(tmp_path, command):
    copy_released_state(tmp_path)
    rows = scenario.run_json_command(WORKING_TREE, command, "--json", "-c", scenario.write_config(tmp_path, 1))
    for row, expected in zip(rows, load_json(f"{command}.json"), strict=True):
        if expected.get("clip"):
            expected["clip"] = str(tmp_path / "state" / "clips" / expected["clip"])
        assert row.get("alert", {}).items() >= expected.pop("alert", {}).items()
        assert row.items() >= expected.items()


def test_released_clip_is_exported_with_its_audio(tmp_path):
    copy_released_state(tmp_path)
    config_path = scenario.write_config(tmp_path, 1)
    scenario.run_json_command(WORKING_TREE, "marks", "export", tmp_path / "export", "-c", config_path)
    [clip_path] = (tmp_path / "export" / "not_loud_noise").iterdir()
    samples, sample_rate_hz = soundfile.read(clip_path)
    burst, start_index = scenario.synthesize_noise_burst(), np.argmax(np.abs(samples) > 0.1)
    assert sample_rate_hz == scenario.SAMPLE_RATE_HZ
    assert np.allclose(samples[start_index : start_index + len(burst)], burst, atol=1e-3)

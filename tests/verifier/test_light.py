"""Runs the default mode's commands as subprocesses, with a mock YAMNet that hears a siren in any sound."""

import json
import os

import pytest

from edgeguard.inference import download
from edgeguard.sources.synthetic import synthesize_siren
from edgeguard.verifier.calibration import LIGHT_CALIBRATION_FILE_NAME, read_calibration
from tests.support.pipeline import REGISTRY, run_edgeguard
from tools.testing.audio import build_scene, write_audio_file
from tools.testing.polling import wait_until

ALWAYS_VERIFY_CONFIG = "second_opinion: {mode: light, deadline_seconds: 5, zones: {siren: {low: 0.01, high: 1}}}\n"


@pytest.fixture
def recording_path(tmp_path):
    return write_audio_file(tmp_path / "siren.wav", build_scene(3, synthesize_siren(), 2))


def scan_detectors(config_path, *paths):
    """Return the detector of each alert, and the standard error."""
    process = run_edgeguard("scan", "--json", "-c", config_path, *paths)
    assert process.returncode == 0
    return [json.loads(line)["detector"] for line in process.stdout.splitlines()], process.stderr


def test_scan_verifies_without_onnx_runtime_unless_mode_is_off(mock_models, tmp_path, write_config, recording_path):
    (tmp_path / "models/onnxruntime.py").write_text("raise ImportError('it is not installed')")
    assert scan_detectors(write_config(ALWAYS_VERIFY_CONFIG), recording_path) == (["second_opinion"], "")
    assert scan_detectors(write_config(ALWAYS_VERIFY_CONFIG.replace("light", "off")), recording_path) == (["nets"], "")


def test_without_yamnet_classifier_decides_silently_and_check_says_so(tmp_path, write_config, recording_path):
    config_path = write_config(f"{ALWAYS_VERIFY_CONFIG}places: {{hall: {{microphone: {recording_path}}}}}\n")
    assert scan_detectors(config_path, recording_path) == (["nets"], "")
    process = run_edgeguard("check", "-c", config_path)
    assert process.returncode == 0 and "note second opinion: YAMNet is not installed" in process.stdout
    assert not list(tmp_path.rglob(download.YAMNET.name))


def test_scan_with_corrupt_yamnet_warns_once_and_classifier_decides(
    tmp_path, monkeypatch, write_config, recording_path
):
    (tmp_path / download.YAMNET.name).write_text("not a model")
    monkeypatch.setenv(download.MODEL_DIRECTORY_ENV_VAR, os.fspath(tmp_path))
    detectors, stderr = scan_detectors(write_config(ALWAYS_VERIFY_CONFIG), recording_path, recording_path)
    assert detectors == ["nets", "nets"] and stderr.count("is not the expected file") == 1


def test_daemon_verifies_on_device_and_publishes_no_audio(
    mock_models, run_daemon, broker, mqtt_subscriber, recording_path
):
    mqtt_config = f"mqtt: {{host: 127.0.0.1, port: {broker.port}}}\n"
    run_daemon(f"{ALWAYS_VERIFY_CONFIG}{mqtt_config}places: {{hall: {{microphone: {recording_path}}}}}\n")
    alerts = wait_until(lambda: mqtt_subscriber.get_payloads("edgeguard/hall/alert"))
    assert json.loads(alerts[0])["detector"] == "second_opinion"
    assert mqtt_subscriber.get_payloads("edgeguard-opinion/#") == []


def test_download_prints_path_of_installed_model(mock_models, tmp_path):
    process = run_edgeguard("download")
    assert (process.returncode, process.stdout) == (0, f"{tmp_path / 'models' / download.YAMNET.name}\n")


def test_light_calibration_covers_default_labels_except_life_safety_ones():
    labels = read_calibration(LIGHT_CALIBRATION_FILE_NAME).labels
    assert labels & set(REGISTRY) == {label for label in REGISTRY.model_labels if REGISTRY[label].enabled} - {
        "smoke_alarm"
    }

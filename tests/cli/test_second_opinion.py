"""Runs `worker`, `scan --second-opinion` and `check` as subprocesses."""

import json
import os
import shutil
import sys
from dataclasses import replace

import pytest

from edgeguard.daemon.verifier_client import send_single_request
from edgeguard.inference import download
from edgeguard.sources.synthetic import synthesize_siren
from tests.support.mock_models import USER_MODEL_DIRECTORY, install_mock_models
from tests.support.pipeline import run_edgeguard
from tests.support.verifier import make_endpoint, make_fake_verifier, make_request, run_worker_thread
from tools.testing.audio import build_scene, write_audio_file
from tools.testing.polling import wait_until
from tools.testing.process import DaemonProcess

ALWAYS_VERIFY_CONFIG = "second_opinion: {mode: local, zones: {siren: {low: 0.01, high: 1}}}\n"


@pytest.fixture
def recording_path(tmp_path):
    return write_audio_file(tmp_path / "siren.wav", build_scene(3, synthesize_siren(), 2))


@pytest.fixture
def place_config(recording_path):
    return f"places: {{hall: {{microphone: {recording_path}}}}}\n"


@pytest.fixture
def verifier_models(minilm_directory, tmp_path, monkeypatch):
    """Installs the real MiniLM and a mock YAMNet, or the real YAMNet if EDGEGUARD_MODELS has it. Returns which."""
    directory = tmp_path / "models"
    yamnet_path = os.path.join(USER_MODEL_DIRECTORY or "", download.YAMNET.name)
    install_mock_models(directory, monkeypatch)
    for model_file in (download.MINILM, download.MINILM_TOKENIZER):
        (directory / model_file.name).symlink_to(minilm_directory / model_file.name)
    if not os.path.exists(yamnet_path):
        return "mock"
    shutil.copy(yamnet_path, directory)
    return "real"


def test_scan_with_second_opinion_captions_siren_deterministically(verifier_models, write_config, recording_path):
    config_path = write_config(ALWAYS_VERIFY_CONFIG)
    process = run_edgeguard("scan", "--json", "--second-opinion", "-c", config_path, recording_path, recording_path)
    first, second = map(json.loads, process.stdout.splitlines())
    assert (first["label"], first["detector"]) == ("siren", "second_opinion") and "siren" in first["caption"]
    assert first | {"id": ""} == second | {"id": ""}


def test_scan_with_external_captioner_prints_its_caption(verifier_models, write_config, recording_path, tmp_path):
    script_path = tmp_path / "captioner.py"
    script_path.write_text("import sys\nfor _ in sys.stdin: print('police sirens blare', flush=True)")
    config_path = write_config(ALWAYS_VERIFY_CONFIG + f"worker: {{captioner: {sys.executable} {script_path}}}")
    assert "police sirens blare" in run_edgeguard("scan", "--second-opinion", "-c", config_path, recording_path).stdout


def test_worker_process_returns_scores_and_errors_and_notifies_systemd(
    verifier_models, stopped_broker, write_config, request, tmp_path, exit_stack
):
    broker = stopped_broker.start(stopped_broker.create_password_setting("edgeguard-worker", "hush-hush"))
    # Requested after the broker has started, since Mosquitto would also use NOTIFY_SOCKET.
    notify_socket = request.getfixturevalue("notify_socket")
    (tmp_path / "mqtt-password").write_text("hush-hush\n")
    config_path = write_config(f"mqtt: {{host: 127.0.0.1, port: {broker.port}, username: edgeguard-worker}}")
    worker = DaemonProcess(config_path, {"CREDENTIALS_DIRECTORY": str(tmp_path)}, ["worker"])
    exit_stack.callback(worker.stop)
    worker.wait_for_log("answering requests")

    def fetch_result(verification_request):
        return send_single_request(make_endpoint(broker), verification_request)[0]

    samples = synthesize_siren()[:80_000]
    scores = wait_until(lambda: fetch_result(make_request(samples, ["siren", "unknown_label"])).scores)
    assert scores.keys() == {"siren"}
    assert scores["siren"] > 4 * fetch_result(make_request(samples * 0, ["siren"])).scores["siren"]
    if verifier_models == "real":
        assert scores["siren"] > 0.5
    assert "none of the request's labels" in fetch_result(make_request(samples, ["unknown_label"])).error
    assert "not Ogg Opus" in fetch_result(replace(make_request(), audio=b"invalid")).error
    assert fetch_result(make_request(samples, ["gunshot"], score=0.6)).scores["gunshot"] < 0.5
    wait_until(lambda: notify_socket.count_notifications("WATCHDOG=1") >= 2)
    assert worker.stop() == 0 and "hush-hush" not in worker.log
    assert [notify_socket.count_notifications(state) for state in ("READY=1", "STATUS=Answering", "STOPPING=1")] == [
        1,
        1,
        1,
    ]


def test_check_in_local_mode_runs_models(verifier_models, write_config, place_config):
    process = run_edgeguard("check", "-c", write_config(place_config + "second_opinion: local"))
    assert process.returncode == 0 and "ok   second opinion: its models load and run" in process.stdout


@pytest.mark.parametrize("expected_error", ["is not the expected file", "needs the extra `worker`"])
def test_commands_with_unloadable_verifier_exit_with_error_message(
    expected_error, write_config, place_config, recording_path, tmp_path, stopped_broker
):
    (tmp_path / "minilm.onnx").write_bytes(b"corrupt")
    if "extra" in expected_error:
        (tmp_path / "onnxruntime.py").write_text("raise ImportError('it is not installed')")
    environment = os.environ | {download.MODEL_DIRECTORY_ENV_VAR: str(tmp_path), "PYTHONPATH": str(tmp_path)}
    mqtt_config = f"mqtt: {{host: 127.0.0.1, port: {stopped_broker.port}}}"
    config_path = write_config(place_config + "second_opinion: local\n" + mqtt_config)
    for command in (["check"], ["check", "--worker"], ["worker"], ["scan", "--second-opinion", recording_path]):
        process = run_edgeguard(*command, "-c", config_path, env=environment)
        assert process.returncode == 1 and expected_error in process.stdout + process.stderr


def test_worker_without_mqtt_section_exits_with_config_error():
    process = run_edgeguard("worker")
    assert process.returncode == 2 and "needs a broker" in process.stderr


def test_check_in_worker_mode_reports_whether_worker_answers(broker, write_config, place_config):
    mqtt_config = f"mqtt: {{host: 127.0.0.1, port: {broker.port}}}\n"
    config_path = write_config(place_config + mqtt_config + "second_opinion: {mode: worker, deadline_seconds: 5}")
    process = run_edgeguard("check", "-c", config_path)
    assert process.returncode == 1 and "FAIL second opinion: no worker is connected" in process.stdout
    with run_worker_thread(broker, make_fake_verifier(0)):
        assert "ok   second opinion: a worker answers" in run_edgeguard("check", "-c", config_path).stdout

"""Tests the daemon with its real camera process. The face detector is a mock, except with `select_real_faces`."""

import json
import os
import signal
import sys
import time
import urllib.request
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from edgeguard.daemon import camera_manager
from edgeguard.detection import alert_tracker, audio_health, camera_health
from edgeguard.inference.classifier import SoundClassifier
from tests.support.cameras import GStreamerCamera
from tests.support.mock_models import draw_mock_faces, install_mock_models
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene
from tools.testing.polling import find_free_port, wait_until
from tools.testing.process import list_child_pids
from tools.testing.video import generate_swaying_images, render_crowd, serve_rtsp, write_video

HEALTH_TOPIC = "edgeguard/hall/health"
DISCOVERY_TOPIC = "homeassistant/device/+/config"


@pytest.fixture(autouse=True)
def _use_normal_priority(monkeypatch):
    """Parallel tests would otherwise starve the camera process. A daemon subprocess is not affected."""
    monkeypatch.setattr(camera_manager, "_NICE_INCREMENT", 0)


@pytest.fixture
def mock_models(tmp_path, monkeypatch):
    install_mock_models(tmp_path / "models", monkeypatch)


@pytest.fixture
def video_path(tmp_path):
    images = (np.full((48, 64, 3), 100 + index % 9, np.uint8) for index in range(600))
    return write_video(tmp_path / "hall.mp4", images, 5)


@pytest.fixture(params=["mock", "real"])
def crowd_video_path(request, tmp_path):
    """A video of six faces, for the mock face detector or for the real one."""
    if request.param == "real":
        images = generate_swaying_images(render_crowd(request.getfixturevalue("select_real_faces")("happy", 6)), 30, 5)
    else:
        request.getfixturevalue("mock_models")
        images = (draw_mock_faces([(3 * column, 5) for column in range(1, 7)], 100 + index % 9) for index in range(150))
    return write_video(tmp_path / "crowd.mp4", images, 5)


def build_config(camera, microphone="microphone: hall, "):
    return f"places: {{hall: {{{microphone}camera: {camera}}}}}\n{ONLY_LOUD_NOISE}"


def list_camera_pids(parent_pid=None):
    def is_camera_process(pid):
        with suppress(OSError):
            return camera_manager.COMMAND[-1].encode() in Path(f"/proc/{pid}/cmdline").read_bytes()

    return list(filter(is_camera_process, list_child_pids(parent_pid or os.getpid())))


def test_crowd_on_rtsp_camera_reaches_mqtt_and_web_ui_and_no_image_is_stored(
    crowd_video_path, daemon_harness, mqtt_subscriber
):
    port = find_free_port()

    def fetch_api(path):
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}").read()

    with serve_rtsp(crowd_video_path) as url:
        place_config = build_config(f"{{source: '{url}', max_faces: 4}}", microphone="")
        daemon_harness.start(place_config + f"page: {{port: {port}}}\nclips: on\n")
        alert = mqtt_subscriber.wait_for_json("edgeguard/hall/alert", label="overcrowding", detector="camera")
        mqtt_subscriber.wait_for_last_payload("edgeguard/hall/sound/overcrowding", "ON")
        mqtt_subscriber.wait_for_json("edgeguard/hall/scores", faces=6, sound=None)
        mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=None, seeing=True)
        assert url.startswith(alert["source"]) and daemon_harness.opened_microphones == []
        wait_until(lambda: json.loads(fetch_api("live?place=hall"))["sight"])
        assert cv2.imdecode(np.frombuffer(fetch_api("pictures/hall"), np.uint8), cv2.IMREAD_COLOR).shape[1] == 640
        mqtt_subscriber.publish("edgeguard/hall/set/overcrowding/enabled", "OFF")
        mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end", id=alert["id"])
    assert not [path for path in daemon_harness.state_dir.rglob("*") if path.is_file() and ".sqlite" not in path.name]
    assert (
        max(len(message.text) for message in mqtt_subscriber.received if message.topic.startswith("edgeguard")) < 1000
    )


def test_camera_process_has_low_priority_hides_password_and_exits_with_daemon(
    mock_models, run_daemon, tmp_path, exit_stack
):
    camera = exit_stack.enter_context(closing(GStreamerCamera(tmp_path, build_scene(1))))
    valid_url, invalid_password_url = camera.build_url("mute"), camera.build_url("mute", "bad")
    daemon = run_daemon(f"places: {{a: {{camera: '{valid_url}'}}, b: {{camera: '{invalid_password_url}'}}}}")
    daemon.wait_for_log("a: watching")
    daemon.wait_for_log("b CANNOT SEE")
    # As for a microphone, each new error is logged, and not only the one that started the outage.
    daemon.wait_for_log(f"b: rtsp://127.0.0.1:{camera.port}")
    assert "password was refused" in daemon.log
    [pid] = list_camera_pids(daemon.process.pid)
    assert os.getpriority(os.PRIO_PROCESS, pid) >= 10
    process_info = "".join(Path(f"/proc/{pid}", name).read_text() for name in ("cmdline", "environ"))
    assert "s3cret" not in daemon.log + process_info
    daemon.stop(signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{pid}/exe").exists(), "the camera process to exit")


@pytest.mark.parametrize("fault_signal", [signal.SIGKILL, signal.SIGSTOP])
def test_killed_or_hung_camera_process_is_restarted_and_loses_no_audio_alert(
    mock_models, daemon_harness, mqtt_subscriber, video_path, monkeypatch, fault_signal
):
    daemon_harness.start(build_config(video_path))
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, seeing=True)
    [first_pid] = list_camera_pids()
    os.kill(first_pid, fault_signal)
    assert daemon_harness.trigger_and_end_alert().label == "loud_noise"
    with monkeypatch.context() as patch:
        patch.setattr(camera_manager, "HANG_TIMEOUT_SECONDS", 0.3)
        wait_until(lambda: first_pid not in list_camera_pids())
    wait_until(list_camera_pids)


def test_unusable_face_model_is_reported_once_and_audio_detection_continues(
    missing_yunet, daemon_harness, mqtt_subscriber, video_path, caplog, monkeypatch
):
    monkeypatch.setattr(camera_health, "OUTAGE_TIMEOUT_SECONDS", 600.0)
    daemon_harness.start(build_config(video_path))
    assert "yunet.onnx" in mqtt_subscriber.wait_for_json(HEALTH_TOPIC, seeing=False)["camera_problem"]
    daemon_harness.trigger_and_end_alert()
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=True, seeing=False)
    assert caplog.text.count("CANNOT SEE") == 1


def test_audio_stall_is_reported_while_camera_frames_arrive(
    mock_models, daemon_harness, mqtt_subscriber, video_path, monkeypatch
):
    monkeypatch.setattr(audio_health, "OUTAGE_TIMEOUT_SECONDS", 2.0)
    daemon_harness.start(build_config(video_path))
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, seeing=True)
    daemon_harness.play_audio(build_scene(2))
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=True)
    wait_until(lambda: mqtt_subscriber.get_json_payloads(HEALTH_TOPIC)[-1]["hearing"] is False)


def test_reload_adds_and_removes_camera_without_ending_open_alert(
    mock_models, daemon_harness, mqtt_subscriber, video_path, monkeypatch
):
    # No audio arrives while the camera process starts, which can be slow.
    monkeypatch.setattr(alert_tracker, "HOLD_SECONDS", 600.0)
    monkeypatch.setattr(audio_health, "OUTAGE_TIMEOUT_SECONDS", 600.0)
    daemon_harness.start()
    daemon_harness.trigger_alert()
    daemon_harness.reload_config(build_config(video_path))
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=True, seeing=True)
    entities = mqtt_subscriber.get_json_payloads(DISCOVERY_TOPIC)[-1]["components"]
    assert {"cannot_see", "sound_score", "visual_score", "fused_score", "fused_alert"} <= entities.keys()
    assert "overcrowding" not in entities

    daemon_harness.reload_config()
    wait_until(
        lambda: (
            not list_camera_pids()
            and "cannot_see" not in mqtt_subscriber.get_json_payloads(DISCOVERY_TOPIC)[-1]["components"]
        )
    )
    assert mqtt_subscriber.get_json_payloads(DISCOVERY_TOPIC)[-2]["components"]["cannot_see"] == {
        "platform": "binary_sensor"
    }
    assert "seeing" not in mqtt_subscriber.get_json_payloads(HEALTH_TOPIC)[-1]
    assert daemon_harness.opened_microphones == ["hall"] and daemon_harness.console.ends == []


def test_camera_starved_by_audio_backlog_is_reported_as_lagging(
    mock_models, daemon_harness, mqtt_subscriber, video_path, monkeypatch
):
    monkeypatch.setattr(camera_health, "OUTAGE_TIMEOUT_SECONDS", 1.0)
    monkeypatch.setattr(camera_manager, "LAG_GRACE_SECONDS", 0.0)

    class SlowClassifier(SoundClassifier):
        def predict(self, features):
            time.sleep(0.1)
            return super().predict(features)

    daemon_harness.create_classifier = SlowClassifier
    daemon_harness.start(build_config(video_path))
    wait_until(
        lambda: (
            mqtt_subscriber.get_json_payloads(HEALTH_TOPIC)
            and mqtt_subscriber.get_json_payloads(HEALTH_TOPIC)[-1].get("seeing")
        )
    )
    mqtt_subscriber.received.clear()
    for step_samples in [build_scene(0.256)] * 600:
        daemon_harness.play_audio(step_samples)
    mqtt_subscriber.wait_for_json(
        HEALTH_TOPIC, hearing=True, seeing=False, camera_problem=camera_manager.LAG_FAILURE.error
    )


def test_stderr_of_crashing_camera_process_is_logged(daemon_harness, monkeypatch, caplog):
    monkeypatch.setattr(camera_manager, "COMMAND", (sys.executable, "-c", "raise MemoryError('allocation failed')"))
    daemon_harness.start(build_config("a.mp4"))
    wait_until(lambda: "MemoryError: allocation failed" in caplog.text)


def test_reload_with_new_state_dir_restarts_camera_process_with_it(daemon_harness, monkeypatch, caplog, tmp_path):
    program = "import pickle, sys; sys.exit(f'in {pickle.load(sys.stdin.buffer).state_dir}')"
    monkeypatch.setattr(camera_manager, "COMMAND", (sys.executable, "-c", program))
    daemon_harness.broker_port = None
    daemon_harness.start(build_config("a.mp4"))
    wait_until(lambda: f"in {daemon_harness.state_dir}" in caplog.text)
    daemon_harness.state_dir = tmp_path / "writable"
    daemon_harness.reload_config(build_config("a.mp4"))
    wait_until(lambda: f"in {daemon_harness.state_dir}" in caplog.text)

import threading

import numpy as np
import pytest

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.config.loader import load_config
from edgeguard.daemon import pipeline_runner
from edgeguard.errors import SourceError, StoreError
from edgeguard.inference.classifier import SoundClassifier
from tests.support.daemon import HALL_CONFIG, DaemonHarness
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst
from tools.testing.mosquitto import Mosquitto
from tools.testing.polling import wait_until

HEALTH_TOPIC = "edgeguard/hall/health"
TWO_PLACES_CONFIG = "places: {hall: {microphone: hall}, porch: {microphone: porch}}\n" + ONLY_LOUD_NOISE


def test_dead_microphone_and_its_recovery_are_reported_with_code(daemon_harness, mqtt_subscriber):
    daemon_harness.start()
    daemon_harness.play_audio(np.zeros(11 * SAMPLE_RATE_HZ, np.float32))
    assert mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=False, problem_code="digital_silence")["problem"]
    daemon_harness.play_audio(build_scene(3))
    assert mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=True, problem=None, problem_code=None)


def test_source_failure_in_one_place_spares_others_and_recovers(daemon_harness, mqtt_subscriber):
    daemon_harness.start(TWO_PLACES_CONFIG)
    daemon_harness.play_audio(SourceError("not there yet"))
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=False, problem="not there yet")
    assert daemon_harness.trigger_alert("porch").place == "porch"
    assert daemon_harness.trigger_alert("hall").place == "hall"


def test_unexpected_source_exception_is_survived_and_its_message_is_not_logged(daemon_harness, mqtt_subscriber, caplog):
    daemon_harness.start()
    daemon_harness.play_audio(ValueError("rtsp://admin:hunter@camera"))
    assert "ValueError" in mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=False)["problem"]
    assert daemon_harness.trigger_alert()
    assert "hunter" not in f"{caplog.text} {mqtt_subscriber.received}"


def test_audio_during_classifier_stall_is_not_lost(daemon_harness):
    classifier_released = threading.Event()

    class StalledClassifier(SoundClassifier):
        def predict(self, features):
            classifier_released.wait(60)
            return super().predict(features)

    daemon_harness.create_classifier = StalledClassifier
    daemon_harness.start()
    for block in np.array_split(build_scene(20, generate_noise_burst(), 2), 90):
        daemon_harness.play_audio(block)
    wait_until(lambda: daemon_harness.opened_microphones)
    classifier_released.set()
    assert 20 < wait_until(lambda: daemon_harness.console.starts)[0].offset < 20.6


def test_pipeline_exception_stops_daemon_and_publishes_offline(daemon_harness, mqtt_subscriber):
    class FailingClassifier(SoundClassifier):
        def predict(self, features):
            raise ZeroDivisionError

    daemon_harness.create_classifier = FailingClassifier
    daemon_harness.start()
    mqtt_subscriber.wait_for_last_payload("edgeguard/pi/status", "online")
    daemon_harness.play_audio(build_scene(1))
    assert isinstance(wait_until(lambda: daemon_harness.uncaught_error), ZeroDivisionError)
    mqtt_subscriber.wait_for_last_payload("edgeguard/pi/status", "offline")
    daemon_harness.uncaught_error = None


def test_reload_keeps_unchanged_source_and_its_alert(daemon_harness, mqtt_subscriber):
    daemon_harness.start()
    alert = daemon_harness.trigger_alert()
    daemon_harness.reload_config(TWO_PLACES_CONFIG)
    daemon_harness.trigger_alert("porch")
    assert daemon_harness.end_alert().id == alert.id
    assert daemon_harness.opened_microphones == ["hall", "porch"]


def test_reload_ends_alerts_of_removed_place(daemon_harness, mqtt_subscriber):
    daemon_harness.start(TWO_PLACES_CONFIG)
    alert = daemon_harness.trigger_alert("porch")
    daemon_harness.reload_config(HALL_CONFIG)
    assert mqtt_subscriber.wait_for_json("edgeguard/porch/alert_end")["id"] == alert.id


def test_reload_changes_microphone(daemon_harness):
    daemon_harness.start()
    daemon_harness.reload_config("places: {hall: {microphone: better}}\n" + ONLY_LOUD_NOISE)
    assert daemon_harness.trigger_alert("better").source == "better"


def test_reload_moves_to_another_broker(daemon_harness, mqtt_subscriber, tmp_path, exit_stack):
    other_broker = Mosquitto(tmp_path / "other").start()
    exit_stack.callback(other_broker.stop)
    daemon_harness.start()
    mqtt_subscriber.wait_for_last_payload("edgeguard/pi/status", "online")
    daemon_harness.broker_port = other_broker.port
    daemon_harness.reload_config()
    mqtt_subscriber.wait_for_last_payload("edgeguard/pi/status", "offline")
    assert wait_until(lambda: "as edgeguard-pi" in (other_broker.directory / "mosquitto.log").read_text())


def test_reload_with_missing_password_file_changes_nothing(daemon_harness, mqtt_subscriber, caplog):
    daemon_harness.start()
    daemon_harness.reload_config(HALL_CONFIG, mqtt="username: u, password_file: absent")
    wait_until(lambda: "keeping the old config" in caplog.text)
    assert mqtt_subscriber.wait_for_json("edgeguard/hall/alert", id=daemon_harness.trigger_alert().id)


def test_reload_waits_for_device_that_stopped_place_holds(daemon_harness, mqtt_subscriber, monkeypatch):
    monkeypatch.setattr(pipeline_runner, "DEVICE_RELEASE_TIMEOUT_SECONDS", 60)
    daemon_harness.are_microphones_exclusive = True
    daemon_harness.start()
    daemon_harness.trigger_alert()
    daemon_harness.reload_config("places: {lobby: {microphone: hall}}\n" + ONLY_LOUD_NOISE)
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end")
    # The stopped place releases the device at its next block.
    daemon_harness.play_audio(build_scene(0.3))
    wait_until(lambda: daemon_harness.opened_microphones == ["hall", "hall"])
    assert daemon_harness.trigger_alert().place == "lobby"
    assert all(health["hearing"] for health in mqtt_subscriber.get_json_payloads("edgeguard/lobby/health"))


@pytest.mark.parametrize("content", ["", "\n  \n", "# only a comment\n", "---\n", "{}", "places:\n"])
def test_reload_of_config_without_settings_is_refused(daemon_harness, mqtt_subscriber, caplog, content):
    daemon_harness.start()
    alert = daemon_harness.trigger_alert()
    daemon_harness.config_path.write_text(content)
    daemon_harness.daemon.request_reload(lambda: load_config(daemon_harness.config_path))
    wait_until(lambda: "keeping the old config" in caplog.text)
    assert daemon_harness.console.ends == []
    daemon_harness.end_alert()
    assert mqtt_subscriber.wait_for_json("edgeguard/hall/alert_end", id=alert.id)["duration"] is not None


@pytest.mark.parametrize("other_change", ["nothing", "state_dir", "mqtt removed in between"])
def test_reload_with_corrected_password_sends_alert_held_only_in_memory(
    daemon_harness, stopped_broker, create_subscriber, caplog, other_change
):
    stopped_broker.start(stopped_broker.create_password_setting("pi", "correct"))
    subscriber = create_subscriber()
    daemon_harness.state_dir.write_text("a file in place of the directory stops root too")
    daemon_harness.start(mqtt="username: pi, password: wrong")
    alert = daemon_harness.trigger_and_end_alert()
    if other_change == "state_dir":
        daemon_harness.state_dir = daemon_harness.state_dir.with_name("new state")
    elif other_change == "mqtt removed in between":
        caplog.set_level("INFO")
        daemon_harness.broker_port = None
        daemon_harness.reload_config()
        wait_until(lambda: "the config is reloaded" in caplog.text)
        daemon_harness.broker_port = stopped_broker.port
    daemon_harness.reload_config(mqtt="username: pi, password: correct")
    subscriber.wait_for_json("edgeguard/hall/alert_end", id=alert.id)
    assert [payload["id"] for payload in subscriber.get_json_payloads("edgeguard/hall/alert")] == [alert.id]


def test_reload_that_adds_broker_keeps_active_alert_and_publishes_it(daemon_harness, broker, mqtt_subscriber):
    daemon_harness.broker_port = None
    daemon_harness.start()
    alert = daemon_harness.trigger_alert()
    daemon_harness.broker_port = broker.port
    daemon_harness.reload_config()
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert", id=alert.id)
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=True)
    mqtt_subscriber.wait_for_last_payload("edgeguard/hall/sound/loud_noise", "ON")
    assert daemon_harness.console.ends == [] and daemon_harness.opened_microphones == ["hall"]


@pytest.fixture
def second_harness(tmp_path, daemon_harness, exit_stack):
    (tmp_path / "second").mkdir()
    harness = DaemonHarness(tmp_path / "second", daemon_harness.broker_port, device_id="second")
    exit_stack.callback(harness.stop)
    return harness


def test_second_daemon_on_same_state_dir_is_refused_until_first_stops(daemon_harness, second_harness, mqtt_subscriber):
    daemon_harness.start()
    daemon_harness.trigger_alert()
    second_harness.state_dir.symlink_to(daemon_harness.state_dir)
    with pytest.raises(StoreError, match="in use by another edgeguard daemon"):
        second_harness.start()
    assert daemon_harness.end_alert().duration is not None
    daemon_harness.stop()
    assert [
        end["duration"] is None
        for end in wait_until(lambda: mqtt_subscriber.get_json_payloads("edgeguard/hall/alert_end"))
    ] == [False]
    second_harness.start()
    assert second_harness.trigger_alert()


def test_reload_to_state_dir_of_another_daemon_is_refused(daemon_harness, second_harness, caplog):
    daemon_harness.start()
    second_harness.start()
    second_harness.state_dir = daemon_harness.state_dir
    second_harness.reload_config()
    wait_until(lambda: "keeping the old config: state_dir" in caplog.text)
    assert second_harness.trigger_alert()


def test_same_place_name_on_two_devices_is_reported_and_hides_no_fault(
    daemon_harness, second_harness, mqtt_subscriber, caplog
):
    def wait_for_health(device_id, **fields):
        return mqtt_subscriber.wait_for_json(HEALTH_TOPIC, status_topic=f"edgeguard/{device_id}/status", **fields)

    daemon_harness.start()
    second_harness.start()
    for device_id in ("pi", "second"):
        mqtt_subscriber.wait_for_last_payload(f"edgeguard/{device_id}/status", "online")
    daemon_harness.play_audio(np.zeros(11 * SAMPLE_RATE_HZ, np.float32))
    second_harness.play_audio(build_scene(3))
    wait_for_health("pi", problem_code="digital_silence", conflicting_device_id="second")
    wait_for_health("second", hearing=False, problem_code="name_conflict", conflicting_device_id="pi")
    assert caplog.text.count("uses the same place name") == 2

    mqtt_subscriber.received.clear()
    daemon_harness.play_audio(build_scene(3))
    for device_id in ("pi", "second"):
        wait_for_health(device_id, hearing=True, warning_code="name_conflict")

    second_harness.stop()
    wait_until(
        lambda: (
            mqtt_subscriber.get_json_payloads(HEALTH_TOPIC)[-1].keys().isdisjoint({"conflicting_device_id", "warning"})
        )
    )
    wait_until(lambda: mqtt_subscriber.get_json_payloads(HEALTH_TOPIC)[-1]["hearing"])


def test_name_conflict_ignores_malformed_health_and_expires(daemon_harness, mqtt_subscriber):
    daemon_harness.start()
    daemon_harness.play_audio(build_scene(3))
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=True)
    mqtt_subscriber.publish(HEALTH_TOPIC, '{"status_topic": "edgeguard/\\n/status"}')
    mqtt_subscriber.publish(HEALTH_TOPIC, '{"status_topic": 1}')
    mqtt_subscriber.publish(
        HEALTH_TOPIC, '{"status_topic": "edgeguard/old/status", "hearing": false, "problem": "unplugged"}'
    )
    mqtt_subscriber.wait_for_json(HEALTH_TOPIC, problem_code="name_conflict")
    assert {health.get("conflicting_device_id") for health in mqtt_subscriber.get_json_payloads(HEALTH_TOPIC)} == {
        None,
        "old",
    }
    mqtt_subscriber.received.clear()
    daemon_harness.clock.advance_time(101)
    assert "conflicting_device_id" not in mqtt_subscriber.wait_for_json(HEALTH_TOPIC, hearing=True)

import threading

import pytest

from edgeguard.daemon import pipeline_runner, sink_worker
from edgeguard.errors import SourceError
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.mqtt.sink import MqttSink
from tools.testing.audio import build_scene
from tools.testing.polling import wait_until


@pytest.mark.parametrize("notify_socket", ["path", "abstract"], indirect=True)
def test_daemon_without_source_or_broker_is_ready_and_notifies_watchdog(notify_socket, run_daemon, stopped_broker):
    daemon = run_daemon(f"places: {{hall: {{microphone: absent.wav}}}}\nmqtt: {{port: {stopped_broker.port}}}")
    wait_until(lambda: notify_socket.count_notifications("WATCHDOG=1") >= 2)
    assert (
        notify_socket.count_notifications("READY=1")
        == notify_socket.count_notifications("STATUS=Cannot hear: hall")
        == 1
    )
    daemon.stop()
    assert notify_socket.count_notifications("STOPPING=1") == 1


def test_daemon_with_invalid_config_is_never_ready(notify_socket, run_daemon):
    assert run_daemon("sonds: {}").process.wait(60) == 2
    assert notify_socket.count_notifications("READY=1") == 0


def play_audio_until(harness, condition):
    return wait_until(lambda: harness.play_audio(build_scene(0.3)) or condition())


def test_watchdog_is_not_notified_while_classifier_hangs(notify_socket, daemon_harness, exit_stack):
    unblocked = threading.Event()
    exit_stack.callback(unblocked.set)

    class HangingClassifier(SoundClassifier):
        def predict(self, features):
            unblocked.wait()
            return super().predict(features)

    unblocked.set()
    daemon_harness.create_classifier = HangingClassifier
    daemon_harness.start()
    play_audio_until(daemon_harness, lambda: notify_socket.count_notifications("WATCHDOG=1"))
    unblocked.clear()
    play_audio_until(daemon_harness, lambda: all(notify_socket.is_watchdog_silent() for _ in range(4)))
    notification_count = notify_socket.count_notifications("WATCHDOG=1")
    unblocked.set()
    assert play_audio_until(
        daemon_harness, lambda: notify_socket.count_notifications("WATCHDOG=1") > notification_count
    )


def test_watchdog_is_not_notified_while_source_hangs(notify_socket, daemon_harness, monkeypatch):
    daemon_harness.start()
    wait_until(lambda: notify_socket.count_notifications("WATCHDOG=1"))
    monkeypatch.setattr(pipeline_runner, "SOURCE_HANG_TIMEOUT_SECONDS", 0.1)
    assert wait_until(lambda: all(notify_socket.is_watchdog_silent() for _ in range(4)))


def test_status_drops_failed_place_that_reload_removes(notify_socket, daemon_harness):
    daemon_harness.start("places: {hall: {microphone: hall}, porch: {microphone: porch}}\n")
    daemon_harness.play_audio(build_scene(1))
    wait_until(lambda: notify_socket.count_notifications("STATUS=Listening"))
    daemon_harness.play_audio(SourceError("unplugged"), "porch")
    wait_until(lambda: notify_socket.count_notifications("STATUS=Cannot hear: porch"))
    initial_count = notify_socket.count_notifications("STATUS=Listening")
    daemon_harness.reload_config()
    wait_until(lambda: notify_socket.count_notifications("STATUS=Listening") > initial_count)


def test_watchdog_is_not_notified_while_durable_sink_hangs(
    notify_socket, daemon_harness, monkeypatch, exit_stack, caplog
):
    unblocked = threading.Event()
    exit_stack.callback(unblocked.set)
    daemon_harness.start()
    wait_until(lambda: notify_socket.count_notifications("WATCHDOG=1"))
    monkeypatch.setattr(MqttSink, "handle_event", lambda *_: unblocked.wait())
    monkeypatch.setattr(sink_worker, "SINK_HANG_TIMEOUT_SECONDS", 0.5)
    wait_until(lambda: "the mqtt output has stopped" in caplog.text)
    assert play_audio_until(daemon_harness, notify_socket.is_watchdog_silent)
    assert daemon_harness.trigger_alert()

import threading

from edgeguard.daemon.stall_reporter import STALL_MESSAGE
from edgeguard.detection.pipeline import Pipeline
from edgeguard.monitoring import probes
from tools.testing.audio import build_scene


def test_hung_pipeline_and_its_recovery_are_notified(
    harness, start_daemon, webhook, advance_until, monkeypatch, exit_stack
):
    unblocked, step = threading.Event(), Pipeline.step
    exit_stack.callback(unblocked.set)
    start_daemon(webhook.url)
    harness.trigger_and_end_alert()
    monkeypatch.setattr(Pipeline, "step", lambda pipeline, event: unblocked.wait() and step(pipeline, event))
    with monkeypatch.context() as patch:
        patch.setattr(probes, "STALL_TIMEOUT_SECONDS", 1.5)
        webhook.wait_for_payload(label="cannot_hear", reason=STALL_MESSAGE)
        harness.play_audio(build_scene(2))
        unblocked.set()
    advance_until(lambda: any(payload["label"] == "can_hear" for payload in webhook.accepted_payloads))

"""Tests the real daemon with an in-process verifier, and with a worker behind a real broker."""

import logging
import threading
import time
from contextlib import closing

import pytest

from edgeguard.daemon import verifier_client
from edgeguard.errors import ModelError
from edgeguard.mqtt.link import VerificationLink
from edgeguard.schemas.topics import Message
from edgeguard.schemas.verification import WORKER_SUBSCRIPTION, parse_request
from tests.support.daemon import HALL_CONFIG
from tests.support.verifier import (
    FakeClassifier,
    encode_scores_as_audio,
    make_endpoint,
    make_fake_verifier,
    run_worker_thread,
)
from tools.testing.polling import wait_until


def build_config(mode, deadline_seconds=5):
    zones = "{gunshot: {low: 0.1, high: 0.9}}"
    return HALL_CONFIG + f"second_opinion: {{mode: {mode}, deadline_seconds: {deadline_seconds}, zones: {zones}}}\n"


@pytest.fixture(autouse=True)
def _use_fake_classifier(daemon_harness, caplog):
    caplog.set_level(logging.INFO)
    daemon_harness.create_classifier = FakeClassifier


def repeat_score_until(home, score, condition):
    """Play `score` repeatedly, because requests get no result until the daemon has connected."""

    def play_and_check():
        home.play_audio(encode_scores_as_audio(*[0.01] * 4, score, 0.01))
        time.sleep(0.1)
        return condition()

    return wait_until(play_and_check)


def test_worker_result_raises_alert_with_caption_and_no_audio_is_retained(
    daemon_harness, broker, mqtt_subscriber, create_subscriber
):
    with run_worker_thread(broker, make_fake_verifier(0.8, "A gun\x1b is\nfiring.")):
        daemon_harness.start(build_config("worker"))
        repeat_score_until(daemon_harness, 0.3, lambda: daemon_harness.console.starts)
    alert = mqtt_subscriber.wait_for_json("edgeguard/hall/alert")
    assert (alert["label"], alert["score"], alert["caption"]) == ("gunshot", 0.8, "A gun is firing.")
    assert mqtt_subscriber.get_payloads("edgeguard-opinion/anonymous/request")
    late_subscriber = create_subscriber()
    late_subscriber.publish("sentinel", "end")
    late_subscriber.wait_for_last_payload("sentinel", "end")
    assert late_subscriber.get_payloads("edgeguard-opinion/#") == []


@pytest.mark.parametrize("mode", ["off", "local"])
def test_daemon_outside_worker_mode_publishes_no_audio(daemon_harness, mqtt_subscriber, mode):
    daemon_harness.load_verifier = lambda _: make_fake_verifier(0.8)
    daemon_harness.start(build_config(mode))
    repeat_score_until(daemon_harness, 0.3 if mode == "local" else 0.7, lambda: daemon_harness.console.starts)
    assert ("caption" in mqtt_subscriber.wait_for_json("edgeguard/hall/alert")) == (mode == "local")
    assert mqtt_subscriber.get_payloads("edgeguard-opinion/#") == []


def test_daemon_without_worker_alerts_on_own_score_and_reports_error(daemon_harness, broker, create_subscriber, caplog):
    subscriber = create_subscriber("edgeguard/#")
    daemon_harness.start(build_config("worker"))
    daemon_harness.play_audio(encode_scores_as_audio(0.7, 0.01))
    assert subscriber.wait_for_json("edgeguard/hall/alert")["detector"] == "nets"
    error = "no worker is connected to the broker"
    repeat_score_until(
        daemon_harness,
        0.3,
        lambda: daemon_harness.play_audio(encode_scores_as_audio(*[0.01] * 60)) or error in caplog.text,
    )
    assert subscriber.wait_for_json("edgeguard/hall/health", second_opinion_problem=error)


def test_daemon_without_broker_alerts_on_own_score(daemon_harness):
    daemon_harness.start(build_config("worker"))
    daemon_harness.play_audio(encode_scores_as_audio(0.7, 0.01))
    assert wait_until(lambda: daemon_harness.console.starts)[0].detector == "nets"


@pytest.mark.parametrize(
    "payload",
    [
        None,
        b"\xff",
        b'{"id": "ID", "scores": {"gunshot": -1}}',
        b'{"id": "ID", "scores": {"gunshot": "no"}}',
        b'{"id": "ID", "scores": {"siren": 0}}',
        b'{"id": "ID", "version": 2, "scores": {"gunshot": 0}}',
    ],
    ids=["no result", "not JSON", "negative score", "string score", "label skipped", "unsupported version"],
)
def test_daemon_with_missing_or_unusable_result_alerts_on_own_score(daemon_harness, broker, exit_stack, payload):
    requests = []

    def publish_payload(message):
        _, response_topic, request = parse_request(message)
        requests.append(request)
        if payload:
            link.publish_message(Message(response_topic, payload.replace(b"ID", request.id.encode())))

    link = VerificationLink(make_endpoint(broker), WORKER_SUBSCRIPTION, publish_payload, lambda _: None)
    exit_stack.enter_context(closing(link)).start()
    daemon_harness.start(build_config("worker", deadline_seconds=1))
    repeat_score_until(daemon_harness, 0.3, lambda: requests)
    daemon_harness.play_audio(encode_scores_as_audio(*[0.01] * 4, 0.75, 0.01))
    assert [(alert.detector, alert.score) for alert in wait_until(lambda: daemon_harness.console.starts)] == [
        ("nets", 0.75)
    ]


def test_daemon_with_hung_local_verifier_alerts_on_own_score(daemon_harness, exit_stack, caplog):
    unblocked = threading.Event()
    exit_stack.callback(unblocked.set)
    daemon_harness.load_verifier = lambda _: lambda request: unblocked.wait() and make_fake_verifier(0)(request)
    daemon_harness.start(build_config("local", deadline_seconds=0.25))
    wait_until(lambda: "the second opinion is ready" in caplog.text)
    daemon_harness.play_audio(encode_scores_as_audio(0.7, 0.01))
    assert wait_until(lambda: daemon_harness.console.starts)[0].detector == "nets"


def test_local_verifier_load_failure_is_logged_once_and_retried(daemon_harness, caplog, monkeypatch):
    monkeypatch.setattr(verifier_client, "INITIAL_RETRY_DELAY_SECONDS", 0.01)
    errors = [ModelError("cannot download it")] * 2

    def load_or_fail(_config):
        if errors:
            raise errors.pop()
        return make_fake_verifier(0.8)

    daemon_harness.load_verifier = load_or_fail
    daemon_harness.start(build_config("local"))
    assert repeat_score_until(daemon_harness, 0.3, lambda: daemon_harness.console.starts)[0].caption
    assert caplog.text.count("running without a second opinion: cannot download it") == 1


def test_reload_with_mode_off_disables_verifier(daemon_harness, caplog):
    daemon_harness.load_verifier = lambda _: make_fake_verifier(0)
    daemon_harness.start(build_config("local"))
    wait_until(lambda: "the second opinion is ready" in caplog.text)
    daemon_harness.reload_config(build_config("off"))
    wait_until(lambda: "reloaded" in caplog.text)
    assert repeat_score_until(daemon_harness, 0.7, lambda: daemon_harness.console.starts)[0].detector == "nets"

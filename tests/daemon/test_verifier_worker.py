"""Tests the worker with a fake verifier, behind a real broker that has the example ACL."""

import json
import re
import threading
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest

from edgeguard.daemon import verifier_worker
from edgeguard.daemon.systemd import SystemdNotifier
from edgeguard.daemon.verifier_client import send_single_request
from edgeguard.events import VerificationResult
from edgeguard.mqtt.link import VerificationLink
from edgeguard.schemas.verification import VerificationTopics, build_request_message
from tests.support.mqtt_proxy import refuse_subscriptions, run_mqtt_proxy
from tests.support.verifier import make_endpoint, make_fake_verifier, make_request, run_in_thread, run_worker_thread
from tools.testing.polling import wait_until

ACL = (Path(__file__).parents[2] / "config/mosquitto.acl").read_text()


class RawClient:
    """Publishes arbitrary requests, and records every message that the ACL lets it receive."""

    def __init__(self, broker, username):
        self.topics, self.messages, self.publish_results = VerificationTopics(username), [], []
        endpoint = make_endpoint(broker, username)
        self.link = VerificationLink(endpoint, "edgeguard-opinion/#", self.messages.append, self.publish_results.append)
        self.link.start()
        wait_until(lambda: self.link.is_connected)

    def send_request(self, request=None, **message_changes):
        """Return the request's ID."""
        request = request or make_request()
        message = build_request_message(request, self.topics, self.topics.get_result_topic("test"))
        self.link.publish_message(replace(message, **message_changes))
        return request.id

    @property
    def results(self):
        return [json.loads(message.payload) for message in list(self.messages) if "/verdict/" in message.topic]

    def wait_for_result(self, request_id):
        return wait_until(lambda: [result for result in self.results if result["id"] == request_id])[0]

    def fetch_result(self, request=None, **message_changes):
        return self.wait_for_result(self.send_request(request, **message_changes))


@pytest.fixture
def broker(stopped_broker):
    return stopped_broker.start(stopped_broker.create_acl_setting(ACL))


@pytest.fixture
def connect_client(broker, exit_stack):
    def create_client(username="hall"):
        client = RawClient(broker, username)
        exit_stack.enter_context(closing(client.link))
        return client

    return create_client


def test_example_acl_delivers_result_to_sender_and_denies_other_users(broker, connect_client):
    hall, porch = connect_client("hall"), connect_client("porch")
    with run_worker_thread(broker, make_fake_verifier(0.8)):
        assert hall.fetch_result()["scores"] == {"gunshot": 0.8}
        porch.send_request(topic=hall.topics.request_topic)
        porch.send_request(topic=hall.topics.get_result_topic("test"))
        porch.fetch_result()
    assert [bool(publish_result.error) for publish_result in porch.publish_results] == [True, True, False]
    assert len(hall.messages) == len(porch.messages) == 1


def test_worker_drops_invalid_requests_logs_once_and_answers_next_request(broker, connect_client, caplog):
    hall, porch, verified_ids = connect_client("hall"), connect_client("porch"), []
    other_topics = porch.topics.get_result_topic("test"), "edgeguard/hall/alert", hall.topics.get_result_topic("a/b")
    with run_worker_thread(broker, lambda request: verified_ids.append(request.id) or make_fake_verifier(1)(request)):
        for payload in (b"", b"\xff\xfe", b"{}", b"\x91" * 60_000, bytes(66_000), bytes(1_000_000)):
            hall.send_request(payload=payload)
        for response_topic in (None, *other_topics):
            hall.send_request(response_topic=response_topic)
        hall.send_request(retain=True)
        hall.send_request(make_request(labels=[]))
        hall.send_request(make_request(score=float("nan")))
        hall.send_request(replace(make_request(), deadline_seconds=1e6))
        valid_id = hall.fetch_result()["id"]
    assert verified_ids == [valid_id] and len(hall.results) == 1 and porch.messages == []
    assert caplog.text.count("a verification request failed") == 1


def test_worker_with_unknown_label_returns_other_scores_and_logs_once(broker, connect_client, caplog):
    hall = connect_client()
    with run_worker_thread(broker, lambda request: VerificationResult(request.id, {"gunshot": 0.8})):
        for _ in range(2):
            result = hall.fetch_result(make_request(labels=["unknown_label", "gunshot"]))
            assert (result["scores"], result["refusal"]) == ({"gunshot": 0.8}, None)
    assert caplog.text.count("skipped 1 of a request's labels") == 1 and "unknown_label" not in caplog.text


def test_worker_with_unsupported_protocol_version_returns_error_result(broker, connect_client):
    hall, request = connect_client(), make_request()
    with run_worker_thread(broker, make_fake_verifier(1)):
        result = hall.fetch_result(request, payload=msgspec.msgpack.encode({"id": request.id, "version": 2}))
    assert result["scores"] == {} and "protocol version 2" in result["refusal"]


def test_worker_with_verifier_exception_fails_only_that_request(broker, connect_client):
    hall, divisors = connect_client(), iter([0, 2])
    with run_worker_thread(broker, lambda request: make_fake_verifier(1 / next(divisors))(request)):
        assert "ZeroDivisionError" in hall.fetch_result()["refusal"]
        assert hall.fetch_result()["scores"] == {"gunshot": 0.5}


def test_worker_returns_rate_limit_error_only_to_sender_over_limit(broker, connect_client):
    hall, porch = connect_client("hall"), connect_client("porch")
    with run_worker_thread(broker, make_fake_verifier(1), requests_per_second=0.1):
        first_id, second_id = hall.send_request(), hall.send_request()
        assert hall.wait_for_result(first_id)["scores"]
        assert "requests_per_second (0.1)" in hall.wait_for_result(second_id)["refusal"]
        assert porch.fetch_result()["scores"]


def test_worker_with_full_queue_returns_error_and_skips_expired_request(broker, connect_client, monkeypatch):
    monkeypatch.setattr(verifier_worker, "MAX_QUEUE_LENGTH", 1)
    hall, unblocked, verified_ids = connect_client(), threading.Event(), []

    def verify_after_unblock(request):
        verified_ids.append(request.id)
        unblocked.wait(60)
        return make_fake_verifier(1)(request)

    with run_worker_thread(broker, verify_after_unblock):
        first_id = hall.send_request()
        wait_until(lambda: verified_ids)
        hall.send_request(replace(make_request(), deadline_seconds=1e-6))
        assert "queue is full" in hall.fetch_result()["refusal"]
        unblocked.set()
        wait_until(lambda: hall.fetch_result()["scores"])
    assert verified_ids[0] == first_id and len(verified_ids) == 2


def test_two_workers_split_requests_and_one_continues_after_other_stops(broker, connect_client):
    hall = connect_client()
    with run_worker_thread(broker, make_fake_verifier(1, "first")):
        with run_worker_thread(broker, make_fake_verifier(1, "second")):
            assert {hall.fetch_result()["caption"] for _ in range(6)} == {"first", "second"}
        assert len(hall.results) == 6
        wait_until(lambda: not send_single_request(make_endpoint(broker, "porch"), make_request())[0].error)
        assert {hall.fetch_result()["caption"] for _ in range(3)} == {"first"}


def test_worker_after_broker_restart_answers_again(broker):
    with run_worker_thread(broker, make_fake_verifier(0.8)):
        broker.stop()
        assert send_single_request(make_endpoint(broker), make_request())[0].error == "the broker cannot be reached"
        broker.start()
        assert wait_until(lambda: send_single_request(make_endpoint(broker), make_request())[0].scores) == {
            "gunshot": 0.8
        }


def test_worker_and_client_with_rejected_subscription_report_reason(broker, request, caplog):
    # Requested after the broker has started, since Mosquitto would also use NOTIFY_SOCKET.
    notify_socket = request.getfixturevalue("notify_socket")
    with run_mqtt_proxy(broker.port, refuse_subscriptions(135)) as proxy_port:
        endpoint = make_endpoint(SimpleNamespace(port=proxy_port))
        assert "(Not authorized)" in send_single_request(endpoint, make_request())[0].error
        worker = verifier_worker.Worker(endpoint, make_fake_verifier(1), 10, SystemdNotifier())
        with run_in_thread(worker):
            error = wait_until(lambda: re.search(r"the broker refused the subscription to \$share/.*", caplog.text))[0]
            wait_until(lambda: notify_socket.count_notifications(f"STATUS={error}"))
    assert "(Not authorized)" in error and notify_socket.count_notifications("STATUS=Answering") == 0

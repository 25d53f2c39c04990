"""A fake classifier, a fake verifier, and a worker that runs on a thread."""

import threading
from contextlib import contextmanager

import numpy as np

from edgeguard.audio_types import STEP_SAMPLES
from edgeguard.config.schema import MqttConfig
from edgeguard.daemon.systemd import SystemdNotifier
from edgeguard.daemon.verifier_client import send_single_request
from edgeguard.daemon.verifier_worker import Worker
from edgeguard.detection.detector import CLASSIFIER_NAME, Prediction
from edgeguard.events import UncertainScore, VerificationRequested, VerificationResult
from edgeguard.labels import load_registry
from edgeguard.mqtt.session import Endpoint
from edgeguard.verifier.loader import encode_request, generate_request_id
from tools.testing.audio import generate_noise_burst
from tools.testing.polling import wait_until

_PROBE_LABEL = "sneeze"


def encode_scores_as_audio(*scores):
    """Return one step of audio per score, which `FakeClassifier` decodes back into that score."""
    return np.outer(scores, np.resize([1, -1], STEP_SAMPLES)).astype(np.float32).ravel()


class FakeClassifier:
    """Scores `label` with each step's amplitude, because no real sound keeps its score inside a zone."""

    name = CLASSIFIER_NAME

    def __init__(self, label="gunshot"):
        self.labels = load_registry().model_labels
        self._column = self.labels.index(label)

    def predict(self, features):
        scores = np.zeros((features.step_count, len(self.labels)), np.float32)
        scores[:, self._column] = np.abs(features.samples[STEP_SAMPLES // 2 :: STEP_SAMPLES])
        return Prediction(scores, {"waveform": scores, "mfcc": scores}, embedding=scores)


def make_fake_verifier(score, caption="A gun is firing."):
    return lambda request: VerificationResult(request.id, dict.fromkeys(request.uncertain_scores, score), caption)


def make_request(samples=None, labels=("gunshot",), score=0.4):
    uncertain_scores = dict.fromkeys(labels, UncertainScore(score, 0.1, 0.9))
    return encode_request(
        VerificationRequested(
            generate_request_id(), generate_noise_burst() if samples is None else samples, uncertain_scores, 5
        )
    )


def make_endpoint(broker, username=None):
    return Endpoint.from_config(MqttConfig("127.0.0.1", broker.port, username))


@contextmanager
def run_in_thread(worker):
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        yield
    finally:
        worker.stop()
        thread.join()


@contextmanager
def run_worker_thread(broker, verify, requests_per_second=1000):
    """Yield the worker once it has received a probe request through `broker`. `verify` receives no probe."""
    probe_received = threading.Event()

    def route_request(request):
        if _PROBE_LABEL not in request.uncertain_scores:
            return verify(request)
        probe_received.set()
        return make_fake_verifier(0)(request)

    def send_probe():
        send_single_request(make_endpoint(broker, "probe"), make_request(labels=[_PROBE_LABEL]))
        return probe_received.is_set()

    worker = Worker(make_endpoint(broker, "edgeguard-worker"), route_request, requests_per_second, SystemdNotifier())
    with run_in_thread(worker):
        wait_until(send_probe)
        yield worker

"""The part of `edgeguard check` that tests the second opinion."""

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.cli.check_findings import Finding, Findings
from edgeguard.config.schema import Config, MqttConfig
from edgeguard.daemon.verifier_client import send_single_request
from edgeguard.events import UncertainScore, VerificationRequested
from edgeguard.mqtt.session import Endpoint
from edgeguard.verifier import loader


def check_verifier(config: Config, is_worker: bool) -> Findings:
    mode = config.second_opinion.mode
    if is_worker or mode == "local":
        result = loader.load_verifier(config)(loader.encode_request(_build_test_request(config)))
        yield Finding("ok", f"its models load and run. Their caption for a synthesized beep is: {result.caption}")
    elif mode == "worker" and config.mqtt:
        yield _check_remote_verifier(config, config.mqtt)
    elif mode == "light":
        yield _check_light_verifier(config)


def _check_light_verifier(config: Config) -> Finding:
    verifier = loader.load_light_verifier(config)
    if verifier is None:
        return Finding("note", loader.MISSING_YAMNET_MESSAGE)
    verifier.verify_request(_build_test_request(config))
    return Finding("ok", "YAMNet loads and runs on this device")


def _check_remote_verifier(config: Config, mqtt: MqttConfig) -> Finding:
    request = loader.encode_request(_build_test_request(config))
    result, latency_seconds = send_single_request(Endpoint.from_config(mqtt), request)
    if result.error:
        return Finding("FAIL", f"{result.error}. Until a worker answers, the device decides alone")
    return Finding("ok", f"a worker answers in {latency_seconds * 1000:.0f} ms")


def _build_test_request(config: Config) -> VerificationRequested:
    """The audio is a synthesized beep, so that a check never transmits recorded audio."""
    beep = 0.1 * np.sin(2 * np.pi * 1000 / SAMPLE_RATE_HZ * np.arange(SAMPLE_RATE_HZ, dtype=np.float32))
    uncertain_scores = {"siren": UncertainScore(0.5, 0.0, 1.0)}
    return VerificationRequested(
        loader.generate_request_id(), beep, uncertain_scores, config.second_opinion.deadline_seconds
    )

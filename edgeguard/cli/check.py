"""`edgeguard check`: tests each component, and explains how to fix what fails."""

import errno
import socket
from argparse import Namespace
from collections.abc import Callable
from functools import partial

import numpy as np

from edgeguard.audio_types import STEP_SAMPLES
from edgeguard.cli.check_broker import check_broker, check_worker_broker
from edgeguard.cli.check_config import check_config
from edgeguard.cli.check_findings import Finding, Findings
from edgeguard.cli.check_notify import build_notify_checks
from edgeguard.cli.check_sounds import check_sounds
from edgeguard.cli.check_sources import check_camera, check_microphone, list_microphones
from edgeguard.cli.check_state import check_marks, check_state
from edgeguard.cli.check_verifier import check_verifier
from edgeguard.cli.config_file import read_config
from edgeguard.cli.level_meter import run_level_meter
from edgeguard.config.schema import Config
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.errors import EdgeguardError
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.sources.microphone import Microphones
from edgeguard.web.auth import LOOPBACK_ONLY_WARNING, get_bind_address, read_password
from edgeguard.web.urls import format_url


def main(arguments: Namespace) -> int:
    config, microphones = read_config(arguments.config), Microphones()
    checks: dict[str, Callable[[], Findings]] = {
        "config": partial(check_config, config, arguments.config, arguments.worker)
    }
    if arguments.worker:
        checks["broker"] = partial(check_worker_broker, config)
    else:
        checks |= _build_daemon_checks(config, microphones, arguments.test_alert)
    checks["second opinion"] = partial(check_verifier, config, arguments.worker)
    results = [_run_check(subject, check) for subject, check in checks.items()]
    if arguments.listen is not None:
        run_level_meter(config.places, microphones, arguments.listen, config.registry)
    return 0 if all(results) else 1


def _build_daemon_checks(
    config: Config, microphones: Microphones, send_test_alert: bool
) -> dict[str, Callable[[], Findings]]:
    """Return the checks by the subject that starts their lines, in the order in which they run."""
    checks: dict[str, Callable[[], Findings]] = {"models": _check_models}
    checks["sounds"] = partial(check_sounds, config.registry)
    for place in config.places:
        if place.microphone:
            checks[f"place {place.slug}"] = partial(check_microphone, place.microphone, microphones)
    for place in config.places:
        if place.camera:
            checks[f"camera {place.slug}"] = partial(check_camera, place.camera, config)
    return checks | {
        "microphones": partial(list_microphones, config, microphones),
        "broker": partial(check_broker, config, send_test_alert),
        **build_notify_checks(config, send_test_alert),
        "state": partial(check_state, config),
        "page": partial(check_web_ui, config),
        "marks": partial(check_marks, config),
    }


def _run_check(subject: str, check: Callable[[], Findings]) -> bool:
    """Print the findings of `check`, and return False if any is a failure."""
    findings: list[Finding] = []
    try:
        findings.extend(check())
    except EdgeguardError as error:
        findings.append(Finding("FAIL", str(error)))
    for finding in findings:
        print(f"{finding.status:4} {subject}: {finding.text}", flush=True)
    return all(finding.status != "FAIL" for finding in findings)


def _check_models() -> Findings:
    SoundClassifier().predict(FeatureExtractor().extract_features(np.zeros(STEP_SAMPLES, np.float32)))
    yield Finding("ok", "the models load and run")


def check_web_ui(config: Config) -> Findings:
    if config.page is None:
        return
    address, port = get_bind_address(config.page, read_password(config.page)), config.page.port
    if address != config.page.address:
        yield Finding("note", LOOPBACK_ONLY_WARNING)
    try:
        socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            yield Finding("note", f"port {port} is in use. Unless that is by the running daemon, choose another")
        else:
            yield Finding("FAIL", f"{error.strerror}. Choose an address of this machine, and a port from 1024 up")
    else:
        yield Finding("ok", f"it can listen at {format_url(address, port)}")

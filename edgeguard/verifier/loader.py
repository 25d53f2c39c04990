"""The verifier's entry points. This module imports no model runtime, and does not need the extra `worker`."""

import logging
import secrets
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from edgeguard.config.schema import Config, SecondOpinionConfig
from edgeguard.detection.cascade import CascadeConfig
from edgeguard.errors import EdgeguardError, ModelError
from edgeguard.events import VerificationRequested, VerificationResult
from edgeguard.inference import download
from edgeguard.schemas.verification import VerificationRequest
from edgeguard.verifier.calibration import ANY_AUDIOSET_CLASS, Calibration

if TYPE_CHECKING:
    from edgeguard.verifier.light import LightVerifier

MISSING_YAMNET_MESSAGE = (
    "YAMNet is not installed, so the classifier decides alone, and misses more sounds. "
    "Run `edgeguard download` (4 MB), and restart the daemon"
)

VerifyFunction: TypeAlias = Callable[[VerificationRequest], VerificationResult]
_Request = TypeVar("_Request", VerificationRequest, VerificationRequested)

log = logging.getLogger(__name__)


def get_model_directory(config: Config) -> Path:
    return config.state_dir / "models"


def load_light_verifier(config: Config) -> "LightVerifier | None":
    """Return the verifier that the whole process shares, or None if YAMNet is not installed. This never downloads."""
    path = download.find_model(download.YAMNET, get_model_directory(config))
    return _create_light_verifier(path) if path else None


def load_optional_light_verifier(config: Config) -> "LightVerifier | None":
    """Like `load_light_verifier`, but a model that cannot be loaded is logged, and counts as missing."""
    try:
        return load_light_verifier(config)
    except ModelError as error:
        _log_load_error(str(error))
        return None


def create_light_cascade(config: Config) -> CascadeConfig | None:
    """Return a synchronous cascade for recordings, or None if the second opinion is off or YAMNet is not installed."""
    if config.second_opinion.mode == "off" or not (verifier := load_optional_light_verifier(config)):
        return None
    verify = partial(run_verification, verify=verifier.verify_request)
    return build_cascade_config(config.second_opinion, verifier.calibration, verify)


@cache
def _create_light_verifier(yamnet_path: Path) -> "LightVerifier":
    from edgeguard.verifier.light import LightVerifier

    return LightVerifier(yamnet_path)


@cache
def _log_load_error(error: str) -> None:
    """Cached, so that each distinct `error` is logged once."""
    log.warning("running without a second opinion: %s", error)


def load_verifier(config: Config) -> VerifyFunction:
    """Load the verifier's models, and download any that are missing. The returned function is not thread-safe."""
    try:
        from edgeguard.verifier.verifier import create_verifier
    except ImportError as error:
        raise ModelError(
            f"the second opinion needs the extra `worker` ({error}). "
            "In edgeguard's source directory, run: pip install '.[worker]'"
        ) from None
    return create_verifier(config.worker, get_model_directory(config), config.registry).verify_request


def build_cascade_config(
    settings: SecondOpinionConfig,
    calibration: Calibration,
    verify_synchronously: Callable[[VerificationRequested], VerificationResult] | None = None,
) -> CascadeConfig:
    """Merge `settings.zones` over the calibrated zones. An uncalibrated label gets no zone, so is not verified."""
    zones = {
        label: settings.zones.get(label, zone)
        for label, zone in calibration.zones.items()
        if label in calibration.labels
    }
    audioset_zone, is_parallel = zones.pop(ANY_AUDIOSET_CLASS, None), settings.topology == "parallel"
    return CascadeConfig(
        zones, settings.deadline_seconds, is_parallel, generate_request_id, verify_synchronously, audioset_zone
    )


def generate_request_id() -> str:
    """Return a random ID, so that a client that cannot read a request cannot forge its result."""
    return secrets.token_hex(16)


def encode_request(event: VerificationRequested) -> VerificationRequest:
    """Encode the samples of `event` as Opus."""
    # Imported here because FFmpeg adds 16 MB to a daemon that may never send a request.
    from edgeguard.verifier import opus

    return VerificationRequest(
        event.id, opus.encode_audio(event.samples), dict(event.uncertain_scores), event.deadline_seconds
    )


def run_verification(request: _Request, verify: Callable[[_Request], VerificationResult]) -> VerificationResult:
    """Return `verify(request)`. An exception becomes an error result, so that it does not affect later requests."""
    try:
        return verify(request)
    except EdgeguardError as error:
        return VerificationResult(request.id, error=str(error))
    except Exception as error:
        log.debug("verification failed", exc_info=True)
        return VerificationResult(request.id, error=f"verification failed with {type(error).__name__}")

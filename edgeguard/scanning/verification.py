"""The second opinion of a scan, which runs in the same thread and has no deadline."""

from edgeguard.config.schema import Config
from edgeguard.events import VerificationRequested, VerificationResult
from edgeguard.verifier import loader
from edgeguard.verifier.calibration import read_calibration


class SynchronousVerifier:
    """Verifies each request immediately, after the same Opus round trip as a request to a worker."""

    def __init__(self, config: Config) -> None:
        self._verify_request = loader.load_verifier(config)
        self.cascade_config = loader.build_cascade_config(config.second_opinion, read_calibration(), self._verify_event)
        self.errors: set[str] = set()
        """The distinct errors of the requests that failed."""

    def _verify_event(self, event: VerificationRequested) -> VerificationResult:
        result = loader.run_verification(loader.encode_request(event), self._verify_request)
        if result.error:
            self.errors.add(result.error)
        return result

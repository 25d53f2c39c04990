"""The verifier of `second_opinion: light`. It needs only LiteRT and NumPy, and takes samples that are not encoded."""

import threading
from pathlib import Path

from edgeguard.config.schema import Zone
from edgeguard.events import VerificationRequested, VerificationResult
from edgeguard.labels import load_registry
from edgeguard.verifier.calibration import LIGHT_CALIBRATION_FILE_NAME, read_calibration
from edgeguard.verifier.fusion import LEARNED_RULE, FusionEvidence
from edgeguard.verifier.yamnet_tagger import YamnetTagger

WINDOW_COUNT = 2


class LightVerifier:
    """Thread-safe."""

    def __init__(self, yamnet_path: Path) -> None:
        self.calibration = read_calibration(LIGHT_CALIBRATION_FILE_NAME)
        self._tagger = YamnetTagger(yamnet_path, load_registry(), window_count=WINDOW_COUNT)
        self._lock = threading.Lock()

    def verify_request(self, request: VerificationRequested) -> VerificationResult:
        with self._lock:
            output = self._tagger.predict_scores(request.samples, request.uncertain_scores)
        scores = {}
        for label, uncertain in request.uncertain_scores.items():
            evidence = FusionEvidence(uncertain.score, Zone(uncertain.low, uncertain.high), output.scores[label])
            scores[label] = self.calibration.fuse_scores(LEARNED_RULE, label, evidence)
        return VerificationResult(request.id, scores)

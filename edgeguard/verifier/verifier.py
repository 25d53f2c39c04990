"""Computes the result of a verification request: tags the audio, scores the caption, and fuses the scores."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from edgeguard.audio_types import Float32Array
from edgeguard.config.schema import WorkerConfig
from edgeguard.detection.cascade import REQUEST_SAMPLES
from edgeguard.errors import RequestError
from edgeguard.events import VerificationResult
from edgeguard.inference import download
from edgeguard.labels import LabelRegistry, load_class_names
from edgeguard.schemas.verification import VerificationRequest
from edgeguard.verifier import opus
from edgeguard.verifier.calibration import Calibration, read_calibration
from edgeguard.verifier.tagger import AudioTagger
from edgeguard.verifier.text.caption_scorer import CaptionScorer, load_lexicon_scorer
from edgeguard.verifier.text.captioner import Captioner
from edgeguard.verifier.text.external import ExternalCaptioner
from edgeguard.verifier.yamnet_tagger import YamnetTagger


class Verifier:
    """Not thread-safe."""

    def __init__(
        self,
        tagger: AudioTagger,
        caption_scorer: CaptionScorer,
        calibration: Calibration,
        rule_name: str,
        generate_caption: Callable[[Float32Array], str] | None = None,
    ) -> None:
        """`generate_caption`, if given, replaces the caption of `tagger`."""
        self._tagger, self._caption_scorer, self._calibration = tagger, caption_scorer, calibration
        self._rule_name, self._generate_caption = rule_name, generate_caption

    def verify_request(self, request: VerificationRequest) -> VerificationResult:
        """Return a fused score for each label of `request` that the calibration supports.

        Other labels are omitted, so the device uses its own scores for them. Raise RequestError if no label remains.
        """
        uncertain_scores = {
            label: score for label, score in request.uncertain_scores.items() if self._calibration.supports_label(label)
        }
        if not uncertain_scores:
            raise RequestError("the verifier's models support none of the request's labels. Upgrade the worker")
        samples = opus.decode_audio(request.audio, REQUEST_SAMPLES)
        output = self._tagger.predict_scores(samples, uncertain_scores)
        if self._generate_caption:
            output = replace(output, caption=self._generate_caption(samples))
        fused_scores = {
            label: self._calibration.fuse_scores(self._rule_name, label, evidence)
            for label, evidence in self._caption_scorer.build_evidence(output, uncertain_scores).items()
        }
        return VerificationResult(request.id, fused_scores, output.caption)


def create_verifier(config: WorkerConfig, cache_directory: Path, registry: LabelRegistry) -> Verifier:
    """Load the models that `config` selects. Missing third-party models are downloaded to `cache_directory`."""
    calibration = read_calibration()
    caption_scorer = CaptionScorer(load_lexicon_scorer(config, cache_directory, registry))
    captioner = Captioner(load_class_names(), registry)
    tagger = YamnetTagger(download.fetch_model(download.YAMNET, cache_directory), registry, captioner)
    generate_caption = ExternalCaptioner(config.captioner).generate_caption if config.captioner else None
    return Verifier(tagger, caption_scorer, calibration, config.rule or calibration.rule, generate_caption)

"""The `AudioTagger` of every mode: YAMNet, the head and, except in the light mode, the template captioner."""

from collections.abc import Collection
from pathlib import Path

from edgeguard.audio_types import Float32Array
from edgeguard.labels import LabelRegistry
from edgeguard.verifier.features import SCORED_WINDOW_COUNT, Features, compute_tag_score, extract_features
from edgeguard.verifier.fusion import HEAD_INPUT, TAGS_INPUT, compute_sigmoid
from edgeguard.verifier.head import Head, build_head_inputs
from edgeguard.verifier.tagger import TaggerOutput
from edgeguard.verifier.text.captioner import Captioner
from edgeguard.verifier.yamnet import Yamnet


class YamnetTagger:
    """Returns YAMNet's own score for any label, and the head's for `registry.model_labels`."""

    def __init__(
        self,
        yamnet_path: Path,
        registry: LabelRegistry,
        captioner: Captioner | None = None,
        window_count: int = SCORED_WINDOW_COUNT,
    ) -> None:
        self._head_labels, self._captioner, self._window_count = registry.model_labels, captioner, window_count
        self.yamnet = Yamnet(yamnet_path)
        self._head = Head(registry)

    def predict_scores(self, samples: Float32Array, labels: Collection[str]) -> TaggerOutput:
        return self.score_features(extract_features(self.yamnet, samples, self._window_count), labels)

    def score_features(self, features: Features, labels: Collection[str]) -> TaggerOutput:
        head_logits = self._head.predict_logits(build_head_inputs(features)[-SCORED_WINDOW_COUNT:])
        scores = {label: {TAGS_INPUT: compute_tag_score(features, label)} for label in labels}
        for label, head_logit in zip(self._head_labels, head_logits.tolist(), strict=True):
            if label in scores:
                scores[label][HEAD_INPUT] = compute_sigmoid(head_logit)
        return TaggerOutput(
            scores, self._captioner.generate_caption(features, head_logits) if self._captioner else None
        )

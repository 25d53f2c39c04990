"""Scores a caption with the lexicon and DistilBERT, and builds the input of the fusion rules."""

import functools
from collections.abc import Mapping
from pathlib import Path

from edgeguard.config.schema import WorkerConfig, Zone
from edgeguard.events import UncertainScore
from edgeguard.inference import download
from edgeguard.labels import LabelRegistry
from edgeguard.verifier.fusion import FusionEvidence, compute_sigmoid
from edgeguard.verifier.tagger import TaggerOutput
from edgeguard.verifier.text.encoders import DistilBert, MiniLm
from edgeguard.verifier.text.lexicon import PROFILES, LexiconScorer, add_missing_events, read_lexicon

_CAPTION_CACHE_SIZE = 1024


class CaptionScorer:
    def __init__(self, lexicon_scorer: LexiconScorer) -> None:
        self._lexicon_scorer = lexicon_scorer
        self._predict_logit = functools.lru_cache(_CAPTION_CACHE_SIZE)(DistilBert().predict_logit)

    def build_evidence(
        self, output: TaggerOutput, uncertain_scores: Mapping[str, UncertainScore]
    ) -> dict[str, FusionEvidence]:
        """Return the evidence for each label of `uncertain_scores`. `output.scores` must have all of those labels."""
        matched_classes, lexicon_score, distilbert_score = None, 0.0, 0.0
        if output.caption is not None:
            matched_classes = self._lexicon_scorer.match_classes(output.caption)
            lexicon_score = self._lexicon_scorer.score_caption(output.caption)
            distilbert_score = compute_sigmoid(self._predict_logit(output.caption))
        return {
            label: FusionEvidence(
                uncertain.score,
                Zone(uncertain.low, uncertain.high),
                output.scores[label],
                None if matched_classes is None else label in matched_classes,
                lexicon_score,
                distilbert_score,
            )
            for label, uncertain in uncertain_scores.items()
        }


def load_lexicon_scorer(config: WorkerConfig, cache_directory: Path, registry: LabelRegistry) -> LexiconScorer:
    """Use `config.lexicon` unchanged if it is set. MiniLM is downloaded to `cache_directory` if it is missing."""
    lexicon = read_lexicon(config.lexicon) if config.lexicon else add_missing_events(read_lexicon(), registry)
    model_path = download.fetch_model(download.MINILM, cache_directory)
    tokenizer_path = download.fetch_model(download.MINILM_TOKENIZER, cache_directory)
    return LexiconScorer(lexicon, PROFILES[config.profile], MiniLm(model_path, tokenizer_path).embed_text)

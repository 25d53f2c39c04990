"""The fusion rules without trained weights: the paper's three, and nine variants.

The paper is "Danger Detection Through Audio Captioning and Classification Fusion".
"""

import math
from collections.abc import Mapping

from edgeguard.verifier.fusion import HEAD_INPUT, FusionEvidence, FusionRule

_SOURCE_RELIABILITY = 0.8
_CONFIDENT_HEAD_SCORE = 0.9


def fuse_cnn_only(evidence: FusionEvidence) -> float:
    return evidence.device_score


def fuse_distilbert_only(evidence: FusionEvidence) -> float:
    return evidence.semantic_score


def fuse_custom_uncertain(evidence: FusionEvidence) -> float:
    is_in_zone = evidence.zone.low <= evidence.device_score < evidence.zone.high
    return evidence.semantic_score if is_in_zone else evidence.device_score


def fuse_rescue(evidence: FusionEvidence) -> float:
    """Return the higher score if `device_score` is in the zone and below 0.5. Never lowers `device_score`."""
    is_below_threshold = evidence.zone.low <= evidence.device_score < 0.5
    return max(evidence.device_score, evidence.semantic_score) if is_below_threshold else evidence.device_score


def fuse_mean(evidence: FusionEvidence) -> float:
    return (evidence.device_score + evidence.semantic_score) / 2


def fuse_geometric_mean(evidence: FusionEvidence) -> float:
    return math.sqrt(evidence.device_score * evidence.semantic_score)


def fuse_noisy_or(evidence: FusionEvidence) -> float:
    """Return the probability that at least one of two independent detections is a true positive."""
    return 1 - (1 - evidence.device_score) * (1 - evidence.semantic_score)


def fuse_minimum(evidence: FusionEvidence) -> float:
    return min(evidence.device_score, evidence.semantic_score)


def fuse_dempster_shafer(evidence: FusionEvidence) -> float:
    return _combine_beliefs(evidence.device_score, _SOURCE_RELIABILITY, evidence.semantic_score, _SOURCE_RELIABILITY)


def fuse_adaptive_dempster_shafer(evidence: FusionEvidence) -> float:
    """Like `fuse_dempster_shafer`, with each source's reliability scaled by its score's distance from 0.5."""
    device_reliability = _SOURCE_RELIABILITY * abs(2 * evidence.device_score - 1)
    semantic_reliability = _SOURCE_RELIABILITY * abs(2 * evidence.semantic_score - 1)
    return _combine_beliefs(evidence.device_score, device_reliability, evidence.semantic_score, semantic_reliability)


def fuse_lexicon_cascade(evidence: FusionEvidence) -> float:
    """Like `fuse_mean`, with `semantic_score` set to 0 unless `lexicon_score` is positive."""
    return fuse_mean(evidence) if evidence.lexicon_score > 0 else evidence.device_score / 2


def fuse_head_cascade(evidence: FusionEvidence) -> float:
    """Return the head's score if it is confidently high or low, and otherwise `fuse_mean(evidence)`."""
    head_score = evidence.tagger_scores[HEAD_INPUT]
    return fuse_mean(evidence) if 1 - _CONFIDENT_HEAD_SCORE < head_score < _CONFIDENT_HEAD_SCORE else head_score


FIXED_RULES: Mapping[str, FusionRule] = {
    "cnn_only": fuse_cnn_only,
    "distilbert_only": fuse_distilbert_only,
    "custom_uncertain": fuse_custom_uncertain,
    "rescue": fuse_rescue,
    "mean": fuse_mean,
    "geometric_mean": fuse_geometric_mean,
    "either": fuse_noisy_or,
    "both": fuse_minimum,
    "dempster_shafer": fuse_dempster_shafer,
    "dempster_shafer_adaptive": fuse_adaptive_dempster_shafer,
    "cascade_lexicon": fuse_lexicon_cascade,
    "cascade_head": fuse_head_cascade,
}
"""The keys are public: they are values of `worker.rule`, and keys of the calibration file."""


def _combine_beliefs(score_a: float, reliability_a: float, score_b: float, reliability_b: float) -> float:
    """Apply Dempster's rule to two discounted sources. The uncommitted mass is split equally between both outcomes."""
    positive_a, negative_a, uncommitted_a = score_a * reliability_a, (1 - score_a) * reliability_a, 1 - reliability_a
    positive_b, negative_b, uncommitted_b = score_b * reliability_b, (1 - score_b) * reliability_b, 1 - reliability_b
    positive = positive_a * positive_b + positive_a * uncommitted_b + uncommitted_a * positive_b
    conflict = positive_a * negative_b + negative_a * positive_b
    return (positive + uncommitted_a * uncommitted_b / 2) / (1 - conflict)

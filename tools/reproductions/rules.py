"""The first paper's uncertainty zone, and the package's fusion rules in its two topologies."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.config.schema import Zone
from edgeguard.verifier.fusion import HEAD_INPUT, FusionEvidence
from edgeguard.verifier.text.fusion_rules import FIXED_RULES
from tools.reproductions.metrics import BoolArray

PARALLEL, CASCADE = TOPOLOGIES = ("parallel", "cascade")


@dataclass(frozen=True)
class SemanticScores:
    """The semantic branch's scores for one clip."""

    head: float
    lexicon: float
    distilbert: float


@dataclass(frozen=True)
class Decisions:
    predictions: BoolArray
    offloaded: BoolArray


def compute_zone(targets: BoolArray, scores: Float32Array) -> Zone:
    """Return the median scores of the false negatives and false positives. A bound with no examples is 0.5."""
    errors = scores[targets & (scores < 0.5)], scores[~targets & (scores >= 0.5)]
    return Zone(*(float(np.median(error_scores)) if len(error_scores) else 0.5 for error_scores in errors))


def is_in_zone(scores: Float32Array, zone: Zone) -> BoolArray:
    double_scores = scores.astype(float)
    return (zone.low <= double_scores) & (double_scores < zone.high)


def apply_fusion(
    rule_name: str, topology: str, zone: Zone, scores: Float32Array, semantic_scores: Sequence[SemanticScores | None]
) -> Decisions:
    """Fuse `scores` with `semantic_scores`, which may be None for a clip that is not offloaded."""
    offloaded = is_in_zone(scores, zone) if topology == CASCADE else np.ones(len(scores), bool)
    offloaded &= rule_name != "cnn_only"
    fused = scores.astype(float)
    for index in np.flatnonzero(offloaded):
        semantic = semantic_scores[index]
        # The task has a single positive class, so every caption matches it.
        fused[index] = FIXED_RULES[rule_name](
            FusionEvidence(fused[index], zone, {HEAD_INPUT: semantic.head}, True, semantic.lexicon, semantic.distilbert)
        )
    return Decisions(fused >= 0.5, offloaded)

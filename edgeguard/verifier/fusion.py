"""Fuses the device's score for a label with the verifier's scores. Every function is pure.

This module has the learned rule. The rules without trained weights are in text/fusion_rules.py.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from edgeguard.config.schema import Zone

LEARNED_RULE = "learned"
"""The value of `worker.rule` that selects `fuse_learned`."""

# The input names of the YAMNet tagger's two scores.
HEAD_INPUT = "head"
TAGS_INPUT = "tags"

_MAX_LOGIT = 16.0


@dataclass(frozen=True)
class FusionEvidence:
    """The scores of one label in one request."""

    device_score: float
    zone: Zone
    tagger_scores: Mapping[str, float]
    """Probabilities by input name."""
    caption_matches: bool | None = None
    """Whether a clause of the caption matches the label. None if there is no caption."""
    lexicon_score: float = 0.0
    """Of the whole caption, like `distilbert_score`. Positive if the caption describes a danger."""
    distilbert_score: float = 0.0

    @property
    def semantic_score(self) -> float:
        """`distilbert_score` if the caption matches the label, and otherwise 0."""
        return self.distilbert_score if self.caption_matches else 0.0


FusionRule: TypeAlias = Callable[[FusionEvidence], float]


def apply_rule(rule: FusionRule, evidence: FusionEvidence, logit_offset: float) -> float:
    """Return the score of the fixed `rule`, shifted by `logit_offset` so that 0.5 is the threshold.

    If there is a caption and it does not match the label, the result is at most `evidence.device_score`.
    """
    score = compute_sigmoid(compute_logit(rule(evidence)) - logit_offset)
    return score if evidence.caption_matches in (True, None) else min(score, evidence.device_score)


def fuse_learned(weights: Mapping[str, float], evidence: FusionEvidence, logit_offset: float = 0.0) -> float:
    """Logistic regression on `get_learned_inputs(evidence)`. An input that is not in `weights` is ignored."""
    inputs = get_learned_inputs(evidence)
    return compute_sigmoid(sum(weight * inputs[input_name] for input_name, weight in weights.items()) - logit_offset)


def get_learned_inputs(evidence: FusionEvidence) -> dict[str, float]:
    """Return the inputs of the learned rule, by the names that the calibration file uses."""
    caption_inputs = {"about": 1.0, "lexicon": evidence.lexicon_score, "distilbert": evidence.distilbert_score}
    return {
        "device": compute_logit(evidence.device_score),
        **{input_name: compute_logit(score) for input_name, score in evidence.tagger_scores.items()},
        **(caption_inputs if evidence.caption_matches else dict.fromkeys(caption_inputs, 0.0)),
    }


def compute_logit(probability: float) -> float:
    """Return the log-odds of `probability`, limited to about ±_MAX_LOGIT."""
    min_probability = compute_sigmoid(-_MAX_LOGIT)
    return math.log(max(probability, min_probability) / max(1 - probability, min_probability))


def compute_sigmoid(value: float) -> float:
    return (1 + math.tanh(value / 2)) / 2

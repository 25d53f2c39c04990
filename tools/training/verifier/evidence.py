"""Compute the fusion rules' inputs for the mined requests, with the verifier's own code."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike
from tqdm import tqdm

from edgeguard.audio_types import Float32Array
from edgeguard.config.schema import WorkerConfig, Zone
from edgeguard.events import UncertainScore
from edgeguard.labels import load_class_names
from edgeguard.verifier import fusion
from edgeguard.verifier.calibration import Calibration
from edgeguard.verifier.features import Features, compute_tag_score
from edgeguard.verifier.tagger import TaggerOutput
from edgeguard.verifier.text.caption_scorer import CaptionScorer, load_lexicon_scorer
from edgeguard.verifier.text.captioner import Captioner
from edgeguard.verifier.text.fusion_rules import FIXED_RULES
from tools.training.verifier.calibration import VerifierCalibrator, VerifierFit
from tools.training.verifier.candidates import select_features

_BASELINE_RULE = "cnn_only"
# The fixed rules' logits are scaled to this standard deviation, so that `choose_thresholds` smooths them equally.
_LOGIT_DEVIATION = 2.0

Evidence = dict[tuple[int, int], fusion.FusionEvidence]
"""By the index of the request and of the label."""


def collect_evidence(
    calibrator: VerifierCalibrator,
    features: Features,
    head_logits: Float32Array,
    window_count: int,
    model_directory: Path | None = None,
) -> Evidence:
    """Score the last `window_count` windows of each request. With `model_directory`, for MiniLM, also caption them."""
    registry, labels = calibrator.scenes.registry, calibrator.scenes.labels
    captioner = Captioner(load_class_names(), registry) if model_directory else None
    scorer = CaptionScorer(load_lexicon_scorer(WorkerConfig(), model_directory, registry)) if model_directory else None

    @cache
    def score_caption(caption: str | None) -> dict[str, fusion.FusionEvidence]:
        output = TaggerOutput({label: {} for label in labels}, caption)
        if scorer:
            return scorer.build_evidence(output, dict.fromkeys(labels, UncertainScore(0, 0, 1)))
        return dict.fromkeys(labels, fusion.FusionEvidence(0, Zone(0, 1), {}))

    evidence = {}
    for index in tqdm(np.flatnonzero(np.isfinite(calibrator.device_logits).any(axis=1)).tolist(), disable=None):
        windows = select_features(features, (index, slice(-window_count, None)))
        logits, device_logits = head_logits[index, -window_count:].max(axis=0), calibrator.device_logits[index]
        caption_evidence = score_caption(captioner.generate_caption(windows, logits) if captioner else None)
        for column in np.flatnonzero(np.isfinite(device_logits)).tolist():
            label = labels[column]
            evidence[index, column] = replace(
                caption_evidence[label],
                device_score=fusion.compute_sigmoid(float(device_logits[column])),
                zone=calibrator.zones[label],
                tagger_scores={
                    fusion.TAGS_INPUT: compute_tag_score(windows, label),
                    fusion.HEAD_INPUT: fusion.compute_sigmoid(float(logits[column])),
                },
            )
    return evidence


def build_inputs(calibrator: VerifierCalibrator, evidence: Evidence) -> dict[str, Float32Array]:
    """Return the learned rule's inputs, each with shape (requests, labels). Those of captions only if there are any."""
    rows, sample = [*map(fusion.get_learned_inputs, evidence.values())], next(iter(evidence.values()))
    names = ["device", *sample.tagger_scores] if sample.caption_matches is None else list(rows[0])
    return {name: _build_table(calibrator, evidence, [row[name] for row in rows]) for name in names}


def add_fixed_rules(
    calibrator: VerifierCalibrator, evidence: Evidence, fit: VerifierFit
) -> tuple[Calibration, dict[str, Float32Array]]:
    """Return the calibration of `fit` with the offsets of every fixed rule, and the margins of each such rule."""
    # `apply_rule` limits the score to the device's if the caption does not match.
    can_alert = np.array([item.caption_matches or item.device_score >= 0.5 for item in evidence.values()])
    offsets, margins = {_BASELINE_RULE: dict.fromkeys(calibrator.zones, 0.0)}, {}
    for name, rule in FIXED_RULES.items():
        if name != _BASELINE_RULE:
            logits = np.array([fusion.compute_logit(rule(item)) for item in evidence.values()])
            unsaturated_logits = logits[can_alert & (np.abs(logits) < 15)]
            mean, scale = unsaturated_logits.mean(), _LOGIT_DEVIATION / unsaturated_logits.std()
            table = _build_table(calibrator, evidence, np.where(can_alert, (logits - mean) * scale, -np.inf))
            scaled_offsets, margins[name] = calibrator.fit_offsets(table)
            offsets[name] = {label: round(float(offset / scale + mean), 2) for label, offset in scaled_offsets.items()}
    return structs.replace(fit.calibration, offsets=offsets | fit.calibration.offsets), margins


def _build_table(calibrator: VerifierCalibrator, evidence: Evidence, values: ArrayLike) -> Float32Array:
    table = np.full_like(calibrator.device_logits, -np.inf)
    table[tuple(zip(*evidence, strict=True))] = values
    return table

"""Check each clip's source label against YAMNet's scores. The results are model-labelled."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeguard.audio_types import Float32Array
from edgeguard.labels import LabelRegistry
from tools.datasets.clips import UNLABELED, Clip
from tools.training.audio.teacher import compute_label_scores

# Source labels that are other names for a label. An alias has no effect unless its label is a model label.
_ALIASES = {
    **dict.fromkeys(("child_speech", "emotional_speech", "television"), "speech"),
    **dict.fromkeys(("door_wood_knock", "knock"), "door_knock"),
    **dict.fromkeys(("phone", "ringtone"), "phone_ringing"),
    "cat": "cat_meow",
    "clock_alarm": "alarm_clock",
    "water": "running_water",
}
_BEEP_LABELS = ("appliance_beep", "alarm_clock", "phone_ringing", "doorbell")
# For each source label, the labels of which it is neither an example nor a fair negative.
_AMBIGUOUS_LABELS = {
    **dict.fromkeys(("explosion", "fireworks"), ("gunshot",)),
    **dict.fromkeys(("beep", "ui_beep", "medical_beep", "notification", "crosswalk_signal"), _BEEP_LABELS),
    **dict.fromkeys(("pouring_water", "toilet_flush", "water_unspecified"), ("running_water",)),
    **dict.fromkeys(("children_playing", "crowd", "high_voice", "scream", "shouting"), ("shouting", "speech")),
    **dict.fromkeys(("background_speech", "public_place", "singing"), ("speech",)),
    "surface_tap": ("door_knock",),
    "emotional_speech": ("shouting",),
    "adult_crying": ("baby_crying",),
    "alarm": ("smoke_alarm", "siren", *_BEEP_LABELS),
    "fire_bell": ("smoke_alarm",),
    "car_alarm": ("siren",),
}
# These name a location and not a sound. They contain no label that is enabled by default, but may contain others.
_HOUSEHOLD_SOURCE_LABELS = ("kitchen", "household", "appliance")
# These are often in the background of other clips.
_BACKGROUND_LABELS = ("speech", "dog_bark", "car_horn", "chainsaw", "cough", "sneeze", "running_water")

_MIN_UNLABELED_SCORE = 0.85
_MIN_HOUSEHOLD_SCORE = 0.5
# Low, because the examples that YAMNet barely detects are the most informative.
_MIN_CONFIRMATION_SCORE = 0.03


@dataclass(frozen=True)
class Annotation:
    label: str | None
    """The model label of which the clip is an example, if any."""
    is_uncertain: NDArray[np.bool_]
    """For each model label, True if the clip may contain it, and so is not a negative for it."""
    hop_scores: Float32Array
    """YAMNet's score for `label` and its similar classes in each hop. All 1 if `label` is None."""


def get_default_labels(registry: LabelRegistry) -> tuple[str, ...]:
    """Return the model labels that are enabled by default."""
    return tuple(label for label in registry.model_labels if registry[label].enabled)


def resolve_alias(source_label: str) -> str:
    return _ALIASES.get(source_label, source_label)


def get_possible_labels(source_label: str, labels: Collection[str]) -> set[str]:
    """Return those of `labels`, which are disabled by default, that a clip may contain, by `source_label` alone."""
    if source_label == UNLABELED or source_label in _HOUSEHOLD_SOURCE_LABELS:
        return set(labels)
    return {resolve_alias(source_label), *_AMBIGUOUS_LABELS.get(source_label, ())} & set(labels)


def annotate_clip(clip: Clip, registry: LabelRegistry) -> Annotation:
    labels, source_label = registry.model_labels, clip.recording.label
    is_default = np.array([registry[label].enabled for label in labels])
    scores = compute_label_scores(clip.tags, registry).max(axis=0)
    loose_hop_scores = compute_label_scores(clip.tags, registry, include_similar=True)
    loose_scores = loose_hop_scores.max(axis=0)
    label: str | None = source_label if source_label in labels else _ALIASES.get(source_label)
    ambiguous_labels = (label, *_AMBIGUOUS_LABELS.get(source_label, ()))

    if source_label == UNLABELED:
        # Speech accompanies many sounds, so a label that is enabled by default takes precedence.
        label = _find_top_label(labels, scores * is_default, _MIN_UNLABELED_SCORE)
        label = label or _find_top_label(labels, scores, _MIN_UNLABELED_SCORE)
        is_uncertain = scores >= 0.1
    else:
        # For most labels, a high score on another sound is YAMNet's error, and makes the clip a hard negative.
        is_rare = np.isin(labels, _BACKGROUND_LABELS, invert=True)
        is_uncertain = scores >= np.where(is_rare, 0.8 if clip.recording.is_weakly_labeled else 0.95, 0.2)
        is_uncertain |= [name in ambiguous_labels for name in labels]
        if source_label in _HOUSEHOLD_SOURCE_LABELS:
            label = _find_top_label(labels, scores * ~is_default, _MIN_HOUSEHOLD_SCORE)
            is_uncertain |= ~is_default & (loose_scores >= 0.1)

    if label is None or label not in labels:
        return Annotation(None, is_uncertain, np.ones(len(clip.tags), np.float32))
    column = labels.index(label)
    is_checked = clip.recording.is_weakly_labeled and registry[label].audioset_classes
    if is_checked and loose_scores[column] < _MIN_CONFIRMATION_SCORE:
        return Annotation(None, is_uncertain, np.ones(len(clip.tags), np.float32))
    return Annotation(label, is_uncertain, loose_hop_scores[:, column])


def _find_top_label(labels: tuple[str, ...], scores: Float32Array, min_score: float) -> str | None:
    return labels[scores.argmax()] if scores.max() >= min_score else None

"""Builds a one-sentence caption from templates, using the head's logits, YAMNet's tags and the level envelope."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.labels import LabelRegistry
from edgeguard.verifier.features import SCORED_WINDOW_COUNT, Features

PHRASES_PATH = Path(__file__).with_name("phrases.json")

_CONFIDENT_LOGIT = 0.0
_MIN_LABEL_LOGIT = -3.5
_MAX_LABEL_CLAUSES = 2
_MAX_CLAUSES = 3
_MIN_TAG_STRENGTH = 0.15
_LOUD_LEVEL_DBFS, _FAINT_LEVEL_DBFS = -20, -42
_BURST_RANGE_DB = 10


class Captioner:
    def __init__(self, tag_names: Sequence[str], registry: LabelRegistry) -> None:
        self._tag_names = tag_names
        self._label_phrases = [get_label_phrase(label, registry) for label in registry.model_labels]
        phrases = json.loads(PHRASES_PATH.read_bytes())
        self._media_phrases: dict[str, str] = phrases["media"]
        self._tag_phrases = {tag: _build_default_phrase(tag) for tag in tag_names}
        self._tag_phrases |= {tag: phrase for phrase, tags in phrases["tags"].items() for tag in tags}
        self._tag_phrases |= dict.fromkeys([*phrases["ignored_tags"], *self._media_phrases], "")

    def generate_caption(self, features: Features, head_logits: Float32Array) -> str:
        """Describe the last windows of `features`. `head_logits` is in the order of `registry.model_labels`."""
        strengths = _compute_tag_strengths(features)
        tags = [self._tag_names[index] for index in np.argsort(-strengths) if strengths[index] >= _MIN_TAG_STRENGTH]
        phrases = self._select_phrases(tags, head_logits)
        if not phrases:
            return "Nothing in particular can be made out."
        main_clause, *other_clauses = (
            phrase if is_confident else _hedge_phrase(phrase) for phrase, is_confident in phrases
        )
        levels_dbfs = features.levels_dbfs[-SCORED_WINDOW_COUNT::2].ravel()
        # The bursts of speech and music are syllables and beats, so the rhythm is described only for a label.
        rhythm = _describe_rhythm(levels_dbfs) if phrases[0][0] in self._label_phrases else ""
        adverbs = () if main_clause.startswith("there ") else (_describe_loudness(levels_dbfs), rhythm)
        parts = (
            main_clause,
            " and ".join(filter(None, adverbs)),
            next((self._media_phrases[tag] for tag in tags if tag in self._media_phrases), ""),
            "while " + " and ".join(other_clauses) if other_clauses else "",
        )
        sentence = " ".join(filter(None, parts))
        return f"{sentence[0].upper()}{sentence[1:]}."

    def _select_phrases(self, tags: list[str], head_logits: Float32Array) -> list[tuple[str, bool]]:
        """Return up to _MAX_CLAUSES pairs of a phrase and whether it is confident: labels first, then `tags`."""
        label_indices = [index for index in np.argsort(-head_logits) if head_logits[index] >= _MIN_LABEL_LOGIT]
        confidence_by_phrase = {
            self._label_phrases[index]: head_logits[index] >= _CONFIDENT_LOGIT
            for index in label_indices[:_MAX_LABEL_CLAUSES]
        }
        for phrase in filter(None, (self._tag_phrases[tag] for tag in tags)):
            # A label that the head did not select is always hedged, regardless of YAMNet's score.
            confidence_by_phrase.setdefault(phrase, phrase not in self._label_phrases)
        return list(confidence_by_phrase.items())[:_MAX_CLAUSES]


def get_label_phrase(label: str, registry: LabelRegistry) -> str:
    """Return the manifest's `caption` for `label`, or a phrase built from its title if it has none."""
    return registry[label].caption or _build_default_phrase(registry.get_title(label))


def _build_default_phrase(class_name: str) -> str:
    return f"there is a sound of {class_name.split(',')[0].split(' (')[0].lower()}"


def _compute_tag_strengths(features: Features) -> Float32Array:
    """Return the average of each tag's mean and maximum over the recent windows, which are weighted by level."""
    peaks_dbfs = features.levels_dbfs[-SCORED_WINDOW_COUNT:].max(axis=1, keepdims=True)
    weights = 10 ** ((peaks_dbfs - peaks_dbfs.max()) / 60)
    tag_scores = features.tags[-SCORED_WINDOW_COUNT:] / 256 * weights
    return np.asarray((tag_scores.max(axis=0) + tag_scores.mean(axis=0)) / 2, np.float32)


def _describe_loudness(levels_dbfs: Float32Array) -> str:
    peak_dbfs = levels_dbfs.max()
    return "loudly" if peak_dbfs >= _LOUD_LEVEL_DBFS else "faintly" if peak_dbfs <= _FAINT_LEVEL_DBFS else ""


def _describe_rhythm(levels_dbfs: Float32Array) -> str:
    is_in_burst = levels_dbfs > levels_dbfs.max() - _BURST_RANGE_DB
    burst_count = np.count_nonzero(np.diff(is_in_burst.astype(int), prepend=0) == 1)
    if is_in_burst.mean() >= 0.75:
        return "continuously"
    if burst_count >= 3:
        return "repeatedly"
    return "just once" if burst_count == 1 and is_in_burst.mean() < 0.3 else ""


def _hedge_phrase(phrase: str) -> str:
    return phrase.replace(" is ", " may be ", 1)

"""Learns a template from a few examples, and from the shipped windows of everyday sound.

`tools.evaluation.custom_sounds` measures the result. The constants were chosen on training sources.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.custom_sounds.examples import ExampleVectors, extract_example_vectors
from edgeguard.custom_sounds.template import (
    Template,
    load_matcher_model,
    normalize_vectors,
    read_background_arrays,
)
from edgeguard.labels import MODEL_DIRECTORY

PROTOTYPE_COUNT = 4
UNLIKE_EXAMPLES_WARNING = (
    "Example {number} is unlike the others, so the sound may be missed. "
    "Record the same sound each time, and little else."
)
EVERYDAY_SOUND_WARNING = (
    "The examples are much like everyday sound, so the sound may be missed, or raise false alerts. "
    "Record it closer, in a quiet room."
)

_CANDIDATE_COUNT = 24
_NEIGHBOR_COUNT = 128
_NEIGHBOR_SHARPNESS = 10
_REPULSION, _REPULSION_ROUNDS = 0.55, 3
_SCORED_NEIGHBOR_COUNT = 5
_CHUNK_ROWS = 512
_THRESHOLD_OFFSET, _BACKGROUND_WEIGHT, _EXAMPLE_WEIGHT = -0.025, 0.9, 0.4
_MIN_BACKGROUND_MARGIN = 0.05
_MAX_EXAMPLE_MARGIN = 0.28
_MIN_AGREEMENT = 0.64  # Nine in ten sets of three unrelated sounds are below this.
_MIN_EXAMPLE_MARGIN = 0.2  # Below this, about half of the other takes are missed.


@dataclass(frozen=True)
class LearningResult:
    template: Template
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Prototypes:
    """Each field but `agreements` has one row for each prototype."""

    vectors: Float32Array
    example_similarities: Float32Array
    """The mean over the examples' variants of the similarity of their best window."""
    background_similarities: Float32Array
    """The mean similarity of the nearest windows of everyday sound."""
    agreements: Float32Array
    """For each example, the similarity of its best window to the other examples."""


def learn_template(examples: Sequence[Float32Array]) -> LearningResult:
    """The same `examples` always give the same result."""
    model, random = load_matcher_model(), np.random.default_rng(0)
    example_vectors = [extract_example_vectors(samples, model, random) for samples in examples]
    (background,) = read_background_arrays(MODEL_DIRECTORY, "windows")
    prototypes = find_prototypes(example_vectors, background)
    thresholds = compute_thresholds(prototypes)
    warnings = []
    if prototypes.agreements.min() < _MIN_AGREEMENT:
        warnings.append(UNLIKE_EXAMPLES_WARNING.format(number=prototypes.agreements.argmin() + 1))
    if (prototypes.example_similarities - thresholds).max() < _MIN_EXAMPLE_MARGIN:
        warnings.append(EVERYDAY_SOUND_WARNING)
    return LearningResult(Template(prototypes.vectors, thresholds), tuple(warnings))


def compute_thresholds(prototypes: Prototypes) -> Float32Array:
    """A threshold is above the nearest everyday sounds, and higher still for a sound that repeats closely."""
    background, examples = prototypes.background_similarities, prototypes.example_similarities
    thresholds = _THRESHOLD_OFFSET + _BACKGROUND_WEIGHT * background + _EXAMPLE_WEIGHT * examples
    min_thresholds = np.maximum(background + _MIN_BACKGROUND_MARGIN, examples - _MAX_EXAMPLE_MARGIN)
    return np.asarray(np.maximum(thresholds, min_thresholds), np.float32)


def find_prototypes(examples: Sequence[ExampleVectors], background: np.ndarray) -> Prototypes:
    """`background` has one vector in each row, quantized and not normalized."""
    candidates, agreements = _align_examples(examples)
    margins = _compute_example_similarities(examples, candidates)
    margins -= _average_nearest(_compute_similarities(background[::4], candidates))
    candidates = candidates[_select_diverse(candidates, margins, _CANDIDATE_COUNT, diversity_weight=1.0)]
    similarities = _compute_similarities(background, candidates)
    for _ in range(_REPULSION_ROUNDS):
        candidates = _repel_from_background(candidates, background, similarities)
        similarities = _compute_similarities(background, candidates)
    room_noise = np.concatenate([example.room_noise for example in examples])
    nearest = np.maximum(_average_nearest(similarities), (room_noise @ candidates.T).max(axis=0, initial=-1))
    example_similarities = _compute_example_similarities(examples, candidates)
    indices = _select_diverse(candidates, example_similarities - nearest, PROTOTYPE_COUNT, diversity_weight=0.5)
    return Prototypes(candidates[indices], example_similarities[indices], nearest[indices], agreements)


def _compute_example_similarities(examples: Sequence[ExampleVectors], candidates: Float32Array) -> Float32Array:
    best_similarities = np.concatenate([(example.variants @ candidates.T).max(axis=1) for example in examples])
    return np.asarray(best_similarities.mean(axis=0))


def _average_nearest(similarities: Float32Array) -> Float32Array:
    return np.asarray(np.sort(similarities, axis=0)[-_SCORED_NEIGHBOR_COUNT:].mean(axis=0))


def _align_examples(examples: Sequence[ExampleVectors]) -> tuple[Float32Array, Float32Array]:
    """Return the mean of each window and its best match in each other example, and `Prototypes.agreements`."""
    example_windows = [normalize_vectors(example.variants.mean(axis=0)) for example in examples]
    windows = np.concatenate(example_windows)
    similarities = [windows @ others.T for others in example_windows]
    matches = [others[table.argmax(axis=1)] for others, table in zip(example_windows, similarities, strict=True)]
    # The best match of a window in its own example is itself, with a similarity of 1.
    window_agreements = (sum(table.max(axis=1) for table in similarities) - 1) / (len(examples) - 1)
    starts = np.cumsum([0, *map(len, example_windows[:-1])])
    return normalize_vectors(np.sum(matches, axis=0)), np.maximum.reduceat(window_agreements, starts)


def _repel_from_background(candidates: Float32Array, background: np.ndarray, table: Float32Array) -> Float32Array:
    """Subtract from each candidate what it shares with its nearest everyday sounds. `table` has their similarities."""
    repelled = candidates.copy()
    for candidate, similarities in zip(repelled, table.T, strict=True):
        rows = np.argpartition(similarities, -_NEIGHBOR_COUNT)[-_NEIGHBOR_COUNT:]
        weights = np.exp(_NEIGHBOR_SHARPNESS * similarities[rows])
        candidate -= _REPULSION * (weights / weights.sum()) @ normalize_vectors(background[rows].astype(np.float32))
    return normalize_vectors(repelled)


def _compute_similarities(background: np.ndarray, candidates: Float32Array) -> Float32Array:
    """Return (background windows, candidates). All of `background` in single precision would take too much memory."""
    chunks = (background[start : start + _CHUNK_ROWS] for start in range(0, len(background), _CHUNK_ROWS))
    return np.concatenate([normalize_vectors(chunk.astype(np.float32)) @ candidates.T for chunk in chunks])


def _select_diverse(candidates: Float32Array, margins: Float32Array, count: int, diversity_weight: float) -> list[int]:
    """Return the indices of the candidates with high `margins` that cover different parts of the sound."""
    indices = [int(margins.argmax())]
    while len(indices) < min(count, len(candidates)):
        values = margins - diversity_weight * (candidates @ candidates[indices].T).max(axis=1)
        values[indices] = -np.inf
        indices.append(int(values.argmax()))
    return indices

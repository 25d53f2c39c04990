"""The two methods under test. Each gives every sound a score for each step of a scene."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeguard.audio_types import STEP_SAMPLES, Float32Array
from edgeguard.custom_sounds.examples import compute_step_features
from edgeguard.custom_sounds.learning import learn_template
from edgeguard.custom_sounds.template import VectorExtractor, load_matcher_model
from edgeguard.verifier.yamnet import WINDOW_SAMPLES, Yamnet

_YAMNET_HOP_STEPS = 3
_MIN_RELATIVE_POWER = 0.1


class ShippedMatcher:
    """A score is the margin above the threshold that was learned."""

    def __init__(self, examples_by_sound: Sequence[Sequence[Float32Array]]) -> None:
        self.results = [learn_template(examples) for examples in examples_by_sound]

    def score_steps(self, scene: Float32Array) -> Float32Array:
        vectors = VectorExtractor(load_matcher_model()).extract_vectors(*compute_step_features(scene))
        templates = (result.template for result in self.results)
        return np.stack([(vectors @ item.prototypes.T - item.thresholds).max(axis=1) for item in templates], axis=1)


class YamnetMatcher:
    """A score is the cosine similarity to the nearest prototype: the mean embedding of an example's loud windows."""

    def __init__(self, examples_by_sound: Sequence[Sequence[Float32Array]], model_path: Path) -> None:
        self._yamnet = Yamnet(model_path)
        self._prototypes = np.array([[self._build_prototype(item) for item in items] for items in examples_by_sound])

    def score_steps(self, scene: Float32Array) -> Float32Array:
        embeddings = self._embed_windows(_split_windows(scene, _YAMNET_HOP_STEPS))
        scores = np.full((len(scene) // STEP_SAMPLES, len(self._prototypes)), -1, np.float32)
        scores[WINDOW_SAMPLES // STEP_SAMPLES - 1 :: _YAMNET_HOP_STEPS][: len(embeddings)] = (
            (self._prototypes @ embeddings.T).max(axis=1).T
        )
        return scores

    def _build_prototype(self, example: Float32Array) -> Float32Array:
        windows = _split_windows(example, hop_steps=1)
        powers = np.square(windows).mean(axis=1)
        mean = self._embed_windows(windows[powers >= _MIN_RELATIVE_POWER * powers.max()]).mean(axis=0)
        return mean / np.linalg.norm(mean)

    def _embed_windows(self, windows: Float32Array) -> Float32Array:
        # YAMNet depends on the gain, and matches best with every window at one level.
        scaled_windows = windows * (0.5 / np.abs(windows).max(axis=1, keepdims=True))
        embeddings = self._yamnet.predict_windows(scaled_windows).embedding.astype(np.float32)
        return embeddings / (np.linalg.norm(embeddings, axis=1, keepdims=True) + 1e-9)


def _split_windows(samples: Float32Array, hop_steps: int) -> Float32Array:
    return sliding_window_view(samples, WINDOW_SAMPLES)[:: hop_steps * STEP_SAMPLES]

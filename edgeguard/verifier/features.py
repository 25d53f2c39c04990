"""The input features of the head and the captioner, for both training and inference."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgeguard.audio_types import STEP_SAMPLES, Float32Array
from edgeguard.labels import load_optional_labels, load_registry
from edgeguard.verifier.yamnet import WINDOW_SAMPLES, Yamnet

HOP_STEPS = 2
SLICES_PER_WINDOW = 16
SCORED_WINDOW_COUNT = 3
"""These cover 2 s. A request is sent up to three steps after its peak, which itself follows the sound."""

_HOP_SAMPLES = HOP_STEPS * STEP_SAMPLES
_TARGET_LEVEL_DBFS = -16
_POWER_FLOOR = 1e-10


@dataclass(frozen=True)
class Features:
    """One row per window of WINDOW_SAMPLES. The windows overlap by about half, and the last ends with the audio."""

    tags: NDArray[np.uint8]
    """The AudioSet class scores, in units of 1/256."""
    layers: NDArray[np.uint8]
    """YAMNet's embedding, followed by its intermediate features."""
    levels_dbfs: Float32Array
    """The RMS level of each of the window's SLICES_PER_WINDOW slices."""


def extract_features(yamnet: Yamnet, samples: Float32Array, window_count: int) -> Features:
    """Return the features of the last `window_count` windows. Short `samples` are left-padded with zeros."""
    sample_count = WINDOW_SAMPLES + (window_count - 1) * _HOP_SAMPLES
    samples = np.pad(samples[-sample_count:], (max(0, sample_count - len(samples)), 0))
    windows = sliding_window_view(samples, WINDOW_SAMPLES)[::_HOP_SAMPLES]
    windows = windows - windows.mean(axis=1, keepdims=True)
    levels_dbfs = 10 * np.log10(
        np.square(windows).reshape(len(windows), SLICES_PER_WINDOW, -1).mean(axis=2) + _POWER_FLOOR
    )
    # Normalize each window: YAMNet classifies quiet audio as silence, and scores must not depend on microphone gain.
    output = yamnet.predict_windows(
        windows * 10 ** ((_TARGET_LEVEL_DBFS - levels_dbfs.max(axis=1, keepdims=True)) / 20)
    )
    return Features(output.tags, np.hstack([output.embedding, output.intermediate_features]), levels_dbfs)


def compute_tag_score(features: Features, label: str) -> float:
    """Return the maximum score of the `audioset_classes` of `label` in the last SCORED_WINDOW_COUNT windows.

    The score is strictly between 0 and 1, so that its logit is finite.
    """
    spec = load_registry().get(label) or load_optional_labels()[label]
    return (int(features.tags[-SCORED_WINDOW_COUNT:, list(spec.audioset_classes)].max(initial=0)) + 0.5) / 257

"""A classifier head with one hidden layer, in NumPy. See models/head.md."""

from pathlib import Path

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.errors import ModelError
from edgeguard.inference.npz import read_model_arrays
from edgeguard.labels import MODEL_DIRECTORY, LabelRegistry
from edgeguard.verifier.features import Features

HEAD_FILE_NAME = "head.npz"
PARAMETER_NAMES = ("hidden_weights", "hidden_biases", "output_weights", "output_biases")

_ENVELOPE_RANGE_DB = 40


class Head:
    def __init__(self, registry: LabelRegistry, path: Path = MODEL_DIRECTORY / HEAD_FILE_NAME) -> None:
        """Raise ModelError unless the file's labels are `registry.model_labels`, in the same order."""
        labels, *parameters = read_model_arrays(path, "labels", *PARAMETER_NAMES)
        file_labels, self._parameters = labels.tolist(), [array.astype(np.float32) for array in parameters]
        if file_labels != list(registry.model_labels):
            raise ModelError(
                f"the labels of {path} are {file_labels}, but the manifest's trained labels are "
                f"{list(registry.model_labels)}. Reinstall edgeguard, or retrain the head."
            )

    def predict_logits(self, inputs: Float32Array) -> Float32Array:
        """Return each label's highest logit over the windows, which are the second-to-last axis of `inputs`."""
        hidden_weights, hidden_biases, output_weights, output_biases = self._parameters
        logits = np.maximum(inputs @ hidden_weights + hidden_biases, 0) @ output_weights + output_biases
        return np.asarray(logits.max(axis=-2), np.float32)


def build_head_inputs(features: Features) -> Float32Array:
    """Return each window's activations, followed by its level envelope."""
    envelopes = features.levels_dbfs - features.levels_dbfs.max(axis=-1, keepdims=True)
    columns = [np.sqrt(features.layers, dtype=np.float32), envelopes.clip(-_ENVELOPE_RANGE_DB) / 2]
    return np.concatenate(columns, axis=-1, dtype=np.float32)

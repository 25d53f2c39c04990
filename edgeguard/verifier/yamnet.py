"""Runs Google's YAMNet on LiteRT, with two internal tensors added to its outputs."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

from edgeguard.audio_types import Float32Array
from edgeguard.inference.litert import report_load_errors

TAG_COUNT = 521
EMBEDDING_WIDTH = 1024
INTERMEDIATE_WIDTH = 2048
WINDOW_SAMPLES = 15_600

# These are specific to the pinned model file.
EMBEDDING_TENSOR_INDEX = 115
INTERMEDIATE_TENSOR_INDEX = 83


@dataclass(frozen=True)
class YamnetOutput:
    """One row per window."""

    tags: NDArray[np.uint8]
    """The AudioSet class scores, in units of 1/256."""
    embedding: NDArray[np.uint8]
    intermediate_features: NDArray[np.uint8]
    """An intermediate layer, max-pooled over time. It keeps the frequency axis, which the embedding averages out."""


class Yamnet:
    def __init__(self, model_path: Path) -> None:
        # The file has no output for the embedding. Preserving the tensors takes 1.5 MB, and a patched copy 4 MB.
        with report_load_errors(model_path), warnings.catch_warnings(action="ignore", category=UserWarning):
            self._interpreter = Interpreter(str(model_path), num_threads=1, experimental_preserve_all_tensors=True)
            self._interpreter.allocate_tensors()
        self._input_index = self._interpreter.get_input_details()[0]["index"]
        self._output_index = self._interpreter.get_output_details()[0]["index"]

    def predict_windows(self, windows: Collection[Float32Array]) -> YamnetOutput:
        """Run the model on `windows`, each of which has WINDOW_SAMPLES samples."""
        tags, embedding, intermediate_features = (
            np.empty((len(windows), width), np.uint8) for width in (TAG_COUNT, EMBEDDING_WIDTH, INTERMEDIATE_WIDTH)
        )
        for row, window in enumerate(windows):
            self._interpreter.set_tensor(self._input_index, window)
            self._interpreter.invoke()
            tags[row] = self._interpreter.get_tensor(self._output_index)[0] * 256
            embedding[row] = self._get_uint8_tensor(EMBEDDING_TENSOR_INDEX).ravel()
            intermediate_features[row] = self._get_uint8_tensor(INTERMEDIATE_TENSOR_INDEX)[0].max(axis=0).ravel()
        return YamnetOutput(tags, embedding, intermediate_features)

    def _get_uint8_tensor(self, tensor_index: int) -> NDArray[np.uint8]:
        """Return the int8 tensor at `tensor_index`, offset by 128."""
        values: NDArray[np.uint8] = self._interpreter.get_tensor(tensor_index).view(np.uint8) ^ 128
        return values

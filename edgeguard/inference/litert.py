"""Runs a streaming int8 model on LiteRT.

The model has the inputs `main` and `side`, and the outputs `logits:<labels>` and `embedding:<version>`, where
`<labels>` lists the label of each logit, separated by commas. Each causal convolution adds an input for its past
frames, and an output that ends with the frames to pass in next. So no frame is computed twice, and the interpreter
holds no state.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from edgeguard.audio_types import FRAMES_PER_STEP, Float32Array
from edgeguard.errors import ModelError
from edgeguard.inference.features import Int8Array, ModelInputs


class StreamingModel:
    """Runs a model on one stream. Streams share the interpreter, so an instance holds only its past frames."""

    def __init__(self, path: Path) -> None:
        self._interpreter = _load_interpreter(path)
        self._state = self._interpreter.initial_state
        self.labels = self._interpreter.labels
        self.embedding_version = self._interpreter.embedding_version

    def run_inference(self, inputs: ModelInputs) -> tuple[Float32Array, Float32Array]:
        """Return the logits and the embedding of each step of `inputs`."""
        logits, embedding, self._state = self._interpreter.invoke(inputs, self._state)
        return logits, embedding


class _SharedInterpreter:
    """A thread-safe LiteRT interpreter."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        self._interpreter = interpreter = Interpreter(model_path=str(path), num_threads=1)
        interpreter.allocate_tensors()
        main, side, *state_inputs = interpreter.get_input_details()
        *state_outputs, self._logits, self._embedding = interpreter.get_output_details()
        self.labels = tuple(self._logits["name"].partition(":")[2].split(","))
        self.embedding_version: str = self._embedding["name"].partition(":")[2]
        self._input_indices = [tensor["index"] for tensor in (main, side, *state_inputs)]
        # Views, because only the last frames of each output are needed.
        self._state_views = [
            (interpreter.tensor(output["index"]), int(state_input["shape"][1]))
            for output, state_input in zip(state_outputs, state_inputs, strict=True)
        ]
        self._frame_count = FRAMES_PER_STEP
        self.initial_state = [np.full(tensor["shape"], tensor["quantization"][1], np.int8) for tensor in state_inputs]

    def invoke(
        self, inputs: ModelInputs, state: Sequence[Int8Array]
    ) -> tuple[Float32Array, Float32Array, list[Int8Array]]:
        interpreter = self._interpreter
        with self._lock:
            if len(inputs[0]) != self._frame_count:
                for index, values in zip(self._input_indices, inputs, strict=False):
                    interpreter.resize_tensor_input(index, (1, *values.shape))
                interpreter.allocate_tensors()
                self._frame_count = len(inputs[0])
            for index, values in zip(self._input_indices, (inputs[0][None], inputs[1][None], *state), strict=True):
                interpreter.set_tensor(index, values)
            interpreter.invoke()
            next_state = [get_view()[:, -frame_count:].copy() for get_view, frame_count in self._state_views]
            return self._dequantize_output(self._logits), self._dequantize_output(self._embedding), next_state

    def _dequantize_output(self, output: dict[str, Any]) -> Float32Array:
        scale, zero_point = output["quantization"]
        values: Float32Array = self._interpreter.get_tensor(output["index"])[0, :, 0].astype(np.float32)
        values -= zero_point
        values *= scale
        return values


@cache
def _load_interpreter(path: Path) -> _SharedInterpreter:
    with report_load_errors(path):
        return _SharedInterpreter(path)


@contextmanager
def report_load_errors(path: Path) -> Iterator[None]:
    """Discard LiteRT's log while the model at `path` loads, and convert its exceptions to ModelError."""
    # LiteRT logs its first start to the standard error, and has no setting to disable that.
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"cannot load the model {path}: {error}. Reinstall edgeguard.") from error
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)

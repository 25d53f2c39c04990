"""Loads ONNX models into single-threaded ONNX Runtime sessions."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime

from edgeguard.errors import ModelError


def load_onnx_session(path: Path, patch_model: Callable[[bytes], bytes] | None = None) -> Any:
    """Return a CPU session for the model at `path`. `patch_model` transforms the serialized model before loading."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        model = patch_model(path.read_bytes()) if patch_model else path
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no more specific common base class.
        raise ModelError(f"the model {path} cannot be loaded: {error} Reinstall edgeguard.") from None

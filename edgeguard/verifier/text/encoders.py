"""The two text models, on ONNX Runtime: the fine-tuned DistilBERT, and MiniLM."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from edgeguard.audio_types import Float32Array
from edgeguard.errors import ModelError
from edgeguard.inference.onnx import load_onnx_session
from edgeguard.labels import MODEL_DIRECTORY

DISTILBERT_FILE_NAME = "distilbert.onnx"
DISTILBERT_TOKENIZER_FILE_NAME = "distilbert-tokenizer.json"
MAX_TOKEN_COUNT = 64


class DistilBert:
    def __init__(self, model_directory: Path = MODEL_DIRECTORY) -> None:
        self._session = load_onnx_session(model_directory / DISTILBERT_FILE_NAME)
        self._tokenizer = _load_tokenizer(model_directory / DISTILBERT_TOKENIZER_FILE_NAME)

    def predict_logit(self, caption: str) -> float:
        """Return the log-odds that `caption` describes a danger."""
        return float(self._session.run(None, {"input_ids": _tokenize_text(self._tokenizer, caption)})[0][0])


class MiniLm:
    def __init__(self, model_path: Path, tokenizer_path: Path) -> None:
        self._session, self._tokenizer = load_onnx_session(model_path), _load_tokenizer(tokenizer_path)

    def embed_text(self, text: str) -> Float32Array:
        """Return the L2-normalized embedding of `text`.

        Texts are not batched: dynamic quantization uses the range of the whole batch, so they would affect each other.
        """
        token_ids = _tokenize_text(self._tokenizer, text)
        inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
        }
        embedding: Float32Array = self._session.run(None, inputs)[0][0].mean(axis=0)
        return embedding / np.float32(np.linalg.norm(embedding))


def _tokenize_text(tokenizer: Any, text: str) -> NDArray[np.int64]:
    return np.array([tokenizer.encode(text).ids], np.int64)


def _load_tokenizer(path: Path) -> Any:
    try:
        tokenizer: Any = Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises the base class.
        raise ModelError(f"cannot read the tokenizer {path}: {error}. Reinstall edgeguard.") from None
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKEN_COUNT)
    return tokenizer

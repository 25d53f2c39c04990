"""Third-party models: read from the user's model directory, or downloaded once and verified by checksum."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from edgeguard.errors import ModelError

MODEL_DIRECTORY_ENV_VAR = "EDGEGUARD_MODELS"
TIMEOUT_SECONDS = 30
HUGGING_FACE_URL = "https://huggingface.co"
"""The environment variable HF_ENDPOINT replaces this, as in Hugging Face's own clients."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelFile:
    name: str
    urls: tuple[str, ...]
    """Tried in order."""
    size: int
    sha256: str

    def matches_content(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def matches_file(self, path: Path) -> bool:
        with path.open("rb") as file:
            return path.stat().st_size == self.size and hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


_MINILM_URL = f"{HUGGING_FACE_URL}/Xenova/all-MiniLM-L6-v2/resolve/751bff37182d3f1213fa05d7196b954e230abad9"

YAMNET = ModelFile(
    "yamnet.tflite",
    (
        "https://tfhub.dev/google/lite-model/yamnet/classification/tflite/1?lite-format=tflite",
        f"{HUGGING_FACE_URL}/thelou1s/yamnet/resolve/e90ce378296ec8c5130f2bbceed762a2b0d383c5"
        "/lite-model_yamnet_classification_tflite_1.tflite",
        "https://raw.githubusercontent.com/cecat/CeC-HA-Addons/32f7e792813d0fd91765d0d8bc4dd65620866df5"
        "/yamcam5/files/yamnet.tflite",
    ),
    4_126_810,
    "10c95ea3eb9a7bb4cb8bddf6feb023250381008177ac162ce169694d05c317de",
)
YUNET = ModelFile(
    "yunet.onnx",
    (
        f"{HUGGING_FACE_URL}/opencv/face_detection_yunet/resolve/3cc26e7f1014a5ee5d74a42acee58bafc9d0a310"
        "/face_detection_yunet_2023mar.onnx",
    ),
    232_589,
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
MINILM = ModelFile(
    "minilm.onnx",
    (f"{_MINILM_URL}/onnx/model_quantized.onnx",),
    22_972_370,
    "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
)
MINILM_TOKENIZER = ModelFile(
    "minilm-tokenizer.json",
    (f"{_MINILM_URL}/tokenizer.json",),
    711_661,
    "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
)


def find_model(model: ModelFile, cache_directory: Path) -> Path | None:
    """Return the path of a verified copy of `model`, or None. This never downloads or writes.

    A corrupt file in `cache_directory` counts as missing. One in the user's model directory raises ModelError.
    """
    with _convert_os_errors(cache_directory):
        if (directory := os.environ.get(MODEL_DIRECTORY_ENV_VAR)) and (path := Path(directory, model.name)).exists():
            if not model.matches_file(path):
                raise ModelError(f"{path} is not the expected file: its SHA-256 must be {model.sha256}.")
            return path
        path = cache_directory / model.name
        return path if path.exists() and model.matches_file(path) else None


def fetch_model(model: ModelFile, cache_directory: Path) -> Path:
    """Return the path from `find_model`, after downloading `model` into `cache_directory` if there is none."""
    if path := find_model(model, cache_directory):
        return path
    with _convert_os_errors(cache_directory):
        # The parent is the state directory, which also holds the alert history.
        cache_directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        cache_directory.mkdir(exist_ok=True)
        _write_atomically(_download_model(model), cache_directory / model.name)
    return cache_directory / model.name


@contextmanager
def _convert_os_errors(cache_directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ModelError(
            f"cannot use {error.filename or cache_directory}: {error.strerror}. "
            "Run as the service's user, or set state_dir."
        ) from None


def _download_model(model: ModelFile) -> bytes:
    # Imported here, because they would slow the start of every scan.
    import urllib.request
    from http.client import HTTPException, InvalidURL

    log.info("downloading %s (%.0f MB)", model.name, max(1, model.size / 1e6))
    endpoint, reasons = (os.environ.get("HF_ENDPOINT") or HUGGING_FACE_URL).rstrip("/"), []
    for url in model.urls:
        try:
            with urllib.request.urlopen(url.replace(HUGGING_FACE_URL, endpoint), timeout=TIMEOUT_SECONDS) as response:
                content: bytes = response.read(model.size + 1)
        except (InvalidURL, ValueError):
            # The exception's text repeats the URL, which may hold a password.
            reasons.append("HF_ENDPOINT is not a valid URL")
        except (OSError, HTTPException) as error:
            reasons.append(str(getattr(error, "reason", error)))
        else:
            if model.matches_content(content):
                return content
            reasons.append("the response is not the expected file, and was discarded")
    raise ModelError(
        f"cannot download {model.name} ({'; '.join(dict.fromkeys(reasons))}). Download {model.urls[0]}, save it as "
        f"{model.name}, and set {MODEL_DIRECTORY_ENV_VAR} to its directory."
    )


def _write_atomically(content: bytes, path: Path) -> None:
    # Two workers may start at once, and neither must read a partial file.
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        temporary_path.write_bytes(content)
        temporary_path.replace(path)

"""Build models/background.npz: the everyday sound against which custom sounds are learned.

Run it again whenever the classifier's embedding changes.
"""

import argparse
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgeguard.audio_types import Float32Array
from edgeguard.custom_sounds.examples import compute_step_features
from edgeguard.custom_sounds.template import BACKGROUND_FILE_NAME, EMBEDDING_WIDTH, MatcherModel, VectorExtractor
from edgeguard.labels import MODEL_DIRECTORY, load_manifest
from tools.evaluation.custom_sounds.scenes import SceneRenderer, load_files

WINDOW_COUNT = 16_000

_WHITENING_RIDGE = 0.1
_EMBEDDING_LEVELS, _PEAK_LEVELS = 7, 7


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.training.custom_sounds", description=__doc__)
    parser.add_argument("cache", type=Path, help="the output directory of tools.datasets")
    parser.add_argument("--hours", type=float, default=8)
    parser.add_argument("--output", type=Path, default=MODEL_DIRECTORY / BACKGROUND_FILE_NAME)
    arguments = parser.parse_args()
    renderer = SceneRenderer(load_files(arguments.cache, held_out=False), seed=0)
    features = [compute_step_features(scene) for scene, _ in renderer.render_everyday_scenes(arguments.hours)]
    save_background(features, arguments.output)


def save_background(features: Sequence[tuple[Float32Array, Float32Array]], path: Path) -> None:
    model = fit_whitening(np.concatenate([embedding for _, embedding in features]))
    windows = np.concatenate([quantize_vectors(VectorExtractor(model).extract_vectors(*scene)) for scene in features])
    # Evenly spaced windows cover the most recordings.
    windows = windows[np.linspace(0, len(windows) - 1, WINDOW_COUNT).astype(int)]
    np.savez_compressed(
        path,
        embedding_version=load_manifest().embedding_version,
        checksum=f"{zlib.crc32(windows):08x}",
        mean=model.mean,
        projection=model.projection.astype(np.float16),
        windows=windows,
    )


def fit_whitening(embeddings: Float32Array) -> MatcherModel:
    variances, directions = np.linalg.eigh(np.cov(embeddings.T, dtype=np.float32))
    projection = (directions / np.sqrt(variances + _WHITENING_RIDGE * variances.mean()))[:, -EMBEDDING_WIDTH:]
    return MatcherModel(embeddings.mean(axis=0), projection.astype(np.float16).astype(np.float32), version="")


def quantize_vectors(vectors: Float32Array) -> np.ndarray:
    """A few levels change a similarity by about 0.01, and compress well."""
    parts = (vectors[:, :EMBEDDING_WIDTH], _EMBEDDING_LEVELS), (vectors[:, EMBEDDING_WIDTH:], _PEAK_LEVELS)
    scaled_parts = [part * (levels / (np.abs(part).max(axis=1, keepdims=True) + 1e-20)) for part, levels in parts]
    return np.rint(np.hstack(scaled_parts)).astype(np.int8)


if __name__ == "__main__":
    main()

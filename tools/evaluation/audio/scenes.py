"""Read a directory of 16 kHz WAV files with a truth.csv, and match a model's logits to its clips."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray
from tqdm import tqdm

from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS, Float32Array
from edgeguard.detection.spectrum import AudioFeatures, FeatureExtractor
from edgeguard.inference.classifier import AudioModels, Logits
from edgeguard.labels import LabelRegistry, load_registry
from tools.datasets.pseudo_labels import get_default_labels
from tools.datasets.sources import read_table

_END_TOLERANCE_SECONDS = 1.5
_BLOCK_SAMPLES = 64 * STEP_SAMPLES

# Background audio is weighted down to these durations, so that no recording or kind of sound sets a threshold.
_MAX_RECORDING_SECONDS = 300
_MAX_KIND_SECONDS = 900
_COMMON_KINDS = ("speech", "emotional_speech", "music", "television", "children_playing")
_MAX_COMMON_KIND_SECONDS = 5400
# All sources of a label's events weigh the same, except those with fewer events than this.
_FULL_WEIGHT_EVENT_COUNT = 30


@dataclass(frozen=True)
class Peaks:
    positive: Float32Array
    """One label's highest logit in each of its events."""
    weights: NDArray[np.float64]
    """The weight of each event. They sum to 1."""
    negative: Float32Array
    """The label's highest logit in each clip that is neither one of its events nor one of a default label's."""
    negative_rates: NDArray[np.float64]
    """The false positives per hour that an alert in each of those clips adds."""
    negative_groups: NDArray[np.intp]
    """The index of each of those clips' recording."""


class Scenes:
    """truth.csv has a row for each clip in the scenes: `file`, `start` and `end` in seconds, `label` and `group`.

    The column `origin` is optional, and names the clip's source. Audio outside the clips is ignored.
    """

    def __init__(self, directory: Path, registry: LabelRegistry | None = None) -> None:
        self.registry = registry or load_registry()
        self.labels, self.default_labels = self.registry.model_labels, get_default_labels(self.registry)
        self.optional_labels = tuple(label for label in self.labels if label not in self.default_labels)
        self.rows = read_table(directory / "truth.csv")
        self.paths = [directory / name for name in dict.fromkeys(row["file"] for row in self.rows)]
        ends = np.cumsum([soundfile.info(path).frames // STEP_SAMPLES for path in self.paths]).tolist()
        self.file_steps = dict(zip((path.name for path in self.paths), map(range, [0, *ends], ends), strict=True))
        self.row_labels = self.get_column("label")
        self.is_event = np.isin(self.row_labels, self.default_labels)
        self.step_rows = np.full(ends[-1], -1)
        """The index of the row that each step belongs to, or -1."""
        for index in np.argsort(self.is_event, kind="stable"):
            self.step_rows[self.get_step_range(self.rows[index])] = index
        self._origins = np.unique(self.get_column("origin"), return_inverse=True)[1]
        self._groups = np.unique(np.strings.add(self.get_column("group"), self.row_labels), return_inverse=True)[1]
        self._seconds = self.get_column("end").astype(float) - self.get_column("start").astype(float)

    def get_column(self, name: str) -> NDArray[np.str_]:
        return np.array([row.get(name, "") for row in self.rows])

    def map_files(self, process_samples: Callable[[Float32Array], Float32Array]) -> Float32Array:
        """Call `process_samples` on the whole steps of each file, and concatenate the results."""
        return np.concatenate([process_samples(read_steps(path)) for path in tqdm(self.paths, disable=None)])

    def predict_logits(self, model_directory: Path) -> Logits:
        """Run the int8 models. Their outputs are cached beside each file, under a hash of the models."""
        content = b"".join((model_directory / name).read_bytes() for name in ("mfcc.tflite", "waveform.tflite"))
        cache_paths = [path.with_suffix(f".{hashlib.sha256(content).hexdigest()[:12]}.npz") for path in self.paths]
        names = ("waveform", "mfcc", "embedding")
        for path, cache_path in zip(tqdm(self.paths, disable=None), cache_paths, strict=True):
            if not cache_path.exists():
                blocks = [*map(AudioModels(model_directory).predict_logits, extract_feature_blocks(read_steps(path)))]
                waveform, mfcc, embedding = (np.concatenate([vars(block)[name] for block in blocks]) for name in names)
                np.savez(cache_path, waveform=waveform, mfcc=mfcc, embedding=embedding.astype(np.float16))
        return Logits(*(np.concatenate([np.load(path)[name] for path in cache_paths]) for name in names))

    def get_step_range(self, row: dict[str, str]) -> slice:
        """Return the steps in which a detection belongs to the clip `row`."""
        tolerance_seconds = _END_TOLERANCE_SECONDS if row["label"] in self.default_labels else 0
        start, end = float(row["start"]), float(row["end"]) + tolerance_seconds
        steps = self.file_steps[row["file"]][int(start / STEP_SECONDS) : int(end / STEP_SECONDS)]
        return slice(steps.start, steps.stop)

    def compute_row_maxima(self, logits: Float32Array, steps: NDArray[np.intp] | None = None) -> Float32Array:
        """Return the maximum of `logits` in each clip. `steps` gives the step of each of them; by default, all."""
        maxima = np.full((len(self.rows) + 1, *logits.shape[1:]), -np.inf, np.float32)
        np.maximum.at(maxima, self.step_rows if steps is None else self.step_rows[steps], logits)
        return maxima[:-1]

    def find_peaks(self, row_logits: Float32Array, label: str, is_selected: NDArray[np.bool_] | bool = True) -> Peaks:
        """`row_logits` is one column of `compute_row_maxima`. Only the rows where `is_selected` is True count."""
        is_positive = (self.row_labels == label) & is_selected
        is_negative = (self.row_labels != label) & ~self.is_event & is_selected
        if label not in self.default_labels:
            # Its clips have no tolerance at their end, so an alert for one may fall into the next.
            is_negative &= np.roll(self.row_labels, 1) != label
        weights = self.compute_background_weights(is_negative)
        rates = weights / (weights @ self._seconds[is_negative] / 3600)
        positive, negative = row_logits[is_positive], row_logits[is_negative]
        return Peaks(positive, self.compute_event_weights(is_positive), negative, rates, self._groups[is_negative])

    def compute_event_weights(self, is_selected: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return the weight of each selected row. Within a source, each recording has the same total."""
        origins = self._origins[is_selected]
        weights = 1 / _sum_by_key(self._groups[is_selected], np.ones(len(origins)))
        origin_weights = np.minimum(_sum_by_key(origins, np.ones(len(origins))), _FULL_WEIGHT_EVENT_COUNT)
        weights *= origin_weights / _sum_by_key(origins, weights)
        return weights / weights.sum()

    def compute_background_weights(self, is_selected: NDArray[np.bool_]) -> NDArray[np.float64]:
        """Return the weight of each selected row, which is 1 unless its recording or its kind of sound is too long."""
        seconds, labels = self._seconds[is_selected], self.row_labels[is_selected]
        weights = np.minimum(1, _MAX_RECORDING_SECONDS / _sum_by_key(self._groups[is_selected], seconds))
        limits = np.where(np.isin(labels, _COMMON_KINDS), _MAX_COMMON_KIND_SECONDS, _MAX_KIND_SECONDS)
        kind_seconds = _sum_by_key(np.unique(labels, return_inverse=True)[1], seconds * weights)
        return np.asarray(weights * np.minimum(1, limits / kind_seconds))

    def find_label_peaks(
        self, row_logits: Float32Array, labels: Sequence[str], is_selected: NDArray[np.bool_] | bool = True
    ) -> list[Peaks]:
        """Call `find_peaks` for each of `labels`. The columns of `row_logits` are `self.labels`."""
        return [self.find_peaks(row_logits[:, self.labels.index(label)], label, is_selected) for label in labels]


def read_steps(path: Path) -> Float32Array:
    samples: Float32Array = soundfile.read(path, dtype="float32")[0]
    return samples[: len(samples) // STEP_SAMPLES * STEP_SAMPLES]


def extract_feature_blocks(samples: Float32Array) -> list[AudioFeatures]:
    extractor = FeatureExtractor()
    return [
        extractor.extract_features(block)
        for block in np.split(samples, range(_BLOCK_SAMPLES, len(samples), _BLOCK_SAMPLES))
    ]


def _sum_by_key(keys: NDArray[np.intp], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return, for each element, the sum of the `values` that have its key."""
    return np.asarray(np.bincount(keys, values)[keys], np.float64)
